"""The backbone with GRL's training-only branches (Eq. 3–6)."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from grl_framework.plugin.interfaces import Backbone

_CLASS_COUNT = 2


class GrlNetwork(nn.Module):
    """Only branches that a loss uses are built, because DDP expects a gradient for every parameter."""

    def __init__(self, backbone: Backbone, width: int, auxiliary_heads: bool, embeddings: bool) -> None:
        super().__init__()
        self.backbone = backbone
        stage_channels = backbone.channels if auxiliary_heads or embeddings else ()
        self.alignments = nn.ModuleList(_AlignmentModule(channels, width) for channels in stage_channels)
        self.heads = _AuxiliaryHeads(len(backbone.channels), width) if auxiliary_heads else None

    def forward(self, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Return the (batch, 2) logits of each head, and the (batch, width) embedding of each stage.

        The first head is the backbone's classifier (Eq. 5). `images` is (batch, 3, size, size) in [0, 1].
        """
        stages, logits = self.backbone(images)
        aligned = [alignment(stage) for alignment, stage in zip(self.alignments, stages, strict=False)]
        embeddings = [features.mean(dim=(2, 3)) for features in aligned]
        return [logits, *(self.heads(aligned, embeddings) if self.heads else ())], embeddings


class _AlignmentModule(nn.Sequential):
    """γ: group normalisation, a pointwise convolution to `width` channels, and GELU."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(nn.GroupNorm(1, channels), nn.Conv2d(channels, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        # The normalisation's scale and shift are folded into the convolution, so a frozen stage needs no
        # backward pass through it. On a CPU, torch 2.11 crashes in that pass with a channels-last input.
        norm, convolution = cast(tuple[nn.GroupNorm, nn.Conv2d], tuple(self))
        # Through this permutation, the gradient has the channels-last strides that DDP expects.
        matrix = convolution.weight.permute(0, 2, 3, 1).flatten(1)
        weight, shift = (matrix * norm.weight)[..., None, None], (matrix * norm.bias).sum(dim=1)
        normalised = functional.group_norm(features, 1, eps=norm.eps)
        return functional.gelu(functional.conv2d(normalised, weight, shift + cast(Tensor, convolution.bias)))


class _AuxiliaryHeads(nn.Module):
    def __init__(self, stage_count: int, width: int) -> None:
        super().__init__()
        self.shallow = nn.ModuleList(nn.Linear(width, _CLASS_COUNT) for _ in range(stage_count - 1))
        self.pointwise = nn.Sequential(nn.Conv2d(stage_count * width, width, 1), nn.GELU())
        self.concatenated = nn.Linear(width, _CLASS_COUNT)

    def forward(self, aligned: list[Tensor], embeddings: list[Tensor]) -> list[Tensor]:
        # Eq. 3 and 4
        logits = [head(embedding) for head, embedding in zip(self.shallow, embeddings, strict=False)]
        grid_size = cast(tuple[int, int], aligned[-1].shape[2:])
        pooled = [functional.adaptive_avg_pool2d(features, grid_size) for features in aligned]
        return [
            *logits,
            self.concatenated(self.pointwise(torch.cat(pooled, dim=1)).mean(dim=(2, 3))),
        ]  # Eq. 6
