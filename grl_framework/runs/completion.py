"""Decides whether a study can reuse a finished run, without opening a photo."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from attrs import asdict

from grl_framework.data.index import DatasetIndex
from grl_framework.evaluation.scores.table import METRICS_FILE
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.hashing import get_file_signature
from grl_framework.fileio.paths import expand_user_path
from grl_framework.plugin import Sample
from grl_framework.plugin.registry import Registries
from grl_framework.recipe.schema import Recipe
from grl_framework.runs.directory import PAIR_TEST_KEY, list_recipe_changes
from grl_framework.runs.input_hashes import list_changed_inputs
from grl_framework.screening.differential.pair_list import read_pair_list

# Written when a run finishes. Line 1 is the digest of the datasets, and line 2 that of differential.test.
# grl 0.2.0 wrote only line 1. grl 0.1.0 wrote it without the prefix, and it cannot be recomputed.
_DATA_DIGEST_FILE = ".study-inputs"
_DIGEST_PREFIX = "photos "


def is_run_finished(directory: Path) -> bool:
    """Return whether a study has marked the run in `directory` as finished, and its metrics exist."""
    return (directory / _DATA_DIGEST_FILE).exists() and (directory / METRICS_FILE).exists()


def mark_run_finished(directory: Path, data_digest: str) -> None:
    """Record `data_digest`, which `compute_data_digest` returned before the run began."""
    with replacing(directory / _DATA_DIGEST_FILE) as temporary_path:
        temporary_path.write_text(data_digest)


def compute_data_digest(recipe: Recipe, dataset_index: DatasetIndex, data_root: Path) -> str:
    """Return a digest that changes with any listed photo or label, and with `differential.test`."""
    # Empty fields are omitted, so that a new field of Sample does not change the digest.
    samples = [
        [split, name, asdict(sample, filter=lambda _, value: bool(value)), get_file_signature(sample.path)]
        for split, name, sample in _iterate_file_samples(recipe, dataset_index)
    ]
    style_signatures = list(map(get_file_signature, dataset_index.style_paths))
    pair_signatures = list(map(get_file_signature, _list_pair_files(recipe, data_root)))
    return f"{_DIGEST_PREFIX}{_hash_json([samples, style_signatures])}\n{_hash_json(pair_signatures)}"


def describe_settings_change(directory: Path, recipe: Recipe, registries: Registries) -> str:
    """Describe how the recipe, plugin code or weights differ from a finished run's, or return ""."""
    if changes := list_recipe_changes(directory, recipe, registries):
        return f"its recipe has changed ({'; '.join(changes[:5])})"
    changes = list_changed_inputs(directory, recipe, registries)
    return f"{' and '.join(changes)} changed" if changes else ""


def describe_data_change(
    directory: Path, recipe: Recipe, dataset_index: DatasetIndex, data_root: Path
) -> str:
    """Describe how the data differs from a finished run's, or return ""."""
    path = directory / _DATA_DIGEST_FILE
    recorded, finish_time_ns = path.read_text().splitlines(), path.stat().st_mtime_ns
    dataset_digest, pair_digest = compute_data_digest(recipe, dataset_index, data_root).splitlines()
    if recorded and recorded[0].startswith(_DIGEST_PREFIX):
        has_same_photos = recorded[0] == dataset_digest
    else:
        has_same_photos = _is_unmodified(
            _list_dataset_paths(recipe, dataset_index, data_root), finish_time_ns
        )
    if not has_same_photos:
        return "its photos have changed"
    if len(recorded) > 1:
        has_same_pairs = recorded[1] == pair_digest
    else:
        has_same_pairs = _is_unmodified(_list_pair_files(recipe, data_root), finish_time_ns)
    return "" if has_same_pairs else f"{PAIR_TEST_KEY} has changed"


def list_pair_photos(pair_list: Path) -> list[Path]:
    """Return the document and the reference of every row of the CSV file `pair_list`."""
    return [path for pair in read_pair_list(pair_list) for path in (pair.document, pair.reference)]


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str, sort_keys=True).encode()).hexdigest()


def _iterate_file_samples(recipe: Recipe, dataset_index: DatasetIndex) -> Iterator[tuple[str, str, Sample]]:
    """Yield (split, dataset name, sample). A dataset without a path is determined by the recipe."""
    for split, datasets, configs in (
        ("train", dataset_index.train, recipe.data.train),
        ("test", dataset_index.test, recipe.data.test),
    ):
        for name, samples in datasets.items():
            yield from ((split, name, sample) for sample in samples if configs[name].path)


def _list_pair_files(recipe: Recipe, data_root: Path) -> list[Path]:
    path = data_root / expand_user_path(recipe.differential.test)
    if not (recipe.differential.enabled and path.is_file()):
        return []
    return [path, *list_pair_photos(path)]


def _list_dataset_paths(recipe: Recipe, dataset_index: DatasetIndex, data_root: Path) -> list[Path]:
    """A directory's ctime reveals a removed photo, and a manifest's a changed label."""
    samples = (sample for _, _, sample in _iterate_file_samples(recipe, dataset_index))
    photos = {*(sample.path for sample in samples), *dataset_index.style_paths}
    configs = (*recipe.data.train.values(), *recipe.data.test.values())
    dataset_paths = (data_root / expand_user_path(config.path) for config in configs if config.path)
    return [*photos, *{photo.parent for photo in photos}, *dataset_paths]


def _is_unmodified(paths: list[Path], since_ns: int) -> bool:
    return all(path.stat().st_ctime_ns <= since_ns for path in paths if path.exists())
