import pytest
from attrs import evolve

from grl_framework.evaluation.summarise import summarise_scores
from tests.support.score_rows import THRESHOLD, build_rows


def summarise_condition(rows, condition="original"):
    return summarise_scores(rows, THRESHOLD, {}).to_json()["test_sets"]["set"][condition]


def test_summarise_scores_computes_attack_mean_pooled_and_threshold_rates():
    rows = build_rows([0.1, 0.2, 0.5, 0.6]) + build_rows([0.8, 0.9], "easy") + build_rows([0.3, 0.5], "hard")
    result = summarise_condition(rows)
    assert [result["attacks"][name]["eer"] for name in ("easy", "hard")] == [0, 0.5]
    assert (result["mean_eer"], result["worst_attack"]) == (0.25, "hard")
    assert result["pooled"]["auc"] == pytest.approx(12.5 / 16)
    assert result["pooled"]["at_threshold"] == {"apcer": 0.5, "bpcer": 0.25}


def test_summarise_scores_counts_unscored_photos_and_repeats_metrics_with_them_flagged():
    result = summarise_condition(build_rows([0.1, 0.2, 0.3, None]) + build_rows([0.4, 0.9, None, None], "a"))
    assert result["unscored"] == {"bona_fide": {"no_face": 1}, "morph": {"no_face": 2}}
    assert (result["mean_eer"], result["mean_eer_unscored_as_flagged"]) == (0, 0.25)
    assert result["pooled"]["unscored_as_flagged"]["at_threshold"] == {"apcer": 0.25, "bpcer": 0.25}


def test_summarise_scores_compares_matched_rows_only_with_their_attack():
    rows = build_rows([0.1, None], matched_to="a") + build_rows([0.7, None], matched_to="b")
    rows += build_rows([0.2], "a") + build_rows([0.8], "b") + build_rows([0.9], "c")
    result = summarise_condition([evolve(row, condition="matched") for row in rows], "matched")
    assert (result["mean_eer"], result["pooled"]) == (0, None)
    assert result["unscored"]["bona_fide"] == {"no_face": 1}
    assert result["not_evaluated"] == {"c": "no bona fide photos"}


def test_summarise_scores_lists_selections_without_both_classes_as_not_evaluated():
    rows = build_rows([0.1]) + build_rows([0.9], "a") + build_rows([None], "b")
    rows += build_rows([0.1], test_set="portraits")
    rows += build_rows([None], condition="jpeg112") + build_rows([0.9], "a", condition="jpeg112")
    results = summarise_scores(rows, None, {"absent": "no such directory"})
    assert results.not_evaluated == {
        "absent": "no such directory",
        "set (jpeg112)": "no bona fide photo could be scored (1 no_face)",
        "portraits": "no morphs",
    }
    assert results.test_sets["set"]["original"].not_evaluated == {"b": "no morph could be scored (1 no_face)"}
    assert results.test_sets["set"]["original"].mean_eer_interval is None


def test_summarise_scores_accepts_group_columns_without_rows():
    assert summarise_scores([], None, {}, group_by=["skin_tone"]).to_json()["test_sets"] == {}
