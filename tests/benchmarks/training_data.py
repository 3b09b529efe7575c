"""The CPU cost of training data: planning on the host, and a step with its data against OpenCV's."""

import statistics
import time
from collections import defaultdict

import numpy as np
import torch

from grl_framework.plugin import Label
from grl_framework.plugin.discovery import discover
from grl_framework.training.data.morph_sources import load_parent_faces, sample_second_parent, sample_source
from grl_framework.training.style_mixup import select_style_rows
from tests.benchmarks.timing import print_speedup, use_single_thread
from tests.support.minimal_recipe import build_training_session
from tests.support.offline_recipes import load_offline_recipe
from tests.support.opencv_augmentations import apply_elastic_warp, sample_training_view

_MAX_PLANNING_SECONDS = 0.003  # for each pair
_STEP_COUNT = 6


def benchmark_training_data(temporary_directory):
    """Print process CPU times on one thread, for drawn faces and random weights."""
    with use_single_thread():
        for name in ("grl_quick", "method"):
            # The device "auto" keeps the recipe's sizes. The session's context selects the CPU.
            recipe = load_offline_recipe(name, "auto", temporary_directory)
            _report_session(name, build_training_session(recipe, discover(), device="cpu")[1])


def _report_session(name, session):
    trainer, planner, batch_size = (
        session.build_trainer(),
        session.data.pairs,
        session.recipe.training.batch_size,
    )
    loader, seconds = session.loader, defaultdict(list)

    def measure_call(key, function, *arguments):
        start_time = time.process_time()
        result = function(*arguments)
        seconds[key].append(time.process_time() - start_time)
        return result

    for step in range(1 + _STEP_COUNT):
        positions = range(step * batch_size, (step + 1) * batch_size)
        measure_call("opencv", _render_with_opencv, session, positions)
        plan = measure_call("plan", planner.plan_pairs, positions)
        batch = measure_call("render", next, loader.render_batches(plan, batch_size))
        measure_call("style", _restyle_targets, loader, plan, batch.targets.clone())
        measure_call("train", trainer.train_step, batch)
    mean = {key: statistics.mean(values[1:]) for key, values in seconds.items()}  # without the warm-up step
    planning_seconds = mean["plan"] / batch_size
    status = "met" if planning_seconds <= _MAX_PLANNING_SECONDS else "MISSED"
    print(
        f"{name}: host CPU time for planning a pair: {1000 * planning_seconds:.2f} ms "
        f"(target {1000 * _MAX_PLANNING_SECONDS:.0f} ms, {status})"
    )
    baseline, actual = mean["opencv"] + mean["style"], mean["plan"] + mean["render"]
    print(f"{name}: data for a step: {1000 * actual:.0f} ms; with OpenCV {1000 * baseline:.0f} ms")
    print_speedup(
        f"{name}: step with its data, against OpenCV", mean["train"] + baseline, mean["train"] + actual, 1
    )


def _restyle_targets(loader, plan, targets):
    style_indices = torch.from_numpy(plan.style_indices)
    return loader.style_mixup(targets, style_indices, select_style_rows(style_indices))


def _render_with_opencv(session, positions):
    """Make the pairs one image at a time, as grl 0.2.0 did. The recipe has no `[capture]` table."""
    recipe, planner = session.recipe, session.data.pairs
    for position in positions:
        item, rng = planner.get_item(position), np.random.default_rng(position)
        frame = _sample_frame(recipe, planner, item, False, rng)
        sample_training_view(frame, recipe.faces, recipe.augment, rng)
        if (value := rng.random()) < recipe.pairs.self_morph + recipe.pairs.other_tool:
            frame = _sample_frame(recipe, planner, item, value < recipe.pairs.self_morph, rng)
        sample_training_view(frame, recipe.faces, recipe.augment, rng)


def _sample_frame(recipe, planner, item, is_self_morph, rng):
    if item.label == Label.BONA_FIDE:
        frame = item.photo.load_face().image
        sigma = 0.005 * recipe.augment.reshape * len(frame)
        return apply_elastic_warp(frame, rng.standard_normal((6, 6, 2), np.float32) * sigma)
    source = sample_source(planner.morph_sources, rng)
    second = sample_second_parent(source.parents, item.photo, is_self_morph, rng)
    # The self-morph's perturbation is omitted, in the baseline's favour.
    faces = load_parent_faces(item.photo, second, False, rng)
    return source.morpher.morph(*faces, rng.uniform(*source.alpha_range), rng)
