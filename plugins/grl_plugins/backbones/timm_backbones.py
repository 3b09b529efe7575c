"""Adapts timm networks to the `Backbone` interface."""

from collections.abc import Callable
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.errors import suggest_name
from grl_framework.plugin.timm_weights import build_load_error, timm_weights
from grl_plugins.backbones import ConvNextOptions, TimmOptions

_STAGE_COUNT = 4
_CPU_CHUNK_SIZE = 2  # images


class TimmBackbone(nn.Module):
    """Returns the last four stages of a timm network, and its two-class logits."""

    mean: Tensor
    deviation: Tensor  # the standard deviation; the name is a key of stored state dicts

    def __init__(self, options: TimmOptions, context: Context) -> None:
        super().__init__()
        self.model = _create_timm_model(options, context)
        if not hasattr(self.model, "forward_intermediates"):
            raise GrlError(f"timm's {options.model} does not expose its intermediate feature maps")
        self.channels = [stage["num_chs"] for stage in list(self.model.feature_info)[-_STAGE_COUNT:]]
        # Buffers, so that the normalisation is saved with the weights.
        self.register_buffer("mean", torch.tensor(self.model.pretrained_cfg["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(self.model.pretrained_cfg["std"]).view(3, 1, 1))

    def forward(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        normalised = (images - self.mean) / self.deviation
        features, stages = self.model.forward_intermediates(normalised, indices=len(self.channels))
        return stages, self.model.forward_head(features)

    def set_grad_checkpointing(self) -> None:
        try:
            self.model.set_grad_checkpointing()
        except AssertionError as error:
            raise GrlError("runtime.grad_checkpointing: timm lacks it for this network") from error


class ConvNextBackbone(TimmBackbone):
    """A ConvNeXt whose first stages can be frozen and whose last blocks can be removed."""

    def __init__(self, options: ConvNextOptions, context: Context) -> None:
        super().__init__(options, context)
        last_stage = self.model.stages[-1]
        last_stage.blocks = last_stage.blocks[: max(0, len(last_stage.blocks) - options.dropped_blocks)]
        for name, layer in list(self.model.stages.named_modules()):
            if isinstance(layer, nn.Linear):
                self.model.stages.set_submodule(name, _PointwiseLinear(layer))
        for name, parameter in self.model.named_parameters():
            if "conv_dw.weight" in name or "conv_dw.bias" in name:
                parameter.requires_grad_(options.train_depthwise)
        if options.frozen_stages:
            self.model.stem.requires_grad_(False)
            self.model.stages[: options.frozen_stages].requires_grad_(False)
        for stage in self.model.stages[: options.frozen_stages]:
            stage.blocks = _FrozenBlocks(*stage.blocks)


class _FrozenBlocks(nn.Sequential):
    """Blocks that need no gradient. While training on a CPU, they process a few images at a time.

    The hidden activations of a whole batch are above malloc's mmap threshold, and page-fault in every step.
    """

    def forward(self, features: Tensor) -> Tensor:
        apply_blocks: Callable[[Tensor], Tensor] = super().forward
        if self.training and features.is_cpu:
            return torch.cat([apply_blocks(chunk) for chunk in features.split(_CPU_CHUNK_SIZE)])
        return apply_blocks(features)


class _PointwiseLinear(nn.Module):
    """A linear layer over the channels of (batch, height, width, channels).

    In float32 on a CPU it runs as a convolution: oneDNN's is up to twice as fast as MKL's matrix product.
    In bfloat16 the matrix product is oneDNN's too, and its gradient is the faster one.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, features: Tensor) -> Tensor:
        if features.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
            return functional.linear(features, self.weight, self.bias)
        kernel = self.weight[..., None, None]
        return functional.conv2d(features.permute(0, 3, 1, 2), kernel, self.bias).permute(0, 2, 3, 1)


def _create_timm_model(options: TimmOptions, context: Context) -> Any:
    architecture = options.model.partition(".")[0]
    if not timm.is_model(architecture):
        raise GrlError(
            f"timm has no network {architecture!r}; {suggest_name(architecture, timm.list_models())}"
        )
    pretrained = options.pretrained and context.pretrained
    arguments: dict[str, Any] = {"drop_path_rate": options.drop_path} if options.drop_path else {}
    if pretrained:
        arguments["pretrained_cfg_overlay"] = timm_weights(options.model, context)
    try:
        return timm.create_model(options.model, pretrained, num_classes=2, **arguments)
    except Exception as error:  # the hub's client raises many unrelated types
        if options.drop_path and isinstance(error, TypeError):
            raise GrlError(f"timm's {options.model} does not take drop_path") from error
        if not pretrained:
            raise GrlError(f"timm cannot create {options.model}: {error}") from error
        raise build_load_error(options.model, context, error) from error
