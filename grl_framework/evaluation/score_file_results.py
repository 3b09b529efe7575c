"""Summarises a score file, with one set of metrics pooled over its test sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from grl_framework.errors import GrlError
from grl_framework.evaluation.results import EvaluationResults
from grl_framework.evaluation.scores.polarity import list_polarity_warnings
from grl_framework.evaluation.scores.sources import ScoreSource
from grl_framework.evaluation.scores.string_columns import group_rows
from grl_framework.evaluation.statistics.bootstrap import REPLICATE_COUNT
from grl_framework.evaluation.summarise import MissingClassError, check_scored_classes, summarise_columns
from grl_framework.metrics.detection import DetectionMetrics, compute_metrics
from grl_framework.recipe.conditions import MATCHED_CONDITION, ORIGINAL_CONDITION

MAX_BOOTSTRAP_ROWS = 200_000  # above this, the bootstrap would dominate the run time


@frozen
class ScoreFileResults:
    """`pooled_metrics` cover the photos of `test_sets` under `condition`."""

    pooled_metrics: DetectionMetrics
    condition: str
    test_sets: list[str]
    breakdown: EvaluationResults
    warnings: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.pooled_metrics.to_json(),
            "covers": {"condition": self.condition, "test_sets": self.test_sets},
            **self.breakdown.to_json(),
            "remarks": list(self.warnings),
        }


def summarise_score_source(source: ScoreSource, group_by: Sequence[str] = ()) -> ScoreFileResults:
    """Run the pipeline's summary stage on stored scores, with groups for the columns in `group_by`."""
    condition = _select_pooled_condition(source)
    replicate_count = REPLICATE_COUNT if len(source.columns.score) <= MAX_BOOTSTRAP_ROWS else 0
    breakdown = summarise_columns(source.columns, source.threshold, replicate_count, group_by)
    # A test set with one class is omitted, so that its photos are not compared with another set's.
    pooled_results = {
        name: pooled
        for name, results in breakdown.test_sets.items()
        if condition in results and (pooled := results[condition].pooled)
    }
    if not pooled_results:
        raise GrlError(
            f"{source.path}: no test set has both classes; remove the `test_set` column to pool them"
        )
    if len(pooled_results) == 1:
        [pooled] = pooled_results.values()
        metrics, eer_interval = pooled.metrics, pooled.eer_interval
    else:
        eer_interval = None
        metrics = compute_metrics(
            np.concatenate([result.bona_fide_scores for result in pooled_results.values()]),
            np.concatenate([result.morph_scores for result in pooled_results.values()]),
        )
    return ScoreFileResults(
        pooled_metrics=metrics,
        condition=condition,
        test_sets=list(pooled_results),
        breakdown=evolve(breakdown, detector_info=source.detector_info),
        warnings=[*source.warnings, *list_polarity_warnings(str(source.path), metrics.auc, eer_interval)],
    )


def _select_pooled_condition(source: ScoreSource) -> str:
    """Return the original condition, or else the file's only condition."""
    conditions = group_rows(source.columns.condition, source.columns.row_indices)
    condition = ORIGINAL_CONDITION if ORIGINAL_CONDITION in conditions else min(conditions)
    if condition != ORIGINAL_CONDITION and (len(conditions) > 1 or condition == MATCHED_CONDITION):
        raise GrlError(
            f"{source.path}: no row has the condition {ORIGINAL_CONDITION!r}, and rows of "
            f"{sorted(conditions)[:5]} cannot be pooled; add the original rows, or remove the "
            "`condition` column"
        )
    try:
        check_scored_classes(source.columns, conditions[condition])
    except MissingClassError as error:
        raise GrlError(f"{source.path}: {error}; the metrics need scores of both classes") from error
    return condition
