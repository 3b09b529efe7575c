"""Changes of lighting, tone and colour."""

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import compute_luma, upsample_field
from grl_framework.plugin.interfaces import BatchParameters, Parameters
from grl_framework.recipe.schema import Range
from grl_framework.training.transforms.base import read_noise, sample_noise_offset

_SHADING_GRID_SIZE = 4


def apply_gamma(images: Tensor, gamma: Tensor) -> Tensor:
    """Raise to the power `gamma`, in place. On a CPU this is several times faster than `pow`."""
    return images.clamp_(min=1e-6).log_().mul_(gamma).exp_()


def scale_saturation(images: Tensor, saturation: Tensor) -> Tensor:
    """Scale each pixel's distance from its luma, in place."""
    return images.lerp_(compute_luma(images), 1 - saturation)


@frozen
class RandomLighting:
    """Uneven illumination and stronger highlights, as from a flash or a window."""

    probability: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return {
            "noise_offset": sample_noise_offset(rng),
            "shading": rng.uniform(0.05, 0.3),
            "gamma": rng.uniform(1, 1.7),
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        shading = read_noise(parameters["noise_offset"], 1, _SHADING_GRID_SIZE) * parameters["shading"]
        gains = upsample_field(shading, images.shape[-1], "bicubic").exp_()
        # Luma contrast grows about the skin's level, and the hue is unchanged.
        relative_luma = compute_luma(images) / _measure_skin_level(images)
        gains = gains * apply_gamma(relative_luma.clamp_(0.1, 2), parameters["gamma"] - 1)
        return images.mul_(gains).clamp_(0, 1)


@frozen
class RandomToneCurve:
    """A curve through a random skin brightness, with a soft shoulder, and a new saturation."""

    probability: float
    brightness_range: Range
    gamma_range: Range
    saturation_range: Range

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return {
            "brightness": rng.uniform(*self.brightness_range),
            "gamma": rng.uniform(*self.gamma_range),
            "saturation": rng.uniform(*self.saturation_range),
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        images = apply_gamma(images.div_(_measure_skin_level(images)), parameters["gamma"])
        images = images.mul_(parameters["brightness"]).tanh_()
        return scale_saturation(images, parameters["saturation"]).clamp_(0, 1)


def _measure_skin_level(images: Tensor) -> Tensor:
    """Return the mean of the central ninth of each image, (batch, 1, 1, 1)."""
    margin = images.shape[-1] // 3
    return images[..., margin:-margin, margin:-margin].mean(dim=(1, 2, 3), keepdim=True).clamp_(min=5 / 255)


@frozen
class ColourJitter:
    """Random channel gains, gamma, saturation and contrast."""

    strength: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        strength = self.strength
        if not strength:
            return None
        gains = rng.uniform(1 - 0.3 * strength, 1 + 0.1 * strength) * rng.normal(1, 0.05 * strength, 3)
        return {
            "gains": gains[:, None, None],
            "gamma": np.exp(rng.uniform(-0.3, 0.5) * strength),
            "saturation": 1 + rng.uniform(-1, 0.3) * min(strength, 1),
            "contrast": 1 + rng.uniform(-0.3, 0.3) * strength,
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        images = apply_gamma(images, parameters["gamma"]).mul_(parameters["gains"]).clamp_(0, 1)
        images, contrast = scale_saturation(images, parameters["saturation"]), parameters["contrast"]
        return torch.addcmul((1 - contrast) * (128 / 255), images, contrast, out=images).clamp_(0, 1)


@frozen
class RandomGreyscale:
    """Replaces all three channels by the luma."""

    probability: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        return {} if rng.random() < self.probability else None

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        return images.copy_(compute_luma(images))
