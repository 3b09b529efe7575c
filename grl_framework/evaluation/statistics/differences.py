"""Metrics of several detectors on the same photos, and their differences with paired intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from grl_framework.evaluation.results import serialise_with_intervals
from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.evaluation.statistics.bootstrap import REPLICATE_COUNT, Resampler
from grl_framework.evaluation.statistics.intervals import (
    ROUNDING_TOLERANCE,
    Interval,
    compute_exact_interval,
    compute_mean_interval,
    count_metric_samples,
    has_enough_replicates,
)
from grl_framework.metrics.detection import DetectionMetrics, compute_metric_vector
from grl_framework.metrics.distributions import compute_t_critical_value
from grl_framework.metrics.error_rates import ThresholdErrorRates
from grl_framework.metrics.roc import Array


@frozen
class MetricsDifference:
    """A detector's metrics minus the baseline's, and the bounds of their 95% intervals."""

    value: DetectionMetrics
    low: DetectionMetrics | None
    high: DetectionMetrics | None

    @property
    def eer_interval(self) -> Interval | None:
        return (self.low.eer, self.high.eer) if self.low and self.high else None


@frozen
class DetectorMetrics:
    """One detector's metrics on a set of morphs. With several runs, they are means over the runs."""

    metrics: DetectionMetrics
    std: DetectionMetrics | None  # the sample standard deviation over runs
    eer_interval: Interval | None
    at_threshold: ThresholdErrorRates | None
    difference: MetricsDifference | None  # None for the baseline

    def to_json(self) -> dict[str, Any]:
        difference = self.difference
        return {
            **self.metrics.to_json(),
            "eer_interval": self.eer_interval,
            "spread": self.std and self.std.to_json(),
            "at_threshold": self.at_threshold and asdict(self.at_threshold),
            "difference": difference
            and serialise_with_intervals(difference.value, difference.low, difference.high),
        }


@frozen(eq=False)
class RunScores:
    """One training run's score for each row."""

    name: str
    scores: Array
    threshold: float | None


@frozen(eq=False)
class _BootstrapSamples:
    """One detector's metrics. Replicates are means over runs, shaped (metric, replicate)."""

    run_metrics: Array  # (run, metric)
    subject_replicates: Array
    parent_pair_replicates: Array | None


