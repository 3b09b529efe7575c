"""Reads `scores.csv`, external score files and label manifests."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from grl_framework.data.audit.source_digests import SOURCE_DIGEST_COLUMN
from grl_framework.errors import GrlError, suggest_name
from grl_framework.evaluation.scores.duplicate_rows import drop_duplicate_rows
from grl_framework.evaluation.scores.string_columns import is_blank_column
from grl_framework.evaluation.scores.table import (
    METADATA_COLUMNS,
    STATUS_OK,
    ScoreColumns,
    get_extra_column_name,
)
from grl_framework.fileio.csv_header import COLUMN_ALIASES, MissingColumnError, normalise_identifier
from grl_framework.fileio.csv_table import Table, read_table
from grl_framework.metrics.roc import Array
from grl_framework.plugin.attack_names import normalise_attack_name
from grl_framework.plugin.tables import parse_labels
from grl_framework.recipe.conditions import ORIGINAL_CONDITION

_SCORE_COLUMN_ALIASES = {
    **{
        name: COLUMN_ALIASES.get(name, ())
        for name in ("path", "label", "status", "decision", *METADATA_COLUMNS)
    },
    "score": ("scores", "morph_score", "y_score", "probability"),
}
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_scores(
    path: Path,
    column_names: Mapping[str, str] | None = None,
    header: Sequence[str] = (),
    is_labelled: bool = True,
    include_extras: bool = True,
) -> ScoreColumns:
    """Read a table with the columns `label` and `score`, or `path` and `score` if not `is_labelled`.

    `column_names` and `header` are as in `read_table`. Without `include_extras`, `source_digest` is the only
    extra column that is read. A repeated row counts once. Raises `GrlError`, with the line number, for an
    invalid cell or conflicting rows.
    """
    if unknown_names := sorted(set(column_names or ()) - set(_SCORE_COLUMN_ALIASES)):
        name = unknown_names[0]
        raise GrlError(
            f"--column {name}: score files have no such column; {suggest_name(name, _SCORE_COLUMN_ALIASES)}"
        )
    required = {name: _SCORE_COLUMN_ALIASES[name] for name in ("label" if is_labelled else "path", "score")}
    try:
        table = read_table(path, required, _SCORE_COLUMN_ALIASES, header or None, column_names)
    except MissingColumnError as error:
        raise GrlError(f"{error}\nFor another format, see --column, --header and --labels.") from error
    if not table.lines:
        is_run = path.with_name("recipe.toml").exists()
        advice = "; this run evaluated no test set, so test it with grl evaluate --out" if is_run else ""
        raise GrlError(f"{path}: has a header but no scores{advice}")
    is_morph = parse_labels(table) if is_labelled else np.zeros(len(table.lines), bool)
    return drop_duplicate_rows(
        _build_score_columns(table, parse_scores(table), is_morph, include_extras), table
    )


def read_labels(manifest: Path) -> ScoreColumns:
    """Return a manifest's rows with NaN scores. The photos need not exist."""
    optional = {name: COLUMN_ALIASES[name] for name in ("attack", "subject", "subject2")}
    table = read_table(manifest, {name: COLUMN_ALIASES[name] for name in ("path", "label")}, optional)
    if not table.lines:
        raise GrlError(f"{manifest}: lists no photos")
    return _build_score_columns(table, np.full(len(table.lines), np.nan), parse_labels(table), True)


def _build_score_columns(table: Table, scores: Array, is_morph: Array, include_extras: bool) -> ScoreColumns:
    first_spellings: dict[str, str] = {}

    def get_first_spelling(cell: str) -> str:
        return first_spellings.setdefault(normalise_attack_name(cell), normalise_identifier(cell))

    subject2, others = _read_string_column(table, "subject2", normalise_identifier), table.others
    return ScoreColumns(
        scores,
        is_morph,
        path=_read_string_column(table, "path"),
        status=_read_string_column(table, "status", lambda cell: cell.lower() or STATUS_OK),
        attack=_read_string_column(table, "attack", get_first_spelling),
        test_set=_read_string_column(table, "test_set", lambda cell: cell or table.path.stem),
        condition=_read_string_column(table, "condition", lambda cell: cell.lower() or ORIGINAL_CONDITION),
        matched_to=_read_string_column(table, "matched_to", get_first_spelling),
        subject=_read_string_column(table, "subject", normalise_identifier),
        subject2=subject2 if is_blank_column(subject2) else np.where(is_morph, subject2, ""),
        extras={
            get_extra_column_name(name): _read_string_column(others, name)
            for name in others.names
            if include_extras or name == SOURCE_DIGEST_COLUMN
        },
    )


def _read_string_column(table: Table, name: str, normalise_cell: Callable[[str], str] | None = None) -> Array:
    cells, codes = table.factorise_column(name)
    values = np.array(list(map(normalise_cell, cells)) if normalise_cell else cells, object)
    return values[codes] if len(cells) > 1 else np.broadcast_to(values, len(codes))


def parse_scores(table: Table) -> Array:
    """Return the `score` column as float64, with NaN where the `status` column gives a reason."""
    statuses, codes = table.factorise_column("status")
    is_ok = np.array([status.lower() in ("", STATUS_OK) for status in statuses])[codes]
    scores = table.parse_float_column("score")
    if scores is not None and is_ok.all() and np.isfinite(scores).all():
        return scores
    cells = table.cells("score")
    scores = np.fromiter(
        map(_parse_float_or_nan, _normalise_decimal_separators(table, cells)), np.float64, len(cells)
    )
    if (is_invalid := is_ok & ~np.isfinite(scores)).any():
        row = int(is_invalid.argmax())
        if cells[row]:
            raise table.error(row, f"the score {cells[row][:60]!r} is not a finite number")
        raise table.error(row, "no score; give one, or a `status` column with the reason, such as no_face")
    for row in np.flatnonzero(~is_ok).tolist():
        if cells[row]:
            status = statuses[codes[row]][:60]
            raise table.error(row, f"has a score but the status {status!r}; empty the score, or write ok")
    return scores


def _normalise_decimal_separators(table: Table, raw_cells: Sequence[str]) -> list[str]:
    cells = [unicodedata.normalize("NFKC", cell).replace("−", "-") for cell in raw_cells]
    comma_rows = [row for row, cell in enumerate(cells) if "," in cell]
    if comma_rows and (
        any("." in cell for cell in cells)
        or all(_THOUSANDS_PATTERN.fullmatch(cells[row]) for row in comma_rows)
    ):
        raise table.error(
            comma_rows[0],
            f"the comma in {cells[comma_rows[0]][:60]!r} could mark decimals or thousands; "
            "write every score with a decimal point and no thousands separator",
        )
    return [cell.replace(",", ".") for cell in cells]


def _parse_float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
