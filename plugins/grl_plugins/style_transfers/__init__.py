"""Photorealistic style transfers for Inter-domain Style Mixup (Eq. 2)."""

from typing import Literal

from attrs import field, frozen
from attrs.validators import min_len

from grl_framework.plugin import Component, Kind, between, hookimpl

TransferStage = Literal["encoder", "skip", "decoder"]


@frozen
class WaveletOptions:
    strength: float = field(default=1.0, validator=between(0, 1))
    details: bool = True  # also transfer the covariances of the detail bands (sharpness and noise)
    max_gain: float = field(default=1.5, validator=between(1, 10))  # gains are in [1 / max_gain, max_gain]


@frozen
class Wct2Options:
    strength: float = field(default=1.0, validator=between(0, 1))  # each transform's weight; WCT2's alpha
    transfer_at: tuple[TransferStage, ...] = field(
        default=("encoder", "skip", "decoder"), validator=min_len(1)
    )
    chunk_megapixels: float = field(default=1.1, validator=between(0))  # CPU only; 4 images at 512 px


@hookimpl
def grl_components() -> list[Component]:
    return [
        Component(
            Kind.STYLE_TRANSFER,
            "wavelet",
            "Whitening and colouring of a photo's Haar bands; needs no weights",
            "grl_plugins.style_transfers.wavelet:WaveletTransfer",
            WaveletOptions,
        ),
        Component(
            Kind.STYLE_TRANSFER,
            "wct2",
            "WCT2 (Yoo et al. 2019) with the official checkpoints, as in the paper",
            "grl_plugins.style_transfers.wct2:Wct2Transfer",
            Wct2Options,
        ),
    ]
