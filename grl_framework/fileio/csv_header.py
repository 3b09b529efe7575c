"""Detection of a table's header line, separator and columns."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from attrs import frozen

from grl_framework.errors import GrlError
from grl_framework.fileio.csv_rows import split_line
from grl_framework.fileio.reading import read_text
from grl_framework.fileio.text import casefold_text, unescape_csv_cell

MAX_TABLE_MB = 256
# Aliases of the columns that manifests, score files and pair lists have in common.
COLUMN_ALIASES: Mapping[str, tuple[str, ...]] = {
    "path": ("image_path", "img_path", "file_path", "file", "filename"),
    "label": ("class", "truth", "ground_truth", "true_label", "y_true", "target"),
    "attack": ("attack_type", "tool", "morph_type", "morphing_tool"),
    "subject": ("subject1", "subject_id", "subject1_id", "identity", "identity1", "person", "person1"),
    "subject2": ("subject2_id", "subject_id2", "identity2", "person2"),
    "group": ("group_id",),
}
_MISSING_VALUE_MARKERS = frozenset(
    ["-", "--", "–", "—", "?", "n/a", "#n/a", "n.a.", "na", "<na>", "nan", "none", "null", "\\n", "unknown"]
)
_SEPARATORS = ",;\t| "
_MAX_PREAMBLE_LINES = 50
_MAX_HEADER_CHARACTERS = 2**17
_LINE_PATTERN = re.compile(r"[^\r\n]*(\r\n?|\n)|.+")


class MissingColumnError(GrlError):
    """No line of the file names all required columns."""


@frozen
class _Header:
    line: int
    body_offset: int  # the index in the text at which the rows start
    separator: str
    cells: Sequence[str]


@frozen
class TableLayout:
    """The result of header detection."""

    body: str  # the text below the header
    first_line: int  # the line number at which `body` starts
    separator: str
    header: Sequence[str]
    column_indices: Mapping[str, int]  # by canonical name
    extra_column_indices: Mapping[str, int]  # the columns that were not requested, by their names in the file


def read_table_layout(
    path: Path,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]],
    header: Sequence[str] | None = None,
    column_names: Mapping[str, str] | None = None,
) -> TableLayout:
    """Locate the header and the columns without parsing the rows. The arguments are those of `read_table`."""
    text = _read_table_text(path)
    column_names = column_names or {}
    # The first name of each column takes precedence over its aliases.
    valid_names = {column: (column, *aliases) for column, aliases in {**optional, **required}.items()}
    valid_names |= {column: (name,) for column, name in column_names.items()}
    required_columns = list(dict.fromkeys([*required, *column_names]))
    if header is None:
        table_header = _find_header(path, text, valid_names, required_columns)
    else:
        table_header = _apply_given_header(path, text, header)
    indices: dict[str, int] = {}
    for column in dict.fromkeys([*column_names, *valid_names]):  # explicit names are assigned first
        index = _find_column_index(path, table_header, column, valid_names[column], set(indices.values()))
        if index is not None:
            indices[column] = index
        elif column in required_columns:
            header_text = ", ".join(table_header.cells)[:200]
            raise GrlError(f"{path}: no {valid_names[column][0]!r} column among {header_text}")
    extra_indices: dict[str, int] = {}
    for index, name in enumerate(map(unescape_csv_cell, table_header.cells)):
        if name and index not in indices.values():
            extra_indices[f"{name} (column {index + 1})" if name in extra_indices else name] = index
    return TableLayout(
        body=text[table_header.body_offset :],
        first_line=table_header.line + 1,
        separator=table_header.separator,
        header=table_header.cells,
        column_indices=indices,
        extra_column_indices=extra_indices,
    )


def normalise_identifier(cell: str) -> str:
    """Return the canonical form of a subject ID or a similar name, so that equal IDs compare equal.

    Missing-value markers such as `unknown` and `N/A` give "": as IDs they would merge all unknown subjects.
    """
    if cell.lower() in _MISSING_VALUE_MARKERS:
        return ""
    if cell.endswith(".0") and cell[:-2].isdecimal():  # pandas writes 17.0 in a column with missing values
        return cell[:-2]
    return unicodedata.normalize("NFC", cell)


def _read_table_text(path: Path) -> str:
    try:
        text = read_text(path, MAX_TABLE_MB)
    except OSError as error:
        raise GrlError(f"{path}: {error.strerror}") from error
    if not text or text.isspace():
        raise GrlError(f"{path}: the file is empty")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise GrlError(f"{path}, line {line}: has a NUL character; save the file as CSV in UTF-8")
    return text


def _normalise_header_name(cell: str) -> str:
    """Return only the case-folded letters and digits, without a bracketed unit."""
    return re.sub(r"(?<=\w)\s*[(\[][^)\]]*[)\]]|[\W_]", "", casefold_text(cell))


def _iterate_leading_lines(text: str) -> Iterator[tuple[int, re.Match[str], str]]:
    """Yield (line number, match, stripped text) for each non-blank line that could be the header."""
    for line, match in enumerate(islice(_LINE_PATTERN.finditer(text), _MAX_PREAMBLE_LINES), 1):
        if line_text := match[0].rstrip("\r\n")[:_MAX_HEADER_CHARACTERS].strip(" "):
            yield line, match, line_text


def _find_header(
    path: Path, text: str, valid_names: Mapping[str, Sequence[str]], required: Sequence[str]
) -> _Header:
    """Return the first line that names every required column, split by the separator that matches most."""
    normalised_names = {
        column: set(map(_normalise_header_name, names)) for column, names in valid_names.items()
    }
    partial_matches: list[tuple[set[str], int, str]] = []
    for line, match, line_text in _iterate_leading_lines(text):
        candidates = []
        for separator in _SEPARATORS:
            cells = split_line(line_text, separator)
            while cells and not cells[-1]:
                cells.pop()
            names = set(map(_normalise_header_name, cells))
            columns = {column for column in normalised_names if normalised_names[column] & names}
            # A title such as "Label and score of each photo" must not match as a space-separated header.
            if separator != " " or len(columns) == len(cells):
                candidates.append((columns, _Header(line, match.end(), separator, cells)))
        columns, header = max(candidates, key=lambda candidate: len(candidate[0]))
        if columns and columns.issuperset(required):
            return header
        partial_matches.append((columns, line, line_text))
    columns, line, line_text = max(partial_matches or [(set(), 1, "")], key=lambda partial: len(partial[0]))
    missing = " or ".join(repr(valid_names[column][0]) for column in required if column not in columns)
    expected = ", ".join(valid_names[column][0] for column in required)
    raise MissingColumnError(
        f"{path}: no {missing} column; the header should name {expected}, "
        f"and line {line} reads {line_text[:80]!r}"
    )


def _apply_given_header(path: Path, text: str, names: Sequence[str]) -> _Header:
    """Return a header above the first row, with the separator that gives that row one cell per name."""
    rows = (row for row in _iterate_leading_lines(text) if not row[2].startswith("# "))
    line, match, line_text = next(rows, (1, None, ""))
    # The comma is tried late, because it may be the decimal mark in a file with another separator.
    for separator in "\t;|, ":
        cells = split_line(line_text, separator)
        if match and len(cells) >= len(names) and not any(cells[len(names) :]):
            return _Header(line - 1, match.start(), separator, names)
    raise GrlError(f"{path}, line {line}: {line_text[:80]!r} does not have the columns {', '.join(names)}")


def _find_column_index(
    path: Path, header: _Header, column: str, valid_names: Sequence[str], assigned_indices: set[int]
) -> int | None:
    """Return the index of the unassigned cell named `valid_names[0]`, or else one of the other names."""
    cells = {index: cell for index, cell in enumerate(header.cells) if index not in assigned_indices}
    names = {index: _normalise_header_name(cell) for index, cell in cells.items()}
    primary_name, *aliases = map(_normalise_header_name, valid_names)
    indices = [index for index, name in names.items() if name == primary_name]
    if valid_names[0] != column:  # an explicit name must distinguish "score (A)" from "score (B)"
        indices = [index for index in indices if cells[index] == valid_names[0]] or indices
    indices = indices or [index for index, name in names.items() if name in aliases]
    if len(indices) > 1:
        raise GrlError(
            f"{path}, line {header.line}: columns {indices[0] + 1} and {indices[1] + 1} could both be "
            f"{column!r}; give that name to only one"
        )
    return indices[0] if indices else None
