"""The texture expert: a small classifier on each patch of a frozen DINOv2 (Oquab et al. 2023).

A generated morph has no blending artefacts, but its skin and hair textures are simplified. Fine-tuning the
encoder would overfit to one generator's artefacts, so only the classifier is trained.
"""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from grl_framework.plugin import Context
from grl_framework.plugin.timm_weights import build_load_error, timm_weights
from grl_framework.recipe.schema import TextureConfig

ENCODER_NAME = "vit_small_patch14_dinov2.lvd142m"
_HIDDEN_WIDTH = 128


class TextureExpert(nn.Module):
    """The attribute names are keys of stored state dicts, and cannot change."""

    encoder: Any
    mean: Tensor
    deviation: Tensor  # the standard deviation of the input normalisation
    log_shares: Tensor  # (2,): the log weights of the backbone's odds and the expert's

    def __init__(self, config: TextureConfig, context: Context) -> None:
        super().__init__()
        pretrained = config.pretrained and context.pretrained
        overlay = timm_weights(ENCODER_NAME, context) if pretrained else {}
        try:
            self.encoder = timm.create_model(
                ENCODER_NAME, pretrained, img_size=config.size, pretrained_cfg_overlay=overlay
            )
        except Exception as error:  # a user-supplied weights file raises many unrelated types
            raise build_load_error(ENCODER_NAME, context, error) from error
        self.encoder.norm = nn.Identity()  # it was trained for the output of the last block
        self.encoder.blocks = self.encoder.blocks[: config.blocks]
        self.encoder.requires_grad_(False)
        width = self.encoder.embed_dim
        self.classifier = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, _HIDDEN_WIDTH), nn.GELU(), nn.Linear(_HIDDEN_WIDTH, 1)
        )
        self.size = config.size
        self.register_buffer("mean", torch.tensor(self.encoder.pretrained_cfg["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(self.encoder.pretrained_cfg["std"]).view(3, 1, 1))
        self.register_buffer("log_shares", (torch.tensor([1, config.weight]) / (1 + config.weight)).log())

    def extract_features(self, images: Tensor) -> Tensor:
        """Map RGB in [0, 1], (batch, 3, height, width), to patch features, (batch, patches, channels)."""
        resized = functional.interpolate(images, (self.size, self.size), mode="bilinear")
        tokens: Tensor = self.encoder.forward_features((resized - self.mean) / self.deviation)
        return tokens[:, self.encoder.num_prefix_tokens :]

    def forward(self, images: Tensor) -> Tensor:
        """Return patch logits, (batch, rows, columns), whose mean is the log-odds of a morph."""
        patch_logits: Tensor = self.classifier(self.extract_features(images))
        return patch_logits.reshape(-1, *self.encoder.patch_embed.grid_size)

    @torch.no_grad()
    def rescale_logits(self, slope: float, shift: float) -> None:
        """Change the classifier in place so that each logit becomes `slope` × logit + `shift`."""
        output_layer: Any = self.classifier[-1]
        output_layer.weight.mul_(slope)
        output_layer.bias.mul_(slope).add_(shift)
