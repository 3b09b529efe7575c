"""Progress reporting for long tasks. Training events use the `grl_run_event` hook instead."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from grl_framework.concurrency import map_in_threads


class Progress:
    """Reports nothing. Subclasses override the methods to display progress."""

    def log_info(self, line: str) -> None:
        """Report one line of information to the user."""

    @contextmanager
    def track_task(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """Track a task of `total` items. Yields a callback that takes the number of newly completed items."""
        yield lambda _: None


def map_with_progress[Item, Result](
    progress: Progress, title: str, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `function(item)` for each item, in order, computed in threads and tracked as one task."""
    results = []
    with progress.track_task(title, len(items)) as update_progress:
        for result in map_in_threads(function, items):
            results.append(result)
            update_progress(1)
    return results
