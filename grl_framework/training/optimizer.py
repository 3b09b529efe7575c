"""Optimisers and learning-rate schedules."""

import math

import torch
from timm.optim import param_groups_weight_decay  # type: ignore[attr-defined]
from torch import nn

from grl_framework.recipe.schema import TrainingConfig


def build_optimizer(module: nn.Module, training: TrainingConfig) -> torch.optim.Optimizer:
    """Return the recipe's optimiser. Biases and normalisation scales have no weight decay."""
    groups = param_groups_weight_decay(module, training.weight_decay)[::-1]  # checkpoints list decay first
    if training.optimizer == "sgd":
        return torch.optim.SGD(groups, training.learning_rate, momentum=training.momentum)
    return torch.optim.AdamW(groups, training.learning_rate, betas=(training.momentum, 0.999), fused=True)


def compute_learning_rate(training: TrainingConfig, step: int, total_steps: int) -> float:
    """Return the rate of the zero-based `step`. It depends on the step alone, so no scheduler is saved."""
    progress = step / total_steps
    decay = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
    }[training.schedule]
    warmup = min(1.0, (step + 1) / max(1.0, training.warmup * total_steps))
    return training.learning_rate * warmup * decay
