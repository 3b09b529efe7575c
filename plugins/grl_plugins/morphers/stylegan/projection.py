"""Finds the W+ latents from which the generator reconstructs given images (Abdal et al. 2019)."""

import math

import torch
from torch import Tensor

from grl_framework.plugin import Context
from grl_plugins.morphers.stylegan import StyleGanOptions
from grl_plugins.morphers.stylegan.generator import Generator
from grl_plugins.morphers.stylegan.perceptual import PerceptualFeatures, compute_perceptual_distance


class Projector:
    """Optimises W+ latents with Adam, on a perceptual loss, a pixel loss and the variance between layers.

    It is deterministic and computes the loss per image, so the batch size affects only rounding errors.
    """

    def __init__(self, generator: Generator, options: StyleGanOptions, context: Context) -> None:
        self._generator = generator
        self._options = options
        features = PerceptualFeatures(options.perceptual_model, options.perceptual_size, context)
        self._features = features.to(context.device)
        z = torch.randn(2048, generator.z_dim, generator=torch.Generator().manual_seed(0))
        w = generator.map_latents(z.to(context.device))[:, 0]
        self._latent_mean, self._latent_std = w.mean(dim=0), w.var(dim=0).mean().sqrt()

    def __call__(self, targets: Tensor, step_count: int) -> Tensor:
        """Return latents, (batch, *latent_shape), without synchronising with the host.

        `targets` is RGB in [−1, 1], (batch, 3, size, size), on the generator's device.
        """
        target_features = self._features(targets)
        offsets = targets.new_zeros(len(targets), *self._generator.latent_shape, requires_grad=True)
        optimizer = torch.optim.Adam([offsets], betas=(0.9, 0.9))  # the first gradients are outliers
        for step in range(step_count):
            learning_rate_factor = _compute_learning_rate_factor((step + 0.5) / step_count)
            optimizer.param_groups[0]["lr"] = self._options.learning_rate * learning_rate_factor
            images = self._generator(self._latent_mean + self._latent_std * offsets)
            losses = (
                compute_perceptual_distance(self._features(images), target_features)
                + self._options.pixel_weight * (images - targets).square().mean(dim=(1, 2, 3))
                # Latents far from W reconstruct a photo well, but do not interpolate to faces.
                + self._options.latent_weight * offsets.var(dim=1).mean(dim=1)
            )
            optimizer.zero_grad()
            losses.sum().backward()
            optimizer.step()
        return self._latent_mean + self._latent_std * offsets.detach()


def _compute_learning_rate_factor(progress: float) -> float:
    """StyleGAN2's schedule: a linear warm-up over the first 5%, and a cosine decay over the last 25%."""
    return min(1, progress / 0.05) * (1 - math.cos(math.pi * min(1, (1 - progress) / 0.25))) / 2
