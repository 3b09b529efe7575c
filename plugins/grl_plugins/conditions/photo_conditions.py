"""Conditions that act on the whole photo, as an editor or an issuing office would."""

import io

import numpy as np
from attrs import frozen
from PIL import Image

from grl_framework.plugin import Context, Label, NoOptions
from grl_framework.plugin.filters import (
    apply_gaussian_blur,
    apply_unsharp_mask,
    convert_to_greyscale,
    encode_jpeg2000,
)
from grl_framework.plugin.geometry import similarity, warp
from grl_framework.plugin.interfaces import Pixels, Points

# In eye distances, so that a large photo is changed as visibly as a small one: 1.5 px and 1 px at 60 px.
_SHARPENING_SIGMA, _SMOOTHING_SIGMA = 1 / 40, 1 / 60
_SHARPENING_AMOUNT = 1.0
_CHIP_WIDTH, _CHIP_HEIGHT = 413, 531  # 35 × 45 mm at 300 dpi
_CHIP_EYE_POSITIONS = np.array([[0.375, 0.45], [0.625, 0.45]]) * (_CHIP_WIDTH, _CHIP_HEIGHT)
_CHIP_BYTES = 15_000


@frozen
class _OptionlessCondition:
    options: NoOptions
    context: Context


class GreyscaleCondition(_OptionlessCondition):
    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        return convert_to_greyscale(photo)


class SmoothingCondition(_OptionlessCondition):
    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        return apply_gaussian_blur(photo, _SMOOTHING_SIGMA * _compute_eye_distance(points))


class SharpeningCondition(_OptionlessCondition):
    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        return apply_unsharp_mask(
            photo, _SHARPENING_SIGMA * _compute_eye_distance(points), _SHARPENING_AMOUNT
        )


class MorphSharpeningCondition(SharpeningCondition):
    """Sharpens only morphs, as an attacker would to hide the blur from blending."""

    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        return super().alter_photo(photo, points, label, rng) if label == Label.MORPH else photo


class PassportChipCondition(_OptionlessCondition):
    def alter_photo(self, photo: Pixels, points: Points, label: Label, rng: np.random.Generator) -> Pixels:
        return np.asarray(Image.open(io.BytesIO(self.encode_jpeg2000(photo, points))))

    def encode_jpeg2000(self, photo: Pixels, points: Points) -> bytes:
        """Return the passport crop as a JPEG 2000 file of about `_CHIP_BYTES` bytes."""
        crop = warp(photo, similarity(points[:2], _CHIP_EYE_POSITIONS), _CHIP_HEIGHT)[:, :_CHIP_WIDTH]
        # Without the colour transform each channel is coded separately, which causes colour fringes.
        return encode_jpeg2000(crop, crop.size / _CHIP_BYTES, colour_transform=False)


def _compute_eye_distance(points: Points) -> float:
    return float(np.linalg.norm(points[1] - points[0]))
