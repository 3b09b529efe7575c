"""WCT2's encoder and decoder (Yoo et al. 2019), with `cat5` unpooling."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d

from grl_plugins.style_transfers import TransferStage, haar
from grl_plugins.style_transfers.padding import LazyClamp, concatenate_and_pad
from grl_plugins.style_transfers.wct2_checkpoints import Convolutions

FeatureTransform = Callable[[Tensor], LazyClamp]

# Per Haar level: the layers before pooling, and the layer after it.
_ENCODER_LEVELS = (
    (("conv1_2",), "conv2_1"),
    (("conv2_2",), "conv3_1"),
    (("conv3_2", "conv3_3", "conv3_4"), "conv4_1"),
)
# Per Haar level, deepest first: the layer before unpooling, the layer that reads its result, and the rest.
_DECODER_LEVELS = (
    ("conv4_1", "conv3_4_2", ("conv3_3", "conv3_2")),
    ("conv3_1", "conv2_2_2", ()),
    ("conv2_1", "conv1_2_2", ()),
)


class Wct2Network:
    """Holds the weights on `device` in `dtype`. All feature maps are channels-last and have that dtype."""

    def __init__(
        self, encoder: Convolutions, decoder: Convolutions, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._device, self._dtype = device, dtype
        encoder, decoder = dict(encoder), dict(decoder)
        # The layer before pooling outputs half its value, which supplies the Haar transform's factor 1/2.
        for layer_names, _ in _ENCODER_LEVELS:
            weight, bias = encoder[layer_names[-1]]
            encoder[layer_names[-1]] = weight / 2, bias / 2
        self._band_kernels = {}
        for _, name, _ in _DECODER_LEVELS:
            weight, bias = decoder[name]
            *band_weights, skip_weight = weight.chunk(5, dim=1)
            self._band_kernels[name] = self._convert_tensor(_fold_unpooling(torch.stack(band_weights)))
            decoder[name] = 2 * skip_weight, bias  # its input is the halved output
        self._encoder, self._decoder = self._convert_layers(encoder), self._convert_layers(decoder)

    def __call__(
        self, images: Tensor, stages: Collection[TransferStage], transform: FeatureTransform
    ) -> Tensor:
        """Encode and decode `images`. Call with autocast off.

        Args:
            images: (batch, 3, height, width) in [0, 1]; both sizes are multiples of 8, and at least 16.
            stages: The stages whose feature maps pass through `transform`.
            transform: Called once per feature map, in an order that depends only on `stages`.

        Returns:
            The decoder's unclamped output, in the shape of `images` and the network's dtype.
        """

        def transform_stage(stage: TransferStage, features: LazyClamp) -> LazyClamp:
            return transform(features.apply_in_place()) if stage in stages else features

        features = LazyClamp(conv2d(self._convert_tensor(images), *self._encoder["conv0"]))
        features = _apply_layer(features, *self._encoder["conv1_1"])
        skips = []
        for layer_names, pooled_layer_name in _ENCODER_LEVELS:
            features = transform_stage("encoder", features)
            for name in layer_names:
                features = _apply_layer(features, *self._encoder[name])
            padded_skip = concatenate_and_pad([features], "reflect")
            features, *details = map(LazyClamp, haar.compute_doubled_bands(padded_skip[:, :, 1:-1, 1:-1]))
            details = [transform_stage("skip", band) for band in details]
            skips.append((padded_skip, details))
            features = _apply_layer(features, *self._encoder[pooled_layer_name])

        # The deepest feature map belongs to both the encoder and the decoder, and is transformed once.
        features = transform_stage("encoder" if "encoder" in stages else "decoder", features)
        for pooled_layer_name, unpooling_layer_name, next_layer_names in _DECODER_LEVELS:
            features = _apply_layer(features, *self._decoder[pooled_layer_name])
            features = self._unpool_features(unpooling_layer_name, features, *skips.pop())
            for name in next_layer_names:
                features = _apply_layer(features, *self._decoder[name])
            features = transform_stage("decoder", features)
        return conv2d(concatenate_and_pad([features], "reflect"), *self._decoder["conv1_1"])

    def _unpool_features(
        self, layer_name: str, low_band: LazyClamp, padded_skip: Tensor, details: list[LazyClamp]
    ) -> LazyClamp:
        """Apply `cat5` unpooling, the layer `layer_name` and a ReLU, without the upsampled bands."""
        # Replicating a band's edge equals reflecting the edge of its unpooled image.
        bands = concatenate_and_pad([low_band, *details], "replicate")
        features = conv_transpose2d(bands, self._band_kernels[layer_name], stride=2, padding=3)
        return LazyClamp(features.add_(conv2d(padded_skip, *self._decoder[layer_name])), 0.0)

    def _convert_layers(self, layers: Convolutions) -> Convolutions:
        return {
            name: (self._convert_tensor(weight), bias.to(self._device, self._dtype))
            for name, (weight, bias) in layers.items()
        }

    def _convert_tensor(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, self._dtype, memory_format=torch.channels_last)


def _apply_layer(features: LazyClamp, weight: Tensor, bias: Tensor) -> LazyClamp:
    """Apply reflection padding, a 3×3 convolution and a ReLU."""
    return LazyClamp(conv2d(concatenate_and_pad([features], "reflect"), weight, bias), 0.0)


def _fold_unpooling(weights: Tensor) -> Tensor:
    """Combine unpooling and a 3×3 convolution into one transposed 4×4 convolution, with 4/9 of the FLOPs.

    Args:
        weights: (band, outputs, inputs, 3, 3), on the CPU.

    Returns:
        (band × inputs, outputs, 4, 4).
    """
    flipped = weights.transpose(1, 2).flip(3, 4)
    taps = haar.build_filters().view(4, 1, 1, 2, 2, 1, 1)
    folded = flipped.new_zeros(*flipped.shape[:3], 4, 4)
    for y in range(2):
        for x in range(2):
            folded[..., y : y + 3, x : x + 3] += taps[:, :, :, y, x] * flipped
    return folded.flatten(0, 1)
