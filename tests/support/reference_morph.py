"""A landmark morph with one affine warp per triangle: the benchmark's baseline and the tests' oracle."""

import cv2
import numpy as np
from scipy.spatial import Delaunay


def compute_reference_morph(first, second, first_points, second_points, alpha):
    """Return the morph, and the first image in the morph's shape."""
    mean = (1 - alpha) * first_points + alpha * second_points
    size = len(first)
    warped = [np.zeros_like(first), np.zeros_like(second)]
    for triangle in Delaunay(mean).simplices:
        left, top, width, height = _compute_bounds(mean[triangle], size)
        target = np.float32(mean[triangle] - (left, top))
        mask = np.zeros((height, width), np.uint8)
        cv2.fillConvexPoly(mask, np.int32(np.rint(target)), 1)
        for image, points, canvas in zip((first, second), (first_points, second_points), warped, strict=True):
            x, y, patch_width, patch_height = _compute_bounds(points[triangle], size)
            matrix = cv2.getAffineTransform(np.float32(points[triangle] - (x, y)), target)
            patch = image[y : y + patch_height, x : x + patch_width]
            patch = cv2.warpAffine(patch, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            region = canvas[top : top + height, left : left + width]
            region[:] = np.where(mask[..., None], patch, region)
    return cv2.addWeighted(warped[0], 1 - alpha, warped[1], alpha, 0), warped[0]


def compute_reference_clone(blend, parent, outline):
    mask = np.zeros(blend.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.int32(np.rint(outline))), 255)
    x, y, width, height = cv2.boundingRect(mask)
    return cv2.seamlessClone(blend, parent, mask, (x + width // 2, y + height // 2), cv2.NORMAL_CLONE)


def _compute_bounds(corners, size):
    low = np.clip(np.floor(corners.min(axis=0)) - 1, 0, size - 1).astype(int)
    high = np.clip(np.ceil(corners.max(axis=0)) + 2, low + 1, size).astype(int)
    return *low.tolist(), *(high - low).tolist()
