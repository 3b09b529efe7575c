"""Times an implementation against its baseline."""

import os
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

FACES_DIRECTORY = Path(os.environ.get("GRL_FACES", Path(__file__).resolve().parents[3] / "shared" / "faces"))


class BenchmarkSkippedError(Exception):
    """The step's input data is not available."""


def list_london_photos():
    """Return the paths of the London set's 1350 px photos."""
    photos = sorted((FACES_DIRECTORY / "FRLL-Morphs/facelab_london/raw").rglob("*.jpg"))
    if not photos:
        raise BenchmarkSkippedError(f"no FRLL-Morphs under {FACES_DIRECTORY}; set GRL_FACES")
    return photos


def build_silent_command(*command):
    return lambda: subprocess.run([*map(str, command)], check=True, capture_output=True)


def measure_median_seconds(*jobs, rounds=5, warm_up=True):
    """Return each job's median time. Jobs are interleaved, so that a load spike affects all of them."""
    durations = [[] for _ in jobs]
    for _ in range(rounds + warm_up):
        for job, job_durations in zip(jobs, durations, strict=True):
            start = time.perf_counter()
            job()
            job_durations.append(time.perf_counter() - start)
    return [statistics.median(job_durations[warm_up:]) for job_durations in durations]


def print_speedup(step, baseline_seconds, grl_seconds, target):
    ratio = baseline_seconds / grl_seconds
    status = "met" if ratio >= target else "MISSED"
    times = f"baseline {1000 * baseline_seconds:9.1f} ms  grl {1000 * grl_seconds:9.1f} ms"
    print(f"{step:44} {times}  {ratio:5.2f}× (target {target:.2f}×, {status})", flush=True)


@contextmanager
def use_single_thread():
    import cv2
    import torch

    previous_counts = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    yield
    cv2.setNumThreads(previous_counts[0])
    torch.set_num_threads(previous_counts[1])
