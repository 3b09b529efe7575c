"""Reads scores from a run, an evaluation, a study or an external score file."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import Factory, evolve, frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.metrics_file import read_metrics_file
from grl_framework.evaluation.results import DetectorInfo
from grl_framework.evaluation.scores.path_matching import MISSING_INDEX, build_path_keys, find_path_indices
from grl_framework.evaluation.scores.reader import read_labels, read_scores
from grl_framework.evaluation.scores.string_columns import is_blank_column
from grl_framework.evaluation.scores.table import (
    COMPARISON_FILE,
    METRICS_FILE,
    SCORES_FILE,
    TEST_DIGESTS_FILE,
    ScoreColumns,
)
from grl_framework.fileio.json_records import read_record
from grl_framework.metrics.threshold import UncalibratedThreshold

_SEED_DIRECTORY_GLOB = "seed-*"
# Columns that describe a score and not a photo, so that a label manifest does not replace them.
_SCORE_SPECIFIC_COLUMNS = ("path", "score", "status", "test_set", "condition", "matched_to")


@frozen
class ScoreFileFormat:
    """How an external score file differs from `scores.csv`."""

    columns: Mapping[str, str] = Factory(dict)  # canonical name → the name in the file
    header: Sequence[str] = ()  # for a file without one
    reverse: bool = False  # a lower score means morph
    labels: Path | None = None  # a manifest
    threshold: float | None = None  # on the file's scale, before `reverse`


@frozen
class ScoreSource:
    """The scores of one run."""

    path: Path
    columns: ScoreColumns
    detector_info: DetectorInfo
    threshold: UncalibratedThreshold | None = None
    warnings: Sequence[str] = ()
    test_digests: Mapping[str, str] = Factory(dict)  # by test set; only a run records them


def read_score_source(
    path: Path, file_format: ScoreFileFormat | None = None, include_extras: bool = True
) -> ScoreSource:
    """Read a score file, or a directory's `scores.csv`. `include_extras` is as in `read_scores`."""
    file_format = file_format or ScoreFileFormat()
    if path.is_dir():
        if not (path / SCORES_FILE).exists():
            has_runs = bool(_find_study_scores(path))
            advice = "it contains several runs, so use grl compare" if has_runs else "is the run finished?"
            raise GrlError(f"{path}: no {SCORES_FILE} in this directory; {advice}")
        path = path / SCORES_FILE
    columns = read_scores(
        path,
        file_format.columns,
        file_format.header,
        is_labelled=file_format.labels is None,
        include_extras=include_extras,
    )
    source = ScoreSource(path, columns, DetectorInfo(str(path)))
    if path.name == SCORES_FILE and path.with_name(METRICS_FILE).exists():
        source = _add_stored_metadata(source)
    if file_format.labels:
        source = _add_manifest_labels(source, file_format.labels)
    if file_format.threshold is not None:
        if not math.isfinite(file_format.threshold):
            raise GrlError(f"--threshold {file_format.threshold}: expected a finite number")
        source = evolve(source, threshold=UncalibratedThreshold(file_format.threshold, "as given"))
    return _negate_scores(source) if file_format.reverse else source


def read_detector_scores(
    paths: Sequence[Path], formats: Mapping[Path, ScoreFileFormat] | None = None, include_extras: bool = True
) -> dict[str, list[ScoreSource]]:
    """Return the runs of each detector, by a short unique name. A study gives one detector per variant."""
    detector_paths, detector_sources = [], []
    for path in paths:
        file_format = (formats or {}).get(path)
        run_paths = _find_study_scores(path) or {path.parent if path.name == SCORES_FILE else path: [path]}
        for detector_path, runs in run_paths.items():
            detector_paths.append(detector_path)
            detector_sources.append([read_score_source(run, file_format, include_extras) for run in runs])
    return dict(zip(_shorten_paths(detector_paths), detector_sources, strict=True))


