import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from grl_framework.metrics.detection import compute_metrics
from grl_framework.plugin import GrlError

tied_scores = st.lists(st.integers(-8, 8), min_size=1, max_size=40).map(np.array)


@pytest.mark.parametrize(
    ("bona_fide", "morph", "eer"),
    [
        ([0.5] * 4, [0.5] * 4, 1 / 2),
        ([0.1, 0.2, 0.5, 0.5], [0.5, 0.5, 0.8, 0.9], 1 / 4),
        ([0.1, 0.3, 0.6], [0.2, 0.5, 0.7, 0.8, 0.9], 1 / 3),
        ([0] * 9 + [1], [1] * 10, 1 / 11),
        ([0.7, 0.8, 0.9], [0.1, 0.2, 0.3], 1),
        ([0.1], [0.9], 0),
    ],
)
def test_compute_metrics_eer_matches_worked_examples(bona_fide, morph, eer):
    assert compute_metrics(bona_fide, morph).eer == pytest.approx(eer, abs=1e-15)


def assert_agrees_with_scikit_learn(bona_fide, morph):
    labels, scores = np.r_[np.zeros(len(bona_fide)), np.ones(len(morph))], np.r_[bona_fide, morph]
    bpcer, true_positive_rate, _ = roc_curve(labels, scores, drop_intermediate=False)
    apcer = 1 - true_positive_rate
    metrics = compute_metrics(bona_fide, morph)
    assert metrics.auc == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert metrics.eer == pytest.approx(np.interp(0, bpcer - apcer, bpcer), abs=1e-12)
    for rate in ("0.01", "0.05", "0.1"):
        limit = float(rate) + 1e-12
        assert metrics.apcer_at_bpcer[rate] == pytest.approx(apcer[bpcer <= limit].min(), abs=1e-12)
        assert metrics.bpcer_at_apcer[rate] == pytest.approx(bpcer[apcer <= limit].min(), abs=1e-12)


@settings(deadline=None)
@given(tied_scores, tied_scores)
def test_compute_metrics_matches_scikit_learn_on_tied_scores(bona_fide, morph):
    assert_agrees_with_scikit_learn(bona_fide, morph)


@pytest.mark.parametrize("count", [100, 100_000])
def test_compute_metrics_matches_scikit_learn_on_distinct_scores(count):
    rng = np.random.default_rng(0)
    assert_agrees_with_scikit_learn(rng.normal(0, 1, count), rng.normal(1.5, 1, 3 * count))


@settings(deadline=None, max_examples=40)
@given(tied_scores, tied_scores)
def test_compute_metrics_depends_only_on_score_order(bona_fide, morph):
    expected = compute_metrics(bona_fide, morph)
    assert compute_metrics(bona_fide * 1e300, morph * 1e300) == expected
    assert compute_metrics(1 + (bona_fide - 8) * 2.0**-52, 1 + (morph - 8) * 2.0**-52) == expected


@settings(deadline=None, max_examples=40)
@given(tied_scores, tied_scores)
def test_compute_metrics_swaps_error_rates_when_classes_and_signs_swap(bona_fide, morph):
    original, swapped = compute_metrics(bona_fide, morph), compute_metrics(-morph, -bona_fide)
    assert (swapped.eer, swapped.auc) == pytest.approx((original.eer, original.auc))
    assert swapped.apcer_at_bpcer == original.bpcer_at_apcer


def test_operating_point_reaches_but_never_exceeds_its_rate():
    assert compute_metrics([0] * 9 + [2], [1]).apcer_at_bpcer == {"0.01": 1, "0.05": 1, "0.1": 0}
    assert compute_metrics([0] * 8 + [2], [1]).apcer_at_bpcer["0.1"] == 1


@pytest.mark.parametrize(
    ("bona_fide", "morph", "message"),
    [([], [1], "no bona fide"), ([0], [], "no morph"), ([0], [np.nan, 1], "NaN")],
)
def test_compute_metrics_rejects_empty_class_and_nan(bona_fide, morph, message):
    with pytest.raises(GrlError, match=message):
        compute_metrics(bona_fide, morph)
