"""The inference network: the backbone and the optional texture expert."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grl_framework.model.texture import TextureExpert
from grl_framework.plugin.interfaces import Backbone


class InferenceOutputs(NamedTuple):
    logits: Tensor  # (batch, 2): bona fide, morph
    last_stage: Tensor  # (batch, channels, rows, columns)
    patch_logits: Tensor | None = None  # the texture expert's map, (batch, rows, columns)
    expert_weight: Tensor | None = None  # the expert's fraction of the fused odds, (batch,)


class InferenceNetwork(nn.Module):
    """The deployed network: the backbone with its classifier, and the optional texture expert."""

    def __init__(self, backbone: Backbone, mirror_average: bool, expert: TextureExpert | None = None) -> None:
        super().__init__()
        self.backbone = backbone
        self.mirror_average = mirror_average
        self.texture_expert = expert

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB in [0, 1], (batch, 3, size, size), to logits, (batch, 2)."""
        return self.compute_outputs(images).logits

    def compute_outputs(self, images: Tensor) -> InferenceOutputs:
        """Like `forward`, but also return the intermediate maps that a heat map needs."""
        stages, logits = self.backbone(images)
        if self.mirror_average:
            logits = (logits + self.backbone(images.flip(3))[1]) / 2
        if self.texture_expert is None:
            return InferenceOutputs(logits, stages[-1])
        patch_logits = self.texture_expert(images)
        if self.mirror_average:
            patch_logits = (patch_logits + self.texture_expert(images.flip(3)).flip(2)) / 2
        # Averaging the odds, not the logits, lets either part flag a morph that the other cannot detect.
        log_odds = torch.stack([logits[:, 1] - logits[:, 0], patch_logits.mean(dim=(1, 2))], dim=1)
        log_odds = log_odds + self.texture_expert.log_shares
        fused = functional.pad(log_odds.logsumexp(dim=1, keepdim=True), (1, 0))
        return InferenceOutputs(fused, stages[-1], patch_logits, log_odds.softmax(dim=1)[:, 1])


def to_image_batch(pixels: Tensor, device: torch.device | str) -> Tensor:
    """Convert uint8 (batch, height, width, 3) to channels-last (batch, 3, height, width) in [0, 1]."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255
