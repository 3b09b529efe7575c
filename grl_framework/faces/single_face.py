"""Ensures that a score covers every face of a photo that is large enough to score."""

from typing import Protocol, runtime_checkable

from grl_framework.faces.alignment import compute_eye_distance, get_largest_face, has_comparable_size
from grl_framework.faces.duplicates import extract_face_detail_at, is_duplicate_face
from grl_framework.faces.quality import MIN_SCORABLE_EYE_DISTANCE
from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Aligner, Detection, Pixels, Points


@runtime_checkable
class ExhaustiveAligner(Protocol):
    """An aligner that can also find the small faces that `locate` may skip."""

    def locate_others(self, image: Pixels, face: Detection, min_eye_distance: float) -> list[Detection]:
        """Return the faces other than `face`, down to about `min_eye_distance` pixels."""


def find_only_face(image: Pixels, aligner: Aligner) -> Points:
    """Return the same points as `find_face`, but refuse a second face of any scorable size.

    A copy of the largest face, such as an ID card's ghost image, is allowed. Raises `UnusablePhotoError`.
    """
    detections = aligner.locate(image)
    _check_other_faces(image, detections)
    face = get_largest_face(detections)
    if isinstance(aligner, ExhaustiveAligner):
        _check_other_faces(image, [face, *aligner.locate_others(image, face, MIN_SCORABLE_EYE_DISTANCE)])
    return face.points


def _check_other_faces(image: Pixels, detections: list[Detection]) -> None:
    for other in detections[1:]:
        is_scorable = compute_eye_distance(other.points) >= MIN_SCORABLE_EYE_DISTANCE
        is_ambiguous = has_comparable_size(other, detections[0])
        if (is_scorable or is_ambiguous) and not _is_copy(image, detections[0].points, other.points):
            raise UnusablePhotoError(Status.SEVERAL_FACES)


def _is_copy(image: Pixels, points: Points, other_points: Points) -> bool:
    """Compare at the smaller face's resolution, because the copy lacks the original's fine detail."""
    scale = min(1, compute_eye_distance(other_points) / compute_eye_distance(points))
    width, height = (max(1, round(length * scale)) for length in image.shape[1::-1])
    detail = extract_face_detail_at(resize_image(image, width, height), (points + 0.5) * scale - 0.5)
    return is_duplicate_face(detail, extract_face_detail_at(image, other_points))
