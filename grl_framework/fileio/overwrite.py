"""The overwrite policy: no output is replaced without `overwrite`, and no input is ever replaced.

Call a check before any work starts. A command that resumes its own unfinished output skips the check.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from grl_framework.errors import GrlError


class OutputExistsError(GrlError):
    """An output exists and `overwrite` is false."""


def check_output_file(
    path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = (), option: str = "--out"
) -> None:
    """Raise `GrlError` unless a file may be written at `path`. An empty file counts as absent.

    `inputs` are the files that the command reads; they are iterated only if `path` exists. `option` is the
    name of the parameter in error messages.
    """
    location = f"{option} {path}"
    _check_parent_directories(path, location)
    if path.is_dir():
        raise GrlError(f"{location} is a directory; expected a file path")
    if path.exists() and not path.is_file():
        raise GrlError(f"{location} is not a regular file")
    if path.exists():
        _check_inputs_are_preserved([path], inputs, location)
        if _has_content(path) and not overwrite:
            raise OutputExistsError(f"{location} exists; pass --overwrite to replace it")


def check_output_directory(
    directory: Path,
    patterns: Iterable[str] = ("*",),
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    option: str = "--out",
) -> list[Path]:
    """Raise `GrlError` unless the entries that match the glob `patterns` may be written in `directory`.

    Other entries are ignored, and empty files and directories count as absent. `inputs` and `option` are as
    in `check_output_file`; an input below a matching subdirectory is protected too. Returns the matching
    entries, so that the caller can delete stale ones. Nothing is deleted here.
    """
    location = f"{option} {directory}"
    _check_parent_directories(directory, location)
    if directory.exists() and not directory.is_dir():
        raise GrlError(f"{location} is a file; expected a directory")
    entries = sorted({path for pattern in patterns for path in directory.glob(pattern) if path.exists()})
    if entries:
        _check_inputs_are_preserved(entries, inputs, location)
    if not overwrite and (conflict := next(filter(_has_content, entries), None)):
        raise OutputExistsError(
            f"{location} already contains {conflict.relative_to(directory)}; pass --overwrite to replace it"
        )
    return entries


def _check_parent_directories(path: Path, location: str) -> None:
    ancestor = next((parent for parent in path.parents if parent.exists()), None)
    if ancestor and not ancestor.is_dir():
        raise GrlError(f"{location}: {ancestor} is not a directory")


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_inputs_are_preserved(outputs: Sequence[Path], inputs: Iterable[Path], location: str) -> None:
    """Compare inodes, which also detects links and aliases on case-insensitive file systems."""
    output_ids = set(map(_get_file_id, outputs))
    has_directories = any(output.is_dir() for output in outputs)
    for path in inputs:
        ancestors = Path(os.path.realpath(path)).parents if has_directories else []
        with suppress(OSError):  # the reader reports a missing input
            if not output_ids.isdisjoint(map(_get_file_id, [path, *ancestors])):
                raise GrlError(f"{location} would replace the input {path}; choose another path")
