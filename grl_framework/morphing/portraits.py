"""Morphs whole photos with any morpher. Imports torch only if the morpher does."""

from typing import Self

import cv2
import numpy as np
from attrs import frozen

from grl_framework.faces.alignment import estimate_frame_transform, warp_to_frame
from grl_framework.faces.landmarks import LandmarkDetector
from grl_framework.faces.pipeline import AlignedFace
from grl_framework.morphing.compositing import composite_face
from grl_framework.plugin.filters import convert_to_greyscale
from grl_framework.plugin.geometry import five_points, similarity, transform_points, warp
from grl_framework.plugin.interfaces import Face, Morpher, Pixels, Points, PooledMorpher
from grl_framework.recipe.schema import AlignerConfig, FacesConfig

_WHOLE_HEAD_CONFIG = FacesConfig(
    AlignerConfig(use=AlignerConfig.default_use), crop_size=456, eye_distance=0.28
)
# Sizes of square regions, relative to the larger of the landmarks' width and height.
_HEAD_SCALE = 1.75  # the region that changes
_FACE_SCALE = 1.4  # the morpher's input
_ROTATED_FACE_SCALE = 1.9  # contains the face at any rotation


@frozen(eq=False)
class Portrait:
    """A whole photo with the landmarks of its face."""

    image: Pixels
    landmarks: Points  # (68, 2), in the photo's pixels

    @classmethod
    def from_aligned_face(
        cls, image: Pixels, aligned_face: AlignedFace, faces: FacesConfig, landmark_detector: LandmarkDetector
    ) -> Self:
        """Detect the landmarks in `aligned_face`, which was aligned from `image` with `faces`."""
        to_photo = cv2.invertAffineTransform(estimate_frame_transform(aligned_face.points, faces))
        return cls(image, transform_points(landmark_detector(aligned_face.frame, faces), to_photo))

    def crop_to_face(self) -> "Portrait":
        """Return the region of a second parent that a morpher reads, unless it is a `PooledMorpher`."""
        low, high = self.landmarks.min(axis=0), self.landmarks.max(axis=0)
        offsets = _ROTATED_FACE_SCALE * (high - low).max() / 2 * np.array([[-1], [1]])
        start, stop = np.maximum((low + high) / 2 + offsets, 0).astype(int)
        return Portrait(self.image[start[1] : stop[1], start[0] : stop[0]].copy(), self.landmarks - start)

    def to_canonical_face(self) -> Face:
        """Return a frame that is independent of the other parent, so that its projection can be cached."""
        points = five_points(self.landmarks)
        return Face(
            warp_to_frame(self.image, points, _WHOLE_HEAD_CONFIG),
            transform_points(self.landmarks, estimate_frame_transform(points, _WHOLE_HEAD_CONFIG)),
        )


def morph_portraits(
    first: Portrait, second: Portrait, morpher: Morpher, alpha: float, rng: np.random.Generator
) -> Pixels:
    """Return `first.image` with the morphed face; pixels away from the head are unchanged.

    `alpha` is the weight of `second`. Only the face is taken from the morpher's output, even if the morpher
    composites too: its seam can cross hair or background, which tints the face and shows a second fringe.
    """
    turn_count = _count_quarter_turns(first.landmarks)
    upright = _rotate_portrait(first, turn_count)
    # The frame is cropped at integer coordinates: resampling would blur the region around the face.
    low, high = upright.landmarks.min(axis=0), upright.landmarks.max(axis=0)
    head_size, face_size = (
        16 * int(np.ceil(scale * (high - low).max() / 16)) for scale in (_HEAD_SCALE, _FACE_SCALE)
    )
    corner = np.rint((low + high) / 2 - head_size * np.array([0.5, 0.56])).astype(int)
    start, stop = np.maximum(corner, 0), np.minimum(corner + head_size, upright.image.shape[1::-1])
    (left, top), (right, bottom) = (start - corner).tolist(), (corner + head_size - stop).tolist()
    region = np.s_[start[1] : stop[1], start[0] : stop[0]]
    frame = cv2.copyMakeBorder(upright.image[region], top, bottom, left, right, cv2.BORDER_REFLECT_101)
    head = Face(frame, (upright.landmarks - corner).astype(np.float32))

    inset = (head_size - face_size) // 2
    face = Face(frame[inset : inset + face_size, inset : inset + face_size].copy(), head.landmarks - inset)
    morph = _morph_in_frame(face, first, second, morpher, alpha, rng)
    padded = cv2.copyMakeBorder(morph.image, inset, inset, inset, inset, cv2.BORDER_REPLICATE)
    result = composite_face(Face(padded, morph.landmarks + inset), head)
    if _is_greyscale(frame):
        result = convert_to_greyscale(result)
    photo = upright.image.copy()
    photo[region] = result[top : head_size - bottom, left : head_size - right]
    return np.ascontiguousarray(np.rot90(photo, -turn_count))


def _morph_in_frame(
    frame: Face, first: Portrait, second: Portrait, morpher: Morpher, alpha: float, rng: np.random.Generator
) -> Face:
    """Return the morph in the coordinates of `frame`, which is a crop of `first`."""
    size = len(frame.image)
    if isinstance(morpher, PooledMorpher):
        faces = [first.to_canonical_face(), second.to_canonical_face()]
        morpher.project(faces, lambda _: None)
        morph = _morph_faces(faces[0], faces[1], morpher, alpha, rng)
        return _warp_face(morph, similarity(faces[0].landmarks, frame.landmarks), size)
    second_face = _warp_face(second, similarity(second.landmarks, frame.landmarks), size)
    return _morph_faces(frame, second_face, morpher, alpha, rng)


def _morph_faces(first: Face, second: Face, morpher: Morpher, alpha: float, rng: np.random.Generator) -> Face:
    image = morpher.morph(first, second, alpha, rng)
    return Face(image, (1 - alpha) * first.landmarks + alpha * second.landmarks)


def _warp_face(face: Face | Portrait, matrix: Points, size: int) -> Face:
    return Face(warp(face.image, matrix, size), transform_points(face.landmarks, matrix))


def _count_quarter_turns(landmarks: Points) -> int:
    """Return the number of anticlockwise 90° rotations that brings the eye line closest to horizontal."""
    dx, dy = landmarks[45] - landmarks[36]
    return round(float(np.arctan2(dy, dx)) / (np.pi / 2)) % 4


def _rotate_portrait(portrait: Portrait, turn_count: int) -> Portrait:
    image, landmarks = portrait.image, portrait.landmarks
    for _ in range(turn_count):
        landmarks = np.c_[landmarks[:, 1], image.shape[1] - 1 - landmarks[:, 0]]
        image = cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE)
    return Portrait(image, landmarks)


def _is_greyscale(image: Pixels) -> bool:
    sample = image[::8, ::8]
    return bool((sample == sample[..., :1]).all())
