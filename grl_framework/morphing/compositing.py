"""Composites a morphed face into its first parent's frame, preserving the hair, ears and background."""

import cv2
import numpy as np

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Face, Pixels, Points
from grl_framework.plugin.mesh import border_points, displace, mesh_displacements

_GRID_SIZE = 48  # of the grid on which colours are matched, in cells
_SEAM_SIGMA = 0.018  # as a fraction of the frame size
_JAW_SCALE = 0.93  # keeps the second parent's background and hair out of the seam
_FOREHEAD_HEIGHT = 0.45  # above the brows, as a fraction of the nose length
_ANCHOR_RADIUS = 1.4  # in face radii; no pixel beyond it is displaced
_UNIT_CIRCLE = np.exp(2j * np.pi * np.arange(16) / 16)


def composite_face(morph: Face, parent: Face) -> Pixels:
    """Return `parent`'s frame, warped to `morph`'s landmarks, with `morph`'s face colour-matched at the seam.

    Both frames are uint8 (size, size, 3).
    """
    size = len(parent.image)
    outline = _compute_outline(morph.landmarks)
    anchors = np.vstack([_compute_anchor_circle(outline), border_points(size)[:4]])
    [field] = mesh_displacements(
        np.vstack([morph.landmarks, anchors]), [np.vstack([parent.landmarks, anchors])], size
    )
    frame = displace(parent.image, field)

    sigma = _SEAM_SIGMA * size
    start = np.clip(outline.min(axis=0) - sigma, 0, size - 2).astype(int)
    stop = np.clip(outline.max(axis=0) + sigma, start + 2, size).astype(int)
    box = np.s_[start[1] : stop[1], start[0] : stop[0]]
    grid_scale = _GRID_SIZE / (stop - start)
    mask = np.zeros((_GRID_SIZE, _GRID_SIZE), np.float32)
    vertices = np.rint(((outline - start + 0.5) * grid_scale - 0.5) * 16).astype(np.int32)
    cv2.fillConvexPoly(mask, cv2.convexHull(vertices), (1,), shift=4)
    blurred_mask = cv2.GaussianBlur(mask, (0, 0), sigma * float(grid_scale.mean()))
    frame[box] = _blend_regions(morph.image[box], frame[box], np.clip(2 * blurred_mask - 1, 0, 1))
    return frame


def _compute_outline(landmarks: Points) -> Points:
    forehead = landmarks[17:27] + (landmarks[27] - landmarks[33]) * _FOREHEAD_HEIGHT
    centre = landmarks[27:36].mean(axis=0)
    return np.vstack([centre + (landmarks[:17] - centre) * _JAW_SCALE, forehead])


def _compute_anchor_circle(outline: Points) -> Points:
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    circle = _UNIT_CIRCLE * _ANCHOR_RADIUS * np.linalg.norm(outline - centre, axis=1).max()
    return np.asarray(centre + np.c_[circle.real, circle.imag])


def _blend_regions(inside: Pixels, outside: Pixels, weight: Pixels) -> Pixels:
    """Blend by the coarse `weight`, after extrapolating the seam's colour difference into `inside`."""
    difference = resize_image(outside, _GRID_SIZE).astype(np.float32) - resize_image(inside, _GRID_SIZE)
    seam = (weight * (1 - weight))[..., None]
    # A normalised convolution: the last channel accumulates the weights.
    weighted = np.dstack([difference * seam, seam])
    sums = np.asarray(sum(cv2.GaussianBlur(weighted, (0, 0), sigma) / sigma for sigma in (1.5, 4, 12)))
    size = inside.shape[1::-1]
    offset = cv2.resize(sums[..., :3] / (sums[..., 3:] + 1e-9), size)
    weight = cv2.resize(weight, size)
    return cv2.blendLinear(cv2.add(inside, offset, dtype=cv2.CV_8U), outside, weight, 1 - weight)
