"""95% intervals: bootstrap percentiles, widened to contain the exact binomial interval."""

from collections.abc import Sequence

import numpy as np

from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.evaluation.statistics.resampling_units import build_resampling_units
from grl_framework.metrics.detection import OPERATING_POINT_RATES
from grl_framework.metrics.distributions import compute_beta_quantile
from grl_framework.metrics.roc import Array

type Interval = tuple[float, float]

ROUNDING_TOLERANCE = 1e-9
_AUC_INDEX = 1  # in a metric vector


def compute_exact_interval(rate: float, sample_count: float, alpha: float = 0.05) -> Interval:
    """Return the Clopper–Pearson interval of `rate` in `sample_count` independent trials, at 1 − `alpha`."""
    error_count, correct_count = float(rate * sample_count), float((1 - rate) * sample_count)
    return (
        compute_beta_quantile(error_count, correct_count + 1, alpha / 2)
        if rate > ROUNDING_TOLERANCE
        else 0.0,
        compute_beta_quantile(error_count + 1, correct_count, 1 - alpha / 2)
        if rate < 1 - ROUNDING_TOLERANCE
        else 1.0,
    )


def has_enough_replicates(replicates: Array) -> bool:
    """Return whether at least half of the bootstrap replicates had both classes, and so are not NaN."""
    return bool(np.isnan(replicates).mean() <= 0.5)


def count_metric_samples(columns: ScoreColumns, rows: Array) -> Array:
    """Return the number of independent samples behind each entry of the metric vector of `rows`."""
    is_morph = columns.is_morph[rows]
    bona_fide_count = build_resampling_units(columns, rows[~is_morph]).count_independent_samples()
    morph_count = build_resampling_units(columns, rows[is_morph]).count_independent_samples()
    point_count = len(OPERATING_POINT_RATES)
    return np.repeat(
        [min(bona_fide_count, morph_count), morph_count, bona_fide_count], [2, point_count, point_count]
    )


def compute_mean_interval(
    columns: ScoreColumns, selections: Sequence[Array], values: Array, replicates: Array
) -> Array | None:
    """Return the bounds (2, metric) of each metric's mean over `selections`, or None for too few subjects.

    `selections` are arrays of row indices, `values` is (selection, metric) and `replicates` is (selection,
    metric, replicate). The bootstrap cannot draw an error that the sample lacks, so it is too narrow where
    errors are few. Each selection therefore adds the excess of its exact interval over its percentiles.
    """
    mean_replicates = replicates.mean(axis=0)
    if not has_enough_replicates(mean_replicates):
        return None
    bounds = _compute_percentiles(mean_replicates)
    for rows, metric_values, metric_replicates in zip(selections, values, replicates, strict=True):
        exact_bounds = _compute_exact_bounds(metric_values, count_metric_samples(columns, rows))
        low_excess, high_excess = exact_bounds - _compute_percentiles(metric_replicates)
        bounds += np.array([low_excess.clip(max=0), high_excess.clip(min=0)]) / len(selections)
    return bounds.clip(0, 1)


def _compute_exact_bounds(values: Array, sample_counts: Array) -> Array:
    """Return the bounds (2, metric) that the intervals of the metric vector `values` must contain."""
    bounds = np.array(list(map(compute_exact_interval, values.tolist(), sample_counts.tolist()))).T
    # AUC is not a binomial proportion. It gets the lower bound of AUC = 1 and the upper bound of AUC = 0.
    auc, sample_count = values[_AUC_INDEX], int(sample_counts[_AUC_INDEX])
    margin = compute_exact_interval(0, sample_count)[1]
    bounds[:, _AUC_INDEX] = min(auc, 1 - margin), max(auc, margin)
    return np.asarray(bounds)


def _compute_percentiles(replicates: Array) -> Array:
    return np.asarray(np.nanquantile(replicates, [0.025, 0.975], axis=-1))
