"""Morphs for the calibration check. They use optical flow instead of landmarks, so they need only OpenCV."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from grl_framework.faces.alignment import get_frame_eye_distance
from grl_framework.faces.duplicates import extract_face_detail
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels
from grl_framework.recipe.schema import FacesConfig

# Lengths are in eye distances.
_FLOW_EYE_DISTANCE = 32  # pixels; the resolution of the flow, the mask and the colour correction
_FLOW_SIGMA, _COLOUR_SIGMA, _MASK_SIGMA = 0.08, 0.3, 0.08
_MASK_CENTRE_Y, _MASK_RADII = 0.3, (1.1, 1.4)  # an ellipse from the forehead to the chin


def select_parent_pairs(
    frames: Sequence[Pixels], faces: FacesConfig, min_count: int
) -> list[tuple[int, int]]:
    """Return (first_index, second_index) for each frame and its nearest neighbours in pose and shape.

    Each frame gets as many neighbours as `min_count` pairs need, if there are that many other frames.
    """
    descriptors = np.array([_compute_descriptor(frame, faces) for frame in frames])
    similarities = descriptors @ descriptors.T
    np.fill_diagonal(similarities, -np.inf)
    neighbour_count = min(math.ceil(min_count / len(frames)), len(frames) - 1)
    neighbours = np.argsort(-similarities, axis=1)[:, :neighbour_count].tolist()
    return [(first_index, second_index) for first_index, row in enumerate(neighbours) for second_index in row]


def create_trial_morph(first: Pixels, second: Pixels, faces: FacesConfig, alpha: float = 0.5) -> Pixels:
    """Blend the face of `second` into `first`, with the weight `alpha` in both shape and texture.

    The inputs and the result are aligned frames: uint8 RGB, (faces.frame_size, faces.frame_size, 3).
    """
    frame_size = len(first)
    coarse_size = round(frame_size * _FLOW_EYE_DISTANCE / get_frame_eye_distance(faces))
    mask = _build_face_mask(coarse_size)
    flow = _estimate_flow(resize_image(first, coarse_size), resize_image(second, coarse_size))
    flow *= _blur(mask, _COLOUR_SIGMA)[..., None] * (frame_size / coarse_size)
    flow = cv2.resize(flow, (frame_size, frame_size))
    first, second = _displace(first, -alpha * flow), _displace(second, (1 - alpha) * flow)

    difference = resize_image(first, coarse_size).astype(np.float32) - resize_image(second, coarse_size)
    colour_shift = _blur(difference * mask[..., None], _COLOUR_SIGMA)
    colour_shift /= _blur(mask, _COLOUR_SIGMA)[..., None] + 1e-3
    second = cv2.add(second, cv2.resize(colour_shift, (frame_size, frame_size)), dtype=cv2.CV_8U)
    weight = cv2.resize(_blur(mask, _MASK_SIGMA), (frame_size, frame_size)) * np.float32(alpha)
    return cv2.blendLinear(second, first, weight, 1 - weight)


def _compute_descriptor(frame: Pixels, faces: FacesConfig) -> Pixels:
    detail = cv2.GaussianBlur(extract_face_detail(frame, faces).astype(np.float32), (0, 0), 1.5).ravel()
    return np.asarray(detail / (np.linalg.norm(detail) + 1e-6))


def _build_face_mask(size: int) -> Pixels:
    y, x = (np.indices((size, size)) - (size - 1) / 2) / _FLOW_EYE_DISTANCE
    return np.asarray(np.hypot(x / _MASK_RADII[0], (y - _MASK_CENTRE_Y) / _MASK_RADII[1]) < 1, np.float32)


def _estimate_flow(first: Pixels, second: Pixels) -> Pixels:
    """Return the smoothed flow, float32 (height, width, 2), from each pixel of `first` to `second`."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (first, second))
    return _blur(estimator.calc(first, second, np.zeros((*first.shape, 2), np.float32)), _FLOW_SIGMA)


def _displace(image: Pixels, flow: Pixels) -> Pixels:
    grid = np.indices(image.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    return cv2.remap(image, grid + flow, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _blur(image: Pixels, sigma: float) -> Pixels:
    return cv2.GaussianBlur(image, (0, 0), sigma * _FLOW_EYE_DISTANCE)
