"""Landmark morphs of a batch, on any device. Images are float32 RGB in [0, 1], (batch, 3, size, size)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from grl_framework.plugin.image_ops import (
    blur_images,
    compute_luma,
    displace_images,
    resize_images,
    upsample_field,
)
from grl_framework.plugin.interfaces import BatchParameters
from grl_plugins.morphers.landmark.cloning import COLOUR_MATCH_SIGMA
from grl_plugins.morphers.landmark.texture import BAND_COUNT, MAX_GAIN


def morph_batch(first: Tensor, second: Tensor, parameters: BatchParameters, interpolation: str) -> Tensor:
    """Warp, blend and composite, with the parameters of `FaceMorpher.sample_parameters`."""
    first_field, second_field = evaluate_mesh(parameters)
    first = displace_images(first, first_field, interpolation)
    second = displace_images(second, second_field, interpolation)
    return composite_face(blend_parents(first, second, parameters), first, parameters)


def evaluate_mesh(parameters: BatchParameters) -> tuple[Tensor, Tensor]:
    """Return both parents' displacement fields, each (batch, 2, grid, grid) in fractions of the frame."""
    triangle_indices, coefficients = parameters["triangle_indices"], parameters["coefficients"]
    batch_size, grid_size, _ = triangle_indices.shape
    row_starts = torch.arange(batch_size, device=coefficients.device)[:, None, None] * coefficients.shape[1]
    cells = coefficients.flatten(0, 1).index_select(0, (row_starts + triangle_indices).flatten())
    along_x, along_y, offset, minimum, maximum = cells.view(batch_size, grid_size, grid_size, 5, 4).unbind(3)
    steps = torch.arange(grid_size, device=cells.device, dtype=cells.dtype)[:, None]
    fields = offset.addcmul(along_x, steps).addcmul_(along_y, steps[..., None]).clamp_(minimum, maximum)
    fields = fields.permute(0, 3, 1, 2).contiguous()
    return fields[:, :2], fields[:, 2:]


def blend_parents(first: Tensor, second: Tensor, parameters: BatchParameters) -> Tensor:
    """Blend two warped parents, and restore the texture if `parameters` have a `texture_amount`."""
    blend = first.lerp(second, parameters["alpha"])
    if "texture_amount" in parameters:
        blend += _compute_missing_texture(first, second, parameters["alpha"]) * parameters["texture_amount"]
    return blend


def composite_face(blend: Tensor, parent: Tensor, parameters: BatchParameters) -> Tensor:
    """Composite by the mask in `parameters`. Without a mask, return the blend."""
    inside, outside = (parent, blend) if parameters.get("keep_face") else (blend, parent)
    if "poisson_mask" in parameters:
        blend = _clone_poisson(inside, outside, parameters["poisson_mask"].float(), parameters["poisson_box"])
    elif "feather_mask" in parameters:
        blend = feather_region(
            inside, outside, parameters["feather_mask"].float(), parameters["feather_sigma"]
        )
    return blend.clamp_(0, 1)


def feather_region(inside: Tensor, outside: Tensor, mask: Tensor, sigma: Tensor | float) -> Tensor:
    """Blend across the edge of a coarse `mask`, softened by `sigma` cells, in the colours of `outside`."""
    size, difference = inside.shape[-1], inside - outside
    masked = torch.cat([resize_images(difference, mask.shape[-1]) * mask, mask], dim=1)
    averaged = blur_images(masked, COLOUR_MATCH_SIGMA, 3 * COLOUR_MATCH_SIGMA)
    difference -= upsample_field(averaged[:, :3] / (averaged[:, 3:] + 1e-3), size)
    return outside.addcmul(difference, upsample_field(blur_images(mask, sigma, 8), size))


def _clone_poisson(inside: Tensor, outside: Tensor, mask: Tensor, box: Tensor) -> Tensor:
    """As `cloning.clone_poisson`. Each image's sine basis is zero outside its own box."""
    size, grid_size, difference = inside.shape[-1], mask.shape[-1], inside - outside
    coarse = resize_images(difference, grid_size)
    vertical = mask.diff(dim=2) * (coarse[:, :, 1:] + coarse[:, :, :-1]) / 2
    horizontal = mask.diff(dim=3) * (coarse[..., 1:] + coarse[..., :-1]) / 2
    divergence = functional.pad(vertical, (0, 0, 1, 1)).diff(dim=2)
    divergence += functional.pad(horizontal, (1, 1)).diff(dim=3)
    x_basis, x_eigenvalues = _build_sine_basis(box[..., 0], grid_size)
    y_basis, y_eigenvalues = _build_sine_basis(box[..., 1], grid_size)
    spectrum = y_basis @ divergence @ x_basis.mT / (y_eigenvalues + x_eigenvalues.mT)
    correction = -(y_basis.mT @ spectrum @ x_basis)
    difference -= upsample_field(coarse, size)
    cloned = upsample_field(correction + mask * coarse, size).add_(outside)
    return cloned.addcmul_(difference, upsample_field(mask, size))


def _build_sine_basis(limits: Tensor, grid_size: int) -> tuple[Tensor, Tensor]:
    """Return the orthonormal DST-II from cell `limits[:, 0]` to `limits[:, 1]`, and its eigenvalues.

    The shapes are (batch, 1, frequency, cell) and (batch, 1, frequency, 1).
    """
    first, last = limits.view(-1, 1, 1, 1, 2).unbind(-1)
    steps = torch.arange(grid_size, device=limits.device)
    length, positions, frequencies = last - first + 1, steps - first, steps[:, None] + 1
    is_valid = (positions >= 0) & (positions < length) & (frequencies <= length)
    scale = ((1 + (frequencies < length).float()) / length).sqrt()
    angles = math.pi * frequencies.minimum(length) / length
    return (angles * (positions + 0.5)).sin() * scale * is_valid, 2 * angles.cos() - 2


def _compute_missing_texture(first: Tensor, second: Tensor, alpha: Tensor) -> Tensor:
    """Return the luma that restores the parents' local amplitude in each band, as `restore_texture`."""
    level = torch.cat([compute_luma(first), compute_luma(second)], dim=1)
    additions: list[Tensor] = []
    for _ in range(BAND_COUNT):
        size, reduced = level.shape[-1], _halve_resolution(level)
        first_band, second_band = (level - upsample_field(reduced, size)).split(1, dim=1)
        band = first_band.lerp(second_band, alpha)
        strengths = torch.cat([first_band.abs().lerp_(second_band.abs(), alpha), band.abs()], dim=1)
        expected, actual = functional.avg_pool2d(_halve_resolution(strengths), 3, 1, 1).split(1, dim=1)
        gains = (expected / (actual + 1e-3 / 255)).clamp_(max=MAX_GAIN)
        additions.append(band * upsample_field(gains - 1, size))
        level = reduced
    total = additions.pop()
    for addition in reversed(additions):
        total = upsample_field(total, addition.shape[-1]).add_(addition)
    return total


def _halve_resolution(images: Tensor) -> Tensor:
    size = max(3, (images.shape[-1] + 1) // 2)
    return functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
