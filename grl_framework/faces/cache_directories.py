"""Lists and clears the cache, and provides the temporary cache of one-off commands."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import evolve, frozen

from grl_framework.fileio.cache import create_private_directory
from grl_framework.plugin import Context

_TEMPORARY_DIRECTORY, _WEIGHTS_DIRECTORY = "temporary", "weights"
# Only these names are listed and deleted, because GRL_CACHE may be a directory that holds other files too.
_CONTENTS_BY_DIRECTORY = {
    "faces": "faces, landmarks, embeddings and morphs of runs",
    "fingerprints": "paths and hashes of photos, written by grl 0.2.0 or earlier",
    "latents": "StyleGAN latent codes of faces",
    _TEMPORARY_DIRECTORY: "faces of running or killed commands",
    "drawn": "synthetic faces",
    _WEIGHTS_DIRECTORY: "downloaded and converted weights",
}


@frozen
class CacheDirectory:
    """The disk usage of one subdirectory of the cache."""

    path: Path
    contents: str
    file_count: int
    byte_count: int


@contextmanager
def use_temporary_cache(context: Context | None = None) -> Iterator[Context]:
    """Yield a copy of `context` whose `personal_cache` is an owner-only directory that is deleted on exit.

    The directory is inside `context.cache`, so `grl cache clear` also deletes what a killed process left.
    """
    context = context or Context()
    parent = context.cache / _TEMPORARY_DIRECTORY
    create_private_directory(parent)
    with tempfile.TemporaryDirectory(dir=parent) as directory:
        yield evolve(context, personal_cache=Path(directory))


def list_cache_directories(cache: Path) -> list[CacheDirectory]:
    """Return the usage of every subdirectory of `cache` that grl writes and that holds files."""
    directories = []
    for name, contents in _CONTENTS_BY_DIRECTORY.items():
        if file_sizes := list(_iterate_file_sizes(cache / name)):
            directories.append(CacheDirectory(cache / name, contents, len(file_sizes), sum(file_sizes)))
    return directories


def clear_cache(cache: Path, include_weights: bool = False) -> list[CacheDirectory]:
    """Empty the subdirectories of `cache` that grl writes, and return their former usage."""
    directories = [
        directory
        for directory in list_cache_directories(cache)
        if include_weights or directory.path.name != _WEIGHTS_DIRECTORY
    ]
    for directory in directories:
        for path in list(directory.path.iterdir()):  # the directory itself may be a link to another disk
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    return directories


def _iterate_file_sizes(directory: Path) -> Iterator[int]:
    for parent, _, file_names in directory.resolve().walk():
        for file_name in file_names:
            with suppress(FileNotFoundError):  # a running command deleted it
                yield (parent / file_name).lstat().st_size
