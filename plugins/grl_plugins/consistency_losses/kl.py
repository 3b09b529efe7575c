"""Eq. 8: L_label = Σ over heads of KL(σ(α(source); τ) ‖ σ(α(target); τ))."""

import torch
from torch import nn

from grl_framework.plugin import Context, NoOptions
from grl_framework.plugin.interfaces import Loss, Outputs


class KlLoss(nn.Module):
    def __init__(self, options: NoOptions, context: Context) -> None:
        super().__init__()

    def forward(self, source: Outputs, target: Outputs, weight: float) -> Loss:
        log_p, log_q = (torch.stack(list(view.logits)).log_softmax(dim=-1) for view in (source, target))
        divergence = (log_p.exp() * (log_p - log_q)).sum(dim=(0, 2)).mean()
        return Loss(weight * divergence, {"kl": divergence})
