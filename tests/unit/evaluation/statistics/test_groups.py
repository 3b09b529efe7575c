import csv
import json
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from scipy.stats import binomtest

from grl_framework.evaluation.scores.table import ScoreColumns, ScoredPhoto, write_scores
from grl_framework.evaluation.statistics.groups import check_group_columns, compute_group_breakdowns
from grl_framework.metrics.threshold import UncalibratedThreshold
from grl_framework.plugin import GrlError, Label, Sample
from tests.support.score_rows import build_rows
from tests.support.simulated_scores import simulate_scores


@pytest.fixture
def score_file(tmp_path):
    """Above 0.5: 2 of 40 young and 12 of 40 old bona fide photos, and all morphs."""
    rows = []
    for age, flagged_count in (("young", 2), ("old", 12), ("N/A", 40)):
        for index in range(50):
            extras = (("Age group", age.title() if index % 2 else age), ("Score", "=1+1"))
            sample = Sample(Path(f"{age}{index}.jpg"), Label(index >= 40), extras=extras)
            rows.append(
                ScoredPhoto("set", "original", sample, float(index < flagged_count or index >= 40), "ok")
            )
    write_scores(tmp_path / "scores.csv", rows, None)
    return tmp_path / "scores.csv"


def test_write_scores_includes_extra_columns_and_prefixes_collisions(score_file):
    first_row = next(csv.DictReader(score_file.open()))
    assert (first_row["score"], first_row["Age group"], first_row["manifest_Score"]) == (
        "1.0",
        "young",
        "'=1+1",
    )


def test_metrics_by_column_gives_group_rates_at_one_threshold(score_file, run_cli):
    command = ("metrics", score_file, "--by", "age_group", "--threshold", 0.5)
    [record] = json.loads(run_cli(*command, "--json").out)["groups"]
    assert {name: group["bpcer"] for name, group in record["groups"].items()} == {
        "old": 0.3,
        "young": 0.05,
        "(not stated)": 1,
    }
    old = record["groups"]["old"]
    assert old["bpcer_interval"] == pytest.approx(tuple(binomtest(12, 40).proportion_ci()))
    assert old["apcer_interval"] == pytest.approx(tuple(binomtest(0, 10).proportion_ci()))
    ratio = record["worst_ratio"]["bpcer"]
    assert (ratio["worst"], ratio["best"], ratio["value"]) == ("old", "young", pytest.approx(6))
    assert 1 <= ratio["low"] < 6 < ratio["high"]
    assert "Worst ratio" in run_cli(*command).out
    assert "at the D-EER of all groups" in " ".join(run_cli(*command[:4]).out.split())


def test_group_interval_with_one_error_is_no_lower_than_without():
    columns = ScoreColumns.from_rows(build_rows([0.1] * 29 + [0.9], "", list("abc") * 10))
    [breakdown] = compute_group_breakdowns(columns, "attack", UncalibratedThreshold(0.5, ""))
    [group] = breakdown.groups.values()
    assert group.rates["bpcer"].compute_interval()[1] == pytest.approx(binomtest(0, 3).proportion_ci().high)


def test_unknown_group_column_error_suggests_valid_names(score_file, run_cli):
    assert "known: Age group, attack" in run_cli("metrics", score_file, "--by", "sex").err
    with pytest.raises(GrlError, match="did you mean 'sex'"):
        check_group_columns([Sample(Path(), Label.MORPH, extras=(("sex", "f"),))], ["sexx"])


@pytest.mark.slow
def test_group_interval_keeps_coverage_with_correlated_errors():
    rng, threshold, breakdowns = np.random.default_rng(0), UncalibratedThreshold(1.0, ""), []
    for _ in range(300):
        columns, _ = simulate_scores(
            rng, subject_count=60, photos_per_subject=8, morph_count=400, detector_std=1
        )
        group_names = np.array(
            [["a", "b"][int(subject_id[1:]) % 2] for subject_id in columns.subject], object
        )
        breakdowns += compute_group_breakdowns(
            evolve(columns, extras={"half": group_names}), "half", threshold
        )
    for kind in ("bpcer", "apcer"):
        rates = [breakdown.groups["a"].rates[kind] for breakdown in breakdowns]
        true_rate, (low, high) = (
            np.mean([rate.value for rate in rates]),
            np.array([rate.compute_interval() for rate in rates]).T,
        )
        assert 0.91 <= np.mean((low <= true_rate) & (true_rate <= high)) <= 0.99
        assert np.mean([breakdown.compute_worst_ratio(kind).low > 1 for breakdown in breakdowns]) <= 0.05
