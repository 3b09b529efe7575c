"""Run under torchrun: stops and resumes a BatchNorm network, and writes this process's observations."""

import json
import os
import pickle
import signal
import sys
import time
import warnings
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import attrs
import torch
import torch.distributed as dist

from grl_framework import GrlError, load_recipe
from grl_framework.plugin.discovery import discover
from grl_framework.progress import Progress
from grl_framework.training import distributed
from grl_framework.training.trainer import Trainer
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_training_session

BATCH_NORM_OVERRIDES = (
    *(override for override in MINIMAL_OVERRIDES if not override.startswith("backbone.")),
    "backbone.use=timm",
    "backbone.model=test_resnet",
    "backbone.pretrained=false",
    "training.validations=1",
)
SHORT_TIMEOUT_SECONDS = 6


def observe_training(session, run_directory):
    """Send SIGTERM to rank 1 in step 1, resume, and record the collectives of step 4."""
    observations, train_step = {}, Trainer.train_step
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])

    def train_observed_step(trainer, batch):
        if trainer.step == 0 and dist.get_rank() == 1:
            signal.raise_signal(signal.SIGTERM)
        if trainer.step == 3:  # DDP has rebuilt its buckets
            all_reduce.reset_mock()
            profiler.start()
        if trainer.step == 4:
            profiler.stop()
            observations["collectives"] = [
                event.name for event in profiler.events() if "c10d::" in event.name
            ]
            observations["reduced_sizes"] = [call.args[0].numel() for call in all_reduce.call_args_list]
        return train_step(trainer, batch)

    with (
        patch.object(Trainer, "train_step", train_observed_step),
        patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce,
        patch.object(dist, "all_gather_object", wraps=dist.all_gather_object) as all_gather_object,
    ):
        try:
            session.train_network(None, run_directory, Progress())
        except GrlError as error:
            observations["stop_message"] = str(error)
        network = session.train_network(None, run_directory, Progress())
    return observations | {
        "buffers": {name: buffer.tolist() for name, buffer in network.backbone.named_buffers()},
        "gathered_bytes": max(len(pickle.dumps(call.args[0])) for call in all_gather_object.call_args_list),
    }


def observe_timeouts(output_directory):
    """Rank 1 is late for a barrier outside `use_step_timeout`, and never joins one inside it."""
    marker_path = output_directory / "timed_out"
    with patch.object(distributed, "STEP_TIMEOUT", timedelta(seconds=SHORT_TIMEOUT_SECONDS)):
        process_group = distributed.join_process_group(torch.device("cpu"))
        context = process_group.__enter__()
    if context.rank == 1:
        time.sleep(SHORT_TIMEOUT_SECONDS + 1)
    context.barrier()
    with context.use_step_timeout():
        if context.rank == 0:
            try:
                context.barrier()
            except RuntimeError as error:
                marker_path.write_text(str(error))
        while not marker_path.exists():
            time.sleep(0.1)
    os._exit(0)  # a process group that has timed out cannot be destroyed collectively


def main(output_directory):
    warnings.filterwarnings("error", "Grad strides do not match")
    with distributed.join_process_group(torch.device("cpu")) as context:
        with context.run_local_main_first():
            _, session = build_training_session(load_recipe("demo", BATCH_NORM_OVERRIDES), discover())
        observations = observe_training(attrs.evolve(session, distributed=context), output_directory)
        (output_directory / f"{context.rank}.json").write_text(json.dumps(observations))
    observe_timeouts(output_directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
