"""Whole runs of the minimal recipe: their outputs, and resuming them."""

import json
import shutil
import signal
import subprocess
import time

import pytest
import torch

from grl_framework import Detector, GrlError
from tests.support.minimal_recipe import (
    GRL_COMMAND,
    build_minimal_command,
    load_detector_weights,
    run_minimal_recipe,
)
from tests.support.training_probes import STATEFUL_OVERRIDES

pytestmark = pytest.mark.slow
OVERRIDES = (*STATEFUL_OVERRIDES, "training.epochs=4")


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("uninterrupted")
    run_minimal_recipe(run_directory, *OVERRIDES)
    return run_directory


def assert_runs_equal(actual, expected):
    torch.testing.assert_close(load_detector_weights(actual), load_detector_weights(expected), atol=0, rtol=0)
    assert (actual / "training.jsonl").read_text() == (expected / "training.jsonl").read_text()


def test_run_writes_all_outputs(minimal_run):
    names = {path.name for path in minimal_run.iterdir()}
    assert names >= {"detector.safetensors", "recipe.toml", "versions.json", "training.jsonl", "report.html"}
    conditions = json.loads((minimal_run / "metrics.json").read_text())["test_sets"]["unseen"]
    assert list(conditions) == ["original", "jpeg32", "matched"]
    assert len((minimal_run / "scores.csv").read_text().splitlines()) == 1 + 3 * 13
    assert json.loads((minimal_run / "versions.json").read_text())["torch"] in torch.__version__
    assert Detector.load(minimal_run).threshold.count == 6


def test_run_logs_every_step_to_tensorboard(minimal_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    log = EventAccumulator(str(minimal_run / "tensorboard")).Reload()
    assert [event.step for event in log.Scalars("training/kl")] == [1, 2, 3, 4, 5]
    assert "validation/eer" in log.Tags()["scalars"]


def test_run_locks_its_directory_and_resumes_exactly_after_sigkill(uninterrupted_run, tmp_path):
    command = [*GRL_COMMAND, *build_minimal_command(tmp_path, *OVERRIDES, "runtime.checkpoint_seconds=0")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "checkpoint.pt").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(GrlError, match="another run is using"):
                run_minimal_recipe(tmp_path, *OVERRIDES)
        finally:
            process.kill()
    assert not (tmp_path / "detector.safetensors").exists()
    run_minimal_recipe(tmp_path, *OVERRIDES)
    assert_runs_equal(tmp_path, uninterrupted_run)
    assert not list(tmp_path.glob(".partial-*"))


def test_run_rejects_a_changed_recipe_and_accepts_changed_runtime_keys(uninterrupted_run, tmp_path):
    run_directory = shutil.copytree(uninterrupted_run, tmp_path / "run")
    with pytest.raises(GrlError, match="seed was 0, now 1"):
        run_minimal_recipe(run_directory, *OVERRIDES, "seed=1")
    run_minimal_recipe(run_directory, *OVERRIDES, "runtime.micro_batch_size=2")
    assert_runs_equal(run_directory, uninterrupted_run)
    with pytest.raises(GrlError, match="not a run directory"):
        run_minimal_recipe(tmp_path)


def test_run_rejects_changed_training_photos(tmp_path, synthetic_samples):
    photo_directory, run_directory = tmp_path / "photos", tmp_path / "run"
    for index, sample in enumerate([*synthetic_samples[:6], *synthetic_samples[-3:]]):
        path = photo_directory / ("morph" if sample.label else "bonafide") / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample.path, path)
    overrides = (f"data.train.classes.path={photo_directory}", "pairs.self_morph=0")
    overrides += tuple(
        f"{table}.enabled=false" for table in ("data.train.drawn", "morphs.opencv", "morphs.facemorpher")
    )
    run_minimal_recipe(run_directory, *overrides)
    (photo_directory / "bonafide" / "0.png").unlink()
    with pytest.raises(GrlError, match="training photos have changed"):
        run_minimal_recipe(run_directory, *overrides)
    (run_directory / "detector.safetensors").unlink()  # the run is now unfinished
    with pytest.raises(GrlError, match="training photos have changed"):
        run_minimal_recipe(run_directory, *overrides)


def test_run_sets_no_threshold_with_too_few_validation_photos(tmp_path, run_cli):
    result = run_cli(*build_minimal_command(tmp_path, "evaluation.bpcer=0.01"))
    assert "needs 99 bona fide validation photos" in result.err
    assert Detector.load(tmp_path).threshold is None


def test_run_rejects_start_from_with_another_backbone(minimal_run, tmp_path):
    with pytest.raises(GrlError, match="another backbone"):
        run_minimal_recipe(tmp_path, f"training.start_from={minimal_run}", "backbone.model=test_convnext2")
