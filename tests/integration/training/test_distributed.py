"""Two CPU processes under torchrun."""

import json
import subprocess
import sys

import pytest

from grl_framework.training.checkpoint import load_checkpoint
from tests.support.minimal_recipe import GRL_COMMAND, build_minimal_command, run_minimal_recipe
from tests.support.paths import REPOSITORY_ROOT
from tests.support.training_probes import compute_max_relative_error, get_momentum_buffers

pytestmark = pytest.mark.slow
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("distributed")
    command = [*TORCHRUN, "-m", "tests.support.distributed_worker", directory]
    subprocess.run(command, check=True, cwd=REPOSITORY_ROOT, timeout=900)
    return directory


@pytest.fixture(scope="module")
def observations(run_directory):
    return [json.loads((run_directory / f"{rank}.json").read_text()) for rank in (0, 1)]


def test_distributed_processes_deploy_the_saved_batch_norm_statistics(run_directory, observations):
    saved = load_checkpoint(run_directory / "checkpoint.pt")["averaged"]
    assert any("running_" in name for name in observations[1]["buffers"])
    for observation in observations:
        assert observation["buffers"] == {name: saved[name].tolist() for name in observation["buffers"]}


def test_distributed_signal_to_one_process_stops_all_at_the_same_step(observations):
    assert all("saved at step 1;" in observation["stop_message"] for observation in observations)


def test_distributed_resume_gathers_no_checkpoint(run_directory, observations):
    assert observations[1]["gathered_bytes"] < (run_directory / "checkpoint.pt").stat().st_size / 20


def test_distributed_step_has_one_small_collective_besides_the_gradients(observations):
    for observation in observations:
        assert set(observation["collectives"]) == {"c10d::allreduce_"}
        assert len(observation["collectives"]) <= 3  # with DDP's two buckets
        [element_count] = observation["reduced_sizes"]
        assert element_count < 16


def test_distributed_step_timeout_applies_to_steps_and_not_to_the_preparation(run_directory):
    assert "timed out" in (run_directory / "timed_out").read_text().lower()


def test_distributed_run_has_the_gradients_and_metrics_of_one_process(tmp_path):
    # The shards are uneven: 2 and 3 pairs.
    overrides = ("training.optimizer=sgd", "training.clip_gradient=0", "training.batch_size=5")
    overrides += ("runtime.micro_batch_size=2", "evaluation.bpcer=0.2")
    directories = tmp_path / "single", tmp_path / "distributed"
    run_minimal_recipe(directories[0], *overrides)
    subprocess.run(
        [*TORCHRUN, *GRL_COMMAND[1:], *build_minimal_command(directories[1], *overrides)], check=True
    )
    expected, actual = (load_checkpoint(directory / "checkpoint.pt") for directory in directories)
    assert compute_max_relative_error(get_momentum_buffers(expected), get_momentum_buffers(actual)) < 1e-3
    for actual_row, expected_row in zip(json.loads(actual["log"]), json.loads(expected["log"]), strict=True):
        assert actual_row == pytest.approx(expected_row, abs=1e-4)
    expected, actual = (json.loads((directory / "metrics.json").read_text()) for directory in directories)
    assert actual["test_sets"] == expected["test_sets"]
