"""Joins several score sources on their photos."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.scores.join_checks import check_photo_metadata, check_subject_ids
from grl_framework.evaluation.scores.path_matching import (
    MISSING_INDEX,
    build_path_keys,
    check_repeated_paths,
    find_path_indices,
)
from grl_framework.evaluation.scores.sources import ScoreSource, merge_metadata_columns
from grl_framework.evaluation.scores.string_columns import group_rows, is_blank_column
from grl_framework.evaluation.scores.table import TEST_DIGESTS_FILE, ScoreColumns
from grl_framework.metrics.roc import Array
from grl_framework.recipe.conditions import ORIGINAL_CONDITION

type _Partitions = Mapping[str, Mapping[str, Array]]  # row indices by test set, then condition


@frozen(eq=False)
class JoinedScores:
    """The photos of one test set and condition that every source in `scores` scored."""

    test_set: str
    condition: str
    columns: ScoreColumns
    scores: Mapping[int, Array]  # by source index
    excluded_count: int  # photos that only some of those sources list or could score


@frozen(eq=False)
class _RowMatcher:
    """Finds the rows of `source` that correspond to rows of `anchor`."""

    anchor: ScoreSource
    source: ScoreSource
    partitions: _Partitions  # of `source`
    keys: tuple[Array, Array] | None  # of the anchor's and the source's rows; None joins by row index
    rule: str  # how the keys were built, if not from equal paths

    def match_rows(self, anchor_rows: Array, test_set: str, condition: str) -> tuple[Array, int]:
        """Return the source's row for each of `anchor_rows` or MISSING_INDEX, and its unmatched row count."""
        anchor_columns, columns = self.anchor.columns, self.source.columns
        if self.keys is None:
            if self.source is not self.anchor:
                self._check_matches(anchor_rows, anchor_rows, is_complete=True)
            return anchor_rows, 0
        has_test_set, no_rows = test_set in self.partitions, anchor_rows[:0]
        test_sets = [self.partitions[test_set]] if has_test_set else self.partitions.values()
        candidates = np.concatenate([conditions.get(condition, no_rows) for conditions in test_sets])
        candidates_by_attack = group_rows(columns.matched_to, candidates)
        matches = np.full(len(anchor_columns.score), MISSING_INDEX)
        for attack, query_rows in group_rows(anchor_columns.matched_to, anchor_rows).items():
            rows = candidates_by_attack.get(attack, no_rows)
            indices = find_path_indices(self.keys[0][query_rows], self.keys[1][rows], columns.score[rows])
            matches[query_rows] = np.r_[rows, MISSING_INDEX][indices]
        matches = matches[anchor_rows]
        check_repeated_paths(anchor_columns.path[anchor_rows], matches, anchor_columns.score[anchor_rows])
        is_found = matches != MISSING_INDEX
        is_complete = bool(is_found.all()) and len(candidates) == len(matches)
        self._check_matches(anchor_rows[is_found], matches[is_found], is_complete)
        return matches, max(0, len(candidates) - int(is_found.sum())) if has_test_set else 0

    def _check_matches(self, anchor_rows: Array, rows: Array, is_complete: bool) -> None:
        """Raise `GrlError` for different photos. `is_complete`: neither source has unmatched rows."""
        anchor_columns = self.anchor.columns.take_rows(anchor_rows)
        columns = self.source.columns.take_rows(rows)
        check_photo_metadata(anchor_columns, columns)
        if self.rule:  # equal paths identify a photo, whichever scheme each source has for subject IDs
            check_subject_ids(anchor_columns, columns)
        # With the same photo list, labels and attacks, only the files' contents can change the digest.
        if (
            is_complete
            and anchor_columns.condition[0] == ORIGINAL_CONDITION
            and np.array_equal(anchor_columns.attack, columns.attack)
        ):
            anchor_digest = self.anchor.test_digests.get(anchor_columns.test_set[0])
            digest = self.source.test_digests.get(columns.test_set[0])
            if anchor_digest and digest and anchor_digest != digest:
                raise GrlError(
                    f"the photos of test set {anchor_columns.test_set[0]} have the same names but different "
                    f"contents, according to the runs' {TEST_DIGESTS_FILE}; evaluate both on the same photos"
                )


