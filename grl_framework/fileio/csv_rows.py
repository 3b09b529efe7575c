"""Parsing of delimited text into cells, with the standard library's `csv` module."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from grl_framework.errors import GrlError

MAX_COLUMNS = 16_384  # the limit of spreadsheet programs
RULE_CHARACTERS = "-=:*` \t\xa0"  # the characters of a horizontal rule between rows
_MAX_CELLS = 2**28
_MAX_INTERNED_CELLS = 2**16


def split_line(text: str, separator: str) -> list[str]:
    """Return the stripped cells of one line, or [] if it is empty, too wide or has an unclosed quote."""
    if text.count(separator) >= MAX_COLUMNS:
        return []
    try:
        cells = next(csv.reader([text.strip(" ") + "\n"], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []
    return [] if cells and cells[-1].endswith("\n") else [cell.strip() for cell in cells]


def split_rows(
    path: Path, text: str, separator: str, header: Sequence[str], first_line: int
) -> tuple[list[list[str]], list[int]]:
    """Return the stripped cells of each column in `header`, and the line number of each row.

    `text` starts at line `first_line` of `path`, which is used only in error messages. Short rows are padded.
    Empty rows, horizontal rules, `# ` comments and repeated headers are skipped.
    """
    width = len(header)
    if max(text.count("\n"), text.count("\r")) * width > _MAX_CELLS:
        raise GrlError(f"{path}: the table has more than {_MAX_CELLS:,} cells")
    cells: list[str] = []
    lines: list[int] = []
    interned: dict[str, str] = {}  # repeated values share one object, which bounds the memory per row
    for line, row in _iterate_rows(path, text, separator, first_line):
        first_cell = row[0].strip()
        # Most rows pass this test, and need no further inspection.
        if len(row) != width or first_cell[:1] in f"#{RULE_CHARACTERS}" or first_cell == header[0]:
            if not _is_data_row(row, header):
                continue
            if any(map(str.strip, row[width:])):
                raise GrlError(
                    f"{path}, line {line}: {len(row)} cells under a header of {width}; "
                    f"put quotes around a value that contains {separator!r}"
                )
            row = row[:width] + [""] * (width - len(row))
        if len(interned) > _MAX_INTERNED_CELLS:
            interned.clear()
        cells += map(interned.setdefault, row, row)
        lines.append(line)
    return [list(map(str.strip, cells[index::width])) for index in range(width)], lines


def _iterate_rows(path: Path, text: str, separator: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells) for each row that is not an empty line."""
    # The appended empty line is the last row, unless an unclosed quote consumes it.
    stream = io.TextIOWrapper(io.BytesIO(text.encode() + b"\n\n"), "utf-8", newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    line = next_line = first_line
    row: list[str] = []
    try:
        for row in reader:
            line, next_line = next_line, first_line + reader.line_num
            if row:
                yield line, row
    except csv.Error as error:
        raise GrlError(
            f"{path}, line {next_line}: {error}; check for a quote that is never closed"
        ) from error
    if row:
        raise GrlError(f"{path}, line {line}: a quote is never closed")


def _is_data_row(row: Sequence[str], header: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in row]
    is_comment = cells[0].startswith("# ") and (len(cells) != len(header) or not any(cells[1:]))
    is_header = cells[: len(header)] == list(header)
    return not is_comment and not is_header and bool("".join(cells).strip(RULE_CHARACTERS))
