"""Operations on batches of square images, for augmentations and batched morphers.

Images are float32 (batch, channels, size, size). Only `to_pixels` synchronises, and the result for
an image does not depend on the rest of its batch.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from kornia.filters import filter2d_separable
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from grl_framework.plugin.interfaces import Parameters, Pixels
from grl_framework.plugin.mesh import INTERPOLATIONS

LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601
_CPU_BLOCK_SIZE = 48  # output pixels for each matrix product of a resampling


def copy_to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy `array` to `device` without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def to_float_images(pixels: Tensor) -> Tensor:
    """Convert uint8 (batch, size, size, 3) to contiguous float32 (batch, 3, size, size) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def to_pixels(images: Tensor) -> NDArray[np.uint8]:
    """Convert images in [0, 1] to uint8 (batch, size, size, 3) on the host. This synchronises."""
    return images.mul(255).round_().clamp_(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def stack_parameter(values: Sequence[Any]) -> NDArray[Any]:
    """Stack one parameter of a batch as float32, int64 or uint8. Scalars become (batch, 1, 1, 1)."""
    array = np.array(values)
    if array.dtype != np.uint8:
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
    return array.reshape(-1, 1, 1, 1) if array.ndim == 1 else array


def apply_on_host(operation: Any, parameters: Parameters, *images: Pixels) -> Pixels:
    """Call `operation.apply` on a batch of one. Inputs and result are uint8 (size, size, 3)."""
    batched = {
        name: value if isinstance(value, int) else torch.from_numpy(stack_parameter([value]))
        for name, value in parameters.items()
    }
    inputs = (to_float_images(torch.tensor(image[None])) for image in images)
    return np.asarray(to_pixels(operation.apply(*inputs, batched))[0])


def compute_luma(images: Tensor) -> Tensor:
    """Return the luma of RGB images, (batch, 1, size, size)."""
    red, green, blue = images.split(1, dim=1)
    return (
        torch.mul(red, LUMA_WEIGHTS[0]).add_(green, alpha=LUMA_WEIGHTS[1]).add_(blue, alpha=LUMA_WEIGHTS[2])
    )


def blur_images(images: Tensor, sigma: Tensor | float, radius: int) -> Tensor:
    """Apply a Gaussian of `sigma` pixels (a scalar, or one per image), truncated at `radius` pixels."""
    offsets = torch.arange(-radius, radius + 1, device=images.device, dtype=images.dtype)[None]
    scale = sigma.reshape(-1, 1) if isinstance(sigma, Tensor) else sigma
    kernels = (offsets / scale).square_().mul_(-0.5).softmax(dim=1).expand(len(images), -1)
    return filter2d_separable(images, kernels, kernels, "replicate")


def resize_images(images: Tensor, size: int) -> Tensor:
    """Resize as `geometry.resize` does for scoring: by area when reducing, bicubically when enlarging."""
    return _resample(images, size, "area" if size < images.shape[-1] else "bicubic")


def upsample_field(field: Tensor, size: int, interpolation: str = "bilinear") -> Tensor:
    """Interpolate a smooth field, such as a mask or a displacement, to `size`: "bilinear" or "bicubic"."""
    return _resample(field, size, interpolation)


def _resample(images: Tensor, size: int, interpolation: str) -> Tensor:
    """Multiply by a banded matrix along each axis. Return `images` itself if it has `size` already."""
    if size == images.shape[-1]:
        return images
    blocks = _get_resampling_blocks(images.shape[-1], size, interpolation, images.device)
    rows = images.flatten(0, 2)
    rows = _concatenate([rows[:, band] @ weights for band, weights in blocks], dim=1)
    planes = rows.view(-1, images.shape[-1], size)
    parts = [weights.T.expand(len(planes), -1, -1).bmm(planes[:, band]) for band, weights in blocks]
    return _concatenate(parts, dim=1).view(*images.shape[:2], size, size)


def _concatenate(parts: list[Tensor], dim: int) -> Tensor:
    return torch.cat(parts, dim) if len(parts) > 1 else parts[0]


@lru_cache(maxsize=512)
def _get_resampling_blocks(
    input_size: int, output_size: int, interpolation: str, device: torch.device
) -> list[tuple[slice, Tensor]]:
    """Return OpenCV's weights for consecutive blocks of output pixels, each with its band of input pixels.

    A CPU is limited by arithmetic, so it skips the zeros. A GPU is limited by launches, so it has one block.
    """
    identity = np.eye(input_size, dtype=np.float32)
    matrix = cv2.resize(identity, (output_size, input_size), interpolation=INTERPOLATIONS[interpolation])
    blocks, block_count = [], math.ceil(output_size / _CPU_BLOCK_SIZE) if device.type == "cpu" else 1
    for weights in np.array_split(matrix, block_count, axis=1):
        used_rows = np.flatnonzero(weights.any(axis=1))
        band = slice(int(used_rows[0]), int(used_rows[-1]) + 1)
        blocks.append((band, copy_to_device(weights[band].copy(), device)))
    return blocks


def displace_images(images: Tensor, displacements: Tensor, interpolation: str) -> Tensor:
    """Sample each pixel at its position plus a displacement.

    `displacements` is (batch, 2, grid, grid): x and y as fractions of the image size, on a grid of any size.
    `interpolation` is "bilinear" or "bicubic".
    """
    size = images.shape[-1]
    grid = upsample_field(displacements * 2, size).add_(_get_identity_grid(size, images.device))
    return _sample_grid(images, grid, interpolation)


def warp_affine(images: Tensor, matrices: Tensor, size: int) -> Tensor:
    """Sample bicubically into `size`. `matrices` (batch, 2, 3) map output pixels to input pixels."""
    input_size = images.shape[-1]
    steps = torch.arange(size, device=images.device, dtype=images.dtype)
    along_x, along_y, offset = (matrices * (2 / input_size))[..., None, None].unbind(dim=2)
    grid = (along_x * steps + offset + (1 / input_size - 1)) + along_y * steps[:, None]
    return _sample_grid(images, grid, "bicubic")


def _sample_grid(images: Tensor, grid: Tensor, interpolation: str) -> Tensor:
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), interpolation, "border", False)


@lru_cache(maxsize=16)
def _get_identity_grid(size: int, device: torch.device) -> Tensor:
    steps = (torch.arange(size, device=device) * 2 + 1) / size - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
