"""Stable Diffusion's autoencoder (Rombach et al. 2022), evaluated directly on its published tensors."""

from collections.abc import Mapping
from itertools import count, takewhile

import torch
from torch import Tensor
from torch.nn import functional

_GROUP_COUNT, _EPSILON = 32, 1e-6


class Autoencoder:
    """The depths and widths are derived from `tensors`, the published state dict."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = {
            name: tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
            for name, tensor in tensors.items()
        }

    def reconstruct(self, images: Tensor) -> Tensor:
        """Encode RGB in [−1, 1], (batch, 3, size, size), and decode the mean of the latent distribution."""
        features = self._apply_convolution("encoder.conv_in", images)
        for stage in self._list_layers("encoder.down_blocks"):
            features = self._apply_residual_blocks(stage, features)
            for layer in self._list_layers(f"{stage}.downsamplers"):
                padded = functional.pad(features, (0, 1, 0, 1))
                features = functional.conv2d(padded, *self._get_parameters(f"{layer}.conv"), stride=2)
        moments = self._apply_convolution(
            "quant_conv", self._apply_output_layers("encoder", self._apply_middle_block("encoder", features))
        )
        latents = self._apply_convolution("post_quant_conv", moments.chunk(2, dim=1)[0])
        features = self._apply_middle_block("decoder", self._apply_convolution("decoder.conv_in", latents))
        for stage in self._list_layers("decoder.up_blocks"):
            features = self._apply_residual_blocks(stage, features)
            for layer in self._list_layers(f"{stage}.upsamplers"):
                features = self._apply_convolution(
                    f"{layer}.conv", functional.interpolate(features, scale_factor=2)
                )
        return self._apply_output_layers("decoder", features)

    def _apply_middle_block(self, prefix: str, features: Tensor) -> Tensor:
        features = self._apply_residual_block(f"{prefix}.mid_block.resnets.0", features)
        features = self._apply_attention(f"{prefix}.mid_block.attentions.0", features)
        return self._apply_residual_block(f"{prefix}.mid_block.resnets.1", features)

    def _apply_output_layers(self, prefix: str, features: Tensor) -> Tensor:
        return self._apply_convolution(
            f"{prefix}.conv_out", functional.silu(self._apply_group_norm(f"{prefix}.conv_norm_out", features))
        )

    def _apply_residual_blocks(self, stage: str, features: Tensor) -> Tensor:
        for block in self._list_layers(f"{stage}.resnets"):
            features = self._apply_residual_block(block, features)
        return features

    def _apply_residual_block(self, block: str, features: Tensor) -> Tensor:
        residual = features
        for layer in (1, 2):
            activated = functional.silu(
                self._apply_group_norm(f"{block}.norm{layer}", residual), inplace=True
            )
            residual = self._apply_convolution(f"{block}.conv{layer}", activated)
        if residual.shape != features.shape:
            features = self._apply_convolution(f"{block}.conv_shortcut", features)
        return residual.add_(features)

    def _apply_attention(self, block: str, features: Tensor) -> Tensor:
        tokens = self._apply_group_norm(f"{block}.group_norm", features).flatten(2).mT
        query, key, value = (
            functional.linear(tokens, *self._get_parameters(f"{block}.{part}"))
            for part in ("query", "key", "value")
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        residual = functional.linear(attended, *self._get_parameters(f"{block}.proj_attn"))
        return features + residual.mT.reshape(features.shape)

    def _apply_convolution(self, layer: str, features: Tensor) -> Tensor:
        weight, bias = self._get_parameters(layer)
        return functional.conv2d(features, weight, bias, padding=weight.shape[-1] // 2)

    def _apply_group_norm(self, layer: str, features: Tensor) -> Tensor:
        return functional.group_norm(features, _GROUP_COUNT, *self._get_parameters(layer), eps=_EPSILON)

    def _get_parameters(self, layer: str) -> tuple[Tensor, Tensor]:
        return self._tensors[f"{layer}.weight"], self._tensors[f"{layer}.bias"]

    def _list_layers(self, prefix: str) -> list[str]:
        names = (f"{prefix}.{index}" for index in count())
        return list(takewhile(lambda name: any(key.startswith(f"{name}.") for key in self._tensors), names))
