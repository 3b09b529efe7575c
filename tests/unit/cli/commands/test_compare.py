import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.score_rows import COLUMNS, SCORES_A, SCORES_B, WORSE_SCORES, compute_eer, write_score_file

ROWS = COLUMNS.row_indices
TEST_SETS = np.array(["one", "two"], object)[ROWS // 2 % 2]
ROWS_ONE, ROWS_TWO = ROWS[TEST_SETS == "one"], ROWS[TEST_SETS == "two"]


@pytest.fixture
def run_compare(run_cli):
    def run_command(*arguments):
        result = run_cli("compare", *arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run_command


def list_sections(record):
    return [
        (section["test_set"], section["condition"], "".join(section["pooled"]))
        for section in record["comparisons"]
    ]


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_compare_joins_by_path_and_subtracts_baseline(tmp_path, run_compare):
    first = write_score_file(tmp_path / "a.csv", SCORES_A)
    second = write_score_file(tmp_path / "b.csv", WORSE_SCORES, ROWS[::-1])
    record = run_compare(first, second)
    low, high = record["eer_difference_interval"]
    assert 0 < low < record["eer_difference"] < high
    assert record["eer_difference"] == pytest.approx(compute_eer(WORSE_SCORES) - compute_eer(SCORES_A))
    assert run_compare(second, first)["eer_difference_interval"] == pytest.approx([-high, -low])
    assert list(record["comparisons"][0]["attacks"]) == ["opencv", "webmorph"]
    assert "eer_difference" not in run_compare(first, second, first)


def test_compare_uses_only_photos_that_every_input_scored(tmp_path, run_compare):
    status = np.where(ROWS == 5, "no_face", "ok").astype(object)
    first = write_score_file(tmp_path / "a.csv", SCORES_A, ROWS[:-1])
    second = write_score_file(
        tmp_path / "b.csv", np.where(ROWS == 5, np.nan, SCORES_B), ROWS[2:], status=status
    )
    record, common_rows = run_compare(first, second), np.setdiff1d(ROWS[2:-1], [5])
    assert record["comparisons"][0]["left_out"] == 4
    expected = compute_eer(SCORES_B, common_rows) - compute_eer(SCORES_A, common_rows)
    assert record["eer_difference"] == pytest.approx(expected)


@pytest.mark.parametrize("prefix", ["D:\\faces\\", "./", None])
def test_compare_warns_about_join_of_unequal_paths(tmp_path, run_compare, prefix):
    paths = np.full(len(ROWS), "", object) if prefix is None else prefix + COLUMNS.path
    first = write_score_file(tmp_path / "a.csv", SCORES_A, path="/data/set/" + COLUMNS.path)
    record = run_compare(first, write_score_file(tmp_path / "b.csv", SCORES_B, path=paths))
    assert record["eer_difference"] == pytest.approx(compute_eer(SCORES_B) - compute_eer(SCORES_A))
    assert "is joined to" in record["remarks"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,score\nx/1.jpg,1,0\ny/1.jpg,0,1\n", "different labels, such as x/1.jpg"),
        ("path,label,score\nx/2.jpg,0,0\ny/2.jpg,1,1\n", "no scored photos of both classes in common"),
        ("path,label,score\nx/1.jpg,0,0\nz/1.jpg,1,1\n", "no scored photos of both classes in common"),
        ("path,label,score\n1.jpg,0,0\n2.jpg,1,1\n", "1.jpg could be x/1.jpg or y/1.jpg"),
        ("path,label,score,attack\nx/1.jpg,0,0,\ny/1.jpg,1,1,a\ny/1.jpg,1,2,b\n", "y/1.jpg is listed twice"),
        ("label,score\n1,0\n0,1\n", "same photos in the same order"),
    ],
)
def test_compare_rejects_inputs_that_cannot_be_joined(tmp_path, run_cli, text, message):
    (tmp_path / "a.csv").write_text("path,label,score\nx/1.jpg,0,0\ny/1.jpg,1,1\n")
    (tmp_path / "b.csv").write_text(text)
    for names in (["a.csv", "b.csv"], ["b.csv", "a.csv"]):
        result = run_cli("compare", *(tmp_path / name for name in names))
        assert result.status == 1
        assert message in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,score,subject\nz/1.jpg,0,0,cy\nz/2.jpg,1,1,\n", "have different subjects"),
        ("path,label,score,subject,subject2\n1.jpg,0,0,ann,\n2.jpg,1,1,ann,cy\n", "have different subjects"),
        ("label,score,subject\n0,0,cy\n1,1,\n", "have different subjects"),
        ("path,label,score,source_digest\nz/1.jpg,0,0,sha256:0b\nz/2.jpg,1,1,\n", "`source_digest`"),
        ("path,label,score,source_digest\nx/1.jpg,0,0,sha256:0b\nx/2.jpg,1,1,\n", "`source_digest`"),
        ("path,label,score,subject,subject2\nz/1.jpg,0,0,,\nz/2.jpg,1,1,Bo,Ann\n", ""),
        ("path,label,score,subject,source_digest\nz/1.jpg,0,0,ann,\nz/2.jpg,1,1,bo,sha256:0b\n", ""),
        ("path,label,score,subject\nx/1.jpg,0,0,17\nx/2.jpg,1,1,18\n", ""),
    ],
)
def test_compare_joins_equal_file_names_unless_metadata_conflicts(tmp_path, run_cli, text, message):
    (tmp_path / "a.csv").write_text(
        "path,label,score,subject,subject2,source_digest\nx/1.jpg,0,0,ann,,sha256:0a\nx/2.jpg,1,1,ann,bo,\n"
    )
    (tmp_path / "b.csv").write_text(text)
    for names in (["a.csv", "b.csv"], ["b.csv", "a.csv"]):
        result = run_cli("compare", *(tmp_path / name for name in names))
        assert result.status == (1 if message else 0), result.err
        assert message in result.err


