"""One level of the Haar transform. The bands are LL, LH, HL, HH; LH varies along x, and HL along y."""

import torch
from torch import Tensor


def build_filters() -> Tensor:
    """Return the orthonormal filters as float32 (band, y, x) = (4, 2, 2), on the CPU."""
    low_high = torch.tensor([[1.0, 1.0], [-1.0, 1.0]])
    return torch.einsum("ay,bx->abyx", low_high, low_high).reshape(4, 2, 2) / 2


def compute_doubled_bands(features: Tensor) -> list[Tensor]:
    """Return 2 × the four orthonormal bands, each (..., height / 2, width / 2). Both sizes must be even.

    The caller folds the factor 1/2 into its weights, which saves a pass over `features`.
    """
    top, bottom = features[..., 0::2, :], features[..., 1::2, :]
    bands = []
    for rows in (bottom + top, bottom - top):
        left, right = rows[..., 0::2], rows[..., 1::2]
        bands += [right + left, right - left]
    return bands
