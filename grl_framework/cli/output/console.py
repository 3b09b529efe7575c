"""Console output. Control characters in user-supplied text are escaped."""

import sys
from typing import TYPE_CHECKING

from grl_framework.fileio.text import escape_unprintable

if TYPE_CHECKING:
    from rich.console import Console


def create_console(stderr: bool = False) -> "Console":
    """Return a rich console that interprets no markup in its input."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_message(message: str, stderr: bool = False) -> None:
    """Print `message` with control characters escaped, except newlines."""
    for line in message.split("\n"):
        print(escape_unprintable(line), file=sys.stderr if stderr else sys.stdout, flush=True)


def print_error(message: str) -> None:
    """Print `message` on standard error, with the prefix "error: "."""
    print_message(f"error: {message}", stderr=True)
