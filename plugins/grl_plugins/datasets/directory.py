"""A directory of bona fide photos."""

from collections.abc import Iterator
from pathlib import Path

from grl_framework.plugin import Context, Label, Sample
from grl_plugins.datasets import DirectoryOptions
from grl_plugins.datasets.subject_ids import NamePattern, add_subject_prefix
from grl_plugins.datasets.traversal import build_layout_error, get_directory_name, iterate_photos


class DirectoryDataset:
    """The `folder` dataset."""

    def __init__(self, options: DirectoryOptions, context: Context) -> None:
        self._options = options
        self._pattern = NamePattern(options.pattern, options.prefix)
        self.layout = "a directory of bona fide photos"
        if options.identity == "folder":
            self.layout += ", with one subdirectory per subject"

    def recognises(self, path: Path) -> bool:
        return False  # the layout does not show that the photos are bona fide

    def samples(self, path: Path) -> list[Sample]:
        return list(self._iterate_samples(path))

    def _iterate_samples(self, path: Path) -> Iterator[Sample]:
        is_by_directory = self._options.identity == "folder"
        root_name = get_directory_name(path)
        for photo_path, directory_names in iterate_photos(path, self.layout):
            if is_by_directory and not directory_names:
                raise build_layout_error(photo_path, "this photo is in no subject's directory", self.layout)
            name = directory_names[0] if is_by_directory else photo_path.stem
            if self._options.pattern:
                (subject,) = self._pattern.parse_subject_ids(name, photo_path)
            else:
                # Unrelated directories may both hold 001.jpg, so the ID includes the path.
                identity = name if is_by_directory else "/".join((root_name, *directory_names, name))
                subject = add_subject_prefix(self._options.prefix, identity)
            yield Sample(
                photo_path,
                Label.BONA_FIDE,
                subject=subject,
                subject_is_assumed=not (is_by_directory or self._options.pattern),
            )
