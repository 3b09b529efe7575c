"""CSV helpers for dataset plugins."""

import numpy as np
from numpy.typing import NDArray

from grl_framework.fileio.csv_header import COLUMN_ALIASES, normalise_identifier
from grl_framework.fileio.csv_table import Table, read_table
from grl_framework.plugin.samples import Label, parse_label

__all__ = ["COLUMN_ALIASES", "Table", "normalise_identifier", "parse_labels", "read_table"]


def parse_labels(table: Table, column: str = "label") -> NDArray[np.bool_]:
    """Return whether each row is a morph. Raises `GrlError` with the line of an invalid label."""
    cells, codes = table.factorise_column(column)
    for code, cell in enumerate(cells):
        if parse_label(cell) is None:
            message = f"unknown label {cell[:60]!r}" if cell else "the label is empty"
            row = int(np.argmax(codes == code))
            raise table.error(row, f"{message}; write bona_fide (or 0) or morph (or 1)")
    is_morph: NDArray[np.bool_] = np.array([parse_label(cell) == Label.MORPH for cell in cells], bool)
    return is_morph[codes]
