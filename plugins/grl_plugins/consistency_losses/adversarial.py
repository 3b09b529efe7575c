"""Eq. 9, second and third terms: Σ over levels of log Dsc(F(source)) + log(1 − Dsc(F(target))).

The discriminators maximise this at full strength. The backbone minimises it, scaled by the weight (δ·η).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import Loss, Outputs
from grl_plugins.consistency_losses import AdversarialOptions


class AdversarialLoss(nn.Module):
    def __init__(self, options: AdversarialOptions, context: Context) -> None:
        super().__init__()
        width, hidden = context.embedding_width, options.hidden_width
        self.discriminators = nn.ModuleList(
            nn.Sequential(nn.Linear(width, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, 1))
            for _ in range(context.levels)
        )

    def forward(self, source: Outputs, target: Outputs, weight: float) -> Loss:
        source_logits, target_logits = (
            self._compute_discriminator_logits(source, weight),
            self._compute_discriminator_logits(target, weight),
        )
        cross_entropy = -(logsigmoid(source_logits) + logsigmoid(-target_logits)).sum(dim=0).mean()
        accuracy = torch.cat([source_logits > 0, target_logits <= 0]).float().mean()
        return Loss(cross_entropy, {"adversarial": cross_entropy, "discriminator_accuracy": accuracy})

    def _compute_discriminator_logits(self, view: Outputs, weight: float) -> Tensor:
        levels = zip(self.discriminators, view.embeddings, strict=True)
        return torch.stack(
            [discriminator(_reverse_gradient(features, weight)) for discriminator, features in levels]
        )


def _reverse_gradient(features: Tensor, scale: float) -> Tensor:
    """Return `features`, with the gradient multiplied by −scale."""
    constant = features.detach()
    return constant - scale * (features - constant)
