"""`study.csv`: each variant's metrics, averaged over its seeds."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import astuple, fields, frozen

from grl_framework.evaluation.metrics_file import read_metrics_file
from grl_framework.evaluation.scores.table import METRICS_FILE
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.text import escape_csv_cell

STUDY_TABLE_FILE = "study.csv"
MEAN_OF_ATTACKS = "mean"


@frozen
class StudyRow:
    """Means over seeds, as fractions. The field names are the columns of `study.csv`.

    A `_spread` is the sample standard deviation, or None for one seed.
    """

    variant: str
    test_set: str
    condition: str
    attack: str
    seeds: int
    eer: float
    eer_spread: float | None
    auc: float
    auc_spread: float | None
    apcer_at_bpcer_5: float
    apcer_at_bpcer_5_spread: float | None
    bpcer_at_apcer_5: float
    bpcer_at_apcer_5_spread: float | None


def build_study_rows(run_directories: Mapping[str, Sequence[Path]]) -> list[StudyRow]:
    """Average the `metrics.json` of each variant's runs, per test set, condition and attack."""
    metrics_by_key: dict[tuple[str, str, str, str], list[Sequence[float]]] = defaultdict(list)
    for variant, directories in run_directories.items():
        for directory in directories:
            for key, metrics in _read_run_metrics(directory):
                metrics_by_key[variant, *key].append(metrics)
    return [_build_study_row(key, run_metrics) for key, run_metrics in metrics_by_key.items()]


def write_study_table(path: Path, rows: Sequence[StudyRow]) -> None:
    """Replace `path` atomically."""
    with replacing(path) as temporary_path, temporary_path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(StudyRow))
        for row in rows:
            writer.writerow(escape_csv_cell(cell) if isinstance(cell, str) else cell for cell in astuple(row))


def _read_run_metrics(directory: Path) -> Iterator[tuple[tuple[str, str, str], Sequence[float]]]:
    """Yield ((test set, condition, attack), metrics), with the metrics in the order of `StudyRow`."""
    for test_set, conditions in read_metrics_file(directory / METRICS_FILE)["test_sets"].items():
        for condition, condition_result in conditions.items():
            metrics_by_attack = {
                attack: (
                    result["eer"],
                    result["auc"],
                    result["apcer_at_bpcer"]["0.05"],
                    result["bpcer_at_apcer"]["0.05"],
                )
                for attack, result in condition_result["attacks"].items()
            }
            means = list(map(statistics.mean, zip(*metrics_by_attack.values(), strict=True)))
            for attack, metrics in (*metrics_by_attack.items(), (MEAN_OF_ATTACKS, means)):
                yield (test_set, condition, attack), metrics


def _build_study_row(key: tuple[str, str, str, str], run_metrics: Sequence[Sequence[float]]) -> StudyRow:
    means_and_stds: list[Any] = []
    for values in zip(*run_metrics, strict=True):
        means_and_stds += [statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None]
    return StudyRow(*key, len(run_metrics), *means_and_stds)
