"""The run directory: its lock, and the checks that keep its contents consistent with one recipe."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve
from filelock import FileLock, Timeout

from grl_framework.errors import GrlError
from grl_framework.evaluation.metrics_file import read_metrics_file
from grl_framework.evaluation.scores.table import METRICS_FILE, TEST_DIGESTS_FILE
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.json_records import read_record, write_record
from grl_framework.fileio.overwrite import OutputExistsError, check_output_directory
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.loader import dump_recipe, load_recipe
from grl_framework.recipe.schema import Recipe, RuntimeConfig
from grl_framework.runs.input_hashes import INPUT_HASHES_FILE, list_changed_inputs
from grl_framework.runs.versions import VERSIONS_FILE, check_versions, record_versions
from grl_framework.screening.artifact.storage import DETECTOR_FILE
from grl_framework.training.loop import CHECKPOINT_FILE

RECIPE_FILE = "recipe.toml"
PAIR_RESULTS_DIRECTORY = "pairs"
PAIR_TEST_KEY = "differential.test"
_LOCK_FILE = ".lock"
_TRAINING_DIGEST_FILE = "training-data.sha256"


@contextmanager
def lock_run_directory(directory: Path, recipe: Recipe, registries: Registries) -> Iterator[None]:
    """Create or resume `directory` under a file lock, which the operating system releases on any exit.

    Raises `GrlError` if it holds other files, or was trained with another recipe, plugin code or weights.
    """
    if not (directory / VERSIONS_FILE).exists() and check_output_directory(
        directory, ["[!.]*"], overwrite=True
    ):
        raise GrlError(
            f"--out {directory} holds other files and is not a run directory; choose another --out"
        )
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise GrlError(f"another run is using {directory}") from error
    with lock:
        for partial_file in directory.glob(".partial-*"):  # left by a killed process
            partial_file.unlink()
        if _has_trained(directory):
            _check_resumable(directory, recipe, registries)
        else:
            record_versions(directory, registries)
            (directory / INPUT_HASHES_FILE).unlink(missing_ok=True)
            with replacing(directory / RECIPE_FILE) as temporary_path:
                temporary_path.write_text(dump_recipe(recipe), encoding="utf-8")
        yield


def record_or_check_data_digest(directory: Path, digest: str) -> None:
    """Record the digest of the training photos and labels. Once training has begun, it must not change."""
    if not _has_trained(directory):
        with replacing(directory / _TRAINING_DIGEST_FILE) as temporary_path:
            temporary_path.write_text(digest)
    elif (directory / _TRAINING_DIGEST_FILE).read_text() != digest:
        raise GrlError(
            f"the training photos have changed since the run in {directory} began; use another --out"
        )


def record_test_digests(directory: Path, test_digests: Mapping[str, str]) -> None:
    """Record the digests of the test sets that the results in `directory` come from."""
    previous = read_record(directory / TEST_DIGESTS_FILE)
    # The results in pairs/ stay when differential.test is absent.
    pair_digest = {name: digest for name, digest in previous.items() if name == PAIR_TEST_KEY}
    write_record(directory / TEST_DIGESTS_FILE, pair_digest | dict(test_digests))


def check_results_are_reproducible(directory: Path, test_digests: Mapping[str, str]) -> None:
    """Raise `OutputExistsError` if evaluating the sets of `test_digests` would lose existing results."""
    if not (directory / METRICS_FILE).exists():
        return
    metrics = read_metrics_file(directory / METRICS_FILE)
    recorded = read_record(directory / TEST_DIGESTS_FILE)
    absent = {*metrics.get("test_sets", ()), *recorded} - {*test_digests, PAIR_TEST_KEY}
    changes = [
        *(f"data.test.{name} is absent" for name in sorted(absent)),
        *(
            f"the photos or labels of {name if name == PAIR_TEST_KEY else f'data.test.{name}'} have changed"
            for name, digest in test_digests.items()
            if recorded.get(name, digest) != digest
        ),
    ]
    if changes:
        raise OutputExistsError(
            f"--out {directory} has results that would be lost, because {'; '.join(changes)}. "
            "Restore the data, or pass --overwrite to replace the results"
        )


def list_recipe_changes(directory: Path, recipe: Recipe, registries: Registries) -> list[str]:
    """Describe each key that affects results and differs between `recipe` and the directory's recipe."""
    stored = _flatten_result_settings(load_recipe(directory / RECIPE_FILE, registries=registries))
    current = _flatten_result_settings(recipe)
    return [
        f"{key} was {stored.get(key)!r}, now {current.get(key)!r}"
        for key in sorted(stored.keys() | current.keys())
        if stored.get(key) != current.get(key)
    ]


def _has_trained(directory: Path) -> bool:
    return (directory / CHECKPOINT_FILE).exists() or (directory / DETECTOR_FILE).exists()


def _check_resumable(directory: Path, recipe: Recipe, registries: Registries) -> None:
    if changes := list_recipe_changes(directory, recipe, registries):
        raise GrlError(
            f"{directory} holds a run of another recipe ({'; '.join(changes[:5])}); choose another --out"
        )
    is_finished = (directory / METRICS_FILE).exists()
    if changes := list_changed_inputs(directory, recipe, registries, include_evaluation=is_finished):
        raise GrlError(
            f"the run in {directory} is stale: {' and '.join(changes)} changed after it began. "
            "Delete that directory, or choose another --out"
        )
    check_versions(directory, registries, is_finished)


def _flatten_result_settings(recipe: Recipe) -> dict[str, Any]:
    settings = evolve(recipe, runtime=RuntimeConfig(), description="", limits=())
    return dict(_flatten_tables(tomllib.loads(dump_recipe(settings))))


def _flatten_tables(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, dict):
            yield from _flatten_tables(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
