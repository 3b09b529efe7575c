"""Composites the face of one image into the surroundings of another."""

import cv2
import numpy as np
from scipy.fft import dstn, idstn

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Parameters, Pixels, Points

_REDUCTION = 4  # a Poisson correction is smooth, so it is solved on a coarse grid
_FEATHER_GRID_SIZE = 64
COLOUR_MATCH_SIGMA = 6  # in cells of that grid


def draw_convex_mask(outline: Points, width: int, height: int) -> Pixels:
    """Return uint8 (height, width): 1 within the convex hull of `outline`, else 0."""
    mask = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(outline).astype(np.int32)), (1,))
    return mask


def sample_poisson_parameters(outline: Points, size: int) -> Parameters:
    """Return the coarse mask of `outline`, and the first and last cell (x, y) of the box that is solved."""
    grid_size = size // _REDUCTION
    on_grid = np.clip((outline + 0.5) * grid_size / size - 0.5, 1, grid_size - 2)
    box = np.rint([on_grid.min(axis=0) - 1, on_grid.max(axis=0) + 1])
    return {"poisson_mask": draw_convex_mask(on_grid, grid_size, grid_size)[None], "poisson_box": box}


def sample_feather_parameters(outline: Points, size: int, rng: np.random.Generator) -> Parameters:
    """Draw a coarse mask of 80 to 100% of `outline`, and the softness of its edge in cells."""
    centre = outline.mean(axis=0)
    on_grid = (centre + (outline - centre) * rng.uniform(0.8, 1)) * _FEATHER_GRID_SIZE / size
    mask = draw_convex_mask(on_grid, _FEATHER_GRID_SIZE, _FEATHER_GRID_SIZE)
    return {"feather_mask": mask[None], "feather_sigma": rng.uniform(0.7, 2.5)}


def clone_poisson(inside: Pixels, outside: Pixels, outline: Points) -> Pixels:
    """Pérez et al. 2003, solved as OpenCV solves it: on the outline's bounding box, fixed at its edge."""
    start = np.clip(outline.min(axis=0) - _REDUCTION, 0, len(inside) - 2 * _REDUCTION).astype(int)
    stop = np.clip(outline.max(axis=0) + _REDUCTION, start + 2 * _REDUCTION, len(inside)).astype(int)
    stop -= (stop - start) % _REDUCTION
    box = np.s_[start[1] : stop[1], start[0] : stop[0]]
    cloned = outside.copy()
    cloned[box] = _clone_box(inside[box], outside[box], outline - start)
    return cloned


def _clone_box(inside: Pixels, outside: Pixels, outline: Points) -> Pixels:
    height, width = (length // _REDUCTION for length in inside.shape[:2])
    mask = draw_convex_mask((outline + 0.5) / _REDUCTION - 0.5, width, height)[..., None].astype(np.float32)
    difference = resize_image(inside, width, height).astype(np.float32) - resize_image(outside, width, height)
    mask[[0, -1]] = mask[:, [0, -1]] = 0
    # Pasting adds false gradients along the seam only. The correction is the field with only those.
    vertical = np.diff(mask, axis=0) * (difference[1:] + difference[:-1]) / 2
    horizontal = np.diff(mask, axis=1) * (difference[:, 1:] + difference[:, :-1]) / 2
    divergence = np.diff(vertical, axis=0, prepend=0, append=0) + np.diff(
        horizontal, axis=1, prepend=0, append=0
    )
    rows, columns = (2 * np.cos(np.pi * np.arange(1, length + 1) / length) - 2 for length in (height, width))
    laplacian = (rows[:, None] + columns)[..., None]
    correction = -idstn(dstn(divergence, axes=(0, 1)) / laplacian, axes=(0, 1)).astype(np.float32)
    # The correction is discontinuous at the seam, so each region enlarges its own smooth continuation of it.
    inner = _add_coarse_offset(inside, correction - (1 - mask) * difference)
    outer = _add_coarse_offset(outside, correction + mask * difference)
    weight = cv2.resize(mask, inside.shape[1::-1])
    return cv2.blendLinear(inner, outer, weight, 1 - weight)


def clone_feathered(inside: Pixels, outside: Pixels, outline: Points, rng: np.random.Generator) -> Pixels:
    """Blend across a soft edge, with the face's low-frequency colours taken from `outside`."""
    size = len(inside)
    parameters = sample_feather_parameters(outline, size, rng)
    mask = parameters["feather_mask"][0].astype(np.float32)
    difference = resize_image(outside, len(mask)).astype(np.float32) - resize_image(inside, len(mask))
    offset: Pixels = cv2.GaussianBlur(difference * mask[..., None], (0, 0), COLOUR_MATCH_SIGMA)
    offset /= cv2.GaussianBlur(mask, (0, 0), COLOUR_MATCH_SIGMA)[..., None] + 1e-3
    weight = cv2.resize(cv2.GaussianBlur(mask, (0, 0), parameters["feather_sigma"]), (size, size))
    return cv2.blendLinear(_add_coarse_offset(inside, offset), outside, weight, 1 - weight)


def _add_coarse_offset(image: Pixels, offset: Pixels) -> Pixels:
    # Two saturating uint8 steps cost a fraction of one in floats.
    increase, decrease = (cv2.convertScaleAbs(np.maximum(sign * offset, 0)) for sign in (1, -1))
    size = image.shape[1::-1]
    return cv2.subtract(cv2.add(image, cv2.resize(increase, size)), cv2.resize(decrease, size))
