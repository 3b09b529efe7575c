"""Training on a CUDA device, with drawn faces and random weights.

Tests with a `device` parameter also run on the CPU, at a reduced size.
"""

import json
import math
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import nullcontext

import pytest
import torch

from grl_framework import Detector, run_recipe
from grl_framework.plugin import hookimpl
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.events import StepFinished, TrainingStarted
from grl_framework.training.checkpoint import load_checkpoint
from grl_framework.training.data.frame_store import FrameStore
from grl_framework.training.loop import InterruptedRunError
from grl_framework.training.metrics import StepMetrics
from tests.support.minimal_recipe import (
    GRL_COMMAND,
    build_minimal_command,
    build_training_session,
    run_minimal_recipe,
)
from tests.support.offline_recipes import load_offline_recipe
from tests.support.random_stylegan import write_random_stylegan
from tests.support.reference_weights import write_random_wct2
from tests.support.synchronisation import forbid_synchronisation
from tests.support.training_probes import compute_max_relative_error, get_momentum_buffers

each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])

_CAPTURE_KEYS = ("probability", "rescale", "lighting", "noise", "retouch", "print_scan", "jpeg")
_AUGMENT_KEYS = ("rescale", "tone", "retouch", "print_scan", "noise", "greyscale", "jpeg", "thumbnail")
EVERY_OPERATION = (
    *(f"capture.{key}=0.6" for key in _CAPTURE_KEYS),
    *(f"augment.{key}=0.4" for key in _AUGMENT_KEYS),
    "augment.jpeg2000=0.3",
    "augment.thumbnail_size=[40, 80]",
    "morphs.opencv.weight=0.2",
    "morphs.outline.weight=0.2",
    "morphs.retouched_whole.weight=0.2",
    "pairs.self_morph=0.4",
    "pairs.other_tool=0.6",
)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    directory = write_random_wct2(tmp_path_factory.mktemp("weights"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRL_WEIGHTS", str(directory))
        yield write_random_stylegan(directory, size=64, max_channels=32)


@pytest.fixture(autouse=True)
def release_gpu_memory():
    yield
    torch.cuda.empty_cache()


class ComparedOperation:
    """Applies `operation` on the CPU and on `device`, and records the mean difference in grey levels."""

    def __init__(self, operation, device, errors):
        self._operation, self._device, self._errors = operation, device, errors

    def apply(self, *arguments):
        *images, parameters = arguments
        actual = self._operation.apply(
            *(image.to(self._device, copy=True) for image in images),
            {
                name: value.to(self._device) if torch.is_tensor(value) else value
                for name, value in parameters.items()
            },
        )
        expected = self._operation.apply(*arguments)
        self._errors[type(self._operation).__name__].append(
            255 * (actual.cpu() - expected).abs().mean().item()
        )
        return expected


@each_device
def test_renderer_matches_cpu(registries, weights_directory, device):
    overrides = ("data.train.drawn.people=8", "faces.size=64", "faces.crop_size=96", *EVERY_OPERATION)
    recipe = load_offline_recipe("grl_open", device, weights_directory, *overrides)
    data, session = build_training_session(recipe, registries, device=device)
    planner, cpu, errors = data.pairs, torch.device("cpu"), defaultdict(list)
    plan = planner.plan_pairs(range(64))
    store = FrameStore(planner.faces, recipe.faces.frame_size, cpu, session.context.cache)
    operations = [ComparedOperation(operation, device, errors) for operation in planner.operations]

    expected = plan.images.render(operations, store.read_frames, cpu)
    actual = session.build_renderer(planner).render_plan(plan).cpu()

    max_errors = {name: round(max(values), 3) for name, values in errors.items()}
    image_errors = 255 * (actual - expected).abs().mean(dim=(1, 2, 3))
    print(f"grey levels: {max_errors}; images: mean {image_errors.mean():.3f}, max {image_errors.max():.3f}")
    assert max_errors.keys() == {type(operation).__name__ for operation in planner.operations}
    assert {name: error for name, error in max_errors.items() if not error < 0.5} == {}
    assert image_errors.mean() < 0.5
    assert (
        image_errors.max() < 3
    )  # a difference in rounding can move a JPEG coefficient by one quantisation step


@each_device
@pytest.mark.parametrize(
    ("name", "overrides"),
    [("method", ()), ("grl_open", EVERY_OPERATION), ("grl_twins", ("runtime.micro_batch_size=4",))],
    ids=["method", "every_operation", "grl_twins"],
)
def test_training_step_does_not_synchronise(registries, weights_directory, device, name, overrides):
    batch_size = 4 if device == "cpu" else 16
    overrides = ("runtime.compile=off", f"training.batch_size={batch_size}", *overrides)
    recipe = load_offline_recipe(name, device, weights_directory, *overrides)
    _, session = build_training_session(recipe, registries, device=device)
    loader, trainer, metrics = session.loader, session.build_trainer(), StepMetrics(session.distributed)

    def run_steps(steps):
        for batch in loader.iterate_batches(steps, 0):
            metrics.add_step(trainer.train_step(batch))

    run_steps(range(1))  # initialises the libraries and the optimiser's state
    with nullcontext() if device == "cpu" else forbid_synchronisation():
        run_steps(range(1, 4))  # new plans, whose image sizes may be new too
    by_step, _ = metrics.read_steps(trainer.step, 0)
    assert list(by_step) == [1, 2, 3, 4]
    assert all(values["gradient_norm"] > 0 for values in by_step.values())


class StopAfterFirstRead:
    """Sends SIGTERM to this process when the first metrics are read."""

    @hookimpl
    def grl_run_event(self, event):
        if isinstance(event, StepFinished) and event.step == 1:
            signal.raise_signal(signal.SIGTERM)


class EventRecorder:
    def __init__(self):
        self.events = []

    @hookimpl
    def grl_run_event(self, event):
        self.events.append(event)


@pytest.mark.slow
@each_device
def test_twins_run_resumes_after_signal(weights_directory, tmp_path, device):
    recipe = load_offline_recipe(
        "grl_twins",
        device,
        weights_directory,
        "data.train.drawn={people=24, morphs=24}",
        "data.validation=0.3",
        "data.test.unseen={use='drawn', first_person=1000, people=4, morphs=4}",
        "self_morphs.stylegan={enabled=true, pool=4, count=8, steps=3, perceptual_size=64}",
        "training={max_steps=6, validations=2}",
        "runtime.compile=off",
        f"runtime.workers={0 if device == 'cpu' else 2}",
    )
    if device != "cpu":
        assert (recipe.faces.size, recipe.training.batch_size, recipe.style.use) == (512, 64, "wct2")
    assert "stylegan" in recipe.self_morphs

    with pytest.raises(InterruptedRunError):
        run_recipe(recipe, ".", tmp_path, discover([StopAfterFirstRead()]))
    stopped_step = load_checkpoint(tmp_path / "checkpoint.pt")["step"]
    assert 0 < stopped_step < 6
    recorder = EventRecorder()
    results = run_recipe(recipe, ".", tmp_path, discover([recorder]))

    assert recorder.events[0] == TrainingStarted(tmp_path, stopped_step, 6)
    log = [json.loads(line) for line in (tmp_path / "training.jsonl").read_text().splitlines()]
    assert [row["step"] for row in log if "cls" in row] == [1, 2, 3, 4, 5, 6]
    assert [row["step"] for row in log if "validation_eer" in row] == [3, 6]
    assert all(math.isfinite(value) for row in log for value in row.values())
    assert list(results.test_sets) == ["unseen"]
    assert (tmp_path / "report.html").is_file()


@pytest.mark.gpu
def test_detector_trained_on_gpu_matches_cpu_scores(tmp_path, synthetic_samples):
    run_minimal_recipe(
        tmp_path, "runtime.device=auto", "runtime.precision=auto", "runtime.compile=off", "runtime.workers=0"
    )
    on_gpu, on_cpu = (Detector.load(tmp_path, device) for device in ("cuda", "cpu"))
    assert on_gpu.scorer.batch_size > 1  # only a GPU's scorer takes batches
    actual, expected = (
        [detector.score(sample.path).score for sample in synthetic_samples[:4]]
        for detector in (on_gpu, on_cpu)
    )
    assert None not in expected
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.gpu
def test_two_gpus_match_gradients_of_one(tmp_path, monkeypatch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    # A few steps of SGD move the weights by less than any tolerance, so the gradients are compared.
    overrides = (
        "runtime.device=cuda",
        "runtime.compile=off",
        "training.optimizer=sgd",
        "training.clip_gradient=0",
    )
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # read when a process starts
    subprocess.run([*GRL_COMMAND, *build_minimal_command(tmp_path / "one", *overrides)], check=True)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    subprocess.run(
        [*torchrun, *GRL_COMMAND[1:], *build_minimal_command(tmp_path / "two", *overrides)], check=True
    )
    expected, actual = (
        get_momentum_buffers(load_checkpoint(tmp_path / name / "checkpoint.pt")) for name in ("one", "two")
    )
    assert compute_max_relative_error(expected, actual) < 1e-3
