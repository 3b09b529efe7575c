"""Builders and inputs that the style transfer tests share."""

import functools

import numpy as np
import torch

from grl_framework.plugin import Context
from grl_plugins.style_transfers import WaveletOptions, Wct2Options
from grl_plugins.style_transfers.wavelet import WaveletTransfer
from grl_plugins.style_transfers.wct2 import Wct2Transfer


def build_wavelet(device="cpu", **options):
    return WaveletTransfer(WaveletOptions(**options), Context(device))


@functools.cache
def build_wct2(weights_directory, device="cpu", **options):
    return Wct2Transfer(Wct2Options(**options), Context(device, weights=weights_directory))


def build_transfer(name, weights_directory, device="cpu"):
    return build_wavelet(device) if name == "wavelet" else build_wct2(weights_directory, device)


def generate_images(seed, count=2, height=16, width=16):
    """Return uniform noise in [0, 1] as float32 (count, 3, height, width)."""
    return torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(seed))


def generate_style_photos(count=3, size=16):
    """Return uint8 (size, size, 3) noise images whose brightness increases with the index."""
    rng = np.random.default_rng(0)
    return [
        rng.integers(256 * (index + 1) // count, size=(size, size, 3), dtype=np.uint8)
        for index in range(count)
    ]


def compute_relative_error(actual, expected):
    """Return the maximum absolute difference, as a fraction of the maximum absolute expected value."""
    return float((actual.cpu() - expected.cpu()).abs().max() / expected.abs().max())
