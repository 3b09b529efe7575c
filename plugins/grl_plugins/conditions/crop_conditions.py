"""The conditions of the paper's Table 3, which act on the aligned crop."""

import numpy as np
from attrs import frozen

from grl_framework.plugin import Context, Label, NoOptions
from grl_framework.plugin.filters import apply_gaussian_blur, apply_jpeg
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Pixels
from grl_plugins.conditions import JpegOptions

_JPEG_QUALITY = 75
_PRINT_SIZE = 360  # a passport photo's face at 300 dpi


@frozen
class JpegCondition:
    """Resizes the crop to `options.size` pixels and compresses it."""

    options: JpegOptions
    context: Context

    def alter_crop(self, crop: Pixels, label: Label, rng: np.random.Generator) -> Pixels:
        return apply_jpeg(resize_image(crop, self.options.size), _JPEG_QUALITY)


@frozen
class PrintScanCondition:
    """A simple model, fitted to no device: ink spread, tone shift, paper grain, optics and sensor noise."""

    options: NoOptions
    context: Context

    def alter_crop(self, crop: Pixels, label: Label, rng: np.random.Generator) -> Pixels:
        ink = apply_gaussian_blur(resize_image(crop, _PRINT_SIZE).astype(np.float32) / 255, 0.9)
        paper = 0.06 + 0.88 * ink ** rng.uniform(1.05, 1.3, 3)
        grain = rng.normal(0, 0.08, ink.shape) * np.sqrt(paper * (1 - paper))
        scan = apply_gaussian_blur(paper + grain, 0.7) + rng.normal(0, 0.008, ink.shape)
        return apply_jpeg(np.clip(scan * 255, 0, 255).astype(np.uint8), 90)
