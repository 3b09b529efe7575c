"""A model of printing and scanning. It is fitted to no device."""

import math

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import blur_images
from grl_framework.plugin.interfaces import BatchParameters, Parameters
from grl_framework.training.transforms.base import read_noise, sample_noise_offset
from grl_framework.training.transforms.colour import apply_gamma

_SCREEN_ANGLES = np.radians([15, 75, 0])[:, None, None]  # cyan, magenta and yellow
_BLUR_RADIUS = 3


@frozen
class RandomPrintScan:
    """Ink spread, a narrower tonal range, paper grain, a halftone screen (probability 0.5) and blur."""

    probability: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        angles = _SCREEN_ANGLES * (rng.random() < 0.6) + rng.uniform(0, math.pi / 2)
        frequency = 2 * math.pi / rng.uniform(2.2, 5)  # radians per pixel
        return {
            "ink_sigma": rng.uniform(0.3, 1.1),
            "gamma": rng.uniform(0.85, 1.3) * rng.uniform(0.92, 1.08, (3, 1, 1)),
            "black_level": rng.uniform(0, 0.12),
            "white_level": rng.uniform(0.85, 1),
            "grain": rng.uniform(0.01, 0.11),
            "noise_offset": sample_noise_offset(rng),
            "screen_amplitude": rng.uniform(0.05, 0.35) * (rng.random() < 0.5),
            "screen_cosine": frequency * np.cos(angles),
            "screen_sine": frequency * np.sin(angles),
            "optics_sigma": rng.uniform(0.4, 1.0),
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        size = images.shape[-1]
        ink = apply_gamma(blur_images(images, parameters["ink_sigma"], _BLUR_RADIUS), parameters["gamma"])
        paper = torch.lerp(parameters["black_level"], parameters["white_level"], ink)
        x = torch.arange(size, device=images.device)
        y, cosine, sine = x[:, None], parameters["screen_cosine"], parameters["screen_sine"]
        screen = (x * cosine + y * sine).cos_().add_((y * cosine - x * sine).cos_())
        texture = read_noise(parameters["noise_offset"], 3, size).mul_(parameters["grain"])
        texture.addcmul_(screen, parameters["screen_amplitude"])
        # Dots modulate mid-tones most, and solid ink or bare paper not at all.
        paper.addcmul_(texture, (paper * (1 - paper)).clamp_(min=0).sqrt_())
        return blur_images(paper, parameters["optics_sigma"], _BLUR_RADIUS).clamp_(0, 1)
