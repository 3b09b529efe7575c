import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from attrs import evolve
from PIL import Image

from grl_framework import Detector
from grl_framework.data.audit.source_digests import format_source_digest
from grl_framework.faces.skin_tone import SKIN_TONES
from grl_framework.plugin import Context, Kind, Label
from tests.support.minimal_recipe import load_minimal_recipe
from tests.support.onnx_networks import RED_WEIGHTS, write_linear_network


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def samples(synthetic_samples):
    """Two bona fide photos and two morphs, copied so that no cache entry of them exists."""
    selected = [*synthetic_samples[0:4:2], *synthetic_samples[-2:]]
    return [evolve(sample, path=Path(shutil.copy(sample.path, "."))) for sample in selected]


def write_manifest(samples, name="manifest.csv", **columns):
    paths, labels = [sample.path for sample in samples], [sample.label.value for sample in samples]
    rows = zip(paths, labels, *columns.values(), strict=True)
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([["path", "label", *columns], *rows])
    return name


def read_score_rows(directory):
    return list(csv.DictReader(Path(directory, "scores.csv").read_text().splitlines()))


def read_directory(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_evaluate_agrees_with_detector_and_metrics_command(run_cli, minimal_run, samples):
    Path("<b>empty.png").touch()
    manifest = write_manifest([*samples, evolve(samples[-1], path=Path("<b>empty.png"))])
    result = run_cli("evaluate", minimal_run, manifest, "--out", "out", "--condition", "greyscale")
    assert result.status == 0, result.err
    rows = [row for row in read_score_rows("out") if row["condition"] == "original"]
    expected = [
        result.score or 0 for result in Detector.load(minimal_run).score_many(row["path"] for row in rows)
    ]
    assert [float(row["score"] or 0) for row in rows] == pytest.approx(expected, abs=1e-6)
    stored = json.loads(Path("out/metrics.json").read_text())["test_sets"]
    assert list(stored["manifest"]) == ["original", "greyscale"]
    assert json.loads(run_cli("metrics", "out", "--json").out)["test_sets"] == stored
    report = Path("out/report.html").read_text()
    assert "empty_file" in report
    assert "<b>empty" not in report


def test_evaluate_embeds_faces_only_on_request_and_leaves_none_in_cache(run_cli, minimal_run, samples):
    command = ("evaluate", minimal_run, write_manifest(samples))
    cache_files = set(Path(os.environ["GRL_CACHE"]).rglob("*.*"))
    assert run_cli(*command, "--out", "default").status == 0
    assert run_cli(*command, "--out", "faces", "--report-faces").status == 0
    assert set(Path(os.environ["GRL_CACHE"]).rglob("*.*")) == cache_files
    assert Path("default/report.html").read_text().count("data:image/jpeg") == 0
    assert Path("faces/report.html").read_text().count("data:image/jpeg") == len(samples)
    assert "--report-faces needs --out" in run_cli(*command, "--report-faces").err


def test_evaluate_replaces_results_only_with_overwrite(run_cli, minimal_run, samples):
    command = ("evaluate", minimal_run, write_manifest(samples), "--out", "out")
    assert run_cli(*command).status == 0
    files = read_directory("out")
    assert "pass --overwrite" in run_cli(*command, "--condition", "jpeg32").err
    assert "no such file" in run_cli("evaluate", minimal_run, "mistyped", "--out", "out", "--overwrite").err
    assert read_directory("out") == files
    assert run_cli(*command, "--condition", "jpeg32", "--overwrite").status == 0
    assert len(read_score_rows("out")) == 2 * len(samples)


def test_evaluate_never_replaces_manifest(run_cli, minimal_run, samples):
    result = run_cli(
        "evaluate", minimal_run, write_manifest(samples, "scores.csv"), "--out", ".", "--overwrite"
    )
    assert "would replace the input" in result.err


def test_evaluate_rejects_reencoded_training_photos(run_cli, minimal_run, registries, samples):
    [dataset] = load_minimal_recipe().data.train.values()
    component = registries.get(Kind.DATASET, "drawn")
    training_samples = list(component.build(dataset.options, Context()).samples(Path()))[:8]
    copies = [evolve(sample, path=Path(f"copy{index}.jpg")) for index, sample in enumerate(training_samples)]
    for sample, copy in zip(training_samples, copies, strict=True):
        Image.open(sample.path).save(copy.path, quality=85)
    result = run_cli("evaluate", minimal_run, write_manifest([*samples, *copies]))
    assert result.status == 1
    assert "of these photos trained the detector, such as copy" in result.err


@pytest.mark.parametrize(
    ("field", "status", "message"),
    [
        ("trained_on", 1, "1 of these photos trained the detector"),
        ("calibrated_on", 0, "1 of these photos set it"),
    ],
)
def test_evaluate_detects_leak_by_source_digest(run_cli, minimal_run, samples, field, status, message):
    digest = format_source_digest(min(getattr(Detector.load(minimal_run).provenance, field).digests))
    result = run_cli("evaluate", minimal_run, write_manifest(samples, source_digest=[digest, "", "", ""]))
    assert result.status == status
    assert message in result.err
    assert "threshold flags" not in result.out


def test_evaluate_measures_skin_tone_unless_manifest_has_it(run_cli, minimal_run, samples):
    options = ("--by", "skin_tone", "--out")
    result = run_cli("evaluate", minimal_run, write_manifest(samples), *options, "measured")
    assert "typology" in result.out
    assert {row["skin_tone"] for row in read_score_rows("measured")} <= set(SKIN_TONES[:-1])
    result = run_cli("evaluate", minimal_run, write_manifest(samples, skin_tone="1212"), *options, "listed")
    assert "typology" not in result.out
    assert [row["skin_tone"] for row in read_score_rows("listed")] == list("1212")


def test_evaluate_rejects_invalid_arguments(run_cli, minimal_run, samples):
    command = ("evaluate", minimal_run, write_manifest(samples))
    assert "did you mean 'jpeg64'" in run_cli(*command, "--condition", "jpg64").err
    assert "--by site: these photos have no such column" in run_cli(*command, "--by", "site").err
    assert "no bona fide photos" in run_cli("evaluate", minimal_run, write_manifest(samples[2:])).err
    pair_list = write_manifest(samples, reference=[sample.path for sample in samples[::-1]])
    assert "scores single photos only" in run_cli("evaluate", minimal_run, pair_list).err


def test_evaluate_warns_about_external_detector_with_reversed_scores(run_cli, samples):
    model = write_linear_network(Path("external.onnx"), RED_WEIGHTS)
    manifest = write_manifest([samples[0], evolve(samples[1], label=Label.MORPH)])
    command = (
        "evaluate",
        model,
        manifest,
        "--option",
        "pixels=0..1",
        "--option",
        "output=logits",
        "--option",
    )
    has_warning = ["are reversed" in run_cli(*command, f"morph_class={index}").out for index in (0, 1)]
    assert sorted(has_warning) == [False, True]


def test_metrics_and_compare_reproduce_stored_results_of_run(minimal_run, run_cli):
    stored = json.loads((minimal_run / "metrics.json").read_text())["test_sets"]
    assert json.loads(run_cli("metrics", minimal_run, "--json").out)["test_sets"] == stored
    record = json.loads(run_cli("compare", minimal_run, minimal_run / "scores.csv", "--json").out)
    actual = {
        section["condition"]: section["mean"][section["baseline"]]["eer"] for section in record["comparisons"]
    }
    assert actual == pytest.approx({name: result["mean_eer"] for name, result in stored["unseen"].items()})


@pytest.mark.slow
def test_evaluate_metrics_and_compare_run_without_torch_scipy_and_matplotlib(minimal_run, samples):
    commands = [
        ["evaluate", str(minimal_run), write_manifest(samples, site="abab"), "--by", "site", "--out", "out"],
        ["metrics", "out", "--out", "tables"],
        ["compare", "out", "out/scores.csv", "--out", "comparison"],
    ]
    program = (
        "import sys; sys.modules.update(torch=None, scipy=None, matplotlib=None)\n"
        "from grl_framework.cli import app\n"
        f"for command in {commands!r}: app(command, standalone_mode=False)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "manifest, by site" in process.stdout
    assert "Differences from" in process.stdout
    assert all(
        "Charts need matplotlib" in Path(name, "report.html").read_text() for name in ("out", "comparison")
    )
    assert [path.name for path in Path("tables").glob("det*")] == ["det.csv"]
