"""The `wct2` style transfer: whitening and colouring inside the network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from grl_framework.plugin import Context
from grl_framework.plugin.precision import get_autocast_device_type
from grl_plugins.style_transfers import Wct2Options
from grl_plugins.style_transfers.padding import LazyClamp, pad_to_multiple
from grl_plugins.style_transfers.validation import check_batch
from grl_plugins.style_transfers.wct2_checkpoints import DECODER_WEIGHTS, ENCODER_WEIGHTS, load_convolutions
from grl_plugins.style_transfers.wct2_network import FeatureTransform, Wct2Network
from grl_plugins.style_transfers.whitening import compute_style_statistics, transform_features

_PEAK_ELEMENTS_PER_PIXEL = 600  # per input pixel: 370 for the tensors, and a margin for cuDNN's workspace
_FREE_MEMORY_FRACTION = 0.25  # of a GPU, for one chunk
_MAX_CHUNK_PIXELS = 2**24  # keeps every feature map below 2³¹ elements, the limit of 32-bit indexing


class Wct2Transfer:
    """A `StackedStyleTransfer`. A style is a float32 vector: the flattened statistics of each feature map.

    Features are bfloat16 under bfloat16 autocast. Otherwise they are float32, because float16 could overflow.
    """

    def __init__(self, options: Wct2Options, context: Context) -> None:
        self._options = options
        self._device = torch.device(context.device)
        self._autocast_device_type = get_autocast_device_type(self._device)
        layers = load_convolutions(ENCODER_WEIGHTS, context), load_convolutions(DECODER_WEIGHTS, context)
        dtypes = torch.float32, torch.bfloat16
        self._networks = {dtype: Wct2Network(*layers, self._device, dtype) for dtype in dtypes}
        self._chunk_pixels = {dtype: compute_chunk_pixels(options, self._device, dtype) for dtype in dtypes}

    @torch.no_grad()
    def describe(self, styles: Tensor) -> list[Tensor]:
        """Return one style vector per image of `styles`, (batch, 3, height, width) in [0, 1]."""
        check_batch(styles)
        return [style for chunk in self._list_chunks(styles) for style in self._describe_chunk(styles[chunk])]

    def restyle(self, images: Tensor, styles: Sequence[Tensor]) -> Tensor:
        """Call `restyle_stacked` with one result of `describe` per image."""
        check_batch(images, len(styles))
        return self.restyle_stacked(images, torch.stack(list(styles))) if len(styles) else images.float()

    def restyle_stacked(self, images: Tensor, styles: Tensor) -> Tensor:
        """Return `restyle_unclamped(images, styles)`, clamped to [0, 1]."""
        return self.restyle_unclamped(images, styles).clamp_(0, 1)

    @torch.no_grad()
    def restyle_unclamped(self, images: Tensor, styles: Tensor) -> Tensor:
        """Return the decoder's output, as float32 in the shape of `images`.

        Args:
            images: (batch, 3, height, width) in [0, 1].
            styles: (batch, style size), stacked results of `describe`.
        """
        check_batch(images, len(styles))
        result = torch.empty_like(images, dtype=torch.float32, device=self._device)
        for chunk in self._list_chunks(images):
            result[chunk] = self._restyle_chunk(images[chunk], styles[chunk])
        return result

    def _describe_chunk(self, images: Tensor) -> Tensor:
        statistics = []

        def record_statistics(features: Tensor) -> LazyClamp:
            statistics.append(compute_style_statistics(features).flatten(1))
            return LazyClamp(features)

        self._run_network(images, record_statistics)
        return torch.cat(statistics, dim=1)

    def _restyle_chunk(self, images: Tensor, styles: Tensor) -> Tensor:
        offset = 0

        def apply_next_statistics(features: Tensor) -> LazyClamp:
            nonlocal offset
            channel_count = features.shape[1]
            start, offset = offset, offset + (1 + channel_count) * channel_count
            statistics = styles[:, start:offset].unflatten(1, (1 + channel_count, channel_count))
            return transform_features(features, statistics, self._options.strength)

        return self._run_network(images, apply_next_statistics)

    def _run_network(self, images: Tensor, transform: FeatureTransform) -> Tensor:
        network = self._networks[self._get_feature_dtype()]
        with torch.autocast(self._autocast_device_type, enabled=False):  # the statistics must stay float32
            padded = pad_to_multiple(images, 8, min_size=16)  # reflection needs 2 px at the deepest level
            output = network(padded, self._options.transfer_at, transform)
        return output[..., : images.shape[2], : images.shape[3]]

    def _get_feature_dtype(self) -> torch.dtype:
        device_type = self._autocast_device_type
        if torch.is_autocast_enabled(device_type) and torch.get_autocast_dtype(device_type) == torch.bfloat16:
            return torch.bfloat16
        return torch.float32

    def _list_chunks(self, images: Tensor) -> list[slice]:
        size = max(1, self._chunk_pixels[self._get_feature_dtype()] // (images.shape[2] * images.shape[3]))
        return [slice(start, start + size) for start in range(0, len(images), size)]


def compute_chunk_pixels(options: Wct2Options, device: torch.device, dtype: torch.dtype) -> int:
    """Return the number of input pixels that one pass through the network may have."""
    if device.type == "cpu":
        return int(options.chunk_megapixels * 1e6)
    if device.type == "meta":
        return _MAX_CHUNK_PIXELS
    free_bytes, _ = torch.cuda.mem_get_info(device)
    pixel_count = _FREE_MEMORY_FRACTION * free_bytes / (_PEAK_ELEMENTS_PER_PIXEL * dtype.itemsize)
    # With a power of two, small changes in free memory rarely change the chunks, and so the rounding.
    return min(1 << int(math.log2(max(pixel_count, 1))), _MAX_CHUNK_PIXELS)
