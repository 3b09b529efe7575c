"""Face geometry that the core and plugins share."""

import cv2
import numpy as np

from grl_framework.plugin.interfaces import Face, Pixels, Points

# The index of each of the 68 landmarks in a mirrored image.
_MIRRORED_LANDMARK_INDICES = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]  # fmt: skip


def mirror(face: Face) -> Face:
    """Return the horizontally flipped face, with its landmarks renumbered."""
    return Face(cv2.flip(face.image, 1), mirror_landmarks(face.landmarks, face.image.shape[1]))


def mirror_landmarks(landmarks: Points, width: int) -> Points:
    """Return the 68 landmarks of the mirror image of a face, in an image of `width` pixels."""
    return np.asarray(landmarks[_MIRRORED_LANDMARK_INDICES] * (-1, 1) + (width - 1, 0), np.float32)


def five_points(landmarks: Points) -> Points:
    """Return the eyes, nose tip and mouth corners, (5, 2), from (68, 2) landmarks."""
    eyes = [landmarks[36:42].mean(axis=0), landmarks[42:48].mean(axis=0)]
    return np.stack([*eyes, landmarks[30], landmarks[48], landmarks[54]])


def similarity(source: Points, target: Points) -> Points:
    """Return the least-squares 2×3 similarity transform from `source` to `target`, both (count, 2)."""
    # As complex numbers, rotation and scaling are one multiplication.
    source, target = source @ np.array([1, 1j]), target @ np.array([1, 1j])
    centred = source - source.mean()
    factor = np.vdot(centred, target - target.mean()) / np.vdot(centred, centred)
    shift = target.mean() - factor * source.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def transform_points(points: Points, matrix: Points) -> Points:
    """Apply a 2×3 affine `matrix` to (count, 2) points. Returns float32."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)


def resize_image(image: Pixels, width: int, height: int | None = None) -> Pixels:
    """Resize without aliasing; to a square unless `height` is given."""
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height or width), interpolation=interpolation)


def warp(image: Pixels, matrix: Points, size: int) -> Pixels:
    """Apply a 2×3 similarity into (size, size), without aliasing. Borders are replicated."""
    corners = np.array([[0, 0], [size, 0], [0, size], [size, size]], np.float32)
    source_corners = transform_points(corners, cv2.invertAffineTransform(matrix))
    limits = np.array(image.shape[1::-1])
    start = np.clip(np.floor(source_corners.min(axis=0)).astype(int) - 4, 0, limits - 1)
    stop = np.clip(np.ceil(source_corners.max(axis=0)).astype(int) + 4, start + 1, limits)
    region = image[start[1] : stop[1], start[0] : stop[0]]
    scale = min(1.0, float(np.hypot(*matrix[:, 0])))
    reduced_size = np.maximum(np.round((stop - start) * scale), 1).astype(int)
    pixel_ratio = (stop - start) / reduced_size
    origin = start + (pixel_ratio - 1) / 2
    from_reduced = np.c_[matrix[:, :2] * pixel_ratio, matrix[:, :2] @ origin + matrix[:, 2]]
    reduced = resize_image(region, *reduced_size.tolist())
    return cv2.warpAffine(
        reduced, from_reduced, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
