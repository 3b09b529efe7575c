import math

import numpy as np
import pytest
import torch

from grl_framework import GrlError
from grl_framework.training.distributed import DistributedContext
from grl_framework.training.metrics import StepMetrics, Validator
from tests.support.training_probes import build_minimal_session


def record_losses(metrics, losses):
    for loss in losses:
        metrics.add_step({"total": torch.tensor(loss), "cls": torch.tensor(1.0)})


def test_step_metrics_returns_each_step_since_the_last_read():
    metrics = StepMetrics(DistributedContext())
    record_losses(metrics, [0.5, 0.25])
    assert metrics.read_steps(8, 0) == ({7: {"total": 0.5, "cls": 1}, 8: {"total": 0.25, "cls": 1}}, 0)
    record_losses(metrics, [2.0])
    assert metrics.read_steps(9, 15) == ({9: {"total": 2, "cls": 1}}, 15)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_step_metrics_reports_the_first_step_that_is_not_finite(value):
    metrics = StepMetrics(DistributedContext())
    record_losses(metrics, [0.5, value, value, 0.5])
    with pytest.raises(GrlError, match=r"diverged at step 6: not finite: total\."):
        metrics.read_steps(8, 0)


def test_validator_reports_the_pooled_and_the_worst_error_rate(registries):
    overrides = (
        "data.train.other.use=drawn",
        "data.train.other.first_person=500",
        "data.train.other.people=10",
    )
    session = build_minimal_session(registries, *overrides)
    planner = session.data.validation
    items = [planner.get_item(position) for position in range(len(planner.items))]
    # The scores separate the set "drawn", and are inverted on the set "other".
    scores = torch.tensor([float(item.label == (item.set_name == "drawn")) for item in items])
    remaining_scores = iter(scores)

    def score_images(images):
        return [], torch.tensor([[0, next(remaining_scores)] for _ in images])

    validator = Validator(session.build_renderer(planner), DistributedContext())
    other_fraction = np.mean([item.set_name == "other" for item in items])
    assert 0 < other_fraction < 1
    assert validator.compute_error_rates(score_images, mirror_average=False) == pytest.approx(
        {"eer": other_fraction, "auc": 1 - other_fraction, "worst_eer": 1}
    )