def join_score_sources(sources: Sequence[ScoreSource]) -> tuple[list[JoinedScores], list[str]]:
    """Return the joined scores of each test set and condition, and a warning for each inexact join.

    Sources become the anchor in descending order of their test set and condition counts. An anchor names each
    of its test sets that is not already joined to an earlier anchor.
    """
    partitions = [_partition_rows(source.columns) for source in sources]
    sizes = [(len(test_sets), sum(map(len, test_sets.values()))) for test_sets in partitions]
    is_joined = [np.zeros(len(source.columns.score), bool) for source in sources]
    joined: dict[tuple[str, str], JoinedScores] = {}
    warnings = []
    for anchor_index in sorted(range(len(sources)), key=sizes.__getitem__, reverse=True):
        anchor, anchor_partitions = sources[anchor_index], partitions[anchor_index]
        pending = [
            (test_set, condition, conditions[condition])
            for test_set, conditions in anchor_partitions.items()
            for condition in sorted(conditions, key=lambda name: name != ORIGINAL_CONDITION)
            if not is_joined[anchor_index][conditions[condition]].any()
        ]
        if not pending:
            continue
        matchers = [
            _build_row_matcher(anchor, anchor_partitions, source, source_partitions)
            for source, source_partitions in zip(sources, partitions, strict=True)
        ]
        for test_set, condition, rows in pending:
            matches = _match_sources(matchers, rows, test_set, condition)
            for index, (source_rows, _) in matches.items():
                is_joined[index][source_rows[source_rows != MISSING_INDEX]] = True
                if rule := matchers[index].rule:
                    warnings.append(f"{sources[index].path} is joined to {anchor.path} {rule}.")
            if matches:
                name = f"{test_set} ({anchor.path})" if (test_set, condition) in joined else test_set
                columns = anchor.columns.take_rows(rows)
                joined[name, condition] = _build_joined_scores(name, condition, columns, sources, matches)
    return list(joined.values()), list(dict.fromkeys(warnings))


def _partition_rows(columns: ScoreColumns) -> _Partitions:
    test_sets = group_rows(columns.test_set, columns.row_indices)
    return {name: group_rows(columns.condition, rows) for name, rows in test_sets.items()}


def _build_row_matcher(
    anchor: ScoreSource, anchor_partitions: _Partitions, source: ScoreSource, partitions: _Partitions
) -> _RowMatcher:
    if source is anchor:
        return _RowMatcher(anchor, source, partitions, None, "")
    if is_blank_column(anchor.columns.path) or is_blank_column(source.columns.path):
        if not np.array_equal(anchor.columns.is_morph, source.columns.is_morph):
            raise GrlError(
                f"{anchor.path} and {source.path} cannot be joined: without a `path` column in both, they "
                "must list the same photos in the same order, but their labels differ"
            )
        return _RowMatcher(anchor, source, partitions, None, "row by row, because one has no `path` column")
    try:
        anchor_keys, keys, rule = build_path_keys(anchor.columns.path, source.columns.path)
    except GrlError as error:
        raise GrlError(f"{anchor.path} and {source.path}: {error}") from error
    if len(anchor_partitions) == len(partitions) == 1:  # two single test sets are joined whatever their names
        partitions = dict.fromkeys(anchor_partitions, *partitions.values())
    return _RowMatcher(anchor, source, partitions, (anchor_keys, keys), rule)


def _match_sources(
    matchers: Sequence[_RowMatcher], anchor_rows: Array, test_set: str, condition: str
) -> dict[int, tuple[Array, int]]:
    """Return `match_rows` by source index, for the sources that scored both classes of these rows."""
    matches = {}
    for index, matcher in enumerate(matchers):
        try:
            rows, unmatched_count = matcher.match_rows(anchor_rows, test_set, condition)
        except GrlError as error:
            raise GrlError(f"{matcher.anchor.path} and {matcher.source.path}: {error}") from error
        has_score = ~np.isnan(_take_scores(matcher.source, rows))
        if len(np.unique(matcher.anchor.columns.is_morph[anchor_rows[has_score]])) == 2:
            matches[index] = rows, unmatched_count
    return matches


def _build_joined_scores(
    test_set: str,
    condition: str,
    anchor_columns: ScoreColumns,
    sources: Sequence[ScoreSource],
    matches: Mapping[int, tuple[Array, int]],
) -> JoinedScores:
    scores = {index: _take_scores(sources[index], rows) for index, (rows, _) in matches.items()}
    is_common = ~np.isnan(np.array(list(scores.values()))).any(axis=0)
    columns = anchor_columns.take_rows(np.flatnonzero(is_common))
    for index, (rows, _) in matches.items():
        columns = merge_metadata_columns(columns, sources[index].columns.take_rows(rows[is_common]))
    scores = {index: source_scores[is_common] for index, source_scores in scores.items()}
    excluded_count = int((~is_common).sum()) + max(count for _, count in matches.values())
    columns = evolve(columns, score=next(iter(scores.values())))
    return JoinedScores(test_set, condition, columns, scores, excluded_count)


def _take_scores(source: ScoreSource, rows: Array) -> Array:
    """Return NaN for MISSING_INDEX."""
    return np.where(rows == MISSING_INDEX, np.nan, source.columns.score[rows])
