import attrs
import numpy as np
import pytest
import torch

from grl_framework.training.data.pair_planner import NO_STYLE
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.distributed import DistributedContext
from tests.support.training_probes import build_minimal_session, load_batch


@pytest.fixture(scope="module")
def session(registries):
    return build_minimal_session(registries)


def assert_batches_close(actual, expected):
    """The tolerance allows for kernels whose rounding depends on the batch size."""
    assert torch.equal(actual[2], expected[2])
    for actual_views, expected_views in zip(actual[:2], expected[:2], strict=True):
        assert (actual_views - expected_views).abs().mean() * 255 < 0.05


@pytest.mark.parametrize("world_size", [2, 4])
def test_pair_loader_batch_does_not_depend_on_the_process_count(session, world_size):
    shards = [
        load_batch(attrs.evolve(session, distributed=DistributedContext(rank, world_size)), step=3)
        for rank in range(world_size)
    ]
    assert_batches_close([torch.cat(parts) for parts in zip(*shards, strict=True)], load_batch(session, 3))


def test_pair_loader_batch_does_not_depend_on_the_steps_per_plan(session, monkeypatch):
    expected = list(session.loader.iterate_batches(range(4), 0))
    monkeypatch.setattr(PairRenderer, "get_steps_per_plan", lambda *_: 3)
    for batches in zip(session.loader.iterate_batches(range(4), 0), expected, strict=True):
        assert_batches_close(*batches)


def test_pair_loader_renders_the_same_plans_after_a_resume(session, monkeypatch):
    monkeypatch.setattr(PairRenderer, "get_steps_per_plan", lambda *_: 2)
    expected = list(session.loader.iterate_batches(range(3), 0))
    plan_pairs, first_positions = session.data.pairs.plan_pairs, []

    def record_plan(positions):
        first_positions.append(positions[0])
        return plan_pairs(positions)

    monkeypatch.setattr(session.data.pairs, "plan_pairs", record_plan)
    actual = list(session.loader.iterate_batches(range(1, 3), 0))
    assert first_positions == [0, 12]
    torch.testing.assert_close(actual, expected[1:], atol=0, rtol=0)


def test_pair_loader_restyles_only_the_planned_target_views(session):
    plan = session.data.pairs.plan_pairs(range(12))
    sources, targets = session.loader.renderer.render_plan(plan).chunk(2)
    [batch] = session.loader.render_batches(plan, 12)
    assert torch.equal(batch.sources, sources)
    is_changed = (batch.targets != targets).flatten(1).any(dim=1).numpy()
    assert np.array_equal(is_changed, plan.style_indices != NO_STYLE)
    assert 0 < is_changed.sum() < 12
