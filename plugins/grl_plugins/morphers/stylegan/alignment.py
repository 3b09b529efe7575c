"""Warps between a face's frame and the square crop of FFHQ (Karras et al. 2019)."""

import cv2
import numpy as np

from grl_framework.plugin import GrlError
from grl_framework.plugin.geometry import five_points, similarity, transform_points, warp
from grl_framework.plugin.interfaces import Face, Pixels, Points

# As fractions of the square's size. The first two are FFHQ's.
_PADDING = 0.3
_PADDING_SIGMA = 0.02
_FEATHER_WIDTH = 0.04


def compute_ffhq_corners(landmarks: Points) -> Points:
    """Return the square's corners, (4, 2), clockwise from the top left, in the frame of 68 `landmarks`."""
    left_eye, right_eye, _, left_lip, right_lip = five_points(landmarks) @ np.array([1, 1j])
    eye_centre, eye_to_eye = (left_eye + right_eye) / 2, right_eye - left_eye
    eye_to_mouth = (left_lip + right_lip) / 2 - eye_centre
    direction = eye_to_eye - 1j * eye_to_mouth
    if not 1 <= abs(direction) < np.inf:
        raise GrlError("stylegan cannot align a face whose landmarks coincide or are not finite")
    half_axis = direction / abs(direction) * max(2 * abs(eye_to_eye), 1.8 * abs(eye_to_mouth))
    corners = eye_centre + 0.1 * eye_to_mouth + half_axis * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    return np.stack([corners.real, corners.imag], axis=1)


def warp_to_ffhq(face: Face, size: int) -> Pixels:
    """Return the square crop, uint8 (size, size, 3), padded where it extends past the frame."""
    corners = compute_ffhq_corners(face.landmarks)
    if corners.min() >= 0 and corners.max() <= len(face.image) - 1:
        return warp(face.image, similarity(corners, _get_square_corners(size)), size)
    square_size = float(np.linalg.norm(corners[1] - corners[0]))
    margin = max(1, round(_PADDING * square_size))
    padded = _pad_image(face.image, margin, _PADDING_SIGMA * square_size)
    return warp(padded, similarity(corners + margin, _get_square_corners(size)), size)


def warp_from_ffhq(generated: Pixels, landmarks: Points, background: Pixels) -> Pixels:
    """Composite the square `generated` into the frame `background`, with its face at `landmarks`.

    The square may not cover the frame. A constant, replicated or reflected border would indicate the label,
    so `background` fills the rest, feathered and shifted to the square's colours.
    """
    size, corners = len(background), compute_ffhq_corners(landmarks)
    face = warp(generated, similarity(_get_square_corners(len(generated)), corners), size).astype(np.float32)

    grid = np.stack(np.meshgrid(np.arange(size), np.arange(size)), axis=-1)
    unit_grid = transform_points(grid, similarity(corners, _get_square_corners(1) + 0.5))
    edge_distance = np.minimum(unit_grid, 1 - unit_grid).min(axis=-1, keepdims=True)
    mask = np.clip(edge_distance / _FEATHER_WIDTH, 0, 1)
    sigma = _FEATHER_WIDTH * float(np.linalg.norm(corners[1] - corners[0]))
    blurred = _blur_image(np.dstack([(face - background) * mask, mask]), sigma)
    shifted_background = background + blurred[..., :3] / (blurred[..., 3:] + 0.01)
    return _to_pixels(shifted_background + mask * (face - shifted_background))


def _get_square_corners(size: int) -> Points:
    low, high = -0.5, size - 0.5
    return np.array([[low, low], [high, low], [high, high], [low, high]])


def _pad_image(image: Pixels, margin: int, sigma: float) -> Pixels:
    """Apply FFHQ's padding: a reflection that is blurred, and then faded to the median colour."""
    padded = cv2.copyMakeBorder(image, *(margin,) * 4, cv2.BORDER_REFLECT_101).astype(np.float32)
    position = np.arange(len(padded), dtype=np.float32)
    ramp = 1 - np.minimum(position, position[::-1]) / margin
    mask = np.maximum.outer(ramp, ramp)[..., None]
    # FFHQ's blur starts inside the photo. Here it does not, or only morphs would have a blurred border.
    padded += (_blur_image(padded, sigma) - padded) * np.clip(3 * mask, 0, 1)
    padded += (np.median(padded, axis=(0, 1)) - padded) * np.clip(mask, 0, 1)
    return _to_pixels(padded)


def _blur_image(image: Pixels, sigma: float) -> Pixels:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _to_pixels(values: Pixels) -> Pixels:
    return np.asarray(values.round().clip(0, 255), np.uint8)
