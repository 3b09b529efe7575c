"""How time and memory grow with the number of photos."""

import os
import subprocess
import time
from functools import partial

import numpy as np
from PIL import Image

from grl_framework import load_recipe
from grl_framework.data.audit.audited_split import split_and_audit
from grl_framework.data.index import build_dataset_index
from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context
from grl_framework.plugin.discovery import discover
from grl_framework.progress import Progress
from tests.benchmarks.timing import list_london_photos
from tests.support.minimal_recipe import GRL_COMMAND, build_minimal_command


def benchmark_manifest_rows(work_directory, row_counts=(22_000, 220_000)):
    rng, registries = np.random.default_rng(0), discover()
    lines = []
    for index in range(max(row_counts)):
        Image.fromarray(rng.integers(256, size=(16, 16), dtype=np.uint8)).save(
            work_directory / f"{index}.bmp"
        )
        subject_id = index // 10
        lines.append(
            f"{index}.bmp,morph,{subject_id},{subject_id ^ 1}"
            if index % 2
            else f"{index}.bmp,bonafide,{subject_id},"
        )
    for count in row_counts:
        (work_directory / "list.csv").write_text("\n".join(["path,label,subject,subject2", *lines[:count]]))
        recipe = load_recipe("demo", ["data.train.drawn.use=manifest", "data.train.drawn.path=list.csv"])
        start = time.perf_counter()
        dataset_index = build_dataset_index(recipe, work_directory, registries, Context())
        index_end = time.perf_counter()
        face_cache = FaceCache(recipe.faces, registries, Context())
        split_and_audit(
            recipe,
            dataset_index,
            face_cache,
            partial(recipe.recogniser.build, registries, Context()),
            Progress(),
        )
        audit_seconds = time.perf_counter() - index_end
        print(f"{count:7} rows: indexing {index_end - start:.1f} s, auditing {audit_seconds:.1f} s")


def measure_peak_megabytes(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_maxrss / 1024


def benchmark_memory(work_directory, photo_counts=(500, 5000)):
    Image.open(list_london_photos()[0]).resize((300, 300)).save(work_directory / "photo.jpg")
    for count in photo_counts:
        photo_directory, run_directory = work_directory / f"photos-{count}", work_directory / f"run-{count}"
        photo_directory.mkdir()
        for index in range(count):
            (photo_directory / f"{index}.jpg").symlink_to(work_directory / "photo.jpg")
        changes = (
            f"data.train.drawn.people={count // 2}",
            "data.test.unseen.first_person=9000",
            "training.epochs=0.05",
        )
        training_peak = measure_peak_megabytes(
            [*GRL_COMMAND, *build_minimal_command(run_directory, *changes, "data.validation=0.05")]
        )
        scoring_peak = measure_peak_megabytes(
            [
                *GRL_COMMAND,
                "score",
                run_directory,
                photo_directory,
                "--out",
                work_directory / f"scores-{count}.csv",
            ]
        )
        print(f"{count:5} photos: peak of training {training_peak:.0f} MB, of scoring {scoring_peak:.0f} MB")
