"""The lossy steps of baseline JPEG with 4:2:0 chroma subsampling (ITU-T T.81). Entropy coding is lossless."""

import io
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

from grl_framework.plugin.image_ops import (
    LUMA_WEIGHTS,
    compute_luma,
    copy_to_device,
    resize_images,
    upsample_field,
)

_BLOCK_SIZE = 8
_RED_WEIGHT, _GREEN_WEIGHT, _BLUE_WEIGHT = LUMA_WEIGHTS
_BLUE_SCALE, _RED_SCALE = 2 * (1 - _BLUE_WEIGHT), 2 * (1 - _RED_WEIGHT)


@cache
def get_quantisation_tables(quality: int) -> NDArray[np.float32]:
    """Return libjpeg's luma and chroma tables for `quality` (1 to 100), (2, 64) in row-major order."""
    buffer = io.BytesIO()
    Image.new("RGB", (_BLOCK_SIZE, _BLOCK_SIZE)).save(buffer, "JPEG", quality=quality)
    return np.array(list(getattr(Image.open(buffer), "quantization", {}).values()), np.float32)


def split_luma_chroma(images: Tensor) -> tuple[Tensor, Tensor]:
    """Convert RGB to luma (batch, 1, size, size) and zero-centred Cb and Cr (batch, 2, size, size)."""
    luma = compute_luma(images)
    return luma, torch.cat([(images[:, 2:] - luma) / _BLUE_SCALE, (images[:, :1] - luma) / _RED_SCALE], dim=1)


def merge_luma_chroma(luma: Tensor, chroma: Tensor) -> Tensor:
    """Invert `split_luma_chroma`."""
    blue, red = chroma.split(1, dim=1)
    green = luma.add(blue, alpha=-_BLUE_SCALE * _BLUE_WEIGHT / _GREEN_WEIGHT)
    green.add_(red, alpha=-_RED_SCALE * _RED_WEIGHT / _GREEN_WEIGHT)
    return torch.cat([luma.add(red, alpha=_RED_SCALE), green, luma.add(blue, alpha=_BLUE_SCALE)], dim=1)


def compress_jpeg(images: Tensor, tables: Tensor) -> Tensor:
    """Encode and decode RGB in [0, 1]. `tables` is (batch, 2, 64), from `get_quantisation_tables`."""
    size = images.shape[-1]
    padding = -size % (2 * _BLOCK_SIZE)
    levels = functional.pad(images, (0, padding, 0, padding), "replicate").mul_(255).round_()
    luma, chroma = split_luma_chroma(levels)
    luma = _quantise_blocks(luma.round_().sub_(128), tables[:, 0]).add_(128)
    chroma = _quantise_blocks(resize_images(chroma, (size + padding) // 2).round_(), tables[:, 1])
    # Bilinear interpolation by 2 is libjpeg's triangle filter.
    decoded = merge_luma_chroma(luma, upsample_field(chroma, size + padding))
    return decoded[..., :size, :size].div(255).clamp_(0, 1)


def _quantise_blocks(planes: Tensor, steps: Tensor) -> Tensor:
    batch, channels, size, _ = planes.shape
    count, basis, steps = size // _BLOCK_SIZE, _get_block_basis(planes.device), steps[:, None]
    blocks = planes.reshape(-1, count, _BLOCK_SIZE, count, _BLOCK_SIZE).transpose(2, 3)
    coefficients = blocks.reshape(batch, -1, _BLOCK_SIZE**2) @ basis.T
    restored = (coefficients.div_(steps).round_().mul_(steps) @ basis).view(blocks.shape).transpose(2, 3)
    return restored.reshape(batch, channels, size, size).round_().clamp_(-128, 127)


@cache
def _get_block_basis(device: torch.device) -> Tensor:
    """Return the orthonormal two-dimensional DCT of a flattened block, (64, 64)."""
    basis = dct(np.eye(_BLOCK_SIZE), axis=0, norm="ortho")
    return copy_to_device(np.kron(basis, basis).astype(np.float32), device)
