import numpy as np
import pytest

from grl_framework.metrics.threshold import calibrate_threshold, compute_min_sample_count
from grl_framework.plugin import GrlError


@pytest.mark.parametrize(("rate", "min_count"), [(0.5, 1), (0.1, 9), (0.05, 19), (0.03, 33), (0.001, 999)])
def test_calibrate_threshold_requires_min_sample_count(rate, min_count):
    assert compute_min_sample_count(rate) == min_count
    assert calibrate_threshold(range(min_count), rate).value == min_count - 1
    with pytest.raises(GrlError, match=f"at least {min_count} scored"):
        calibrate_threshold(range(min_count - 1), rate)


@pytest.mark.parametrize(("count", "rate", "rank"), [(9, 0.7, 3), (99, 0.05, 95), (100, 0.05, 96)])
def test_calibrate_threshold_computes_rank_exactly(count, rate, rank):
    assert calibrate_threshold(range(count, 0, -1), rate).value == rank


def test_calibrate_threshold_achieves_rate_and_interval_coverage():
    calibration_sets = np.random.default_rng(0).random((2000, 59))
    thresholds = [calibrate_threshold(scores.tolist(), 0.05) for scores in calibration_sets]
    true_rates = np.array([1 - threshold.value for threshold in thresholds])
    assert true_rates.mean() == pytest.approx(0.05, abs=0.002)
    assert np.mean((thresholds[0].low < true_rates) & (true_rates < thresholds[0].high)) == pytest.approx(
        0.95, abs=0.015
    )


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, float("nan")])
def test_calibrate_threshold_rejects_rate_outside_unit_interval(rate):
    with pytest.raises(GrlError, match="above 0 and below 1"):
        calibrate_threshold([0.1] * 100, rate)


def test_calibrate_threshold_rejects_nan():
    with pytest.raises(GrlError, match="finite"):
        calibrate_threshold([0.1, float("nan")], 0.5)


def test_threshold_describe_includes_rate_count_and_interval():
    assert calibrate_threshold([0.25] * 19, 0.05).describe() == (
        "threshold 0.25 for a BPCER of 5%, set on 19 bona fide photos (95% interval 0.133% to 17.6%)"
    )


@pytest.mark.parametrize(("count", "rate"), [(1, 0.5), (19, 0.05), (500, 0.3), (100_000, 0.001)])
def test_threshold_interval_matches_scipy(count, rate):
    from scipy.stats import beta

    threshold = calibrate_threshold(range(1, count + 1), rate)
    expected = beta(count + 1 - threshold.value, threshold.value).interval(0.95)
    assert (threshold.low, threshold.high) == pytest.approx(expected, rel=1e-6)
