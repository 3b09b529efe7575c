"""Selects the files that `grl score` and `grl calibrate` read."""

import os
from collections.abc import Sequence
from pathlib import Path

from grl_framework.errors import GrlError
from grl_framework.faces.decoding.decoder import open_photo
from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.fileio.directories import walk_directory
from grl_framework.plugin.files import PHOTO_SUFFIXES

_DOCUMENT_SUFFIXES = PHOTO_SUFFIXES | {".pdf"}


def select_photo_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Expand the directories among `paths`, and return (selected paths, skipped paths).

    A path that is not a directory is always selected. In a directory, a file is skipped only if neither its
    content nor its suffix is that of a photo; hidden directories are skipped whole. A path that cannot be
    read is selected, so that it gets a status. Raises `GrlError` if nothing is selected.
    """
    selected: list[Path] = []
    skipped: list[Path] = []
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise PermissionError)
            selected.append(path)
            continue
        for leaf, error in walk_directory(path):
            (selected if error or _is_photo_candidate(leaf) else skipped).append(leaf)
    if not selected:
        raise GrlError(f"no photos in {', '.join(map(str, paths))}")
    return selected, skipped


def _is_photo_candidate(path: Path) -> bool:
    # macOS names the metadata of photo.jpg ._photo.jpg, so a hidden file's suffix is not trusted.
    if path.suffix.lower() in _DOCUMENT_SUFFIXES and not path.name.startswith("."):
        return True
    if os.path.isdir(path):  # noqa: PTH112
        return False
    try:
        with open_photo(path):
            return True
    except UnusablePhotoError as error:
        return error.status not in (Status.NOT_AN_IMAGE, Status.EMPTY)
