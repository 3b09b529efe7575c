"""Eq. 9, first term: Σ over levels of JSD between the softmaxes over the pooled features' channels."""

import math

import torch
from torch import nn

from grl_framework.plugin import Context, NoOptions
from grl_framework.plugin.interfaces import Loss, Outputs


class JsdLoss(nn.Module):
    def __init__(self, options: NoOptions, context: Context) -> None:
        super().__init__()

    def forward(self, source: Outputs, target: Outputs, weight: float) -> Loss:
        log_p, log_q = (torch.stack(list(view.embeddings)).log_softmax(dim=-1) for view in (source, target))
        log_mixture = torch.logaddexp(log_p, log_q) - math.log(2)
        kl_terms = log_p.exp() * (log_p - log_mixture) + log_q.exp() * (log_q - log_mixture)
        divergence = kl_terms.sum(dim=(0, 2)).mean() / 2
        return Loss(weight * divergence, {"jsd": divergence})
