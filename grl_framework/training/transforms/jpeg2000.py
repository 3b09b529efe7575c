"""The lossy steps of JPEG 2000 (ITU-T T.800): the 9/7 wavelet and dead-zone quantisation.

Rate control is an estimate from the number of non-zero coefficients, not the standard's block coder.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from grl_framework.plugin.image_ops import copy_to_device
from grl_framework.training.transforms.jpeg import merge_luma_chroma, split_luma_chroma

_LIFTING_WEIGHTS = (-1.586134342, -0.052980118, 0.882911076, 0.443506852)
_LOW_PASS_GAIN = 1.149604399  # makes the transform nearly orthonormal, so that one step serves all bands
_MAX_LEVELS = 5
_BITS_PER_COEFFICIENT = 6.0  # for each non-zero one, with its position; fitted to OpenJPEG's error
_SAMPLE_STRIDE = 7  # of the coefficients from which the step is estimated


def compress_jpeg2000(images: Tensor, ratios: Tensor, colour_transform: bool) -> Tensor:
    """Encode and decode RGB in [0, 1], with a compression ratio for each image, (batch, 1, 1, 1)."""
    planes = torch.cat(split_luma_chroma(images - 0.5), dim=1) if colour_transform else images - 0.5
    sizes = [size for level in range(_MAX_LEVELS) if (size := -(-images.shape[-1] // 2**level)) >= 4]
    for size in sizes:
        analysis, _ = _get_wavelet_matrices(size, images.device)
        planes[..., :size, :size] = analysis @ planes[..., :size, :size] @ analysis.T
    magnitudes = planes.abs()
    ranked = magnitudes.flatten(1)[:, ::_SAMPLE_STRIDE].sort(descending=True).values
    ranks = (ranked.shape[1] * 8 / _BITS_PER_COEFFICIENT / ratios.view(-1, 1)).long()
    steps = ranked.gather(1, ranks.clamp_(max=ranked.shape[1] - 1)).clamp_(min=1e-4).view(-1, 1, 1, 1)
    levels = magnitudes.div_(steps).floor_()
    planes = levels.add_(levels.sign(), alpha=0.5).mul_(steps).copysign_(planes)
    for size in reversed(sizes):
        _, synthesis = _get_wavelet_matrices(size, images.device)
        planes[..., :size, :size] = synthesis @ planes[..., :size, :size] @ synthesis.T
    decoded = merge_luma_chroma(planes[:, :1], planes[:, 1:]) if colour_transform else planes
    return decoded.add_(0.5).clamp_(0, 1)


@lru_cache(maxsize=256)
def _get_wavelet_matrices(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return one level of the transform, with the low band first, and its inverse. Borders are mirrored."""
    matrix = np.eye(size)
    for step, weight in enumerate(_LIFTING_WEIGHTS):
        rows = np.arange(1 - step % 2, size, 2)
        matrix[rows] += weight * (matrix[np.abs(rows - 1)] + matrix[size - 1 - np.abs(size - 2 - rows)])
    matrix = np.vstack([matrix[::2] * _LOW_PASS_GAIN, matrix[1::2] / _LOW_PASS_GAIN])
    analysis, synthesis = matrix.astype(np.float32), np.linalg.inv(matrix).astype(np.float32)
    return copy_to_device(analysis, device), copy_to_device(synthesis, device)
