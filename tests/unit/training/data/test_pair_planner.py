import pickle
from collections import Counter

import attrs
import numpy as np
import pytest
import torch

from grl_framework.plugin import Label
from grl_framework.training.data.morph_sources import StoredMorphSource
from grl_framework.training.data.pair_planner import NO_STYLE
from grl_framework.training.data.parents import SubjectIndex
from grl_framework.training.transforms.geometry import ElasticWarp
from grl_plugins.morphers.landmark.morphers import OpenCv
from tests.support.training_probes import build_minimal_session

EPOCH_LENGTH = 28
AUGMENT_KEYS = ("rescale", "tone", "retouch", "print_scan", "sharpen", "greyscale", "jpeg2000", "thumbnail")
RANDOM_OVERRIDES = (*(f"augment.{key}=0.4" for key in AUGMENT_KEYS), "capture.probability=0.5")


@pytest.fixture(scope="module")
def session(registries):
    return build_minimal_session(registries, *RANDOM_OVERRIDES)


def render_pairs(session, positions):
    """Return the source views and the target views."""
    return session.loader.renderer.render_plan(session.data.pairs.plan_pairs(positions)).chunk(2)


def test_pair_planner_epoch_has_each_photo_once_in_each_class(session):
    for epoch in (0, 1):
        positions = range(epoch * EPOCH_LENGTH, (epoch + 1) * EPOCH_LENGTH)
        items = {session.data.pairs.get_item(position) for position in positions}
        assert Counter(item.label for item in items) == {Label.BONA_FIDE: 14, Label.MORPH: 14}


def test_pair_planner_pair_depends_on_the_seed_and_the_position(session, registries):
    _, targets = render_pairs(session, [3, 9, 3, 3 + EPOCH_LENGTH])
    torch.testing.assert_close(targets[0], targets[2], atol=1.1 / 255, rtol=0)
    _, reseeded = render_pairs(build_minimal_session(registries, *RANDOM_OVERRIDES, "seed=1"), [3])
    assert min((targets[0] - other).abs().mean() for other in (targets[3], reseeded[0])) > 0.02


def test_pair_planner_pair_does_not_depend_on_its_batch(session):
    batched = torch.stack(render_pairs(session, range(12)), dim=1)
    separate = torch.stack([torch.cat(render_pairs(session, [position])) for position in range(12)])
    errors = (batched - separate).abs().mean(dim=(2, 3, 4)) * 255
    # A kernel's rounding can depend on the batch size, and can move a JPEG coefficient to the next step.
    assert errors.median() < 0.01
    assert errors.max() < 0.5


def test_pair_planner_source_views_do_not_depend_on_include_targets(session):
    [(views, _)] = session.loader.renderer.iterate_source_views(range(6))
    assert (views - render_pairs(session, range(6))[0]).abs().mean() * 255 < 0.05


def test_pair_planner_makes_the_same_plan_after_pickling(session):
    planners = session.data.pairs, pickle.loads(pickle.dumps(session.data.pairs))
    expected, actual = (planner.plan_pairs(range(EPOCH_LENGTH)).images for planner in planners)
    assert actual.calls == expected.calls
    assert np.array_equal(actual.buffer, expected.buffer)
    assert np.array_equal(actual.frame_indices, expected.frame_indices)


def test_pair_planner_gives_a_photo_and_its_morph_equal_parameters(session, monkeypatch):
    """If neither the morpher nor the bona fide warp changes the frame, both classes are the same images."""
    monkeypatch.setattr(ElasticWarp, "apply", lambda self, images, parameters: images)
    monkeypatch.setattr(OpenCv, "apply", lambda self, first, second, parameters: first)
    for views in render_pairs(session, range(EPOCH_LENGTH)):
        errors = (views[::2] - views[1::2]).abs().mean(dim=(1, 2, 3)) * 255
        assert errors.max() < 0.1
    plan = session.data.pairs.plan_pairs(range(EPOCH_LENGTH))
    assert plan.labels.tolist() == [Label.BONA_FIDE, Label.MORPH] * 14
    assert np.array_equal(plan.style_indices[::2], plan.style_indices[1::2])
    assert NO_STYLE in plan.style_indices
    assert len(set(plan.style_indices)) > 2


def test_pair_planner_target_is_the_morph_another_tool_or_a_self_morph(session):
    captions = session.data.pairs.plan_pairs(range(EPOCH_LENGTH * 4)).captions
    prefix = "opencv morph, with "
    assert {
        caption.removeprefix(prefix).removesuffix(", restyled")
        for caption in captions
        if caption.startswith(prefix)
    } == {"itself", "a morph by facemorpher", "a self-morph by opencv", "a self-morph by facemorpher"}


def test_pair_planner_stratifies_a_repeated_set(registries):
    keys = ("use=drawn", "first_person=500", "people=4", "repeats=3")
    overrides = (*(f"data.train.small.{key}" for key in keys), "data.validation=0")
    planner = build_minimal_session(registries, *overrides).data.pairs
    items = [planner.get_item(position) for position in range(len(planner.items))]
    assert {(item.set_name, count) for item, count in Counter(items).items()} == {("drawn", 1), ("small", 3)}
    assert abs(sum(item.set_name == "small" for item in items[: len(items) // 2]) - 24) <= 2


def test_pair_planner_reweight_sources_sets_the_weight_of_costly_morphers(session, monkeypatch):
    planner = session.data.pairs
    assert planner.reweight_sources(0.6).morph_sources == planner.morph_sources
    sources = [
        attrs.evolve(planner.morph_sources[0], weight=1),
        attrs.evolve(planner.morph_sources[1], weight=3),
        StoredMorphSource("costly", 5, SubjectIndex([]), "bilinear", is_resampled=True),
    ]
    monkeypatch.setattr(planner, "morph_sources", sources)
    weights = [source.weight for source in planner.reweight_sources(0.6).morph_sources]
    assert weights == pytest.approx([0.1, 0.3, 0.6])
