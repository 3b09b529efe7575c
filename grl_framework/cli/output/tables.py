"""Prints report tables in an 80-column terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from grl_framework.fileio.text import escape_unprintable
from grl_framework.reporting.tables import ReportTable, format_cell_lines


def print_tables(tables: Iterable[ReportTable], console: Console) -> None:
    """Print each table's title, its `terminal_columns` and its note. Only text columns wrap."""
    for table in tables:
        titles = [title for title in table.columns if title in (table.terminal_columns or table.columns)]
        columns = [
            Column(title, overflow="fold")
            if table.is_text_column(title)
            else Column(title.replace(" at ", " at\n"), justify="right", no_wrap=True)
            for title in titles
        ]
        rich_table = Table(
            *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for row in table.display_rows:
            cells = ("\n".join(format_cell_lines(row.get(title))) for title in titles)
            rich_table.add_row(*(Text(cell.replace("\n±", " ±")) for cell in cells))
        console.print()
        print_text(table.title, console, "bold")
        console.print(rich_table)
        print_text(table.note, console)


def print_text(text: str, console: Console, style: str = "", soft_wrap: bool = False) -> None:
    """Print `text` in the rich style `style`, with markup and control characters shown literally."""
    console.print(Text(escape_unprintable(text), style), soft_wrap=soft_wrap)
