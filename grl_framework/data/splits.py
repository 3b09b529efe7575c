"""Splits data by subject. A morph belongs to both of its parents."""

import hashlib
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from attrs import frozen

from grl_framework.data.index import DatasetIndex
from grl_framework.errors import GrlError
from grl_framework.plugin import Label, Sample
from grl_framework.recipe.schema import DataConfig

GENERATED_ATTACK = "generated"  # the attack name of a face that has no parents
_MAX_DROPPED_FRACTION = 0.1  # of the training photos, for lacking subject IDs

type _Datasets = Mapping[str, list[Sample]]


class _Partition(Enum):
    TRAIN = auto()
    VALIDATION = auto()
    HELD_OUT = auto()


@frozen
class DataSplit:
    """The samples of every split, by dataset name."""

    train: _Datasets
    validation: _Datasets
    test: _Datasets
    cross_split_morph_count: int  # morphs dropped because their parents are in different splits
    unidentified_test_count: int  # test photos dropped because they may show training subjects
    unidentified_training_count: int = 0  # training photos dropped because they may show validation subjects


class IdentityGroups:
    """A union-find of subjects who share a `Sample.group`, directly or transitively.

    The root of a set is its smallest name, because the root's name determines the split.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._parents: dict[str, str] = {}
        for sample in samples:
            for subject_id in sample.subject_ids if sample.group else ():
                roots = self._find_root(f"person {subject_id}"), self._find_root(f"group {sample.group}")
                self._parents[max(roots)] = min(roots)

    def get_groups(self, sample: Sample) -> set[str]:
        """Return the roots of the sample's subjects and group; empty if it has neither."""
        names = [f"person {subject_id}" for subject_id in sample.subject_ids]
        return {self._find_root(name) for name in names + ([f"group {sample.group}"] if sample.group else [])}

    def collect_groups(self, samples: Iterable[Sample]) -> set[str]:
        """Return the union of the groups of `samples`."""
        return {group for sample in samples for group in self.get_groups(sample)}

    def _find_root(self, name: str) -> str:
        while (parent := self._parents.get(name, name)) != name:
            self._parents[name] = name = self._parents.get(parent, parent)
        return name


def flatten_samples(datasets: _Datasets) -> list[Sample]:
    """Concatenate the samples of all datasets, in order."""
    return [sample for samples in datasets.values() for sample in samples]


def is_identified(sample: Sample) -> bool:
    """Return whether every subject of the photo is known. A group covers all its subjects."""
    if sample.group or (sample.label == Label.MORPH and sample.attack == GENERATED_ATTACK):
        return True
    return len(sample.subject_ids) == (2 if sample.label == Label.MORPH else 1)


def list_unidentified_samples(datasets: _Datasets) -> list[Sample]:
    """Return the samples that may show any subject, and so cannot be trained on beside a validation split.

    A morph without parent IDs counts as a generated face, unless its dataset has bona fide photos and names
    no morph's parents, as class directories without `morph_pattern` do.
    """
    unidentified = []
    for samples in datasets.values():
        morphs = [sample for sample in samples if sample.label == Label.MORPH]
        omits_parents = len(morphs) < len(samples) and not any(morph.subject_ids for morph in morphs)
        unidentified += [
            sample
            for sample in samples
            if not is_identified(sample)
            and (sample.label == Label.BONA_FIDE or sample.subject_ids or omits_parents)
        ]
    return unidentified


def split_by_identity(dataset_index: DatasetIndex, data: DataConfig) -> DataSplit:
    """Split the datasets. The result depends on the subject IDs and `data.split_seed`, not on the run's seed.

    Unidentified training photos are dropped if they are few. Otherwise there is no validation split.
    """
    training_samples = flatten_samples(dataset_index.train)
    if data.held_out:
        _check_all_identified(training_samples)
    unidentified = set(list_unidentified_samples(dataset_index.train))
    can_validate = len(unidentified) <= max(1, _MAX_DROPPED_FRACTION * len(training_samples))
    groups = IdentityGroups(training_samples + flatten_samples(dataset_index.test))
    partition_by_group = _assign_partitions(
        groups.collect_groups(training_samples), data, data.validation if can_validate else 0
    )
    dropped_samples = unidentified if _Partition.VALIDATION in partition_by_group.values() else set()
    cross_split_paths = set()  # a morph may be listed for both training and testing

    def select_samples(samples: list[Sample], partition: _Partition, default: _Partition) -> list[Sample]:
        selected = []
        for sample in samples:
            partitions = {partition_by_group.get(group, default) for group in groups.get_groups(sample)}
            if len(partitions) > 1:
                cross_split_paths.add(sample.path)
            elif partition in (partitions or {default}):
                selected.append(sample)
        return selected

    train, validation, test = {}, {}, dict(dataset_index.test)
    for name, samples in dataset_index.train.items():
        remaining = [sample for sample in samples if sample not in dropped_samples]
        train[name] = select_samples(remaining, _Partition.TRAIN, default=_Partition.TRAIN)
        validation[name] = select_samples(remaining, _Partition.VALIDATION, default=_Partition.TRAIN)
    unidentified_test_count = 0
    for name, samples in dataset_index.test.items():
        if data.test[name].held_out:
            identified = list(filter(is_identified, samples))
            unidentified_test_count += len(samples) - len(identified)
            test[name] = select_samples(identified, _Partition.HELD_OUT, default=_Partition.HELD_OUT)
    return DataSplit(
        train, validation, test, len(cross_split_paths), unidentified_test_count, len(dropped_samples)
    )


def _check_all_identified(samples: list[Sample]) -> None:
    if unidentified := [sample for sample in samples if not is_identified(sample)]:
        raise GrlError(
            f"data.held_out requires the subject IDs of every training photo, and {len(unidentified)} lack "
            f"them, such as {unidentified[0].path}; set the dataset's pattern or use a manifest, and give "
            f"generated faces the attack {GENERATED_ATTACK!r}"
        )


def _assign_partitions(
    groups: set[str], data: DataConfig, validation_fraction: float
) -> dict[str, _Partition]:
    order = sorted(groups, key=lambda name: hashlib.sha256(repr((data.split_seed, name)).encode()).digest())
    partitions = (
        [_Partition.HELD_OUT] * round(len(order) * data.held_out)
        + [_Partition.VALIDATION] * round(len(order) * validation_fraction)
        + [_Partition.TRAIN] * len(order)
    )
    return dict(zip(order, partitions, strict=False))
