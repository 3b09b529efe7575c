"""The interface of a transform, and the helpers that several transforms share."""

import math
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from grl_framework.plugin.image_ops import copy_to_device
from grl_framework.plugin.interfaces import BatchParameters, Parameters

_SIZES_PER_OCTAVE = 8
_NOISE_OFFSET_COUNT = 2**22


class Transform(Protocol):
    """An augmentation in two steps: parameters for each image on the host, then pixels for a batch."""

    def sample_parameters(self, size: int, rng: np.random.Generator) -> Parameters | None:
        """Draw the parameters for an image of `size` pixels, or None to leave it unchanged.

        A parameter `size` gives the output size. A parameter `noise_offset` selects random noise.
        """

    def apply(self, images: Tensor, parameters: BatchParameters) -> Tensor:
        """Transform float32 RGB in [0, 1], (batch, 3, size, size). May modify `images`."""


@frozen
class SizeBuckets:
    """The few resolutions at which images are processed, so that a batch has few shapes."""

    reference_size: int  # always one of them

    def round_size(self, size: float) -> int:
        """Return the nearest of eight sizes per octave."""
        exponent = round(math.log2(size / self.reference_size) * _SIZES_PER_OCTAVE) / _SIZES_PER_OCTAVE
        return max(8, round(self.reference_size * 2**exponent))


def sample_noise_offset(rng: np.random.Generator) -> np.int64:
    """Draw the argument of `read_noise` for one image."""
    return np.int64(rng.integers(_NOISE_OFFSET_COUNT))


def read_noise(offsets: Tensor, channels: int, size: int) -> Tensor:
    """Return standard normal noise, (batch, channels, size, size), that depends on each offset alone.

    A device's generator would make an image's noise depend on its position in the batch.
    """
    length = channels * size * size
    table = _get_noise_table(_NOISE_OFFSET_COUNT + 2 ** length.bit_length(), offsets.device)
    return table.unfold(0, length, 1)[offsets.flatten()].view(-1, channels, size, size)


@lru_cache(maxsize=16)
def _get_noise_table(length: int, device: torch.device) -> Tensor:
    return copy_to_device(np.random.default_rng(0).standard_normal(length, np.float32), device)
