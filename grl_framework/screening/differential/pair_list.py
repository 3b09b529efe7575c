"""Reads a CSV list of document and reference photos."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.fileio.csv_header import COLUMN_ALIASES, read_table_layout
from grl_framework.fileio.csv_table import Table, read_table
from grl_framework.plugin import Label
from grl_framework.plugin.tables import parse_labels

_REQUIRED_COLUMNS = {
    "path": (*COLUMN_ALIASES["path"], "document", "document_path", "photo", "suspect", "suspect_path"),
    "reference": ("reference_path", "reference_photo", "probe", "probe_path"),
}
_OPTIONAL_COLUMNS = {
    **{column: COLUMN_ALIASES[column] for column in ("label", "attack", "subject", "subject2", "group")},
    "attempt": ("attempt_type",),
}


@frozen(kw_only=True)
class PairRecord:
    """One row of a pair list."""

    location: str  # the file and line, for error messages
    document: Path
    reference: Path
    label: Label | None  # None without a label column
    cells: Mapping[str, str]  # by canonical column name
    extra_cells: Mapping[str, str]  # the other columns, by their names in the file


def is_pair_list(path: Path) -> bool:
    """Return whether `path` is a CSV file with a path column and a reference column."""
    if not path.is_file():
        return False
    try:
        layout = read_table_layout(path, {"path": _REQUIRED_COLUMNS["path"]}, _REQUIRED_COLUMNS)
    except GrlError:  # the next reader reports the error
        return False
    return "reference" in layout.column_indices


def read_pair_list(path: Path, ignore_labels: bool = False) -> list[PairRecord]:
    """Return every row in order. Relative paths are resolved against the directory of `path`."""
    table = read_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
    if not table.lines:
        raise GrlError(f"{path}: lists no pairs")
    for column in _REQUIRED_COLUMNS:
        if "" in (column_cells := table.cells(column)):
            raise table.error(column_cells.index(""), f"the {column} is empty")
    is_morph = parse_labels(table) if "label" in table and not ignore_labels else None
    rows = zip(_iterate_rows(table), _iterate_rows(table.others), strict=True)
    return [
        PairRecord(
            location=f"{path}, line {table.lines[index]}",
            document=path.parent / cells["path"].replace("\\", "/"),
            reference=path.parent / cells["reference"].replace("\\", "/"),
            label=None if is_morph is None else Label.MORPH if is_morph[index] else Label.BONA_FIDE,
            cells=cells,
            extra_cells=extra_cells,
        )
        for index, (cells, extra_cells) in enumerate(rows)
    ]


def _iterate_rows(table: Table) -> Iterator[dict[str, str]]:
    columns = {name: table.cells(name) for name in table.names}
    for index in range(len(table.lines)):
        yield {name: cells[index] for name, cells in columns.items()}
