"""Splits and audits a recipe's data. Does not import torch."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from attrs import evolve, frozen

from grl_framework.data.audit.checks import CheckResult, CheckStatus, audit_split
from grl_framework.data.audit.face_matches import FaceIndex, build_face_index
from grl_framework.data.audit.fingerprints import (
    Fingerprints,
    build_photo_set,
    compute_fingerprints,
    find_known_photos,
)
from grl_framework.data.audit.source_digests import get_source_digest
from grl_framework.data.index import DatasetIndex
from grl_framework.data.splits import DataSplit, IdentityGroups, flatten_samples, split_by_identity
from grl_framework.errors import GrlError
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.duplicates import PhotoSet
from grl_framework.plugin import Sample
from grl_framework.plugin.interfaces import Recogniser
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe


@frozen
class AuditedSplit:
    """A data split with the fingerprints of its photos and the results of the audit."""

    split: DataSplit
    style_paths: list[Path]
    fingerprints: Fingerprints
    check_results: list[CheckResult]

    def raise_on_leaks(self) -> None:
        """Raise `GrlError` with every failed check."""
        if failures := [str(result) for result in self.check_results if result.status == CheckStatus.FAILED]:
            raise GrlError("\n".join(["the audit found a leak:", *failures]))

    def build_training_photo_set(self) -> PhotoSet:
        """Return the training and style photos, as a detector stores them."""
        return build_photo_set(self.fingerprints, self._list_training_paths())

    def find_known_test_photos(self, photo_set: PhotoSet) -> list[Path]:
        """Return the test photos that are in `photo_set`."""
        test_paths = (sample.path for sample in flatten_samples(self.split.test))
        return find_known_photos(self.fingerprints, photo_set, test_paths)

    def compute_training_digest(self) -> str:
        """Return a SHA-256 of the training files' contents, order and labels, but not of their paths."""
        samples = flatten_samples(self.split.train)
        file_digests = [
            self.fingerprints[path].identity.digest
            for path in self._list_training_paths()
            if path in self.fingerprints
        ]
        labels = bytes(sample.label for sample in samples)
        return hashlib.sha256(b"".join([*file_digests, *map(get_source_digest, samples), labels])).hexdigest()

    def _list_training_paths(self) -> list[Path]:
        return [sample.path for sample in flatten_samples(self.split.train)] + self.style_paths


def split_and_audit(
    recipe: Recipe,
    dataset_index: DatasetIndex,
    face_cache: FaceCache,
    get_recogniser: Callable[[], Recogniser],
    progress: Progress,
) -> AuditedSplit:
    """Split the data by subject and run every check. A failed check does not raise.

    `get_recogniser` is called only for non-synthetic data. If it raises `GrlError`, faces are "not checked".
    """
    split = split_by_identity(dataset_index, recipe.data)
    style_step = max(1, len(dataset_index.style_paths) // recipe.style.count)
    style_paths = dataset_index.style_paths[::style_step][: recipe.style.count]
    samples = flatten_samples(split.train) + flatten_samples(split.validation) + flatten_samples(split.test)
    fingerprints = compute_fingerprints([*samples, *style_paths], face_cache, progress)
    results: list[CheckResult] = []
    face_index = None
    if real_samples := _list_non_synthetic_samples(recipe, split):
        try:
            face_index = build_face_index(real_samples, get_recogniser(), face_cache, progress)
        except GrlError as error:
            detail = f"Without a recogniser, one subject under two IDs is not detected: {error}"
            results = [CheckResult("Faces", CheckStatus.NOT_CHECKED, detail)]
        else:
            split, results = _drop_leaked_validation_subjects(split, face_index)
    results += audit_split(split, fingerprints, style_paths, face_index)
    return AuditedSplit(split, style_paths, fingerprints, results)


def _list_non_synthetic_samples(recipe: Recipe, split: DataSplit) -> list[Sample]:
    """A dataset without a path generates its photos, so its subject IDs are reliable."""
    partitions = (
        (split.train, recipe.data.train),
        (split.validation, recipe.data.train),
        (split.test, recipe.data.test),
    )
    return [
        sample
        for datasets, configs in partitions
        for name, samples in datasets.items()
        if configs[name].path
        for sample in samples
    ]


def _drop_leaked_validation_subjects(
    split: DataSplit, face_index: FaceIndex
) -> tuple[DataSplit, list[CheckResult]]:
    """Remove validation subjects who probably match a training subject. The user did not choose them."""
    validation_samples = flatten_samples(split.validation)
    all_matches = face_index.find_matches(flatten_samples(split.train), validation_samples)
    matches = [match for match in all_matches if match.is_probable]
    if not matches:
        return split, []
    groups = IdentityGroups(validation_samples)
    leaked_groups = {group for match in matches for group in groups.get_groups(match.second)}
    validation = {
        name: [sample for sample in samples if not groups.get_groups(sample) & leaked_groups]
        for name, samples in split.validation.items()
    }
    dropped_count = len(validation_samples) - len(flatten_samples(validation))
    detail = f"{dropped_count} probably show a training subject under another ID, such as {matches[0]}."
    result = CheckResult("Validation photos", CheckStatus.DROPPED, detail)
    return evolve(split, validation=validation), [result]
