"""Sharpening, blur, retouching and noise."""

import math

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import blur_images, compute_luma
from grl_framework.plugin.interfaces import BatchParameters, Parameters
from grl_framework.recipe.schema import Range
from grl_framework.training.transforms.base import read_noise, sample_noise_offset

_MAX_EDITOR_SIGMA = 2.0  # in units of the editor's radius


def _get_editor_radius(size: int, eye_fraction: float) -> float:
    """Return a photo editor's filter radius in pixels: the square root of the eye distance over 64."""
    return math.sqrt(eye_fraction * size / 64)


def _apply_editor_blur(images: Tensor, sigma: Tensor, eye_fraction: float) -> Tensor:
    max_sigma = max(1.1, _MAX_EDITOR_SIGMA * _get_editor_radius(images.shape[-1], eye_fraction))
    return blur_images(images, sigma, math.ceil(2.5 * max_sigma))


@frozen
class RandomSharpness:
    """An unsharp mask or, if that is not drawn, a blur."""

    sharpen_probability: float
    blur_probability: float
    eye_fraction: float  # the eye distance as a fraction of the image size

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() < self.sharpen_probability:
            sigma = _get_editor_radius(size, self.eye_fraction) * rng.uniform(0.5, _MAX_EDITOR_SIGMA)
            return {"sigma": sigma, "amount": rng.uniform(0.2, 1.5)}
        if rng.random() < self.blur_probability:
            return {"sigma": rng.uniform(0.4, 1.1), "amount": -1.0}
        return None

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        blurred = _apply_editor_blur(images, parameters["sigma"], self.eye_fraction)
        return images.lerp_(blurred, -parameters["amount"]).clamp_(0, 1)


@frozen
class RandomRetouch:
    """Sharpens or smooths the face alone, so that its contrast with the hair does not indicate the label."""

    probability: float
    eye_fraction: float

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        sigma = _get_editor_radius(size, self.eye_fraction) * rng.uniform(0.6, _MAX_EDITOR_SIGMA)
        common = {"sigma": sigma, "extent": rng.uniform(0.8, 1.15)}
        if rng.random() < 0.5:
            return common | {"amount": rng.uniform(0.3, 1.3), "edge_threshold": 1e3}
        return common | {"amount": -rng.uniform(0.6, 1), "edge_threshold": rng.uniform(3, 14) / 255}

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        size = images.shape[-1]
        steps = (torch.arange(size, device=images.device) - size / 2) / (size * self.eye_fraction)
        distances = torch.hypot(steps / 0.95, (steps[:, None] - 0.2) / 1.225) / parameters["extent"]
        face_mask = ((1 - distances) * 11).sigmoid_()
        detail = images - _apply_editor_blur(images, parameters["sigma"], self.eye_fraction)
        # Smoothing removes only detail below `edge_threshold`, as a bilateral filter does.
        weights = face_mask / (compute_luma(detail) / parameters["edge_threshold"]).square_().add_(1)
        return images.addcmul_(detail, weights * parameters["amount"]).clamp_(0, 1)


@frozen
class RandomNoise:
    """White Gaussian noise, equal in all channels."""

    probability: float
    sigma_range: Range  # in 8-bit levels

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return {"sigma": rng.uniform(*self.sigma_range) / 255, "noise_offset": sample_noise_offset(rng)}

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        noise = read_noise(parameters["noise_offset"], 1, images.shape[-1])
        return images.addcmul_(noise, parameters["sigma"]).clamp_(0, 1)


@frozen
class RandomSensorNoise:
    """Noise with a grain size and a colour component, which is stronger in shadows."""

    probability: float
    sigma_range: Range  # in 8-bit levels

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        if rng.random() >= self.probability:
            return None
        return {
            "sigma": rng.uniform(*self.sigma_range) / 255,
            "noise_offset": sample_noise_offset(rng),
            "grain_sigma": rng.uniform(0.3, 1.0),
            "chroma_weight": rng.uniform(0, 0.8),
            "shadow_gain": rng.uniform(0, 1),
        }

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        noise = read_noise(parameters["noise_offset"], 4, images.shape[-1])
        noise = blur_images(
            noise[:, :1] + noise[:, 1:] * parameters["chroma_weight"], parameters["grain_sigma"], 2
        )
        gains = 1 + parameters["shadow_gain"] * (0.5 - compute_luma(images))
        scale = parameters["sigma"] / noise.std(dim=(1, 2, 3), keepdim=True)
        return images.addcmul_(noise, gains * scale).clamp_(0, 1)
