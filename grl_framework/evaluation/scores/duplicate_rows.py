"""Finds the rows of a score file that repeat a photo."""

from collections.abc import Sequence

import numpy as np

from grl_framework.evaluation.scores.path_matching import normalise_path
from grl_framework.evaluation.scores.string_columns import factorise_column, is_blank_column
from grl_framework.evaluation.scores.table import ScoreColumns, normalise_column_name
from grl_framework.fileio.csv_table import Table
from grl_framework.metrics.roc import Array

_REFERENCE_COLUMN_KEYS = ("reference", "referencepath", "referencephoto", "probe", "probepath")


def drop_duplicate_rows(columns: ScoreColumns, table: Table) -> ScoreColumns:
    """Return `columns`, which were read from `table`, with each exactly repeated row once.

    Raises `GrlError` with both line numbers if a test set gives a path two labels, or two scores for the same
    condition, attack and reference. Rows without a path are not compared.
    """
    if is_blank_column(columns.path):
        return columns
    paths = np.array([normalise_path(path) or index for index, path in enumerate(columns.path)], object)
    distinct_paths, path_codes = factorise_column(paths)
    if len(distinct_paths) == len(paths):
        return columns

    photo_rows = _find_first_rows(path_codes, [columns.test_set])
    if (is_conflict := columns.is_morph != columns.is_morph[photo_rows]).any():
        row = int(is_conflict.argmax())
        raise table.error(
            row,
            f"{columns.path[row]} is listed twice, and has another label on line "
            f"{table.lines[photo_rows[row]]}; remove one row, or give different photos different paths",
        )
    references = [
        np.array(table.others.cells(name), object)
        for name in table.others.names
        if normalise_column_name(name) in _REFERENCE_COLUMN_KEYS
    ]
    first_rows = _find_first_rows(
        photo_rows, [columns.condition, columns.matched_to, columns.attack, *references]
    )
    is_equal = np.isclose(columns.score, columns.score[first_rows], rtol=0, atol=0, equal_nan=True)
    if not is_equal.all():
        row = int(is_equal.argmin())
        raise table.error(
            row,
            f"{columns.path[row]} is listed twice, and has another score on line "
            f"{table.lines[first_rows[row]]}; remove one row, or distinguish the rows by a `test_set`, "
            "`condition` or `reference` column",
        )
    return columns.take_rows(np.flatnonzero(first_rows == columns.row_indices))


def _find_first_rows(codes: Array, string_columns: Sequence[Array]) -> Array:
    """Return, for each row, the first row with the same code and the same cells in `string_columns`."""
    for column in string_columns:
        values, column_codes = factorise_column(column)
        _, first_rows, inverse = np.unique(
            codes * len(values) + column_codes, return_index=True, return_inverse=True
        )
        codes = first_rows[inverse]
    return codes
