import numpy as np
import pytest

from grl_framework.evaluation.statistics import bootstrap
from grl_framework.evaluation.statistics.differences import RunScores, compare_scores
from tests.support.score_rows import COLUMNS, SCORES_A, WORSE_SCORES
from tests.support.simulated_scores import simulate_scores


def compare_runs(columns, baseline_runs, runs, replicate_count=bootstrap.REPLICATE_COUNT):
    detectors = {
        "baseline": [RunScores("", scores, None) for scores in baseline_runs],
        "detector": [RunScores("", scores, None) for scores in runs],
    }
    return compare_scores(columns, detectors, [columns.row_indices], [[0]], replicate_count)[0]["detector"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "simulation",
    [
        {"subject_count": 100, "photos_per_subject": 2, "morph_count": 200, "detector_std": 0},
        {"subject_count": 50, "photos_per_subject": 6, "morph_count": 400, "detector_std": 0.8},
        {
            "subject_count": 200,
            "photos_per_subject": 1,
            "morph_count": 200,
            "detector_std": 0,
            "common_std": 0,
            "has_subject_ids": False,
        },
    ],
    ids=["photo_noise", "subject_effects", "no_subject_ids"],
)
def test_paired_interval_has_95_percent_coverage(simulation):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(400):
        columns, (baseline_scores, scores) = simulate_scores(rng, **simulation)
        difference = compare_runs(columns, [baseline_scores], [scores], replicate_count=100).difference
        low, high = difference.low, difference.high
        is_covered.append([low.eer <= 0 <= high.eer, low.auc <= 0 <= high.auc])
    assert np.mean(is_covered, axis=0) == pytest.approx(0.95, abs=0.033)  # three standard errors


def test_paired_interval_from_blocks_matches_interval_from_subjects(monkeypatch):
    columns, (baseline_scores, scores) = simulate_scores(
        np.random.default_rng(0), subject_count=1000, photos_per_subject=3, morph_count=3000
    )
    expected = compare_runs(columns, [baseline_scores], [scores], 400).difference
    monkeypatch.setattr(bootstrap, "MAX_EXACT_ROWS", 5000)
    actual = compare_runs(columns, [baseline_scores], [scores], 400).difference
    assert actual.value == expected.value
    assert actual.eer_interval != expected.eer_interval
    assert np.ptp(actual.eer_interval) == pytest.approx(np.ptp(expected.eer_interval), rel=0.2)


def test_paired_interval_widens_with_variance_over_seeds():
    equal_runs = [WORSE_SCORES, WORSE_SCORES]
    unequal_runs = [WORSE_SCORES + COLUMNS.is_morph, WORSE_SCORES - COLUMNS.is_morph]
    assert compare_runs(COLUMNS, [SCORES_A] * 2, equal_runs).difference.low.eer > 0
    assert compare_runs(COLUMNS, [SCORES_A] * 2, unequal_runs).difference.low.eer < 0


def test_paired_interval_of_two_error_free_detectors_is_exact_bound():
    result = compare_runs(COLUMNS, [1.0 * COLUMNS.is_morph], [2.0 * COLUMNS.is_morph])
    subject_count = len({*COLUMNS.subject[COLUMNS.is_morph], *COLUMNS.subject2[COLUMNS.is_morph]})
    bound = 1 - 0.025 ** (1 / subject_count)
    assert result.eer_interval == pytest.approx((0, bound))
    assert result.difference.eer_interval == pytest.approx((-bound, bound))
