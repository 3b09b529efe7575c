"""The whitening and colouring transform of WCT2's feature maps (Li et al. 2017). Call with autocast off."""

import torch
from torch import Tensor

from grl_plugins.style_transfers.matrix_functions import compute_matrix_root
from grl_plugins.style_transfers.moments import BFLOAT16_RELATIVE_ERROR, compute_moments
from grl_plugins.style_transfers.padding import LazyClamp

_RIDGE = 1.0  # the official transform adds the identity to each covariance


def compute_style_statistics(features: Tensor) -> Tensor:
    """Return the statistics of `features` (batch, channels, height, width).

    The result is float32 (batch, 1 + channels, channels): the mean, then the covariance's square root.
    """
    return torch.cat(_compute_mean_and_root(_to_rows(features), inverse=False), dim=1)


def transform_features(features: Tensor, style_statistics: Tensor, strength: float) -> LazyClamp:
    """Whiten and colour `features`, and clamp each image's result to the range of its input.

    Args:
        features: Channels-last float32 or bfloat16 (batch, channels, height, width).
        style_statistics: One result of `compute_style_statistics` per image.
        strength: Interpolation weight of the transformed features, in [0, 1].

    Returns:
        Features of the same shape, dtype and memory format.
    """
    rows = _to_rows(features)
    mean, whitening = _compute_mean_and_root(rows, inverse=True)
    style_mean, colouring = style_statistics[:, :1], style_statistics[:, 1:]
    matrix = (whitening @ colouring).to(rows.dtype)
    # The bias centres the features without a pass over them. It must use the matrix as rounded.
    bias = (style_mean - (mean.mT * matrix).sum(dim=1, keepdim=True)).to(rows.dtype)
    transformed = torch.baddbmm(bias, rows, matrix).unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)
    minimum, maximum = (bound.view(-1, 1, 1, 1) for bound in rows.flatten(1).aminmax(dim=1))
    result = LazyClamp(transformed, minimum, maximum)
    return result if strength == 1 else LazyClamp(result.apply_in_place().lerp_(features, 1 - strength))


def _to_rows(features: Tensor) -> Tensor:
    """Return (batch, pixels, channels), which is a contiguous view if `features` is channels-last."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def _compute_mean_and_root(rows: Tensor, inverse: bool) -> tuple[Tensor, Tensor]:
    """Return the mean (batch, 1, channels) and the square root of covariance + ridge·I, or its inverse."""
    mean, covariance = compute_moments(rows)
    relative_error, tolerance = (
        (BFLOAT16_RELATIVE_ERROR, 1e-3) if rows.dtype == torch.bfloat16 else (0.0, 1e-6)
    )
    # A ridge below the covariance's rounding error could leave a negative eigenvalue.
    ridges = (relative_error * mean.square().sum(dim=2, keepdim=True)).clamp(min=_RIDGE)
    return mean, compute_matrix_root(covariance, ridges, inverse=inverse, tolerance=tolerance)
