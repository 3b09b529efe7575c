"""File helpers for plugins: photo discovery, atomic writes and safe reads."""

from collections.abc import Iterator
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing, writing
from grl_framework.fileio.cache import CacheEntry
from grl_framework.fileio.directories import walk_directory
from grl_framework.fileio.hashing import compute_file_sha256
from grl_framework.fileio.paths import expand_user_path
from grl_framework.fileio.reading import open_regular

__all__ = [
    "PHOTO_SUFFIXES",
    "CacheEntry",
    "MissingPhotos",
    "compute_file_sha256",
    "expand_user_path",
    "find_photos",
    "open_regular",
    "replacing",
    "writing",
]

# Unsupported formats are included, so that such files get a status instead of being skipped.
PHOTO_SUFFIXES = frozenset([
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".jp2", ".j2k",
    ".jpx", ".jpf", ".j2c", ".ppm", ".pgm", ".pnm", ".gif", ".avif", ".heic", ".heif", ".jxl", ".dng",
    ".cr2", ".cr3", ".nef", ".arw", ".psd", ".hif", ".fac", ".dg2",
])  # fmt: skip


class MissingPhotos(GrlError):  # noqa: N818 (a released name)
    """A dataset is absent, or lacks a class. A run skips such a test set, and reports it."""


def find_photos(folder: Path) -> Iterator[Path]:
    """Yield the files below `folder` that have a photo suffix, in name order, except hidden ones."""
    for path, error in walk_directory(folder):
        if error:
            raise error
        if path.suffix.lower() in PHOTO_SUFFIXES and not path.name.startswith("."):
            yield path
