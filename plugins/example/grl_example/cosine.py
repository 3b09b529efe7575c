"""Imported only when a recipe uses the loss."""

import torch

from grl_example import CosineOptions
from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Loss, Outputs


class Cosine(torch.nn.Module):
    def __init__(self, options: CosineOptions, context: Context) -> None:
        super().__init__()
        self.margin = options.margin

    def forward(self, source: Outputs, target: Outputs, weight: float) -> Loss:
        first, second = (torch.stack(list(view.embeddings)) for view in (source, target))
        distance = (1 - torch.cosine_similarity(first, second, dim=-1) - self.margin).relu().mean()
        return Loss(weight * distance, {"cosine": distance})
