"""Progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from grl_framework.cli.output.console import create_console
from grl_framework.fileio.text import escape_unprintable
from grl_framework.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console


class TerminalProgress(Progress):
    """Progress bars and log lines. rich is imported on first use, so a task of one item does not load it."""

    @cached_property
    def _console(self) -> "Console":
        return create_console(stderr=True)

    def log_info(self, line: str) -> None:
        self._console.print(escape_unprintable(line), soft_wrap=True)

    @contextmanager
    def track_task(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        if total == 1:
            yield lambda _: None
            return

        import rich.progress

        columns = (
            rich.progress.TextColumn(title, markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
        )
        options: dict[str, Any] = {
            "transient": True,
            "disable": not self._console.is_terminal,
            # Printed lines go above the bar, unless standard output is a file or a pipe.
            "redirect_stdout": sys.stdout.isatty(),
        }
        with rich.progress.Progress(*columns, console=self._console, **options) as bar:
            yield partial(bar.advance, bar.add_task(title, total=total))