def merge_metadata_columns(columns: ScoreColumns, other: ScoreColumns) -> ScoreColumns:
    """Return `columns`, with the attacks, subjects and extras that it lacks from the same rows of `other`."""
    if is_blank_column(columns.attack):
        columns = evolve(columns, attack=other.attack)
    if is_blank_column(columns.subject) and is_blank_column(columns.subject2):
        columns = evolve(columns, subject=other.subject, subject2=other.subject2)
    return evolve(columns, extras={**other.extras, **columns.extras})


def _find_study_scores(directory: Path) -> dict[Path, list[Path]]:
    """Return the score files by variant directory, if `directory` is a study or one of its variants."""
    if not directory.is_dir() or (directory / SCORES_FILE).exists():
        return {}
    variants = [directory, *(path for path in sorted(directory.iterdir()) if path.is_dir())]
    if (directory / COMPARISON_FILE).exists():  # it has the recipe's order, which starts with the baseline
        order = list(read_metrics_file(directory / COMPARISON_FILE).get("detectors", ()))
        variants.sort(key=lambda path: order.index(path.name) if path.name in order else len(order))
    run_paths = {path: sorted(path.glob(f"{_SEED_DIRECTORY_GLOB}/{SCORES_FILE}")) for path in variants}
    return {variant: runs for variant, runs in run_paths.items() if runs}


def _shorten_paths(paths: Sequence[Path]) -> list[str]:
    """Return the shortest endings that distinguish `paths`. Equal paths are numbered."""
    components = [path.resolve().parts for path in paths]
    for count in range(1, max(map(len, components), default=0) + 1):
        names = ["/".join(parts[-count:]) for parts in components]
        if len(set(names)) == len(set(components)):
            stems = [name.removesuffix(".csv") for name in names]
            names = stems if len(set(stems)) == len(set(names)) else names
            return [
                f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)
            ]
    return []


def _add_stored_metadata(source: ScoreSource) -> ScoreSource:
    path = source.path.with_name(METRICS_FILE)
    record = read_metrics_file(path)
    try:
        detector, threshold = record.get("detector") or {}, record.get("threshold")
        detector_info = DetectorInfo(
            name=str(detector.get("name", path.parent)),
            sha256=str(detector.get("sha256") or ""),
            variant=str(record.get("variant") or ""),
        )
        threshold = threshold and UncalibratedThreshold(float(threshold["value"]), f"from {METRICS_FILE}")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise GrlError(
            f"{path}: invalid `detector` or `threshold` ({error}); restore or remove the file"
        ) from error
    test_digests = read_record(source.path.with_name(TEST_DIGESTS_FILE))
    return evolve(source, detector_info=detector_info, threshold=threshold, test_digests=test_digests)


def _add_manifest_labels(source: ScoreSource, manifest: Path) -> ScoreSource:
    columns, labels = source.columns, read_labels(manifest)
    try:
        keys, label_keys, rule = build_path_keys(columns.path, labels.path)
        label_rows = find_path_indices(keys, label_keys, labels.is_morph)
    except GrlError as error:
        raise GrlError(f"{source.path} and {manifest}: {error}") from error
    if (is_missing := label_rows == MISSING_INDEX).any():
        raise GrlError(
            f"{source.path}: {is_missing.sum()} photos are not in {manifest}, "
            f"such as {columns.path[is_missing][0]}"
        )
    warnings = [f"Labels are from {manifest}{', joined ' + rule if rule else ''}."]
    if unscored_count := len(set(label_keys.tolist()) - set(keys.tolist())):
        warnings.append(
            f"{unscored_count} photos of {manifest} are not in {source.path}, and are not counted."
        )
    merged_columns = evolve(
        merge_metadata_columns(labels.take_rows(label_rows), columns),
        **{name: getattr(columns, name) for name in _SCORE_SPECIFIC_COLUMNS},
    )
    # The digests cover the labels and attacks that the manifest has replaced.
    return evolve(source, columns=merged_columns, warnings=warnings, test_digests={})


def _negate_scores(source: ScoreSource) -> ScoreSource:
    return evolve(
        source,
        columns=evolve(source.columns, score=-source.columns.score),
        threshold=source.threshold and evolve(source.threshold, value=-source.threshold.value),
        warnings=[*source.warnings, f"The scores of {source.path} are negated, so that higher means morph."],
    )
