"""The rows and columns of `scores.csv`, and its writer."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path

import numpy as np
from attrs import Factory, fields, frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.string_columns import take_rows
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.text import casefold_text, escape_csv_cell
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import AnyThreshold
from grl_framework.plugin.samples import Label, Sample

STATUS_OK = "ok"
SCORES_FILE, METRICS_FILE, REPORT_FILE = "scores.csv", "metrics.json", "report.html"
COMPARISON_FILE = "comparison.json"
TEST_DIGESTS_FILE = "test-data.json"  # a run's digest of each test set's files, labels and attacks

METADATA_COLUMNS = ("attack", "test_set", "condition", "matched_to", "subject", "subject2")
_OUTPUT_COLUMNS = ("path", "score", "decision", "status", "label", *METADATA_COLUMNS)


@frozen
class ScoredPhoto:
    """One row of `scores.csv`."""

    test_set: str
    condition: str
    sample: Sample
    score: float | None
    status: str  # "ok", or why there is no score
    matched_to: str = ""  # in the matched condition, the attack that this bona fide row is compared with
    decision_override: str = ""  # replaces the decision at the threshold


@frozen(eq=False)
class ScoreColumns:
    """Score rows with one array per column. Field names are column names."""

    score: Array  # NaN where a photo has none
    is_morph: Array
    path: Array  # this and the following are object arrays of strings
    status: Array
    attack: Array
    test_set: Array
    condition: Array
    matched_to: Array
    subject: Array
    subject2: Array
    extras: Mapping[str, Array] = Factory(dict)  # a manifest's other columns

    @classmethod
    def from_rows(cls, rows: Sequence[ScoredPhoto]) -> "ScoreColumns":
        """Convert `rows`. Raises `GrlError` if a row with the status "ok" has no finite score."""

        def get_strings(field: str) -> Array:
            return np.array(list(map(str, map(attrgetter(field), rows))), object)

        for row in rows:
            if row.status == STATUS_OK and (row.score is None or not math.isfinite(row.score)):
                raise GrlError(f"{row.sample.path}: the score is {row.score}, not a finite number")
        extras = [get_extra_columns(row.sample) for row in rows]
        return cls(
            np.array([row.score if row.status == STATUS_OK else math.nan for row in rows], np.float64),
            np.array([row.sample.label == Label.MORPH for row in rows], bool),
            **{name: get_strings(name) for name in ("status", "test_set", "condition", "matched_to")},
            **{name: get_strings(f"sample.{name}") for name in ("path", "attack", "subject", "subject2")},
            extras={
                name: np.array([cells.get(name, "") for cells in extras], object)
                for name in dict.fromkeys(name for cells in extras for name in cells)
            },
        )

    @property
    def row_indices(self) -> Array:
        return np.arange(len(self.score))

    def take_rows(self, rows: Array) -> "ScoreColumns":
        """Return the rows at the indices `rows`."""
        return ScoreColumns(
            **{
                attribute.name: take_rows(getattr(self, attribute.name), rows)
                for attribute in fields(ScoreColumns)[:-1]
            },
            extras={name: take_rows(cells, rows) for name, cells in self.extras.items()},
        )


def get_extra_columns(sample: Sample) -> dict[str, str]:
    """Return the sample's group and extras, by their column names in `scores.csv`."""
    cells = {"group": sample.group} if sample.group else {}
    return cells | {get_extra_column_name(name): cell for name, cell in sample.extras}


@lru_cache
def get_extra_column_name(name: str) -> str:
    """Return `name`, prefixed with `manifest_` if it collides with a standard column."""
    return (
        f"manifest_{name}"
        if normalise_column_name(name) in map(normalise_column_name, _OUTPUT_COLUMNS)
        else name
    )


def normalise_column_name(name: str) -> str:
    """Return the case-folded letters and digits of `name`, without a unit in brackets."""
    return re.sub(r"(?<=\w)\s*[(\[][^)\]]*[)\]]|[\W_]", "", casefold_text(name))


def get_decision(score: float | None, threshold: AnyThreshold | None) -> str:
    """Return `morph` or `bona_fide`, or an empty string without a score or a threshold."""
    if score is None or threshold is None or math.isnan(score):
        return ""
    return threshold.decide(score)


def write_scores(path: Path, rows: Iterable[ScoredPhoto], threshold: AnyThreshold | None) -> None:
    """Write `rows` atomically as CSV, with the decisions at `threshold`."""
    rows = list(rows)
    text = format_scores_csv(ScoreColumns.from_rows(rows), threshold, [row.decision_override for row in rows])
    with replacing(path) as temporary_path:
        temporary_path.write_bytes(text.encode(errors="backslashreplace"))


def format_scores_csv(
    columns: ScoreColumns, threshold: AnyThreshold | None, decision_overrides: Sequence[str] = ()
) -> str:
    """Return the text of `scores.csv`. A non-empty entry of `decision_overrides` replaces a decision."""
    scores = columns.score.tolist()
    string_columns = [*(getattr(columns, name) for name in METADATA_COLUMNS), *columns.extras.values()]
    cells = [
        map(escape_csv_cell, columns.path),
        ("" if math.isnan(score) else repr(score) for score in scores),
        (
            override or get_decision(score, threshold)
            for score, override in zip_longest(scores, decision_overrides)
        ),
        map(escape_csv_cell, columns.status),
        np.where(columns.is_morph, "morph", "bona_fide"),
        *(map(escape_csv_cell, column) for column in string_columns),
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*_OUTPUT_COLUMNS, *map(escape_csv_cell, columns.extras)])
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()
