import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from grl_framework.evaluation.summarise import summarise_scores
from tests.support.score_rows import build_rows


def summarise_original(rows):
    return summarise_scores(rows, None, {}).test_sets["set"]["original"]


def compute_zero_error_bound(sample_count):
    return 1 - 0.025 ** (1 / sample_count)


def test_interval_without_errors_is_exact_binomial_bound():
    result = summarise_original(build_rows([0.1] * 40) + build_rows([0.9] * 12, "a"))
    low, high, morph_bound = result.pooled.low, result.pooled.high, compute_zero_error_bound(12)
    assert result.pooled.eer_interval == result.mean_eer_interval == pytest.approx((0, morph_bound))
    assert (low.auc, high.auc) == pytest.approx((1 - morph_bound, 1))
    assert high.apcer_at_bpcer["0.05"] == pytest.approx(morph_bound)
    assert high.bpcer_at_apcer["0.05"] == pytest.approx(compute_zero_error_bound(40))


def test_interval_without_errors_counts_subjects_and_not_photos():
    rows = build_rows([0.1] * 50, "", list("abcde") * 10) + build_rows([0.9] * 40, "a")
    assert summarise_original(rows).pooled.high.eer == pytest.approx(compute_zero_error_bound(5))


def test_mean_interval_includes_exact_bound_of_attack_without_errors():
    rng = np.random.default_rng(0)
    rows = build_rows(rng.normal(0, 1, 200).tolist()) + build_rows(rng.normal(1, 1, 200).tolist(), "hard")
    result = summarise_original(rows + build_rows([9.0] * 4, "easy"))
    expected = (result.attacks["hard"].high.eer + compute_zero_error_bound(4)) / 2
    assert result.mean_eer_interval[1] == pytest.approx(expected)


def test_interval_with_one_error_in_two_morphs_is_exact_binomial_interval():
    pooled = summarise_original(build_rows([0.2] * 5) + build_rows([0.1, 0.9], "a")).pooled
    assert pooled.high.apcer_at_bpcer["0.05"] >= binomtest(1, 2).proportion_ci().high - 1e-9
    assert pooled.high.eer >= binomtest(1, 2).proportion_ci().high - 1e-9


def test_interval_with_one_error_counts_subjects_and_not_photos():
    rows = build_rows([0.1] * 49 + [1.0], "", list("abcde") * 10) + build_rows([0.9] * 40, "a")
    pooled = summarise_original(rows).pooled
    assert pooled.high.eer > compute_zero_error_bound(5)
    assert pooled.low.auc == pytest.approx(1 - compute_zero_error_bound(5))


@settings(deadline=None, max_examples=25, derandomize=True)
@given(*[st.lists(st.integers(0, 2), min_size=2, max_size=12)] * 2, st.integers(-3, 3))
def test_interval_contains_exact_binomial_interval(bona_fide, morphs, offset):
    rows = build_rows(bona_fide) + build_rows([score + offset for score in morphs], "a")
    pooled = summarise_original(rows).pooled
    assert np.subtract(pooled.high.to_vector(), pooled.low.to_vector()).min() > 0
    for name, count in (("apcer_at_bpcer", len(morphs)), ("bpcer_at_apcer", len(bona_fide))):
        low, rate, high = (getattr(entry, name)["0.1"] for entry in (pooled.low, pooled.metrics, pooled.high))
        expected = binomtest(round(rate * count), count).proportion_ci()
        assert low - 1e-9 <= expected.low < expected.high <= high + 1e-9
