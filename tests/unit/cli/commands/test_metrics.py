import json

import pytest

from grl_framework.evaluation.scores.table import write_scores
from tests.support.score_rows import SCORES_A, build_rows, write_score_file


def test_metrics_pools_original_condition_of_all_test_sets(tmp_path, run_cli):
    rows = build_rows([0.1]) + build_rows([0.9], "a")
    rows += build_rows([0.9], condition="jpeg112") + build_rows([0.1], "a", condition="jpeg112")
    rows += build_rows([0.2], test_set="other") + build_rows([0.8], "a", test_set="other")
    write_scores(tmp_path / "scores.csv", rows, None)
    record = json.loads(run_cli("metrics", tmp_path, "--json").out)
    assert (record["eer"], record["auc"], record["apcer_at_bpcer"]["0.01"]) == (0, 1, 0)
    assert record["covers"] == {"condition": "original", "test_sets": ["set", "other"]}
    assert record["test_sets"]["set"]["jpeg112"]["mean_eer"] == 1
    assert "test sets pooled: set, other" in run_cli("metrics", tmp_path).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,score\n0,0.1\n0,0.2\n", "no morphs"),
        ("label,score,condition\n0,0,a\n1,1,b\n", "no row has the condition 'original'"),
        ("label,score,test_set\n0,0,a\n1,1,b\n", "no test set has both classes"),
        ("gt,p\n0,0\n1,1\n", "see --column"),
    ],
)
def test_metrics_rejects_file_without_comparable_scores(tmp_path, run_cli, text, message):
    (tmp_path / "input.csv").write_text(text)
    result = run_cli("metrics", tmp_path / "input.csv")
    assert result.status == 1
    assert message in result.err


def test_metrics_suggests_evaluate_for_run_without_test_set(run_cli, tmp_path):
    (tmp_path / "recipe.toml").touch()
    (tmp_path / "scores.csv").write_text("path,score,decision,status,label\n")
    assert "evaluated no test set" in run_cli("metrics", tmp_path).err


def test_metrics_warns_about_reversed_scores(tmp_path, run_cli):
    (tmp_path / "input.csv").write_text("label,score\n0,0.9\n0,0.8\n0,0.3\n1,0.4\n1,0.2\n1,0.1\n")
    assert "add --reverse" in run_cli("metrics", tmp_path / "input.csv").out
    record = json.loads(run_cli("metrics", tmp_path / "input.csv", "--reverse", "--json").out)
    assert record["auc"] == pytest.approx(8 / 9)
    assert "add --reverse" not in str(record["remarks"])


def test_metrics_column_option_overrides_default_column(tmp_path, run_cli):
    path = tmp_path / "input.csv"
    path.write_text("gt,score,p\n0,9,0.1\n1,1,0.9\n")
    result = run_cli("metrics", path, "--column", "label=gt", "--column", "score=p", "--json")
    assert json.loads(result.out)["auc"] == 1
    assert "did you mean 'score'" in run_cli("metrics", path, "--column", "scor=p").err


def test_metrics_replaces_output_only_with_overwrite(tmp_path, run_cli):
    command = ("metrics", write_score_file(tmp_path / "input.csv", SCORES_A), "--out", tmp_path)
    (tmp_path / "errors.md").write_text("edited")
    assert "pass --overwrite" in run_cli(*command).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["errors.md", "input.csv"]
    assert run_cli(*command, "--overwrite").status == 0
    assert "D-EER" in (tmp_path / "errors.md").read_text("utf-8")


@pytest.mark.parametrize("is_manifest", [False, True])
def test_metrics_never_replaces_input(tmp_path, run_cli, is_manifest):
    path = write_score_file(tmp_path / "scores.csv", SCORES_A)
    content = path.read_bytes()
    arguments = (
        [write_score_file(tmp_path / "input.csv", SCORES_A), "--labels", path] if is_manifest else [path]
    )
    assert "would replace the input" in run_cli("metrics", *arguments, "--out", tmp_path, "--overwrite").err
    assert path.read_bytes() == content


def test_metrics_overwrite_deletes_only_the_plots_of_the_earlier_export(tmp_path, run_cli):
    path, directory = tmp_path / "input.csv", tmp_path / "out"
    path.write_text("label,score,test_set\n0,0,one\n1,1,one\n0,0,=Two\n1,1,=Two\n")
    assert run_cli("metrics", path, "--out", directory).status == 0
    (directory / "det-for-paper.pdf").write_bytes((directory / "det-two-original.pdf").read_bytes())
    path.write_text("label,score\n0,0\n1,1\n")
    assert run_cli("metrics", path, "--out", directory, "--overwrite").status == 0
    names = {plot_path.name for plot_path in directory.glob("det*")}
    assert names == {"det.csv", "det.pdf", "det.svg", "det-for-paper.pdf"}
