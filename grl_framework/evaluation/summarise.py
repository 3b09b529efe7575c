"""Computes the results per test set, condition and attack from scores."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve

from grl_framework.errors import GrlError
from grl_framework.evaluation.results import AttackResult, ConditionResult, DetectorInfo, EvaluationResults
from grl_framework.evaluation.scores.string_columns import group_rows
from grl_framework.evaluation.scores.table import ScoreColumns, ScoredPhoto
from grl_framework.evaluation.statistics.bootstrap import REPLICATE_COUNT, bootstrap_metrics
from grl_framework.evaluation.statistics.groups import compute_group_breakdowns
from grl_framework.evaluation.statistics.intervals import compute_mean_interval
from grl_framework.evaluation.statistics.resampling_units import get_resampling_unit
from grl_framework.metrics.detection import DetectionMetrics, compute_metrics
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.metrics.roc import Array
from grl_framework.metrics.threshold import AnyThreshold
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION


class MissingClassError(GrlError):
    """The rows have no scored bona fide photo or no scored morph."""


def summarise_scores(
    rows: Sequence[ScoredPhoto],
    threshold: AnyThreshold | None,
    not_evaluated: Mapping[str, str],
    detector_info: DetectorInfo | None = None,
    group_by: Sequence[str] = (),
) -> EvaluationResults:
    """Return `summarise_columns` of `rows`. `not_evaluated` maps unavailable test sets to the reason."""
    results = summarise_columns(ScoreColumns.from_rows(rows), threshold, group_by=group_by if rows else ())
    return evolve(
        results, not_evaluated={**not_evaluated, **results.not_evaluated}, detector_info=detector_info
    )


def summarise_columns(
    columns: ScoreColumns,
    threshold: AnyThreshold | None,
    replicate_count: int = REPLICATE_COUNT,
    group_by: Sequence[str] = (),
) -> EvaluationResults:
    """Return the results, with error rates per group for each column in `group_by`.

    A `replicate_count` of 0 omits the bootstrap intervals.
    """
    test_sets: dict[str, dict[str, ConditionResult]] = {}
    not_evaluated = {}
    for name, set_rows in group_rows(columns.test_set, columns.row_indices).items():
        rows_by_condition = group_rows(columns.condition, set_rows)
        for condition in sorted(rows_by_condition, key=lambda condition: condition != ORIGINAL_CONDITION):
            rows, is_matched = rows_by_condition[condition], condition == MATCHED_CONDITION
            try:
                result = _summarise_condition(columns, rows, is_matched, threshold, replicate_count)
            except MissingClassError as error:
                if condition == ORIGINAL_CONDITION:
                    not_evaluated[name] = str(error)
                    break
                not_evaluated[f"{name} ({condition})"] = str(error)
            else:
                test_sets.setdefault(name, {})[condition] = result
    groups = [
        breakdown
        for column in dict.fromkeys(group_by)
        for breakdown in compute_group_breakdowns(columns, column, threshold)
    ]
    return EvaluationResults(test_sets, not_evaluated, threshold, groups=groups)


def check_scored_classes(columns: ScoreColumns, rows: Array) -> None:
    """Raise `MissingClassError` unless the row indices `rows` include a scored photo of each class."""
    reasons = []
    for is_morph, class_name in ((False, "bona fide photo"), (True, "morph")):
        class_rows = rows[columns.is_morph[rows] == is_morph]
        if not len(class_rows):
            reasons.append(f"no {class_name}s")
        elif np.isnan(columns.score[class_rows]).all():
            status_counts = Counter(columns.status[class_rows])
            counts = ", ".join(f"{count} {status}" for status, count in status_counts.items())
            reasons.append(f"no {class_name} could be scored ({counts})")
    if reasons:
        raise MissingClassError("; ".join(reasons))


def select_attack_rows(
    columns: ScoreColumns, rows: Array, is_matched: bool
) -> tuple[dict[str, Array], dict[str, str]]:
    """Return two mappings by attack: its bona fide and morph row indices, or why it cannot be evaluated.

    If `is_matched`, an attack gets only the bona fide rows that were matched to it.
    """
    bona_fide_rows, morph_rows = rows[~columns.is_morph[rows]], rows[columns.is_morph[rows]]
    matched_rows = group_rows(columns.matched_to, bona_fide_rows, UNNAMED_ATTACK) if is_matched else {}
    selections, not_evaluated = {}, {}
    for attack, attack_rows in sorted(group_rows(columns.attack, morph_rows, UNNAMED_ATTACK).items()):
        selection = np.r_[matched_rows.get(attack, rows[:0]) if is_matched else bona_fide_rows, attack_rows]
        try:
            check_scored_classes(columns, selection)
        except MissingClassError as error:
            not_evaluated[attack] = str(error)
        else:
            selections[attack] = selection
    return selections, not_evaluated


def _summarise_condition(
    columns: ScoreColumns, rows: Array, is_matched: bool, threshold: AnyThreshold | None, replicate_count: int
) -> ConditionResult:
    check_scored_classes(columns, rows)
    attacks, not_evaluated = select_attack_rows(columns, rows, is_matched)
    if not attacks:
        raise MissingClassError("; ".join(f"{name}: {reason}" for name, reason in not_evaluated.items()))

    selections = list(attacks.values())
    if not is_matched and len(attacks) + len(not_evaluated) > 1:  # a single attack is also the pooled result
        selections.append(rows)
    results = [_summarise_attack(columns, selection, threshold) for selection in selections]
    mean_eer_interval = None
    if replicate_count:
        selections = [selection[~np.isnan(columns.score[selection])] for selection in selections]
        values = np.array([result.metrics.to_vector() for result in results])
        replicates = bootstrap_metrics(columns, selections, replicate_count)

        def compute_bounds(indices: slice) -> Array | None:
            return compute_mean_interval(columns, selections[indices], values[indices], replicates[indices])

        for index, result in enumerate(results):
            if (bounds := compute_bounds(slice(index, index + 1))) is not None:
                low, high = map(DetectionMetrics.from_vector, bounds)
                results[index] = evolve(result, low=low, high=high)
        if (bounds := compute_bounds(slice(len(attacks)))) is not None:
            mean_eer_interval = (float(bounds[0, 0]), float(bounds[1, 0]))
    return ConditionResult(
        attacks=dict(zip(attacks, results, strict=False)),
        pooled=None if is_matched else results[-1],
        mean_eer_interval=mean_eer_interval,
        resampling_unit=get_resampling_unit(columns, rows) if replicate_count else "nothing",
        unscored=_count_unscored(columns, rows),
        not_evaluated=not_evaluated,
    )


def _summarise_attack(columns: ScoreColumns, rows: Array, threshold: AnyThreshold | None) -> AttackResult:
    scores, is_morph = columns.score[rows], columns.is_morph[rows]
    has_score = ~np.isnan(scores)
    class_scores = scores[has_score & ~is_morph], scores[has_score & is_morph]
    filled_scores = np.where(has_score, scores, np.inf)
    filled_class_scores = filled_scores[~is_morph], filled_scores[is_morph]
    metrics = compute_metrics(*class_scores)
    return AttackResult(
        *class_scores,
        metrics=metrics,
        at_threshold=_compute_threshold_rates(*class_scores, threshold),
        unscored=_count_unscored(columns, rows),
        unscored_as_flagged=metrics if has_score.all() else compute_metrics(*filled_class_scores),
        unscored_as_flagged_at_threshold=_compute_threshold_rates(*filled_class_scores, threshold),
    )


def _compute_threshold_rates(
    bona_fide: Array, morph: Array, threshold: AnyThreshold | None
) -> ThresholdErrorRates | None:
    return None if threshold is None else ThresholdErrorRates.from_scores(threshold.value, bona_fide, morph)


def _count_unscored(columns: ScoreColumns, rows: Array) -> dict[str, dict[str, int]]:
    """Return the counts by class and status. The matched copies of one photo count once."""
    counts: dict[str, Counter[str]] = {"bona_fide": Counter(), "morph": Counter()}
    visited = set()
    for row in rows[np.isnan(columns.score[rows])].tolist():
        photo_key = columns.path[row] if columns.matched_to[row] and columns.path[row] else row
        if photo_key not in visited:
            visited.add(photo_key)
            counts["morph" if columns.is_morph[row] else "bona_fide"][columns.status[row]] += 1
    return {label: dict(sorted(statuses.items())) for label, statuses in counts.items()}
