"""Searches from large faces to small ones, so that a portrait is processed only at thumbnail size."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from grl_framework.plugin import Context
from grl_framework.plugin.geometry import similarity, transform_points, warp
from grl_framework.plugin.interfaces import Detection, Pixels, Points
from grl_plugins.aligners.mtcnn import MtcnnOptions
from grl_plugins.aligners.mtcnn.cascade import Cascade

_GRAPH_DIRECTORY = Path(__file__).with_name("graphs")
_MIN_FACE_SIZE = 20  # pixels; below the smallest scorable face
_PATCH_SIZE = 48
# Where the output network expects the five points in its patch.
_UPRIGHT_POINTS = (
    np.array([[0.335, 0.385], [0.665, 0.385], [0.5, 0.575], [0.365, 0.745], [0.635, 0.745]]) * _PATCH_SIZE
)
_SEARCH_ANGLES = (40, -40, 90, -90, 180)
_ROTATED_SEARCH_SIZE = 480
_EARLY_EXIT_CONFIDENCE = 0.99  # above this confidence, no rotated search runs
# The network also detects inverted faces, so a rotation must reduce 1 - confidence by this factor.
_MIN_UNCERTAINTY_RATIO = 15
_REFINEMENT_PASS_COUNT = 2
_MIN_SEPARATION = 0.6  # between the centres of two faces, in widths of the larger
_MIN_SIZE_PER_EYE_DISTANCE = 2.9  # the true ratio is about 2.1, but a window also detects smaller faces
_MIN_INVERTED_CONFIDENCE = 0.9
_TILTED_POINTS = [
    transform_points(_UPRIGHT_POINTS, cv2.getRotationMatrix2D((23.5, 23.5), tilt, 1)) for tilt in (-15, 15)
]
# On 123 portraits also detected inverted, true points drifted at most 0.7 px, false ones 1.0 or more.
_MAX_STABLE_DRIFT, _MIN_DRIFT_RATIO = 0.8, 1.4

type _ScoredDetections = list[tuple[float, Detection]]  # (confidence, face)


class MtcnnAligner:
    """MTCNN with rotated searches and a refinement on the upright face."""

    def __init__(self, options: MtcnnOptions, context: Context) -> None:
        self._confidence = options.confidence
        if context.pretrained:
            self.load_networks(
                {path.stem: path.read_bytes() for path in sorted(_GRAPH_DIRECTORY.glob("*.onnx"))}
            )

    def networks(self) -> Mapping[str, bytes]:
        return self._cascade.networks

    def load_networks(self, networks: Mapping[str, bytes]) -> None:
        self._cascade = Cascade(networks)

    def locate(self, image: Pixels) -> list[Detection]:
        """Return the largest face and any of comparable size, largest first."""
        pyramid = _ImagePyramid(image)
        best = self._search_at_angle(pyramid, 0)
        if _get_uncertainty(best) > 1 - _EARLY_EXIT_CONFIDENCE:
            rotated = min(
                (self._search_at_angle(pyramid, angle) for angle in _SEARCH_ANGLES), key=_get_uncertainty
            )
            best = (
                rotated
                if _get_uncertainty(rotated) < _get_uncertainty(best) / _MIN_UNCERTAINTY_RATIO
                else best
            )
        return [self._correct_orientation(pyramid, detection) for _, detection in best]

    def locate_others(self, image: Pixels, face: Detection, min_eye_distance: float) -> list[Detection]:
        """Return the faces other than `face`, down to about `min_eye_distance` pixels, largest first.

        The search uses the multiple of 90 degrees at which `face` is most upright.
        """
        eye_vector = face.points[1] - face.points[0]
        quarter_turns = round(np.arctan2(eye_vector[1], eye_vector[0]) / (np.pi / 2))
        upright_image = np.ascontiguousarray(np.rot90(image, quarter_turns))
        to_photo = cv2.getRotationMatrix2D((0, 0), -90 * quarter_turns, 1)
        to_photo[:, 2] = _get_centre(image) - to_photo[:, :2] @ _get_centre(upright_image)
        pyramid = _ImagePyramid(image)
        search_pyramid = _ImagePyramid(upright_image) if quarter_turns else pyramid
        boxes = [
            box
            for min_size, max_size in _iterate_size_ranges(
                min(pyramid.shape), _MIN_SIZE_PER_EYE_DISTANCE * min_eye_distance
            )
            # The factor omits the range's last pyramid level, which the next larger range starts with.
            for box in self._find_boxes(search_pyramid, to_photo, min_size, max(min_size, 0.95 * max_size))
            if np.linalg.norm(box.mean(axis=0) - face.points.mean(axis=0)) > _MIN_SEPARATION * face.size
        ]
        return [
            detection
            for _, detection in self._refine_detections(pyramid, list(map(_get_box_view, boxes)))
            if _are_separate(detection, face)
        ]

    def _find_boxes(
        self, pyramid: "_ImagePyramid", to_photo: Points, min_size: float, max_size: float
    ) -> list[Points]:
        """Return the two opposite corners, (2, 2) in photo pixels, of every candidate in a size range."""
        level, reduction = pyramid.get_level(min_size / 24)
        boxes = self._cascade.find_candidates(level, min_size / reduction, max_size / reduction) * reduction
        return [transform_points(box.reshape(2, 2), to_photo) for box in boxes]

    def _search_at_angle(self, pyramid: "_ImagePyramid", angle: int) -> _ScoredDetections:
        """Return (confidence, face) pairs, largest first, with the photo rotated by `angle` degrees."""
        search_pyramid = pyramid
        to_photo: Points = np.eye(2, 3)
        if angle:
            extent = np.array(pyramid.shape[::-1])
            centre = extent / 2
            to_rotated = cv2.getRotationMatrix2D(centre.tolist(), angle, _ROTATED_SEARCH_SIZE / extent.max())
            to_rotated[:, 2] += _ROTATED_SEARCH_SIZE / 2 - centre
            search_pyramid = _ImagePyramid(pyramid.warp(to_rotated, _ROTATED_SEARCH_SIZE))
            to_photo = cv2.invertAffineTransform(to_rotated)
        detections: _ScoredDetections = []
        for range_start, range_stop in _iterate_size_ranges(
            min(search_pyramid.shape), min_size=_MIN_FACE_SIZE * (2 if angle else 1)
        ):
            if detections and range_stop < detections[0][1].size * 0.6:
                break
            views = list(
                map(_get_box_view, self._find_boxes(search_pyramid, to_photo, range_start, range_stop))
            )
            detections = _deduplicate_detections(detections + self._refine_detections(pyramid, views))
        return detections

    def _refine_detections(self, pyramid: "_ImagePyramid", views: list[Points]) -> _ScoredDetections:
        """Score every view, then repeat on the upright face, because a tilt biases the points."""
        detections: _ScoredDetections = []
        for remaining_passes in range(_REFINEMENT_PASS_COUNT, -1, -1):
            if not views:
                return []
            patches = [pyramid.warp(view, _PATCH_SIZE) for view in views]
            detections = []
            for view, score, box, points in zip(
                views, *self._cascade.run_output_network(patches), strict=True
            ):
                if score > (0.5 if remaining_passes else self._confidence):
                    photo_points = transform_points(points * _PATCH_SIZE, cv2.invertAffineTransform(view))
                    size = (box[2] - box[0]) * _PATCH_SIZE / np.hypot(*view[:, 0])
                    detections.append((float(score), Detection(photo_points, float(size))))
            detections = _deduplicate_detections(detections)
            views = [similarity(detection.points, _UPRIGHT_POINTS) for _, detection in detections]
        return detections

    def _correct_orientation(self, pyramid: "_ImagePyramid", face: Detection) -> Detection:
        """If a face is also detected inverted, choose the points that are stable under a tilted view."""
        inverted_view = similarity(face.points, _PATCH_SIZE - 1 - _UPRIGHT_POINTS)
        if (
            self._cascade.run_output_network([pyramid.warp(inverted_view, _PATCH_SIZE)])[0][0]
            <= _MIN_INVERTED_CONFIDENCE
        ):
            return face
        if (drift := self._measure_drift(pyramid, face)) > _MAX_STABLE_DRIFT:
            for _, other in self._refine_detections(pyramid, [inverted_view]):
                if self._measure_drift(pyramid, other) < drift / _MIN_DRIFT_RATIO:
                    return other
        return face

    def _measure_drift(self, pyramid: "_ImagePyramid", face: Detection) -> float:
        """Return the mean displacement of the points in tilted views, in patch pixels."""
        views = [similarity(face.points, tilted) for tilted in _TILTED_POINTS]
        predicted_points = (
            self._cascade.run_output_network([pyramid.warp(view, _PATCH_SIZE) for view in views])[2]
            * _PATCH_SIZE
        )
        return float(
            np.linalg.norm(
                predicted_points - [transform_points(face.points, view) for view in views], axis=2
            ).mean()
        )


class _ImagePyramid:
    """An image and its lazily computed halvings."""

    def __init__(self, image: Pixels) -> None:
        self.shape = image.shape[:2]
        self._levels = [image]

    def get_level(self, reduction: float) -> tuple[Pixels, int]:
        """Return the smallest level that is reduced by at most `reduction`, and its factor."""
        index = int(np.log2(max(1, min(reduction, *self.shape))))
        while len(self._levels) <= index:
            previous_level = self._levels[-1]
            cropped_level = previous_level[
                : previous_level.shape[0] // 2 * 2, : previous_level.shape[1] // 2 * 2
            ]
            self._levels.append(cv2.resize(cropped_level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        return self._levels[index], 2**index

    def warp(self, matrix: Points, size: int) -> Pixels:
        level, factor = self.get_level(0.5 / np.hypot(*matrix[:, 0]))
        shift = matrix[:, 2] + matrix[:, :2].sum(axis=1) * (factor - 1) / 2
        return warp(level, np.c_[matrix[:, :2] * factor, shift], size)


def _iterate_size_ranges(short_length: int, min_size: float) -> Iterator[tuple[float, float]]:
    range_start, range_stop = short_length / 7, float(short_length)
    while range_stop > min_size:
        yield max(range_start, min_size), range_stop
        range_start, range_stop = range_start / 2, range_start


def _get_centre(image: Pixels) -> Points:
    return np.asarray((np.array(image.shape[1::-1]) - 1) / 2)


def _get_box_view(corners: Points) -> Points:
    """Return the transform from a box with these two opposite corners to the output network's patch."""
    return similarity(corners, np.array([[0, 0], [_PATCH_SIZE, _PATCH_SIZE]]))


def _are_separate(first: Detection, second: Detection) -> bool:
    distance = np.linalg.norm(first.points.mean(axis=0) - second.points.mean(axis=0))
    return bool(distance > _MIN_SEPARATION * max(first.size, second.size))


def _get_uncertainty(detections: _ScoredDetections) -> float:
    """Return 1 - confidence of the largest face."""
    return 1 - detections[0][0] if detections else np.inf


def _deduplicate_detections(detections: _ScoredDetections) -> _ScoredDetections:
    """Keep the most confident detection of every face, largest first."""
    selected: _ScoredDetections = []
    for score, face in sorted(detections, key=lambda entry: -entry[0]):
        if all(_are_separate(face, other) for _, other in selected):
            selected.append((score, face))
    return sorted(selected, key=lambda entry: -entry[1].size)
