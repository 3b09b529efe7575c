"""Face quality metrics, and the limits outside which a detector is unreliable."""

import math

import cv2
import numpy as np
from attrs import frozen

from grl_framework.faces.alignment import (
    FACE_TEMPLATE,
    compute_eye_distance,
    get_frame_eye_distance,
    get_frame_points,
)
from grl_framework.faces.status import Status
from grl_framework.plugin.geometry import similarity, transform_points, warp
from grl_framework.plugin.interfaces import Pixels, Points
from grl_framework.recipe.schema import FacesConfig

MIN_SCORABLE_EYE_DISTANCE = 22  # in pixels
# (metric, minimum, maximum, status). The first failure gives the status, so causes precede their effects:
# a dark face also has few tones. tests/benchmarks/quality.py measures the error rates around the limits.
QUALITY_LIMITS = (
    ("eye_distance", MIN_SCORABLE_EYE_DISTANCE, math.inf, Status.FACE_TOO_SMALL),
    ("vertical_margin", 0.6, math.inf, Status.FACE_CUT_OFF),
    ("horizontal_margin", 0.45, math.inf, Status.FACE_CUT_OFF),
    ("highlights", 64, math.inf, Status.TOO_DARK),
    ("shadows", 0, 185, Status.TOO_BRIGHT),
    ("contrast", 45, math.inf, Status.TOO_FEW_TONES),
    ("tone_count", 2.5, math.inf, Status.TOO_FEW_TONES),  # a fax is mostly white, but not overexposed
    ("saturated_fraction", 0, 0.1, Status.TOO_BRIGHT),
    ("eye_detail", 0.5, math.inf, Status.FACE_COVERED),
    ("mouth_detail", 0.4, math.inf, Status.FACE_COVERED),
    ("tone_count", 12, math.inf, Status.TOO_FEW_TONES),
    ("noise", 0, 0.8, Status.TOO_NOISY),
    ("yaw", 0, 0.35, Status.FACE_TURNED),
    ("sharpness", 0.27, math.inf, Status.TOO_BLURRED),
)

# Metrics use a fixed-scale patch from the eyebrows to the lips, so they are independent of the recipe.
_PATCH_SIZE, _PATCH_EYE_DISTANCE = 112, 64
_PATCH_POINTS = FACE_TEMPLATE * _PATCH_EYE_DISTANCE + (55.5, 36)
_SKIN_REGION, _EYE_REGION, _MOUTH_REGION = np.s_[:, 8:-8], np.s_[17:31, 16:96], np.s_[80:106, 30:82]
_MAX_FRAME_EYE_DISTANCE = 0.45  # the largest `faces.eye_distance` whose frame contains the patch
_BOUNDARY_POINTS = np.array([[0, -0.2], [0, 0.9], [-0.5, 0.3], [0.5, 0.3]])  # top, bottom, left, right


@frozen
class FaceQuality:
    """Lengths are in eye distances, and brightness is from 0 to 255."""

    eye_distance: float  # in pixels
    vertical_margin: float  # from the eyes or the mouth to the photo's edge
    horizontal_margin: float
    yaw: float  # the nose's distance from the midline
    shadows: float  # the 2nd percentile of the brightness
    highlights: float  # the 98th percentile
    contrast: float  # their difference
    saturated_fraction: float  # of pixels at 250 or above
    tone_count: float  # the perplexity of the grey-level histogram
    sharpness: float  # the standard deviation of fine detail, relative to that of coarse detail
    noise: float  # the same ratio for the median magnitude of fine detail, which ignores edges
    eye_detail: float  # relative to the whole face's
    mouth_detail: float

    def find_failure(self) -> Status | None:
        """Return the status of the first violated limit, or None."""
        for metric, minimum, maximum, status in QUALITY_LIMITS:
            if not minimum <= getattr(self, metric) <= maximum:
                return status
        return None


def measure_quality(image: Pixels, points: Points, frame: Pixels, faces: FacesConfig) -> FaceQuality:
    """Measure the face at the five `points` of `image`, whose aligned frame is `frame`."""
    # Downsampling the frame is much cheaper than downsampling a large photo.
    if get_frame_eye_distance(faces) >= _PATCH_EYE_DISTANCE and faces.eye_distance <= _MAX_FRAME_EYE_DISTANCE:
        patch = warp(
            _convert_to_greyscale(frame), similarity(get_frame_points(faces), _PATCH_POINTS), _PATCH_SIZE
        )
    else:
        patch = _convert_to_greyscale(warp(image, similarity(points, _PATCH_POINTS), _PATCH_SIZE))
    return FaceQuality(
        **_measure_geometry(points, image.shape),
        **_measure_texture(patch),
        tone_count=_count_effective_tones(image, points),
    )


def _measure_geometry(points: Points, shape: tuple[int, ...]) -> dict[str, float]:
    to_template = similarity(points, FACE_TEMPLATE)
    x_coordinates = transform_points(points, to_template)[:, 0]
    boundary_points = transform_points(_BOUNDARY_POINTS, cv2.invertAffineTransform(to_template))
    margins = np.minimum(boundary_points, np.array(shape[1::-1]) - boundary_points).min(axis=1) * np.hypot(
        *to_template[:, 0]
    )
    return {
        "eye_distance": compute_eye_distance(points),
        "vertical_margin": float(margins[:2].min()),
        "horizontal_margin": float(margins[2:].min()),
        "yaw": float(
            abs(x_coordinates[2] - x_coordinates[[0, 1, 3, 4]].mean())
            / max(x_coordinates[1] - x_coordinates[0], 1e-3)
        ),
    }


def _measure_texture(patch: Pixels) -> dict[str, float]:
    cumulative_histogram = (
        np.bincount(patch[_SKIN_REGION].ravel(), minlength=256).cumsum() / patch[_SKIN_REGION].size
    )
    shadows, highlights = np.searchsorted(cumulative_histogram, (0.02, 0.98)).tolist()
    grey = patch.astype(np.float32)
    blurred_1, blurred_2, blurred_4 = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2, 4))
    fine_detail, coarse_std = grey - blurred_1, float((blurred_2 - blurred_4).std()) + 1e-3
    detail = np.abs(blurred_1 - blurred_4) + 1e-3
    return {
        "shadows": shadows,
        "highlights": highlights,
        "contrast": highlights - shadows,
        "saturated_fraction": max(0, float(1 - cumulative_histogram[249])),
        "sharpness": float(fine_detail.std()) / coarse_std,
        "noise": float(np.median(np.abs(fine_detail))) / coarse_std,
        "eye_detail": float(detail[_EYE_REGION].mean() / detail.mean()),
        "mouth_detail": float(detail[_MOUTH_REGION].mean() / detail.mean()),
    }


def _count_effective_tones(image: Pixels, points: Points) -> float:
    """Use the photo's original pixels, because resampling creates intermediate tones."""
    left, top = points.min(axis=0).clip(0, np.array(image.shape[1::-1]) - 1).astype(int)
    right, bottom = points.max(axis=0).clip(0).astype(int) + 1
    step = max(1, (bottom - top) // _PATCH_EYE_DISTANCE)
    counts = np.bincount(_convert_to_greyscale(image[top:bottom:step, left:right:step]).ravel())
    probabilities = counts[counts > 0] / counts.sum()
    return float(np.exp(-(probabilities * np.log(probabilities)).sum()))


def _convert_to_greyscale(image: Pixels) -> Pixels:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
