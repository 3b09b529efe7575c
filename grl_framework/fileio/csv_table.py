"""The CSV reader for manifests, score files and pair lists."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from grl_framework.errors import GrlError
from grl_framework.fileio.csv_header import read_table_layout
from grl_framework.fileio.csv_rows import split_rows
from grl_framework.fileio.text import unescape_csv_cell


@frozen
class Table:
    """Columns of strings, with the line number of each row for error messages."""

    path: Path
    lines: Sequence[int]  # the 1-based line on which each row starts
    _columns: Mapping[str, Sequence[str]]  # by canonical name
    _extra_columns: Mapping[str, Sequence[str]] = field(factory=dict)

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    @property
    def names(self) -> list[str]:
        """The canonical names of the requested columns that the file has."""
        return list(self._columns)

    @property
    def others(self) -> "Table":
        """The columns that were not requested, under their names in the file."""
        return Table(self.path, self.lines, self._extra_columns)

    def cells(self, column: str) -> list[str]:
        """Return one string per row. An absent optional column gives empty strings."""
        if column not in self:
            return [""] * len(self.lines)
        return _unescape_cells(self._columns[column])

    def factorise_column(self, column: str) -> tuple[list[str], NDArray[np.int32]]:
        """Return the distinct cells in order of first appearance, and each row's index into them."""
        if column not in self:
            return [""], np.zeros(len(self.lines), np.int32)
        cells = self._columns[column]
        indices = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(indices.__getitem__, cells), np.int32, len(cells))
        return _unescape_cells(list(indices)), codes

    def parse_float_column(self, column: str) -> NDArray[np.float64] | None:
        """Return the column as floats, or None if any cell is not a float literal."""
        try:
            return np.fromiter(map(float, self._columns[column]), np.float64, len(self.lines))
        except ValueError:
            return None

    def error(self, row: int, problem: str) -> GrlError:
        """Return an error that prefixes `problem` with the path and the line of row index `row`."""
        return GrlError(f"{self.path}, line {self.lines[row]}: {problem}")


def read_table(
    path: Path,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]],
    header: Sequence[str] | None = None,
    column_names: Mapping[str, str] | None = None,
) -> Table:
    """Read a CSV file. `required` and `optional` map each column's canonical name to its aliases.

    `header` names the columns of a file without a header line. `column_names` maps a canonical name to the
    column's name in this file, and overrides its aliases. Raises `MissingColumnError` if a required column is
    absent, and `GrlError` for any other malformed file.
    """
    layout = read_table_layout(path, required, optional, header, column_names)
    columns, lines = split_rows(path, layout.body, layout.separator, layout.header, layout.first_line)
    return Table(
        path,
        lines,
        {name: columns[index] for name, index in layout.column_indices.items()},
        {name: columns[index] for name, index in layout.extra_column_indices.items()},
    )


def _unescape_cells(cells: Sequence[str]) -> list[str]:
    return [unescape_csv_cell(cell) if "'" in cell else cell for cell in cells]
