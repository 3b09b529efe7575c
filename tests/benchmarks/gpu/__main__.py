"""`python -m tests.benchmarks.gpu [--device DEVICE] [NAME...]`: each measurement with its baseline."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from tests.benchmarks.gpu.projection import report_projection
from tests.benchmarks.gpu.training import TrainingBenchmark


def main(arguments=None):
    """Return the exit status: 1 if a measurement raised. A missed target is only printed."""
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.gpu")
    parser.add_argument("names", nargs="*", help="by default, every measurement")
    parser.add_argument("--device", default="cuda:0", help="cpu runs a reduced version, to test the code")
    parser.add_argument("--set", action="append", default=[], help="a key=value override of grl_twins")
    options = parser.parse_args(arguments)
    if options.device != "cpu" and not torch.cuda.is_available():
        print("GPU benchmark skipped: it needs a CUDA device")
        return 0
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ):
        os.environ |= {
            "GRL_CACHE": str(Path(directory, "cache")),
            "GRL_WEIGHTS": directory,
            "GRL_OFFLINE": "1",
        }
        training = TrainingBenchmark(options.device, Path(directory), options.set)
        measurements = {
            "step": training.report_step,
            "busy": training.report_utilisation,
            "overhead": training.report_overhead,
            "host": training.report_host_time,
            "memory-twins": training.report_twins_memory,
            "memory-method": partial(training.report_eager_memory, "method"),
            "memory-open": partial(training.report_eager_memory, "grl_open_gpu"),
            "projection": partial(report_projection, options.device, Path(directory)),
        }
        # These only fill Inductor's cache on disk, and can run concurrently.
        jobs = measurements | {
            "compile-step": training.compile_step,
            "compile-backbone": training.compile_backbone,
        }
        if unknown_names := set(options.names) - set(jobs):
            parser.error(f"unknown names {sorted(unknown_names)}; valid names: {', '.join(jobs)}")
        device_name = "CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
        print(f"{device_name}, torch {torch.__version__}", flush=True)
        return max(_run_job(name, jobs[name]) for name in options.names or measurements)


def _run_job(name, job):
    start_time, status = time.perf_counter(), 0
    try:
        job()
    except Exception:  # the other measurements must still run
        traceback.print_exc()
        status = 1
    torch.cuda.empty_cache()
    print(
        f"[{name}: {'FAILED' if status else 'done'} in {time.perf_counter() - start_time:.0f} s]", flush=True
    )
    return status


if __name__ == "__main__":
    sys.exit(main())
