"""Time, utilisation and peak memory of work on a device."""

import shutil
import statistics
import subprocess
import time
from contextlib import contextmanager
from typing import NamedTuple

import torch

H100_BFLOAT16_FLOPS, H100_TF32_FLOPS = 800e12, 400e12


class Measurement(NamedTuple):
    seconds: float  # of one call
    utilisation_samples: list[str]  # from nvidia-smi, in percent
    peak_bytes: int  # allocated by torch in this process; 0 on a CPU

    def compute_utilisation(self):
        """Return the percentage of time in which a kernel ran, or NaN without samples."""
        values = [int(sample) for sample in self.utilisation_samples if sample.isdigit()]
        return statistics.mean(values) if values else float("nan")


def synchronise_device(device):
    if device != "cpu":
        torch.cuda.synchronize(device)


def get_allocated_bytes(device):
    return 0 if device == "cpu" else torch.cuda.memory_allocated(device)


def measure_calls(function, device, warm_up_count, call_count):
    """Measure `call_count` calls of `function`, with no synchronisation between them. A CPU makes one."""
    if device == "cpu":
        warm_up_count, call_count = 1, 1
    for _ in range(warm_up_count):
        function()
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
    with _sample_utilisation(device) as samples:
        synchronise_device(device)
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        synchronise_device(device)
        seconds = (time.perf_counter() - start_time) / call_count
    return Measurement(seconds, samples, 0 if device == "cpu" else torch.cuda.max_memory_allocated(device))


@contextmanager
def _sample_utilisation(device):
    samples = []
    if device == "cpu" or not shutil.which("nvidia-smi"):
        yield samples
        return
    command = [
        "nvidia-smi",
        f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "--loop-ms=100",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield samples
        finally:
            process.terminate()
        samples += process.stdout.read().split()[2:]  # the first samples cover time before the block


def print_result(title, value, *, baseline=None, target=None, is_met=None, floor=None):
    """Print one line. All arguments but `is_met` are text."""
    target = target and f"{target}, {'met' if is_met else 'MISSED'}"
    references = {"baseline": baseline, "target": target, "floor on an H100": floor}
    print(
        f"{title}: {value}",
        *(f"{key}: {text}" for key, text in references.items() if text),
        sep=" | ",
        flush=True,
    )


def format_milliseconds(seconds):
    return f"{1000 * seconds:.1f} ms"
