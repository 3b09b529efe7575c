"""Directory traversal for datasets, with errors that state the expected layout."""

import os
from collections.abc import Iterator
from pathlib import Path

from grl_framework.plugin import GrlError
from grl_framework.plugin.files import MissingPhotos, find_photos


def build_layout_error(path: Path, reason: str, layout: str) -> GrlError:
    """Return the error for a `path` that does not have the expected `layout`."""
    return GrlError(f"{path}: {reason}; expected {layout}")


def build_missing_photos_error(path: Path, reason: str, layout: str) -> MissingPhotos:
    """Like `build_layout_error`, but for absent photos, which only skip a test set."""
    return MissingPhotos(*build_layout_error(path, reason, layout).args)


def get_directory_name(directory: Path) -> str:
    """Return the last component of the absolute path, without resolving links."""
    return Path(os.path.normpath(directory.absolute())).name


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the sorted subdirectories; empty if `directory` cannot be listed."""
    try:
        return sorted(directory / entry.name for entry in os.scandir(directory) if entry.is_dir())
    except OSError:
        return []


def iterate_photos(directory: Path, layout: str) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield (path, names of the directories between `directory` and it). Raises if there is no photo."""
    if not directory.is_dir():
        raise build_layout_error(
            directory, "not a directory" if directory.exists() else "no such directory", layout
        )
    try:
        photo_paths = list(find_photos(directory))
    except OSError as error:
        raise GrlError(f"{error.filename}: cannot be listed ({error.strerror})") from error
    if not photo_paths:
        raise build_missing_photos_error(directory, "holds no photos", layout)
    depth = len(directory.parts)
    return ((photo_path, photo_path.parts[depth:-1]) for photo_path in photo_paths)


def build_unlabelled_error(photo_path: Path, directory_names: tuple[str, ...], layout: str) -> GrlError:
    """Return the error for a photo whose directory has no class name."""
    if not directory_names:
        return build_layout_error(
            photo_path, "this photo is in no class directory, so it has no label", layout
        )
    reason = "holds photos, but its name does not say whether they are bona fide or morphs"
    return build_layout_error(photo_path.parents[len(directory_names) - 1], reason, layout)
