"""Finds the same photos in two lists of paths, which may come from different machines."""

import posixpath
from collections.abc import Sequence

import numpy as np

from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.string_columns import factorise_column
from grl_framework.metrics.roc import Array
from grl_framework.plugin.files import PHOTO_SUFFIXES

MISSING_INDEX = -1


def normalise_path(path: str) -> str:
    """Return `path` with forward slashes and without a leading `./`."""
    return path.replace("\\", "/").removeprefix("./")


def build_path_keys(first_paths: Array, second_paths: Array) -> tuple[Array, Array, str]:
    """Return a key for each path of both lists, equal for the same photo, and the rule that was used.

    The first rule that matches any photo applies: equal paths (""), a path that is the end of another, or
    equal file names. Raises `GrlError` if a matching key stands for two paths of one list.
    """
    if np.array_equal(first_paths, second_paths) or not set(first_paths).isdisjoint(second_paths):
        return first_paths, second_paths, ""
    original_lists = first_paths.tolist(), second_paths.tolist()
    path_lists = [list(map(normalise_path, paths)) for paths in original_lists]
    if not all(any(map(_has_image_suffix, paths)) for paths in path_lists):
        path_lists = [list(map(_remove_image_suffix, paths)) for paths in path_lists]
    first, second = path_lists
    key_lists, rule = (
        [_match_path_endings(first, second), _match_path_endings(second, first)],
        "by path ending",
    )
    if set(key_lists[0]).isdisjoint(key_lists[1]):
        key_lists, rule = [list(map(posixpath.basename, paths)) for paths in path_lists], "by file name"
    common_keys = set(key_lists[0]).intersection(key_lists[1])
    first_keys = _select_common_keys(key_lists[0], original_lists[0], common_keys)
    return first_keys, _select_common_keys(key_lists[1], original_lists[1], common_keys), rule


def find_path_indices(query_paths: Array, paths: Array, values: Array) -> Array:
    """Return the index in `paths` of each of `query_paths`, or MISSING_INDEX.

    Raises `GrlError` if `paths` repeats a path with different `values`.
    """
    if np.array_equal(query_paths, paths):
        return np.arange(len(query_paths))
    distinct_paths, codes = factorise_column(np.r_[paths, query_paths])
    path_codes, query_codes = np.split(codes, [len(paths)])
    check_repeated_paths(paths, path_codes, values)
    indices = np.full(len(distinct_paths), MISSING_INDEX)
    indices[path_codes] = np.arange(len(paths))
    return np.asarray(indices[query_codes])


def check_repeated_paths(paths: Array, codes: Array, values: Array) -> None:
    """Raise `GrlError` if rows with one code, other than MISSING_INDEX, have different `values`."""
    last_values = np.empty(codes.max(initial=0) + 2)
    last_values[codes] = values
    is_equal = np.isclose(last_values[codes], values, rtol=0, atol=0, equal_nan=True)
    if (is_conflict := ~is_equal & (codes != MISSING_INDEX)).any():
        path = paths[is_conflict.argmax()] or "an empty path"
        raise GrlError(f"{path} is listed twice, with different values")


def _select_common_keys(keys: Sequence[str], paths: Sequence[str], common_keys: set[str]) -> Array:
    """Return each path's key if it is in `common_keys`, and else the path, which then matches nothing."""
    paths_by_key: dict[str, str] = {}
    for key, path in zip(keys, paths, strict=True):
        if key in common_keys and paths_by_key.setdefault(key, path) != path:
            raise GrlError(
                f"{key} could be {paths_by_key[key]} or {path}; write the paths of one file relative to the "
                "dataset's directory, or the same paths in both"
            )
    return np.array(
        [key if key in common_keys else path for key, path in zip(keys, paths, strict=True)], object
    )


def _has_image_suffix(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in PHOTO_SUFFIXES


def _remove_image_suffix(path: str) -> str:
    return posixpath.splitext(path)[0] if _has_image_suffix(path) else path


def _match_path_endings(paths: Sequence[str], other_paths: Sequence[str]) -> list[str]:
    """Replace each path by its longest run of trailing components that is one of `other_paths`, if any."""
    valid_endings, keys = set(other_paths), []
    for path in paths:
        ending = path
        while ending and ending not in valid_endings:
            ending = ending.partition("/")[2]
        keys.append(ending or path)
    return keys
