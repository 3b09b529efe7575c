import math

import pytest
from torch import nn

from grl_framework.recipe.schema import TrainingConfig
from grl_framework.training.optimizer import build_optimizer, compute_learning_rate


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [0.1, 1, 1]),
        ("linear", [0.1, 0.91, 0.5]),
        ("cosine", [0.1, (1 + math.cos(0.09 * math.pi)) / 2, 0.5]),
    ],
)
def test_compute_learning_rate_follows_the_warmup_and_the_schedule(schedule, expected):
    training = TrainingConfig(learning_rate=1, warmup=0.1, schedule=schedule)
    assert [compute_learning_rate(training, step, 100) for step in (0, 9, 50)] == pytest.approx(expected)


def test_build_optimizer_decays_only_weight_matrices_and_lists_them_first():
    module = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4))
    groups = build_optimizer(module, TrainingConfig(weight_decay=0.1)).param_groups
    assert [(group["weight_decay"], len(group["params"])) for group in groups] == [(0.1, 1), (0, 3)]
