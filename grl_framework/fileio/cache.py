"""The content-keyed disk cache. Entries hold biometric data, so only their owner can read them."""

import hashlib
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from attrs import frozen
from numpy.typing import NDArray

from grl_framework.fileio.atomic import replacing

type Arrays = dict[str, NDArray[Any]]


@frozen
class CacheEntry:
    """One safetensors file of named arrays and string metadata. Safe across threads and processes."""

    directory: Path  # one subdirectory of the cache for each kind of entry, such as `context.cache / "faces"`
    digest: str

    @classmethod
    def from_key(cls, directory: Path, *key: object) -> Self:
        """Return the entry for `key`, which must include everything that the value depends on.

        Each part is an array, which is hashed by content, or a value with a stable and complete `repr`.
        """
        parts = tuple(_describe_array(part) if isinstance(part, np.ndarray) else part for part in key)
        return cls(directory, hashlib.sha256(repr(parts).encode()).hexdigest()[:32])

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the entry whose `path` is `path`."""
        return cls(path.parent.parent, path.parent.name + path.stem)

    @property
    def path(self) -> Path:
        return self.directory / self.digest[:2] / f"{self.digest[2:]}.safetensors"

    def read_arrays(self) -> Arrays | None:
        """Return the arrays, or None if the entry is absent or corrupt."""
        try:
            return safetensors.numpy.load_file(self.path)
        except (OSError, safetensors.SafetensorError):
            return None

    def read_metadata(self) -> dict[str, str] | None:
        """Return the metadata without loading the arrays, or None if the entry is absent or corrupt."""
        try:
            with safetensors.safe_open(self.path, "np") as file:
                return file.metadata() or {}
        except (OSError, safetensors.SafetensorError):
            return None

    def write(self, arrays: Mapping[str, NDArray[Any]], metadata: Mapping[str, str] | None = None) -> None:
        """Replace the entry atomically. The file has mode 0600 and its directories 0700."""
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        create_private_directory(self.directory)
        create_private_directory(self.path.parent)
        with replacing(self.path, durable=False, private=True) as temporary_path:
            temporary_path.write_bytes(
                safetensors.numpy.save(contiguous, dict(metadata) if metadata else None)
            )

    def load_or_compute(self, compute: Callable[[], Arrays]) -> Arrays:
        """Return the cached arrays. On a miss, store and return the result of `compute()`."""
        if (arrays := self.read_arrays()) is None:
            arrays = compute()
            self.write(arrays)
        return arrays


def create_private_directory(directory: Path) -> None:
    """Give `directory` mode 0700, creating it and any missing parents with that mode."""
    if not directory.parent.exists():
        create_private_directory(directory.parent)
    directory.mkdir(mode=0o700, exist_ok=True)
    if directory.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        with suppress(PermissionError):  # another user owns it; the entries are still 0600
            directory.chmod(0o700)


def _describe_array(array: NDArray[Any]) -> tuple[str, tuple[int, ...], str]:
    return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
