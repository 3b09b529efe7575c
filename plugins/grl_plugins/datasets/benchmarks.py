"""The directory layouts of the public benchmarks."""

import re
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, frozen

from grl_framework.plugin import Context, Label, NoOptions, Sample
from grl_plugins.datasets import NamePatternOptions, SmddOptions
from grl_plugins.datasets.subject_ids import NamePattern
from grl_plugins.datasets.traversal import (
    build_missing_photos_error,
    build_unlabelled_error,
    get_directory_name,
    iterate_photos,
    list_subdirectories,
)

_COPY_SUFFIX_PATTERN = re.compile(r" ?\(\d+\)$")


@frozen
class BenchmarkDataset:
    """A dataset described by regular expressions. Those for directories match a whole lower-case name."""

    layout: str
    bona_fide_directories: str
    morph_directories: str  # its group, if any, is the attack name
    subject: NamePattern
    parents: NamePattern
    inner_directory: str = ""  # the parent of the class directories, if their names are not distinctive
    attack: str = ""
    release_directories: str = ""  # optional level between the root and the class directories
    skipped_directories: str = ""
    bona_fide_advice: str = ""
    parent_photos: str = ""  # its two groups plus `session_suffix` are prefixes of the parents' file names
    session_suffix: str = ""

    def recognises(self, path: Path) -> bool:
        root = self._find_root(path)
        if self.inner_directory and get_directory_name(root).lower() != self.inner_directory:
            return False
        names = [directory.name.lower() for directory in list_subdirectories(root)]
        return any(
            self._parse_class_directory(name) or re.fullmatch(self.release_directories, name)
            for name in names
        )

    def samples(self, path: Path) -> list[Sample]:
        root = self._find_root(path)
        samples = list(self._iterate_samples(root))
        labels = {sample.label for sample in samples}
        if Label.BONA_FIDE not in labels:
            raise build_missing_photos_error(
                root, f"holds no bona fide photos{self.bona_fide_advice}", self.layout
            )
        if Label.MORPH not in labels:
            raise build_missing_photos_error(root, "holds no morphs", self.layout)
        return samples

    def override_patterns(self, patterns: NamePatternOptions) -> "BenchmarkDataset":
        """Return a copy that uses the non-empty patterns of `patterns`."""

        def choose_pattern(regex: str, default: NamePattern) -> NamePattern:
            return NamePattern(regex, default.prefix) if regex else default

        subject = choose_pattern(patterns.pattern, self.subject)
        return evolve(self, subject=subject, parents=choose_pattern(patterns.morph_pattern, self.parents))

    def _find_root(self, path: Path) -> Path:
        return next(
            (
                directory
                for directory in list_subdirectories(path)
                if directory.name.lower() == self.inner_directory
            ),
            path,
        )

    def _parse_class_directory(self, directory: str) -> tuple[Label, str] | None:
        if re.fullmatch(self.bona_fide_directories, directory.lower()):
            return Label.BONA_FIDE, ""
        if match := re.fullmatch(self.morph_directories, directory.lower()):
            return Label.MORPH, self.attack or match[1]
        return None

    def _iterate_samples(self, root: Path) -> Iterator[Sample]:
        originals: dict[tuple[str, ...], tuple[Path, tuple[str, ...]]] = {}
        for photo_path, directory_names in iterate_photos(root, self.layout):
            stem = _COPY_SUFFIX_PATTERN.sub("", photo_path.stem)
            key = (*directory_names, stem, photo_path.suffix)
            if stem == photo_path.stem or key not in originals:  # use a copy only if the original is missing
                originals[key] = photo_path, directory_names
        for photo_path, directory_names in originals.values():
            if directory_names and re.fullmatch(self.release_directories, directory_names[0].lower()):
                directory_names = directory_names[1:]
            if directory_names and re.fullmatch(self.skipped_directories, directory_names[0].lower()):
                continue
            parsed_class = self._parse_class_directory(directory_names[0]) if directory_names else None
            if parsed_class is None:
                raise build_unlabelled_error(photo_path, directory_names, self.layout)
            label, attack = parsed_class
            pattern = self.parents if label == Label.MORPH else self.subject
            stem = _COPY_SUFFIX_PATTERN.sub("", photo_path.stem)
            subject, subject2, *_ = *pattern.parse_subject_ids(stem, photo_path), "", ""
            parent_match = re.search(self.parent_photos, photo_path.stem) if label == Label.MORPH else None
            parent_names = (
                [name + self.session_suffix for name in parent_match.groups()] if parent_match else []
            )
            extras = tuple(zip(("parent", "parent2"), parent_names, strict=False))
            yield Sample(photo_path, label, attack, subject, subject2, extras=extras)


