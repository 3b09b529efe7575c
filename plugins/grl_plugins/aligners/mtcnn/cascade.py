"""MTCNN's three stages, for one range of face sizes."""

from collections.abc import Mapping

import cv2
import numpy as np

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels, Points
from grl_framework.plugin.runtime import OnnxNetwork

_WINDOW_SIZE, _STRIDE = 12, 2  # of the proposal network
_PYRAMID_STEP = 0.709
_PROPOSAL_THRESHOLD, _REFINEMENT_THRESHOLD = 0.6, 0.7
_MAX_PROPOSALS, _MAX_FACES = 256, 32


class Cascade:
    """Boxes are rows of left, top, right, bottom."""

    def __init__(self, networks: Mapping[str, bytes]) -> None:
        self.networks = networks
        # Always on the CPU: the networks are too small, and their input shapes too varied, for a GPU.
        self._propose, self._refine, self._output = (
            OnnxNetwork(networks[name]) for name in ("propose", "refine", "output")
        )

    def find_candidates(self, image: Pixels, min_size: float, max_size: float) -> Points:
        """Return the (n, 4) square boxes in a size range, in pixels, that pass the first two stages."""
        boxes = self._propose_boxes(image, min_size, max_size)
        if not len(boxes):
            return boxes
        offsets, scores = self._refine(np.stack(_extract_patches(image, boxes, 24)))
        indices = _suppress_non_maxima(boxes, scores[:, 1], _REFINEMENT_THRESHOLD, overlap=0.5)[:_MAX_FACES]
        return _make_boxes_square(_apply_box_offsets(boxes[indices], offsets[indices]))

    def run_output_network(self, patches: list[Pixels]) -> tuple[Points, Points, Points]:
        """Return confidences (n,), boxes (n, 4) and points (n, 5, 2), as fractions of the 48 px patches."""
        offsets, points, scores = self._output(np.stack(patches))
        return scores[:, 1], offsets + np.array([0, 0, 1, 1]), points.reshape(-1, 2, 5).transpose(0, 2, 1)

    def _propose_boxes(self, image: Pixels, min_size: float, max_size: float) -> Points:
        # The pyramid's levels are tiled horizontally, so that the network runs once.
        sizes, face_size = [], min_size
        while face_size <= min(max_size, *image.shape[:2]):
            sizes.append(
                [max(_WINDOW_SIZE, round(length * _WINDOW_SIZE / face_size)) for length in image.shape[1::-1]]
            )
            face_size /= _PYRAMID_STEP
        if not sizes:
            return np.zeros((0, 4))
        widths, heights = np.array(sizes).T
        lefts = np.r_[0, np.cumsum(widths + widths % _STRIDE)]
        mosaic, level = np.zeros((heights[0], lefts[-1], 3), np.uint8), image
        for left, (width, height) in zip(lefts, sizes, strict=False):
            level = resize_image(level, width, height)
            mosaic[:height, left : left + width] = level
        offsets, scores = self._propose(mosaic[None])
        rows, columns = np.nonzero(scores[0, 1] > _PROPOSAL_THRESHOLD)
        levels = np.searchsorted(lefts, columns * _STRIDE, side="right") - 1
        corners = np.c_[columns * _STRIDE - lefts[levels], rows * _STRIDE]
        level_sizes = np.array(sizes)[levels]
        is_inside = (corners + _WINDOW_SIZE <= level_sizes + _STRIDE).all(axis=1)
        boxes = np.c_[corners, corners + _WINDOW_SIZE] * np.tile(image.shape[1::-1] / level_sizes, 2)
        indices = _suppress_non_maxima(
            boxes, scores[0, 1, rows, columns] * is_inside, _PROPOSAL_THRESHOLD, 0.6
        )[:_MAX_PROPOSALS]
        return _make_boxes_square(
            _apply_box_offsets(boxes[indices], offsets[0][:, rows[indices], columns[indices]].T)
        )


def _extract_patches(image: Pixels, boxes: Points, size: int) -> list[Pixels]:
    patches = []
    for left, top, right, bottom in boxes.tolist():
        length = max(2, round(right - left))
        region = cv2.getRectSubPix(image, (length, length), ((left + right) // 2, (top + bottom) // 2))
        patches.append(resize_image(region, size))
    return patches


def _suppress_non_maxima(boxes: Points, scores: Points, threshold: float, overlap: float) -> Points:
    """Return the indices that non-maximum suppression keeps, by descending score."""
    extents = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]
    return np.asarray(cv2.dnn.NMSBoxes(extents.tolist(), scores.tolist(), threshold, overlap), int)


def _apply_box_offsets(boxes: Points, offsets: Points) -> Points:
    return np.asarray(boxes + offsets * np.tile(boxes[:, 2:] - boxes[:, :2], 2))


def _make_boxes_square(boxes: Points) -> Points:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    half_sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.hstack([centres - half_sizes, centres + half_sizes])
