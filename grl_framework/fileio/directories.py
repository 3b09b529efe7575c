"""Recursive directory listing that follows links and tolerates unreadable directories."""

import os
from collections.abc import Iterator
from pathlib import Path

_METADATA_DIRECTORY_NAMES = ("__MACOSX", "@eaDir")  # resource forks and thumbnails


def walk_directory(root: Path) -> Iterator[tuple[Path, OSError | None]]:
    """Yield (path, error) for every leaf below `root`, depth first and in name order.

    A leaf is a file, a directory that cannot be listed (the only case with an error), or a hidden or metadata
    directory, which is not entered.
    """
    stack: list[tuple[Path, bool, frozenset[Path]]] = [(root, True, frozenset())]
    while stack:
        path, should_enter, ancestors = stack.pop()
        if not should_enter:
            yield path, None
            continue
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            yield path, error
            continue
        if (real_path := path.resolve()) not in ancestors:  # otherwise a link to an ancestor
            ancestors |= {real_path}
            stack += [(path / entry.name, _should_enter(entry), ancestors) for entry in entries]


def _should_enter(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name in _METADATA_DIRECTORY_NAMES:
        return False
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False
