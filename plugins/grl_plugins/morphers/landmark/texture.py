"""Restores the high-frequency amplitude that blending two images removes."""

import cv2
import numpy as np

from grl_framework.plugin.interfaces import Pixels

BAND_COUNT = 4
MAX_GAIN = 2.5


def _convert_to_grey(image: Pixels) -> Pixels:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def restore_texture(blend: Pixels, first: Pixels, second: Pixels, alpha: float, amount: float) -> Pixels:
    """Raise each band of the blend to its parents' local strength, the idea behind WebMorph's textures."""
    levels: list[Pixels] = [_convert_to_grey(parent).astype(np.float32) for parent in (first, second)]
    additions = []
    for _ in range(BAND_COUNT):
        reduced_levels = [cv2.pyrDown(level) for level in levels]
        shape = levels[0].shape
        first_band, second_band = (
            level - cv2.pyrUp(reduced, dstsize=shape)
            for level, reduced in zip(levels, reduced_levels, strict=True)
        )
        band = cv2.addWeighted(first_band, 1 - alpha, second_band, alpha, 0)
        expected = _compute_local_mean(
            cv2.addWeighted(np.abs(first_band), 1 - alpha, np.abs(second_band), alpha, 0)
        )
        gain = np.minimum(expected / (_compute_local_mean(np.abs(band)) + 1e-3), MAX_GAIN)
        additions.append(band * cv2.pyrUp((gain - 1) * np.float32(amount), dstsize=shape))
        levels = reduced_levels
    total = additions.pop()
    for addition in reversed(additions):
        total = cv2.pyrUp(total, dstsize=addition.shape) + addition
    return cv2.add(blend, cv2.cvtColor(total, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)


def _compute_local_mean(values: Pixels) -> Pixels:
    return cv2.blur(cv2.pyrDown(values), (3, 3))
