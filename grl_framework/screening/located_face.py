"""The first step for single photos and pairs: from a photo to its aligned frame and face box."""

import numpy as np
from attrs import frozen

from grl_framework.faces.alignment import FACE_TEMPLATE
from grl_framework.faces.decoding.decoder import Photo, decode_photo
from grl_framework.faces.duplicates import FaceDetail, extract_face_detail_at
from grl_framework.faces.pipeline import FacePipeline
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin.geometry import similarity, transform_points
from grl_framework.plugin.interfaces import Pixels
from grl_framework.screening.results import DOCUMENT_ROLE, FaceBox

# From the forehead to the chin, in the coordinates of FACE_TEMPLATE.
_FACE_CORNERS = np.array([[-1.1, -1.1], [1.1, -1.1], [-1.1, 1.6], [1.1, 1.6]])


@frozen(eq=False)
class LocatedFace:
    frame: Pixels  # aligned uint8 RGB, (frame_size, frame_size, 3)
    box: FaceBox
    detail: FaceDetail | None  # for leak checks; None unless requested


type FaceOrError = LocatedFace | UnusablePhotoError


def locate_face(
    pipeline: FacePipeline, photo: Photo, role: str = DOCUMENT_ROLE, with_detail: bool = False
) -> FaceOrError:
    """Decode and align `photo`. Only a document must meet the quality limits.

    The error of an unusable photo is returned, not raised, so that the rest of a batch is scored.
    """
    align = pipeline.align_scorable_face if role == DOCUMENT_ROLE else pipeline.align_face
    try:
        image = decode_photo(photo)
        face = align(image)
    except UnusablePhotoError as error:
        return UnusablePhotoError(error.status)  # without the traceback, which references the decoded image
    corners = transform_points(_FACE_CORNERS, similarity(FACE_TEMPLATE, face.points))
    fractions = ((corners + 0.5) / image.shape[1::-1]).clip(0, 1)
    box = FaceBox(*fractions.min(axis=0).tolist(), *fractions.max(axis=0).tolist())
    return LocatedFace(face.frame, box, extract_face_detail_at(image, face.points) if with_detail else None)
