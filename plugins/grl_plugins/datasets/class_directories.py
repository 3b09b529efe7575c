"""A dataset in which the top-level directory name is the label."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from grl_framework.plugin import Context, Label, Sample, parse_label
from grl_plugins.datasets import ClassDirectoryOptions
from grl_plugins.datasets.benchmarks import BENCHMARKS
from grl_plugins.datasets.manifest import is_morph_set
from grl_plugins.datasets.subject_ids import NamePattern
from grl_plugins.datasets.traversal import build_unlabelled_error, iterate_photos, list_subdirectories

_DIRECTORY_LABEL_ALIASES = {
    **dict.fromkeys(["raw", "original", "originals"], Label.BONA_FIDE),
    "attacks": Label.MORPH,
}
_TOOL_DIRECTORY_PATTERN = re.compile(r"(?:morph|morphs|morphed|attack|attacks)[ _-]+(.+)")


class ClassDirectoryDataset:
    """The `classes` dataset."""

    layout = "the directories bona_fide/ and morph/, morph/<tool>/ or morph_<tool>/"

    def __init__(self, options: ClassDirectoryOptions, context: Context) -> None:
        self._subject = NamePattern(options.pattern, options.prefix)
        self._parents = NamePattern(options.morph_pattern, options.prefix)

    def recognises(self, path: Path) -> bool:
        if is_morph_set(path) or any(benchmark.recognises(path) for benchmark in BENCHMARKS):
            return False  # the specific dataset also reads the subject IDs
        return any(_parse_class_directory(directory.name) for directory in list_subdirectories(path))

    def samples(self, path: Path) -> list[Sample]:
        return list(self._iterate_samples(path))

    def _iterate_samples(self, path: Path) -> Iterator[Sample]:
        for photo_path, directory_names in iterate_photos(path, self.layout):
            parsed_class = _parse_class_directory(directory_names[0]) if directory_names else None
            if parsed_class is None:
                raise build_unlabelled_error(photo_path, directory_names, self.layout)
            label, attack = parsed_class
            if label == Label.MORPH and not attack and len(directory_names) > 1:
                attack = directory_names[1].lower()
            pattern = self._parents if label == Label.MORPH else self._subject
            subject, subject2, *_ = *pattern.parse_subject_ids(photo_path.stem, photo_path), "", ""
            yield Sample(photo_path, label, attack, subject, subject2)


@cache
def _parse_class_directory(directory_name: str) -> tuple[Label, str] | None:
    """Return the label and attack that a directory name denotes. Every manifest label is accepted."""
    name = directory_name.lower()
    if name in _DIRECTORY_LABEL_ALIASES:
        return _DIRECTORY_LABEL_ALIASES[name], ""
    if (label := parse_label(name)) is not None:
        return label, ""
    tool_match = _TOOL_DIRECTORY_PATTERN.fullmatch(name)
    return (Label.MORPH, tool_match[1]) if tool_match else None