def _build_default_pattern(regex: str, population: str) -> NamePattern:
    return NamePattern(regex, population, required=False)


_LONDON_SUBJECT = _build_default_pattern(r"^(\d{3})_\d\d(?!\d)", "london")

FRLL = BenchmarkDataset(
    layout="facelab_london/raw/{neutral,smiling}/001_03.jpg and facelab_london/morph_<tool>/001_002.jpg",
    inner_directory="facelab_london",
    bona_fide_directories="raw",
    morph_directories="morph_(.+)",
    subject=_LONDON_SUBJECT,
    parents=_build_default_pattern(r"^(\d{3})_(\d{3})(?!\d)", "london"),
    parent_photos=r"^(\d{3})_(\d{3})(?!\d)",
    session_suffix="_03",  # the neutral photos
    bona_fide_advice=" (grl data fetch frll downloads them)",
)
FERET = BenchmarkDataset(
    layout="feret/raw/*.jpg and feret/morph_<tool>/*.jpg",
    inner_directory="feret",
    bona_fide_directories="raw",
    morph_directories="morph_(.+)",
    subject=_build_default_pattern("", "feret"),
    parents=_build_default_pattern("", "feret"),
)
FRGC = BenchmarkDataset(
    layout="frgc/raw/04927d04.jpg and frgc/morph_<tool>/*.jpg",
    inner_directory="frgc",
    bona_fide_directories="raw",
    morph_directories="morph_(.+)",
    subject=_build_default_pattern(r"^(\d{5})d\d", "frgc"),
    parents=_build_default_pattern(r"(?<!\d)(\d{5})d\d+\D+(\d{5})d\d", "frgc"),
    parent_photos=r"(\d{5}d\d+)\D+(\d{5}d\d+)",
)
AMSL = BenchmarkDataset(
    layout="londondb_genuine_*/096_03_q59.jpg and londondb_morph_*/011_03_086_03_*.jpg",
    bona_fide_directories="londondb_genuine_.+",
    morph_directories="londondb_morph_.+",
    attack="amsl",
    subject=_LONDON_SUBJECT,
    parents=_build_default_pattern(r"^(\d{3})_\d\d_(\d{3})_", "london"),
    parent_photos=r"^(\d{3}_\d\d)_(\d{3}_\d\d)",
)
SMDD = BenchmarkDataset(
    layout="os25k_bf_{t,e}/img000001.png and m15k_{t,e}/morphed_img000184_img282038.png",
    bona_fide_directories="os25k_bf_[te]",
    morph_directories="m15k_[te]",
    release_directories="smdd_release_(train|evaluation)",
    skipped_directories=".+_crop224|os25k_m_[te]",  # cropped copies, and the photos that were morphed
    attack="smdd",
    subject=_build_default_pattern(r"^img(\d+)", "smdd"),
    parents=_build_default_pattern(r"img(\d+)_img(\d+)", "smdd"),
)
MAD22 = BenchmarkDataset(
    layout="original_sorted/BonaFide/001_03.jpg and "
    "original_sorted/{OpenCV,FaceMorpher,MIPGAN_I,MIPGAN_II,Webmorph,MorDIFF}/001_08-vs-010_08.jpg",
    inner_directory="original_sorted",
    bona_fide_directories="bonafide",
    morph_directories="(opencv|facemorpher|mipgan_ii?|webmorph|mordiff)",
    subject=_LONDON_SUBJECT,
    parents=_build_default_pattern(r"(?<!\d)(\d{3})_\d\d\D+(\d{3})_\d\d", "london"),
    parent_photos=r"(?<!\d)(\d{3}_\d\d)\D+(\d{3}_\d\d)",
)
BENCHMARKS = (FRLL, FERET, FRGC, AMSL, SMDD, MAD22)


def build_frll(options: NoOptions, context: Context) -> BenchmarkDataset:
    return FRLL


def build_feret(options: NamePatternOptions, context: Context) -> BenchmarkDataset:
    return FERET.override_patterns(options)


def build_frgc(options: NamePatternOptions, context: Context) -> BenchmarkDataset:
    return FRGC.override_patterns(options)


def build_amsl(options: NoOptions, context: Context) -> BenchmarkDataset:
    return AMSL


def build_smdd(options: SmddOptions, context: Context) -> BenchmarkDataset:
    other_part = {"both": "", "train": "|.+_e", "eval": "|.+_t"}[options.part]
    return evolve(SMDD, skipped_directories=SMDD.skipped_directories + other_part)


def build_mad22(options: NoOptions, context: Context) -> BenchmarkDataset:
    return MAD22
