"""The table type of all reports, and its CSV, Markdown and LaTeX forms, which escape user-supplied text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from enum import Enum

from attrs import Factory, frozen

from grl_framework.fileio.text import escape_csv_cell, escape_unprintable

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After a line break, LaTeX would parse these as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
    "∞": r"$\infty$",
}


class MetricUnit(Enum):
    """A scale factor, and the format specifications of a value and of its interval's bounds."""

    PERCENT = (100, ".2f", ".1f")
    POINTS = (100, "+.2f", "+.2f")  # a difference of percentages
    AUC = (1, ".4f", ".3f")
    AUC_DIFFERENCE = (1, "+.4f", "+.4f")
    RATIO = (1, ".2f", ".2f")


@frozen
class MetricCell:
    """A metric, before scaling by `unit`, with an optional 95% interval or standard deviation."""

    value: float
    unit: MetricUnit = MetricUnit.PERCENT
    interval: tuple[float, float] | None = None
    std: float | None = None

    @property
    def lines(self) -> list[str]:
        """The formatted value, followed by its standard deviation or interval."""
        _, style, bound_style = self.unit.value
        lines = [self._format_number(self.value, style)]
        if self.std is not None:
            lines.append(f"± {self._format_number(self.std, style)}")
        if self.interval:
            lines.append(f"[{', '.join(self._format_number(bound, bound_style) for bound in self.interval)}]")
        return lines

    def to_csv_columns(self, name: str) -> dict[str, str]:
        low, high = self.interval or (None, None)
        values = {name: self.value, f"{name} low": low, f"{name} high": high, f"{name} spread": self.std}
        return {
            key: f"{self.unit.value[0] * value:.10g}" for key, value in values.items() if value is not None
        }

    def _format_number(self, number: float, style: str) -> str:
        return format(self.unit.value[0] * number, style).replace("-", "−").replace("inf", "∞")


type Cell = str | int | MetricCell | None


@frozen
class ReportTable:
    """A table that is independent of its output format."""

    kind: str  # tables of one kind are exported to one file
    title: str
    note: str
    rows: Sequence[Mapping[str, Cell]]  # by column title
    csv_metadata: Mapping[str, str] = Factory(dict)  # what the title says, as columns for CSV
    terminal_columns: Sequence[str] = ()  # the columns that fit a terminal, if not all do

    @property
    def columns(self) -> list[str]:
        """The titles of the columns that have a value."""
        titles = dict.fromkeys(title for row in self.rows for title in row)
        return [title for title in titles if any(row.get(title) is not None for row in self.rows)]

    @property
    def display_rows(self) -> list[Mapping[str, Cell]]:
        """The rows, with repeated values of the first column blanked."""
        first = self.columns[0]
        return [
            {**row, first: None} if row.get(first) == previous_row.get(first) else row
            for previous_row, row in zip([{}, *self.rows], self.rows, strict=False)
        ]

    def is_text_column(self, column: str) -> bool:
        return any(isinstance(row.get(column), str) for row in self.rows)


def format_cell_lines(cell: Cell) -> list[str]:
    """Return the cell's lines, with control characters escaped."""
    if isinstance(cell, MetricCell):
        return cell.lines
    return ["" if cell is None else escape_unprintable(str(cell))]


def format_csv(tables: Sequence[ReportTable]) -> str:
    """Return the rows of all `tables` under one header. Rates are percentages."""
    records = []
    for table in tables:
        for row in table.rows:
            record: dict[str, str] = {}
            for name, cell in {**table.csv_metadata, **row}.items():
                if isinstance(cell, MetricCell):
                    record |= cell.to_csv_columns(name)
                elif cell is not None:
                    record[name] = escape_csv_cell(str(cell))
            records.append(record)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for record in records for name in record)))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def escape_markdown(text: str) -> str:
    """Escape Markdown and HTML syntax, and control characters."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", escape_unprintable(text))


def format_markdown(tables: Sequence[ReportTable]) -> str:
    """Return a heading, a pipe table and a note for each of `tables`."""

    def format_cell(cell: Cell) -> str:
        text = " ".join(format_cell_lines(cell))
        return escape_markdown(text) if isinstance(cell, str) else text

    blocks = []
    for table in tables:
        columns = table.columns
        rows = [
            list(map(escape_markdown, columns)),
            ["---" if table.is_text_column(column) else "---:" for column in columns],
            *([format_cell(row.get(column)) for column in columns] for row in table.display_rows),
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        blocks.append(f"## {escape_markdown(table.title)}\n\n{body}\n\n{escape_markdown(table.note)}\n")
    return "\n".join(blocks)


def format_latex(tables: Sequence[ReportTable]) -> str:
    """Return a `table*` environment for each of `tables`."""

    def escape_text(text: str) -> str:
        return "".join(_LATEX_ESCAPES.get(character, character) for character in escape_unprintable(text))

    def stack_lines(lines: Sequence[str], alignment: str, anchor: str = "b") -> str:
        cell = r"\\".join(lines)
        return (
            cell
            if len(lines) == 1
            else rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{cell}\end{{tabular}}"
        )

    def format_cell(cell: Cell) -> str:
        first, *rest = map(escape_text, format_cell_lines(cell))
        lines = [first, *(rf"{{\scriptsize {line}}}" for line in rest)]
        return (
            stack_lines(lines, "r", "t")
            if isinstance(cell, MetricCell) and cell.interval
            else " ".join(lines)
        )

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        columns = table.columns
        alignments = ["l" if table.is_text_column(column) else "r" for column in columns]
        titles = (re.split(" (?=at )", escape_text(column)) for column in columns)
        lines += [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{escape_text(table.title)}. {escape_text(table.note)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(alignments)}}}",
            r"\toprule",
            " & ".join(map(stack_lines, titles, alignments)) + r" \\",
            r"\midrule",
            *(
                " & ".join(format_cell(row.get(column)) for column in columns) + r" \\"
                for row in table.display_rows
            ),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)
