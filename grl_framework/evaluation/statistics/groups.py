"""Error rates per group of photos, such as an age group, at one threshold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from grl_framework.errors import GrlError, suggest_name
from grl_framework.evaluation.scores.string_columns import factorise_column, group_rows
from grl_framework.evaluation.scores.table import ScoreColumns, get_extra_columns, normalise_column_name
from grl_framework.evaluation.statistics.intervals import Interval, compute_exact_interval
from grl_framework.evaluation.statistics.resampling_units import NO_UNIT, build_resampling_units
from grl_framework.faces.skin_tone import SKIN_TONE_COLUMN, SKIN_TONE_NOT_MEASURED, SKIN_TONES
from grl_framework.fileio.csv_header import normalise_identifier
from grl_framework.fileio.text import casefold_text
from grl_framework.metrics.detection import compute_metrics
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import AnyThreshold, UncalibratedThreshold
from grl_framework.plugin.samples import Sample
from grl_framework.recipe.conditions import ORIGINAL_CONDITION

MAX_GROUP_COUNT = 200
UNSTATED_GROUP = "(not stated)"


@frozen
class GroupErrorRate:
    """An error count among correlated samples."""

    error_count: int
    sample_count: int
    effective_sample_count: float  # the number of independent samples that would give the same variance
    min_sample_count: int  # the number of independent samples if each subject's errors are fully correlated

    @property
    def value(self) -> float:
        return self.error_count / self.sample_count

    def compute_interval(self, alpha: float = 0.05) -> Interval:
        """Return the Clopper–Pearson interval on `effective_sample_count`, at the level 1 − `alpha`.

        A few errors do not estimate the correlation, so the upper bound is at least that of no errors in
        `min_sample_count` samples, and the lower bound at most that of only errors.
        """
        low, high = compute_exact_interval(self.value, self.effective_sample_count, alpha)
        margin = compute_exact_interval(0, self.min_sample_count, alpha)[1]
        return min(low, 1 - margin), max(high, margin)


@frozen
class GroupResult:
    """The error rates of one group."""

    rates: Mapping[str, GroupErrorRate]  # "bpcer" and "apcer", if the group has scored photos of that class
    unscored_count: int

    def to_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {"scored": {}, "unscored": self.unscored_count}
        for name, label in (("bpcer", "bona_fide"), ("apcer", "morph")):
            rate = self.rates.get(name)
            record |= {name: rate and rate.value, f"{name}_interval": rate and rate.compute_interval()}
            record["scored"][label] = rate.sample_count if rate else 0
        return record


@frozen
class DisparityRatio:
    """The highest group's rate divided by the lowest. None is infinity. Field names are JSON keys."""

    worst: str
    best: str
    value: float | None
    low: float
    high: float | None


@frozen
class GroupBreakdown:
    """The groups of one test set by one column."""

    test_set: str
    column: str
    threshold: AnyThreshold
    groups: Mapping[str, GroupResult]

    def compute_worst_ratio(self, kind: str) -> DisparityRatio | None:
        """Return the ratio of `kind` ("bpcer" or "apcer") with Bonferroni bounds, or None for one group."""
        rates = {
            name: group.rates[kind]
            for name, group in self.groups.items()
            if kind in group.rates and name not in (UNSTATED_GROUP, SKIN_TONE_NOT_MEASURED)
        }
        if len(rates) < 2:
            return None
        best, *_, worst = sorted(rates, key=lambda name: rates[name].value)
        max_rate, min_rate = rates[worst].value, rates[best].value
        lows, highs = zip(*(rate.compute_interval(0.05 / len(rates)) for rate in rates.values()), strict=True)
        return DisparityRatio(
            worst=worst,
            best=best,
            value=max_rate / min_rate if min_rate else None if max_rate else 1.0,
            low=max(1.0, max(lows) / min(highs)),
            high=max(highs) / min(lows) if min(lows) else None,
        )

    def to_json(self) -> dict[str, Any]:
        ratios = {kind: self.compute_worst_ratio(kind) for kind in ("bpcer", "apcer")}
        return {
            "test_set": self.test_set,
            "column": self.column,
            "threshold": asdict(self.threshold),
            "groups": {name: group.to_json() for name, group in self.groups.items()},
            "worst_ratio": {kind: ratio and asdict(ratio) for kind, ratio in ratios.items()},
        }


def check_group_columns(
    samples: Iterable[Sample], group_by: Sequence[str], added_columns: Iterable[str] = ()
) -> None:
    """Raise `GrlError` unless each name in `group_by` is a column of `samples` or in `added_columns`."""
    valid_names = {"attack", *added_columns}.union(*map(get_extra_columns, samples))
    for column in group_by:
        _resolve_column(column, valid_names)


