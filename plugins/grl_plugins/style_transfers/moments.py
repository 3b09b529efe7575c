"""Means and covariances of pixel rows, accumulated in float32. Call with autocast off."""

import math

import torch
from torch import Tensor

# Estimated bound on the covariance's error for bfloat16 rows, as a fraction of ‖mean‖².
BFLOAT16_RELATIVE_ERROR = 5e-5
_SEGMENT_ROW_COUNT = 4096


def compute_moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the unbiased covariance of float32 or bfloat16 `rows` (batch, pixels, channels).

    Both are float32, of shapes (batch, 1, channels) and (batch, channels, channels).
    """
    pixel_count = rows.shape[1]
    mean = rows.mean(dim=1, keepdim=True, dtype=torch.float32)
    if _has_mixed_precision_product(rows):
        # Products of bfloat16 values are exact in float32, so no centred or float32 copy is needed.
        scatter = torch.addcmul(compute_gram_matrix(rows), mean.mT, mean, value=-pixel_count)
    else:
        scatter = compute_gram_matrix(rows - mean)
    return mean, scatter.div_(max(pixel_count - 1, 1))


def compute_gram_matrix(rows: Tensor) -> Tensor:
    """Return rowsᵀ·rows as float32 (batch, channels, channels), for `rows` (batch, pixels, channels).

    Summing over segments of pixels limits the accumulated rounding error. It also occupies a whole GPU, where
    one product per image would run on one multiprocessor.
    """
    batch_size, pixel_count, channel_count = rows.shape
    segment_count = math.gcd(pixel_count, 1 << ((pixel_count - 1) // _SEGMENT_ROW_COUNT).bit_length())
    segments = rows.reshape(batch_size * segment_count, pixel_count // segment_count, channel_count)
    if _has_mixed_precision_product(rows):
        products = torch.bmm(segments.mT, segments, out_dtype=torch.float32)
    else:
        products = torch.bmm(segments.mT, segments)
    return products if segment_count == 1 else products.unflatten(0, (batch_size, segment_count)).sum(dim=1)


def _has_mixed_precision_product(rows: Tensor) -> bool:
    """Return whether `rows` needs `bmm`'s out_dtype, and the device has it. The CPU backend does not."""
    return rows.dtype == torch.bfloat16 and rows.device.type != "cpu"
