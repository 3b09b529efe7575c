import numpy as np
import pytest

from grl_framework.evaluation.scores.table import ScoreColumns
from grl_framework.evaluation.statistics import bootstrap
from grl_framework.evaluation.summarise import summarise_scores
from grl_framework.metrics.detection import compute_metrics
from tests.support.score_rows import build_rows


def summarise_original(rows):
    return summarise_scores(rows, None, {}).test_sets["set"]["original"]


def test_bootstrap_interval_narrows_with_repeated_photos_only_without_subject_ids():
    rng = np.random.default_rng(0)
    bona_fide, morphs = rng.normal(0, 1, 30).tolist(), rng.normal(1, 1, 30).tolist()
    subjects = [(f"p{index}",) for index in range(30)]
    parents = [(f"p{index}", f"p{(index + 1) % 30}") for index in range(30)]
    single = summarise_original(build_rows(bona_fide, "", subjects) + build_rows(morphs, "a", parents))
    repeated = summarise_original(
        build_rows(bona_fide * 9, "", subjects * 9) + build_rows(morphs * 9, "a", parents * 9)
    )
    anonymous = summarise_original(build_rows(bona_fide * 9) + build_rows(morphs * 9, "a"))
    low, high = single.mean_eer_interval
    assert low < single.mean_eer < high
    assert repeated.mean_eer_interval == pytest.approx([low, high])
    assert np.ptp(anonymous.mean_eer_interval) < (high - low) / 2
    assert (single.resampling_unit, anonymous.resampling_unit) == ("people", "photos")


def test_bootstrap_metrics_weights_morph_by_both_parents_and_self_morph_once(monkeypatch):
    monkeypatch.setattr(bootstrap, "sample_unit_counts", lambda *_: np.array([[2.0], [3.0], [0.0], [1.0]]))
    rows = build_rows([1, 4, 9], "", ["a", "b", "c"]) + build_rows([2, 5, 0], "x", ["ab", "aa", "bc"])
    metric_vector = bootstrap.bootstrap_metrics(ScoreColumns.from_rows(rows), [np.arange(6)], 1)[0, :, 0]
    expected = compute_metrics([1] * 2 + [4] * 3, [2] * 6 + [5] * 2)
    assert metric_vector == pytest.approx(expected.to_vector())


def test_bootstrap_interval_width_matches_variation_between_test_sets():
    test_sets = np.random.default_rng(0).normal([[0], [2]], 1, (200, 2, 300))
    auc_std = np.std([compute_metrics(*class_scores).auc for class_scores in test_sets])
    bona_fide, morphs = test_sets[0].tolist()
    pooled = summarise_original(build_rows(bona_fide) + build_rows(morphs, "a")).pooled
    assert pooled.high.auc - pooled.low.auc == pytest.approx(2 * 1.96 * auc_std, rel=0.25)
