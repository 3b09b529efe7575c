"""Datasets: directories, manifests, the public benchmarks, and synthetic faces."""

import re
from collections.abc import Callable
from typing import Any, Literal

from attrs import field, frozen

from grl_framework.plugin import Component, Kind, NoOptions, between, hookimpl


def _build_regex_validator(group_count: int, description: str) -> Callable[[Any, Any, str], None]:
    def validate_regex(_instance: Any, _attribute: Any, pattern: str) -> None:
        try:
            actual_count = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from error
        if pattern and actual_count != group_count:
            raise ValueError(f"must have {description}, and has {actual_count}")

    return validate_regex


_validate_subject_regex = _build_regex_validator(1, "one group in parentheses, around the subject")
_validate_parents_regex = _build_regex_validator(2, "two groups in parentheses, one around each parent")


@frozen
class DirectoryOptions:
    identity: Literal["file", "folder"] = "file"  # the name that identifies the subject
    pattern: str = field(default="", validator=_validate_subject_regex)  # extracts the subject ID
    prefix: str = ""


@frozen
class NamePatternOptions:
    pattern: str = field(default="", validator=_validate_subject_regex)
    morph_pattern: str = field(default="", validator=_validate_parents_regex)


@frozen
class ClassDirectoryOptions(NamePatternOptions):
    prefix: str = ""


@frozen
class ManifestOptions:
    prefix: str = ""


@frozen
class SmddOptions:
    part: Literal["both", "train", "eval"] = "both"


@frozen
class SyntheticOptions:
    people: int = field(default=40, validator=between(1))
    photos: int = field(default=2, validator=between(1))  # per subject
    first_person: int = field(default=0, validator=between(0))
    size: int = field(default=192, validator=between(64, 2048))
    morphs: int = field(default=0, validator=between(0))


@hookimpl
def grl_components() -> list[Component]:
    entries: list[tuple[str, str, str, type]] = [
        (
            "folder",
            "A directory of bona fide photos",
            f"{__name__}.directory:DirectoryDataset",
            DirectoryOptions,
        ),
        (
            "classes",
            "A directory for bona fide photos and one for morphs",
            f"{__name__}.class_directories:ClassDirectoryDataset",
            ClassDirectoryOptions,
        ),
        (
            "manifest",
            "A CSV file that lists photos and labels",
            f"{__name__}.manifest:ManifestDataset",
            ManifestOptions,
        ),
        ("frll", "FRLL-Morphs, of the London set's subjects", f"{__name__}.benchmarks:build_frll", NoOptions),
        ("feret", "FERET-Morphs", f"{__name__}.benchmarks:build_feret", NamePatternOptions),
        ("frgc", "FRGC-Morphs", f"{__name__}.benchmarks:build_frgc", NamePatternOptions),
        (
            "amsl",
            "The AMSL morphs, of the London set's subjects",
            f"{__name__}.benchmarks:build_amsl",
            NoOptions,
        ),
        (
            "smdd",
            "SMDD: synthetic subjects and their morphs",
            f"{__name__}.benchmarks:build_smdd",
            SmddOptions,
        ),
        ("mad22", "MAD22, of the London set's subjects", f"{__name__}.benchmarks:build_mad22", NoOptions),
        (
            "drawn",
            "Procedurally drawn faces, for demos and tests",
            f"{__name__}.synthetic:SyntheticDataset",
            SyntheticOptions,
        ),
    ]
    return [
        Component(Kind.DATASET, name, summary, factory, options)
        for name, summary, factory, options in entries
    ]
