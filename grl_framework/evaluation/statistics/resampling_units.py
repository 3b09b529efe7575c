"""Assigns each row to the units that intervals treat as independent: subjects, or else photos."""

import numpy as np
from attrs import frozen

from grl_framework.evaluation.scores.string_columns import (
    factorise_column,
    group_rows,
    is_blank_column,
    take_rows,
)
from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.metrics.roc import Array

NO_UNIT = -1


@frozen(eq=False)
class ResamplingUnits:
    """A unit is a subject, or a photo whose subject is unknown."""

    first: Array  # each row's unit index
    second: Array  # the index of a morph's other parent, which is the higher one, or NO_UNIT
    stratum_sizes: list[int]  # consecutive ranges of unit indices, which are resampled separately

    def find_unique_pairs(self) -> tuple[Array, Array, Array]:
        """Return `first` and `second` of each distinct (first, second), and each row's index among those."""
        base = sum(self.stratum_sizes) + 1
        codes, pair_indices = np.unique(self.first * base + self.second + 1, return_inverse=True)
        return codes // base, codes % base - 1, pair_indices

    def count_independent_samples(self) -> int:
        """Return the sample count if the errors of rows that share a unit are fully correlated."""
        return min(sum(self.stratum_sizes), len(self.find_unique_pairs()[0]))

    def merge_into_blocks(self, max_block_count: int, rng: np.random.Generator) -> "ResamplingUnits":
        """Return the units with each stratum merged at random into at most `max_block_count` blocks."""
        block_counts = [min(size, max_block_count) for size in self.stratum_sizes]
        stratum_blocks = [
            start + rng.permutation(size) % max_block_count
            for size, start in zip(self.stratum_sizes, np.cumsum([0, *block_counts]), strict=False)
        ]
        blocks = np.concatenate([*stratum_blocks, [NO_UNIT]])
        return ResamplingUnits(*_sort_unit_pairs(blocks[self.first], blocks[self.second]), block_counts)


def build_resampling_units(columns: ScoreColumns, rows: Array) -> ResamplingUnits:
    """Return the units of the row indices `rows`. Photos without a subject are stratified by attack."""
    encoded = [factorise_column(take_rows(column, rows)) for column in (columns.subject, columns.subject2)]
    subject_ids = sorted({name for names, _ in encoded for name in names} - {""})
    unit_indices = {"": NO_UNIT} | {subject_id: index for index, subject_id in enumerate(subject_ids)}
    first, second = _sort_unit_pairs(
        *(np.array([unit_indices[name] for name in names])[codes] for names, codes in encoded)
    )
    stratum_sizes = [len(subject_ids)] if subject_ids else []
    is_unknown, is_morph = first == NO_UNIT, columns.is_morph[rows]
    attacks = group_rows(take_rows(columns.attack, rows), np.flatnonzero(is_unknown & is_morph))
    for members in (np.flatnonzero(is_unknown & ~is_morph), *(attacks[name] for name in sorted(attacks))):
        if len(members):
            photo_indices = _assign_photo_indices(columns, rows[members])
            first[members] = sum(stratum_sizes) + photo_indices
            stratum_sizes.append(int(photo_indices.max()) + 1)
    return ResamplingUnits(first, second, stratum_sizes)


def get_resampling_unit(columns: ScoreColumns, rows: Array) -> str:
    """Return "people", "photos" or "people and photos", by how many scored `rows` have a subject."""
    scored_rows = rows[~np.isnan(columns.score[rows])]
    has_subject = (columns.subject[scored_rows] != "") | (columns.subject2[scored_rows] != "")
    return "people" if has_subject.all() else "people and photos" if has_subject.any() else "photos"


def _sort_unit_pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Return (lower, higher) for two distinct units, and (unit, NO_UNIT) otherwise."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    is_single = (low == NO_UNIT) | (low == high)
    return np.where(is_single, high, low), np.where(is_single, NO_UNIT, high)


def _assign_photo_indices(columns: ScoreColumns, rows: Array) -> Array:
    """The matched condition repeats each bona fide photo, and the copies get one index."""
    if is_blank_column(take_rows(columns.matched_to, rows)):
        return np.arange(len(rows))
    is_copy = (columns.matched_to[rows] != "") & (columns.path[rows] != "")
    return factorise_column(np.where(is_copy, columns.path[rows], rows.astype(object)))[1]