@pytest.mark.parametrize(
    ("digest", "rows", "is_rejected"), [("0a", ROWS, False), ("0b", ROWS, True), ("0b", ROWS[1:], False)]
)
def test_compare_rejects_runs_with_equal_photo_lists_and_different_digests(
    tmp_path, run_cli, digest, rows, is_rejected
):
    for name, run_digest, run_rows in (("a", "0a", ROWS), ("b", digest, rows)):
        write_score_file(tmp_path / name / "scores.csv", SCORES_A, run_rows, path=f"{name}/" + COLUMNS.path)
        (tmp_path / name / "metrics.json").write_text(json.dumps({"format_version": 1}))
        (tmp_path / name / "test-data.json").write_text(json.dumps({"set": run_digest}))
    result = run_cli("compare", tmp_path / "a", tmp_path / "b")
    assert (result.status, "different contents" in result.err) == (int(is_rejected), is_rejected), result.err


def test_compare_reads_external_file_without_header_or_labels(tmp_path, run_cli, run_compare):
    baseline, external = write_score_file(tmp_path / "a.csv", SCORES_A), tmp_path / "external.txt"
    external.write_text(
        "".join(f"{path} {-score}\n" for path, score in zip(COLUMNS.path, SCORES_B, strict=True))
    )
    options = ("--header", "path,score", "--labels", baseline)
    assert "add --reverse" in run_compare(baseline, external, *options)["remarks"][-1]
    expected = run_compare(baseline, write_score_file(tmp_path / "b.csv", SCORES_B))[
        "eer_difference_interval"
    ]
    assert run_compare(baseline, external, *options, "--reverse")["eer_difference_interval"] == expected
    converted = tmp_path / "converted"
    assert (
        run_cli("metrics", external, *options, "--reverse", "--threshold", -1, "--out", converted).status == 0
    )
    record = run_compare(baseline, converted)
    assert record["eer_difference_interval"] == expected
    rates = record["comparisons"][0]["pooled"]["converted"]["at_threshold"]
    assert rates["bpcer"] == np.mean(SCORES_B[~COLUMNS.is_morph] > 1)


def test_compare_pools_test_sets_and_omits_input_from_conditions_that_it_lacks(tmp_path, run_compare):
    for name, scores in (("a", SCORES_A), ("b", SCORES_B)):
        path = write_score_file(tmp_path / f"{name}.csv", scores, test_set=TEST_SETS)
        path.write_text(path.read_text() + path.read_text().partition("\n")[2].replace("original", "jpeg112"))
    third = write_score_file(tmp_path / "c.csv", WORSE_SCORES)
    record = run_compare(tmp_path / "a.csv", tmp_path / "b.csv", third)
    assert list_sections(record) == [
        ("all test sets", "original", "abc"),
        ("one", "original", "abc"),
        ("one", "jpeg112", "ab"),
        ("two", "original", "abc"),
        ("two", "jpeg112", "ab"),
    ]
    assert record["comparisons"][0]["pooled"]["c"]["eer"] == pytest.approx(compute_eer(WORSE_SCORES))