def compute_group_breakdowns(
    columns: ScoreColumns, column: str, threshold: AnyThreshold | None
) -> Iterator[GroupBreakdown]:
    """Yield a breakdown of each test set's original photos by `column`.

    Without `threshold`, each test set uses the threshold at its pooled D-EER.
    """
    columns_by_name = {"attack": columns.attack, **columns.extras}
    column = _resolve_column(column, columns_by_name)
    group_names = _normalise_group_names(columns_by_name[column], column)
    conditions = group_rows(columns.condition, columns.row_indices)
    original_rows = conditions.get(ORIGINAL_CONDITION, next(iter(conditions.values()), np.arange(0)))
    has_score = ~np.isnan(columns.score)
    for test_set, rows in group_rows(columns.test_set, original_rows).items():
        set_threshold = threshold or _compute_eer_threshold(columns, rows[has_score[rows]])
        if set_threshold is None:
            continue
        groups = {}
        for name, members in group_rows(group_names, rows).items():
            scored_rows = members[has_score[members]]
            is_morph = columns.is_morph[scored_rows]
            rates = {
                kind: _compute_group_error_rate(columns, class_rows, set_threshold.value)
                for kind, class_rows in (("bpcer", scored_rows[~is_morph]), ("apcer", scored_rows[is_morph]))
                if len(class_rows)
            }
            groups[name] = GroupResult(rates, len(members) - len(scored_rows))
        if is_measured_skin_tone(column, groups):
            names = sorted(groups, key=SKIN_TONES.index)
        else:
            names = sorted(groups, key=lambda name: (name == UNSTATED_GROUP, casefold_text(name)))
        yield GroupBreakdown(test_set, column, set_threshold, {name: groups[name] for name in names})


def is_measured_skin_tone(column: str, group_names: Iterable[str]) -> bool:
    """Return whether the groups are those of `classify_skin_tone`, and not a manifest's own categories."""
    return column == SKIN_TONE_COLUMN and set(group_names) <= set(SKIN_TONES)


def _resolve_column(column: str, valid_names: Iterable[str]) -> str:
    aliases = {normalise_column_name(name): name for name in valid_names}
    aliases |= {name: name for name in valid_names}
    for alias in (column, normalise_column_name(column), normalise_column_name(f"manifest_{column}")):
        if alias in aliases:
            return aliases[alias]
    raise GrlError(f"--by {column}: these photos have no such column; {suggest_name(column, valid_names)}")


def _normalise_group_names(cells: Array, column: str) -> Array:
    """Replace each cell by the first spelling that differs from it only in letter case."""
    distinct_cells, codes = factorise_column(cells)
    first_spellings: dict[str, str] = {}
    names = [
        first_spellings.setdefault(casefold_text(cell), cell) or UNSTATED_GROUP
        for cell in map(normalise_identifier, distinct_cells)
    ]
    if len(first_spellings) > MAX_GROUP_COUNT:
        raise GrlError(
            f"--by {column}: {len(first_spellings)} distinct values; expected at most {MAX_GROUP_COUNT}"
        )
    return np.asarray(np.array(names, object)[codes])


def _compute_eer_threshold(columns: ScoreColumns, rows: Array) -> UncalibratedThreshold | None:
    scores, is_morph = columns.score[rows], columns.is_morph[rows]
    if is_morph.all() or not is_morph.any():
        return None
    eer = compute_metrics(scores[~is_morph], scores[is_morph]).eer
    value = np.quantile(scores[~is_morph], 1 - eer, method="inverted_cdf")
    return UncalibratedThreshold(float(value), "at the D-EER of all groups together, as none was set")


def _compute_group_error_rate(columns: ScoreColumns, rows: Array, threshold: float) -> GroupErrorRate:
    """Estimate the effective sample count from the variance clustered by subject."""
    is_error = (columns.score[rows] > threshold) != columns.is_morph[rows]
    rate = is_error.mean()
    units = build_resampling_units(columns, rows)
    first, second, pair_indices = units.find_unique_pairs()
    min_count = units.count_independent_samples()
    if rate in (0, 1) or len(first) == 1:  # the correlation cannot be estimated, so assume that it is 1
        return GroupErrorRate(int(is_error.sum()), len(rows), float(min_count), min_count)
    residuals, is_pair = np.bincount(pair_indices, is_error - rate), second != NO_UNIT
    subject_residuals = np.bincount(np.r_[first, second[is_pair]], np.r_[residuals, residuals[is_pair]])
    # A parent pair's residual is in the sums of both subjects, so its square is subtracted once.
    variance = ((subject_residuals**2).sum() - (residuals[is_pair] ** 2).sum()) / len(rows) ** 2
    effective_count = rate * (1 - rate) / max(variance, rate * (1 - rate) / len(rows))
    return GroupErrorRate(int(is_error.sum()), len(rows), float(effective_count), min_count)
