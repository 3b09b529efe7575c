"""The training loop, without the export and the evaluation of a whole run."""

import json
import multiprocessing
import signal
from contextlib import closing
from datetime import timedelta

import pytest
import torch

from grl_framework import GrlError
from grl_framework.progress import Progress
from grl_framework.training import loop
from grl_framework.training.checkpoint import load_checkpoint
from grl_framework.training.data import loader
from grl_framework.training.trainer import Trainer
from tests.support.faulty_planner import FaultyPlanner
from tests.support.training_probes import STATEFUL_OVERRIDES, build_minimal_session, call_at_step

BATCH_SIZE, STEP_COUNT = 6, 10


def train_network(registries, run_directory, *overrides):
    session = build_minimal_session(registries, *STATEFUL_OVERRIDES, "training.validations=1", *overrides)
    session.train_network(None, run_directory, Progress())
    return read_checkpoint(run_directory)


def read_checkpoint(run_directory):
    return load_checkpoint(run_directory / loop.CHECKPOINT_FILE)


def assert_checkpoints_equal(actual, expected):
    assert actual["log"] == expected["log"]
    for key in ("objective", "averaged"):
        torch.testing.assert_close(actual[key], expected[key], atol=0, rtol=0)


@pytest.fixture(scope="module")
def expected_checkpoint(registries, tmp_path_factory):
    return train_network(registries, tmp_path_factory.mktemp("uninterrupted"))


@pytest.fixture
def deferred_reads(monkeypatch):
    """Read the metrics every 4 steps, as a GPU does every 16."""
    monkeypatch.setattr(loop, "_get_steps_per_read", lambda device: 4)


@pytest.fixture
def hook_step(monkeypatch):
    """Return a function that registers `callback(batch)` to run before a step."""
    train_step, callbacks = Trainer.train_step, {}

    def train_hooked_step(trainer, batch):
        callbacks.pop(trainer.step + 1, lambda batch: None)(batch)
        return train_step(trainer, batch)

    monkeypatch.setattr(Trainer, "train_step", train_hooked_step)
    return callbacks.__setitem__


@pytest.fixture
def inject_worker_fault(monkeypatch):
    """Return a function that makes the worker fail on the batch of step 3, and then calls `on_stall`."""
    receive_plans = loader._receive_plans

    def inject(fault, on_stall=lambda: None):
        def receive_faulty_plans(planner, *arguments):
            plan_count = 0
            with closing(receive_plans(FaultyPlanner(planner, 2 * BATCH_SIZE, fault), *arguments)) as plans:
                for plan in plans:
                    plan_count += plan is not None
                    if plan is None and plan_count == 2:
                        on_stall()
                    yield plan

        monkeypatch.setattr(loader, "_receive_plans", receive_faulty_plans)

    yield inject
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_loop_saves_on_a_signal_and_resumes_exactly(registries, tmp_path, expected_checkpoint, signal_number):
    signalling = call_at_step(registries, 7, lambda: signal.raise_signal(signal_number))
    with pytest.raises(GrlError, match="saved at step 7") as error:
        train_network(signalling, tmp_path)
    assert error.value.exit_status == 128 + signal_number
    assert_checkpoints_equal(train_network(registries, tmp_path), expected_checkpoint)


@pytest.mark.slow
def test_loop_result_does_not_depend_on_the_worker_count(registries, tmp_path, expected_checkpoint):
    assert_checkpoints_equal(train_network(registries, tmp_path, "runtime.workers=2"), expected_checkpoint)


def test_loop_with_deferred_reads_stops_at_once_and_logs_every_step(
    registries, tmp_path, expected_checkpoint, deferred_reads, hook_step
):
    hook_step(6, lambda batch: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(GrlError, match="saved at step 6"):
        train_network(registries, tmp_path)
    checkpoint = train_network(registries, tmp_path)
    assert [row["step"] for row in json.loads(checkpoint["log"]) if "total" in row] == [
        *range(1, STEP_COUNT + 1)
    ]
    assert_checkpoints_equal(checkpoint, expected_checkpoint)


@pytest.mark.parametrize(
    ("diverged_step", "signal_step", "saved_step"),
    [(5, None, 4), (8, None, 4), (5, 6, 4), (STEP_COUNT, None, 8)],
)
def test_loop_with_deferred_reads_never_saves_a_diverged_step(
    registries, tmp_path, deferred_reads, hook_step, diverged_step, signal_step, saved_step
):
    hook_step(diverged_step, lambda batch: batch.sources.fill_(torch.nan))
    hook_step(signal_step, lambda batch: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(GrlError, match=f"diverged at step {diverged_step}: not finite"):
        train_network(registries, tmp_path, "runtime.checkpoint_seconds=0")
    checkpoint = read_checkpoint(tmp_path)
    assert checkpoint["step"] == saved_step
    assert all(
        tensor.isfinite().all() for key in ("objective", "averaged") for tensor in checkpoint[key].values()
    )


def test_loop_stops_on_divergence_from_a_high_learning_rate(registries, tmp_path):
    with pytest.raises(GrlError, match=r"diverged at step \d: not finite"):
        train_network(registries, tmp_path, "training.learning_rate=1e30", "runtime.checkpoint_seconds=0")
    assert all(tensor.isfinite().all() for tensor in read_checkpoint(tmp_path)["objective"].values())


@pytest.mark.slow
def test_loop_saves_on_a_signal_while_a_worker_stalls(
    registries, tmp_path, inject_worker_fault, deferred_reads
):
    inject_worker_fault("stall", lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(GrlError, match="saved at step 2"):
        train_network(registries, tmp_path, "runtime.workers=1")
    assert [row["step"] for row in json.loads(read_checkpoint(tmp_path)["log"])] == [1, 2]


@pytest.mark.slow
def test_loop_times_out_on_a_stalled_worker_without_saving_a_diverged_step(
    registries, tmp_path, inject_worker_fault, deferred_reads, hook_step, monkeypatch
):
    inject_worker_fault("stall", lambda: monkeypatch.setattr(loop, "STEP_TIMEOUT", timedelta(0)))
    hook_step(2, lambda batch: batch.sources.fill_(torch.nan))
    with pytest.raises(GrlError, match="diverged at step 2") as error:
        train_network(registries, tmp_path, "runtime.workers=1")
    assert "made no batch for step 3" in str(error.value.__context__)
    assert read_checkpoint(tmp_path) is None


@pytest.mark.slow
def test_loop_saves_when_a_worker_is_killed(registries, tmp_path, inject_worker_fault, expected_checkpoint):
    inject_worker_fault("kill")
    with pytest.raises(GrlError, match="a data worker exited"):
        train_network(registries, tmp_path, "runtime.workers=1")
    assert read_checkpoint(tmp_path)["step"] == 2
    assert_checkpoints_equal(train_network(registries, tmp_path), expected_checkpoint)


@pytest.mark.slow
def test_loop_reports_the_traceback_of_a_worker(registries, tmp_path, inject_worker_fault):
    inject_worker_fault("raise")
    with pytest.raises(RuntimeError, match=r"(?s)in a data worker.*plan_pairs.*error in a plugin"):
        train_network(registries, tmp_path, "runtime.workers=1")
