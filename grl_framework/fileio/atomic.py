"""Atomic file replacement, and write errors that name their path."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that has no file name, such as ENOSPC from `write`."""
    try:
        yield
    except OSError as error:
        if error.filename is None and type(error) is OSError:
            raise OSError(error.errno, error.strerror or f"cannot write ({error})", str(path)) from error
        raise


@contextmanager
def replacing(path: Path, durable: bool = True, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds, and deleted otherwise.

    `durable` calls fsync before the rename. `private` creates the file with mode 0600.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        with writing(path):
            if private:
                temporary_path.touch(mode=0o600)
            yield temporary_path
            if durable:
                with temporary_path.open("r+b") as file:
                    os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if str(error.filename) == str(temporary_path):  # report the path that the user gave
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
