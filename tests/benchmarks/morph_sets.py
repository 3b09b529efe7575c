"""`grl data morph` against a baseline script, and look-alike pairing at scale.

python -m tests.benchmarks.morph_sets [MORPHS [DIRECTORY...]]
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

from tests.benchmarks.timing import FACES_DIRECTORY, BenchmarkSkippedError, print_speedup

_SUBJECT_COUNT, _EMBEDDING_WIDTH = 20_000, 128


def _time_module(*arguments):
    """Run `python -m *arguments`, and return its wall and CPU seconds."""
    usage_before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    usage_after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (
        time.perf_counter() - start,
        usage_after.ru_utime + usage_after.ru_stime - usage_before.ru_utime - usage_before.ru_stime,
    )


def benchmark_morph_sets(
    work_directory, count=1000, photo_directories=("FRLL-Morphs/facelab_london/raw", "congress")
):
    """The default directories have large studio photos and small portraits."""
    for index, directory in enumerate(photo_directories):
        _benchmark_morph_set(work_directory / str(index), count, FACES_DIRECTORY / directory)


def _benchmark_morph_set(work_directory, count, directory):
    """Both programs start with an empty cache, on at most `count` photos."""
    from tests.support.dlib_reference import find_dlib_models

    photos = sorted(Path(directory).rglob("*.jpg"))[:count]
    if not photos:
        raise BenchmarkSkippedError(f"no photos in {directory}; set GRL_FACES")
    source = work_directory / "photos"
    source.mkdir(parents=True)
    for index, photo in enumerate(photos):
        (source / f"{index}.jpg").symlink_to(photo.resolve())
    os.environ["GRL_WEIGHTS"] = str(find_dlib_models())
    command = ("grl_framework", "data", "morph", source, "--with", "opencv", "--count", count)
    # A warm-up run converts the recogniser's weights, which happens once per install.
    _time_module(
        "grl_framework",
        "data",
        "morph",
        _copy_two_photos(photos, work_directory / "other"),
        "--allow-matches",
        "--out",
        work_directory / "first",
    )
    grl_times = _time_module(*command, "--out", work_directory / "grl")
    baseline_times = _time_module(
        "tests.benchmarks.baseline_morph_set", source, work_directory / "baseline", count
    )
    for name in ("grl", "baseline"):
        assert len(list((work_directory / name / "morph").rglob("*.jpg"))) == count
    for clock, baseline_seconds, grl_seconds in zip(("wall", "CPU"), baseline_times, grl_times, strict=True):
        print_speedup(
            f"{count} morphs of {len(photos)} in {directory.name}, {clock}", baseline_seconds, grl_seconds, 4
        )


def _copy_two_photos(photos, directory):
    directory.mkdir()
    for index in (0, len(photos) // 3):
        shutil.copy(photos[index], directory / f"{index}.jpg")
    return directory


def benchmark_pairing(_work_directory):
    """Runs in a subprocess, so that the peak memory is that of pairing alone."""
    subprocess.run(
        [sys.executable, "-c", f"import {__spec__.name} as module; module._sample_parent_pairs()"], check=True
    )


def _sample_parent_pairs():
    from grl_framework.morphing.parent_pairs import ParentPairSampler

    rng = np.random.default_rng(0)
    # As with dlib, the impostor distance is about 0.85, and about one pair in a thousand matches.
    std = 0.8 ** (np.arange(_EMBEDDING_WIDTH) / 6)
    embeddings = np.float32(
        rng.normal(size=(_SUBJECT_COUNT, _EMBEDDING_WIDTH)) * std * 0.6 / np.linalg.norm(std)
    )
    wall, cpu = time.perf_counter(), time.process_time()
    sampler = ParentPairSampler(embeddings, list(map(str, range(_SUBJECT_COUNT))), 0.542)
    parent_pairs = list(islice(sampler.iterate_parent_pairs(True, rng), _SUBJECT_COUNT))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    status = Path("/proc/self/status").read_text()  # ru_maxrss would include the parent's peak
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(f"Pairing {len(parent_pairs)} embeddings: {wall:.1f} s ({cpu:.1f} s of CPU), peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["GRL_CACHE"] = str(Path(temporary_directory, "cache"))
        benchmark_morph_sets(
            Path(temporary_directory), *map(int, sys.argv[1:2]), *filter(None, [sys.argv[2:]])
        )
        benchmark_pairing(None)
