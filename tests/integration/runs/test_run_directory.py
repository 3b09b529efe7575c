"""Running a recipe again in its run directory never loses or misattributes results."""

import csv
import json
import shutil
from importlib import metadata

import pytest

from grl_framework import Detector, GrlError, load_recipe, run_recipe
from grl_framework.faces.skin_tone import SKIN_TONES
from tests.support.minimal_recipe import load_minimal_recipe

pytestmark = pytest.mark.slow


def read_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.glob("[!.]*.*")}


def read_scores(directory):
    return list(csv.DictReader((directory / "scores.csv").read_text().splitlines()))


def rerun_recipe(directory, data_root=".", **options):
    return run_recipe(load_recipe(directory / "recipe.toml"), data_root, directory, **options)


@pytest.fixture
def upgraded_run(minimal_run, tmp_path):
    """A finished run of another version of grl, which did not record NumPy's version."""
    directory = shutil.copytree(minimal_run, tmp_path / "run")
    versions = json.loads((directory / "versions.json").read_text())
    del versions["numpy"]
    (directory / "versions.json").write_text(json.dumps(versions | {"grl": "0.0.1"}))
    return directory


@pytest.fixture(scope="module")
def finished_root(synthetic_samples, tmp_path_factory):
    """Contains `run`, and the directory `mounted` with its test set of that name."""
    root = tmp_path_factory.mktemp("finished")
    (root / "mounted").mkdir()
    lines = ["path,label"]
    for index, sample in enumerate([*synthetic_samples[:8:2], *synthetic_samples[-4:]]):
        name = shutil.copy(sample.path, root / "mounted" / f"{index}{sample.path.suffix}").name
        lines.append(f"{name},{sample.label.value}")
    (root / "mounted/manifest.csv").write_text("\n".join(lines))
    overrides = ("data.test.mounted.use=manifest", "data.test.mounted.path=mounted/manifest.csv")
    run_recipe(load_minimal_recipe(*overrides, "evaluation.bpcer=0.2"), root, root / "run")
    return root


@pytest.fixture
def copied_root(finished_root, tmp_path):
    return shutil.copytree(finished_root, tmp_path / "copy")


def test_finished_run_keeps_its_results_after_an_upgrade(upgraded_run):
    expected = read_files(upgraded_run)
    with pytest.raises(GrlError, match=rf"\(grl was 0\.0\.1, now {metadata.version('grl')}\).*grl evaluate"):
        rerun_recipe(upgraded_run)
    assert read_files(upgraded_run) == expected


def test_unfinished_run_resumes_and_records_both_versions_once(upgraded_run):
    (upgraded_run / "metrics.json").unlink()
    for _ in range(2):
        rerun_recipe(upgraded_run)
        versions = json.loads((upgraded_run / "versions.json").read_text())
        assert versions["grl"] == "0.0.1"
        assert versions["resumed_with"] == [{name: metadata.version(name) for name in ("grl", "numpy")}]


@pytest.mark.parametrize("change", ["unmounted", "photo_removed", "label_changed"])
def test_finished_run_keeps_its_results_when_a_test_set_changes(copied_root, change):
    expected, manifest = read_files(copied_root / "run"), copied_root / "mounted/manifest.csv"
    if change == "unmounted":
        shutil.rmtree(manifest.parent)
    elif change == "photo_removed":
        next(manifest.parent.glob("0.*")).unlink()
    else:
        manifest.write_text(manifest.read_text().replace(",0", ",1", 1))
    with pytest.raises(GrlError, match=r"data\.test\.mounted.*--overwrite"):
        rerun_recipe(copied_root / "run", copied_root)
    assert read_files(copied_root / "run") == expected


def test_finished_run_removes_a_test_set_with_overwrite_and_adds_one_by_default(run_cli, copied_root):
    directory, expected_scores = (
        copied_root / "run",
        [row["score"] for row in read_scores(copied_root / "run")],
    )
    (copied_root / "mounted").rename(copied_root / "unmounted")
    command = ("recipe", "run", directory / "recipe.toml", "--data", copied_root, "--out", directory)
    assert run_cli(*command, "--overwrite").status == 0
    assert {row["test_set"] for row in read_scores(directory)} == {"unseen"}
    assert {rate.test_set for rate in Detector.load(directory).provenance.card.error_rates} == {"unseen"}

    (copied_root / "unmounted").rename(copied_root / "mounted")
    assert run_cli(*command).status == 0
    assert [row["score"] for row in read_scores(directory)] == expected_scores
    card = Detector.load(directory).provenance.card
    assert {rate.test_set for rate in card.error_rates} == {"unseen", "mounted"}


def test_run_report_embeds_real_faces_only_on_request(run_cli, copied_root):
    directory = copied_root / "run"
    default_image_count = (directory / "report.html").read_text("utf-8").count("data:image/jpeg")
    command = ("recipe", "run", directory / "recipe.toml", "--data", copied_root, "--out", directory)
    assert run_cli(*command, "--report-faces").status == 0
    assert (directory / "report.html").read_text("utf-8").count("data:image/jpeg") > default_image_count


def test_model_card_records_apcer_and_bpcer_by_skin_tone(finished_root):
    rows, card = read_scores(finished_root / "run"), Detector.load(finished_root / "run").provenance.card
    assert {row["skin_tone"] for row in rows} <= set(SKIN_TONES)
    assert {rate.dataset for rate in card.skin_tone_error_rates} == {"", "unseen", "mounted"}
    assert sum(rate.bona_fide_count + rate.morph_count for rate in card.skin_tone_error_rates) == 2 * len(
        rows
    )
    for rate in card.skin_tone_error_rates:
        group = [
            row for row in rows if row["skin_tone"] == rate.group and rate.dataset in ("", row["test_set"])
        ]
        for label, actual in (("bona_fide", rate.bpcer), ("morph", rate.apcer)):
            errors = [row["decision"] != label for row in group if row["label"] == label]
            assert actual == (pytest.approx(sum(errors) / len(errors)) if errors else None)


def test_model_card_records_validation_bpcer_per_training_set(finished_root):
    [rate] = Detector.load(finished_root / "run").provenance.card.validation_error_rates
    # The threshold at a BPCER of 20% on 6 photos is their highest score.
    assert (rate.dataset, rate.bona_fide_count, rate.bpcer) == ("drawn", 6, 0)