def test_compare_joins_run_with_evaluations_of_different_test_sets(tmp_path, run_cli):
    run = write_score_file(tmp_path / "a.csv", SCORES_A, test_set=TEST_SETS)
    evaluations = [
        write_score_file(tmp_path / "b.csv", SCORES_B, ROWS_ONE),
        write_score_file(tmp_path / "c.csv", WORSE_SCORES, ROWS_TWO),
    ]
    result = run_cli("compare", run, *evaluations, "--by", "attack", "--out", tmp_path / "out")
    assert result.status == 0, result.err
    assert "b differs from a on one" in result.out
    assert "c is worse than a on two" in result.out
    record = json.loads((tmp_path / "out/comparison.json").read_text())
    assert list_sections(record) == [("one", "original", "ab"), ("two", "original", "ac")]
    assert record["comparisons"][1]["pooled"]["c"]["eer"] == pytest.approx(
        compute_eer(WORSE_SCORES, ROWS_TWO)
    )


def test_compare_joins_test_set_that_first_input_lacks(tmp_path, run_compare):
    record = run_compare(
        write_score_file(tmp_path / "a.csv", SCORES_A, ROWS_ONE, test_set=TEST_SETS),
        write_score_file(tmp_path / "b.csv", SCORES_B, ROWS_TWO, test_set=TEST_SETS),
        write_score_file(tmp_path / "c.csv", WORSE_SCORES, ROWS_TWO, test_set=TEST_SETS),
    )
    assert list_sections(record) == [("two", "original", "bc")]
    assert "one (original) is not compared" in record["remarks"][0]


def test_compare_averages_seeds_of_each_study_variant(tmp_path, run_compare):
    for directory, scores in (("a/seed-0", SCORES_A), ("a/seed-1", SCORES_B), ("b/seed-0", WORSE_SCORES)):
        write_score_file(tmp_path / directory / "scores.csv", scores)
    expected = compute_eer(WORSE_SCORES) - (compute_eer(SCORES_A) + compute_eer(SCORES_B)) / 2
    assert run_compare(tmp_path)["eer_difference"] == pytest.approx(expected)
    assert run_compare(tmp_path / "b", tmp_path / "a")["eer_difference"] == pytest.approx(-expected)


def test_compare_exports_metrics_and_escapes_detector_name(tmp_path, run_cli):
    name, directory = r"_b$\x{&%<i>写", tmp_path / "out"
    baseline = write_score_file(tmp_path / "a.csv", SCORES_A)
    result = run_cli(
        "compare", baseline, write_score_file(tmp_path / f"{name}.csv", WORSE_SCORES), "--out", directory
    )
    assert f"{name} is worse than a" in result.out
    assert max(map(len, result.out.splitlines()[:-1])) <= 80
    assert "…" not in result.out
    eer, baseline_eer = compute_eer(WORSE_SCORES), compute_eer(SCORES_A)
    pooled_difference = read_csv_rows(directory / "differences.csv")[-1]
    assert float(pooled_difference["D-EER"]) == pytest.approx(100 * (eer - baseline_eer))
    for file_name in ("errors.md", "errors.tex", "report.html"):
        assert f"{100 * eer:.2f}" in (directory / file_name).read_text("utf-8")
    assert "<i>写" not in (directory / "report.html").read_text("utf-8")
    assert (directory / "det.pdf").read_bytes().startswith(b"%PDF")
    assert {"a", name} <= set(ElementTree.parse(directory / "det.svg").getroot().itertext())
    vertices = [
        (row["apcer"], row["bpcer"]) for row in read_csv_rows(directory / "det.csv") if row["curve"] == "a"
    ]
    apcer, bpcer = np.array(vertices, float).T
    assert np.interp(0, bpcer - apcer, bpcer) == pytest.approx(baseline_eer)


def test_compare_replaces_earlier_export_only_with_overwrite(tmp_path, run_cli):
    inputs = write_score_file(tmp_path / "a.csv", SCORES_A), write_score_file(tmp_path / "b.csv", SCORES_B)
    command = ("compare", *inputs, "--out", tmp_path)
    assert run_cli(*command, "--by", "attack").status == 0
    assert "pass --overwrite" in run_cli(*command).err
    assert (tmp_path / "groups.tex").exists()
    assert run_cli(*command, "--overwrite").status == 0
    assert not (tmp_path / "groups.tex").exists()
    assert all(path.exists() for path in inputs)