def compare_scores(
    columns: ScoreColumns,
    detectors: Mapping[str, Sequence[RunScores]],
    selections: Sequence[Array],
    selection_groups: Sequence[Sequence[int]],
    replicate_count: int = REPLICATE_COUNT,
) -> list[dict[str, DetectorMetrics]]:
    """Return, for each of `selection_groups`, every detector's mean metrics over that group.

    `selections` are arrays of row indices, and a group lists indices into `selections`. The first of
    `detectors` is the baseline.
    """
    runs = [run for detector_runs in detectors.values() for run in detector_runs]
    class_rows = [(rows[~columns.is_morph[rows]], rows[columns.is_morph[rows]]) for rows in selections]
    values = np.array(
        [
            [
                compute_metric_vector(run.scores[bona_fide], run.scores[morphs])
                for bona_fide, morphs in class_rows
            ]
            for run in runs
        ]
    )
    threshold_rates = np.array(
        [[_compute_threshold_rates(run, *rows) for rows in class_rows] for run in runs]
    )
    resampler = Resampler(columns, [run.scores for run in runs], selections)
    subject_replicates = resampler.resample_subjects(replicate_count)
    pair_replicates = resampler.resample_parent_pairs(replicate_count // 2)
    run_indices = np.split(np.arange(len(runs)), np.cumsum(list(map(len, detectors.values())))[:-1])
    table = []
    for group in selection_groups:
        group_selections = [selections[index] for index in group]
        entries: dict[str, DetectorMetrics] = {}
        baseline = None
        for name, detector_run_indices in zip(detectors, run_indices, strict=True):
            index = np.ix_(detector_run_indices, np.array(group))
            samples = _BootstrapSamples(
                values[index].mean(axis=1),
                subject_replicates[index].mean(axis=(0, 1)),
                None if pair_replicates is None else pair_replicates[index].mean(axis=(0, 1)),
            )
            rates = threshold_rates[index].mean(axis=(0, 1))
            bounds = compute_mean_interval(
                columns, group_selections, values[index].mean(axis=0), subject_replicates[index].mean(axis=0)
            )
            std = samples.run_metrics.std(axis=0, ddof=1) if len(detector_run_indices) > 1 else None
            entries[name] = DetectorMetrics(
                metrics=DetectionMetrics.from_vector(samples.run_metrics.mean(axis=0)),
                std=None if std is None else DetectionMetrics.from_vector(std),
                eer_interval=None if bounds is None else (float(bounds[0, 0]), float(bounds[1, 0])),
                at_threshold=None if np.isnan(rates).any() else ThresholdErrorRates(*rates.tolist()),
                difference=None
                if baseline is None
                else _compute_difference(samples, baseline, resampler.unit_count, columns, group_selections),
            )
            baseline = baseline or samples
        table.append(entries)
    return table


def _compute_threshold_rates(run: RunScores, bona_fide_rows: Array, morph_rows: Array) -> tuple[float, float]:
    if run.threshold is None:
        return np.nan, np.nan
    rates = ThresholdErrorRates.from_scores(run.threshold, run.scores[bona_fide_rows], run.scores[morph_rows])
    return rates.apcer, rates.bpcer


def _compute_difference(
    samples: _BootstrapSamples,
    baseline: _BootstrapSamples,
    unit_count: int,
    columns: ScoreColumns,
    selections: Sequence[Array],
) -> MetricsDifference:
    value = samples.run_metrics.mean(axis=0) - baseline.run_metrics.mean(axis=0)
    replicates = samples.subject_replicates - baseline.subject_replicates
    if not has_enough_replicates(replicates):
        return MetricsDifference(DetectionMetrics.from_vector(value), None, None)
    variance = np.nanvar(replicates, axis=1, ddof=1)
    if samples.parent_pair_replicates is not None and baseline.parent_pair_replicates is not None:
        # The product of two parents' counts has three times the variance of one count, so the replicates
        # contain each morph's individual noise three times. That noise dominates a paired difference.
        pair_variance = np.nanvar(
            samples.parent_pair_replicates - baseline.parent_pair_replicates, axis=1, ddof=1
        )
        variance = np.maximum(variance - 2 * pair_variance, variance / 3)
    # (variance, degrees of freedom), combined as in Welch's test. The bootstrap's degrees of freedom are
    # limited by the unit count and by the replicate count.
    components = [(variance, 1 / (1 / (unit_count - 1) + 1 / replicates.shape[1]))]
    for run_metrics in (samples.run_metrics, baseline.run_metrics):
        if (run_count := len(run_metrics)) > 1:
            components.append((run_metrics.var(axis=0, ddof=1) / run_count, run_count - 1))
    total_variance = sum(component for component, _ in components)
    with np.errstate(invalid="ignore"):
        degrees_of_freedom = 1 / np.sum(
            [(part / total_variance) ** 2 / degrees for part, degrees in components], axis=0
        )
    critical_values = [  # NaN where the total variance is 0
        compute_t_critical_value(degrees) if degrees > 0 else 0.0 for degrees in degrees_of_freedom.tolist()
    ]
    margin = np.array(critical_values) * np.sqrt(total_variance)
    if (is_degenerate := np.sqrt(variance) < ROUNDING_TOLERANCE).any():
        # No sampled unit changes the difference, so bound the fraction of unsampled units that would.
        exact_margins = [
            [compute_exact_interval(0, count)[1] for count in count_metric_samples(columns, rows)]
            for rows in selections
        ]
        margin = np.where(is_degenerate, np.maximum(margin, np.mean(exact_margins, axis=0)), margin)
    low, high = np.clip([value - margin, value + margin], -1, 1)
    return MetricsDifference(*map(DetectionMetrics.from_vector, (value, low, high)))
