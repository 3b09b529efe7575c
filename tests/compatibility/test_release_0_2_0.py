"""Files that release 0.2.0 (ffc28d2) wrote must open, with every field, in each later release.

They are never regenerated. All faces are drawn, and all weights except MTCNN's began as random numbers.
`outputs.tar.xz` is an archive because its detectors share most of their bytes. It contains:

- `run`: a finished int8 run with a texture expert and a pair stage, and `exported.onnx`, its detector
  after `calibrate_pairs`;
- `interrupted_run`: stopped at step 6 of 8 on `portraits`, with an EMA and three consistency losses;
- `study`: two finished float32 variants of `study.toml`, without their checkpoints;
- `morph_set`: the output of `grl data morph` on `portraits`.

`detectors.json` has what 0.2.0 described and scored, by path, and for `grl_open` by the file's SHA-256.
"""

import csv
import hashlib
import json
import math
import shutil
import tomllib
from pathlib import Path

import onnx
import pytest
import torch
from safetensors import safe_open

from grl_framework import Detector, load_recipe, run_recipe, run_study
from grl_framework.recipe.loader import dump_recipe
from grl_framework.screening.artifact.storage import find_detector
from tests.support.dlib_reference import find_dlib_models
from tests.support.paths import REPOSITORY_ROOT

STORED_DIRECTORY = REPOSITORY_ROOT / "tests/data/stored/0.2.0"
RECORDS = json.loads((STORED_DIRECTORY / "detectors.json").read_text())
DETECTOR_PATHS = ("run", "exported.onnx", "study/grl/seed-0")
SCORE_TOLERANCES = {"float32": 1e-4, "int8": 0.01}  # int8 rounding depends on the CPU's kernels


@pytest.fixture(scope="module")
def extracted_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release_0_2_0")
    shutil.unpack_archive(STORED_DIRECTORY / "outputs.tar.xz", directory, filter="data")
    return directory


@pytest.fixture(autouse=True)
def working_directory(extracted_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(extracted_directory, tmp_path / "outputs"))
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))


def assert_contains(actual, expected, key="value"):
    """Assert that `actual` has every nested value of `expected`. Dictionaries may have gained keys."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in actual, f"{key}.{name} is missing"
            assert_contains(actual[name], value, f"{key}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), key
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{key}[{index}]")
    else:
        assert actual == (pytest.approx(expected, abs=1e-9) if isinstance(expected, float) else expected), key


def assert_matches_record(detector, record):
    assert_contains(json.loads(json.dumps(detector.describe())), record["description"])
    tolerance = SCORE_TOLERANCES[record["description"]["precision"]]
    for paths, expected in (record["results"] | record["pair_results"]).items():
        result = detector.score_pair(*paths.split()) if " " in paths else detector.score(paths)
        if expected.get("same_photo"):  # 0.2.0 scored a document against its own copy
            expected = (
                expected | dict.fromkeys(["score", "decision", "identity_score"]) | {"status": "same_photo"}
            )
        assert {name: getattr(result, name) for name in expected} == pytest.approx(expected, abs=tolerance)


def read_raw_detector(path):
    """Return a detector file's header fields and the digests of its parts, without grl's reader."""
    if path.suffix == ".onnx":
        model = onnx.load(path)
        parts = {entry.key: entry.value.encode() for entry in model.metadata_props}
        header = json.loads(parts.pop("grl"))
        parts["graph"] = model.graph.SerializeToString()
    else:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["grl"])
            parts = {name: file.get_tensor(name).tobytes() for name in file.offset_keys()}
    del header["checksum"], header["format_version"]
    return header | {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def list_interval_columns(row):
    """Return the (low, high) column names of the intervals in a CSV row."""
    return [(name, f"{name.removesuffix('low')}high") for name in row if name.endswith(" low") and row[name]]


def assert_contains_interval(actual, expected):
    """A recomputed interval also contains the exact binomial one, so it may be wider than the stored one."""
    (low, high), (stored_low, stored_high) = map(float, actual), map(float, expected)
    assert low - 1e-9 <= stored_low <= stored_high <= high + 1e-9


def assert_reproduces_metrics(actual, expected, key="test_sets"):
    if "_interval" in key and isinstance(expected, list):
        assert_contains_interval(actual, expected)
    elif isinstance(expected, dict):
        for name, value in expected.items():
            assert_reproduces_metrics(actual[name], value, f"{key}.{name}")
    else:
        assert_contains(actual, expected, key)


def read_directory(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("path", DETECTOR_PATHS)
def test_detector_keeps_its_description_and_scores(path):
    assert_matches_record(Detector.load(path, "cpu"), RECORDS[path])


def test_bundled_detector_keeps_its_description_and_scores():
    digest = hashlib.sha256(find_detector("grl_open").read_bytes()).hexdigest()
    assert digest in RECORDS, "grl_open has changed: record its description and scores under its SHA-256"
    assert_matches_record(Detector.load("grl_open", "cpu"), RECORDS[digest])


@pytest.mark.parametrize("path", DETECTOR_PATHS)
def test_detector_save_keeps_every_header_field_and_part(path):
    stored_path = find_detector(path)
    saved_path = Path(f"saved{stored_path.suffix}")
    Detector.load(path, "cpu").save(saved_path)
    assert_contains(read_raw_detector(saved_path), read_raw_detector(stored_path))


@pytest.mark.parametrize("path", ["run", "study/grl/seed-0"])
def test_detector_weights_give_the_same_scores_in_torch(path):
    from grl_framework.model.torch_scorer import TorchScorer
    from grl_framework.plugin.discovery import discover

    detector = Detector.load(path, "cpu")
    scorer = TorchScorer.load(detector.network, "cpu", discover())
    for photo, expected in RECORDS[path]["results"].items():
        logits = torch.from_numpy(scorer.compute_logits(detector.score(photo).face[None]))
        tolerance = 0.02 if detector.network.precision == "int8" else 1e-4
        assert logits.softmax(1)[0, 1].item() == pytest.approx(expected["score"], abs=tolerance)


@pytest.mark.parametrize("path", ["run/recipe.toml", "interrupted_run/recipe.toml", "study.toml"])
def test_recipe_keeps_every_key(path):
    assert_contains(tomllib.loads(dump_recipe(load_recipe(path))), tomllib.loads(Path(path).read_text()))


@pytest.mark.parametrize("directory", ["run", "run/pairs", "study/grl/seed-0"])
def test_scores_reproduce_the_stored_metrics(run_cli, directory):
    expected = json.loads(Path(directory, "metrics.json").read_text())
    actual = json.loads(run_cli("metrics", directory, "--json").out)
    assert_reproduces_metrics(actual["test_sets"], expected["test_sets"])
    assert actual["detector"] == expected["detector"]
    assert actual["threshold"]["value"] == expected["threshold"]["value"]


def test_checkpoint_resumes_with_its_weights_ema_optimizer_state_and_log():
    directory = Path("interrupted_run")
    before = torch.load(directory / "checkpoint.pt", weights_only=True)
    log_before = (directory / "training.jsonl").read_text().splitlines()
    run_recipe(load_recipe(directory / "recipe.toml"), ".", directory)
    after = torch.load(directory / "checkpoint.pt", weights_only=True)
    log = (directory / "training.jsonl").read_text().splitlines()

    assert (before["step"], after["step"]) == (6, 8)
    assert log[: len(log_before)] == log_before
    new_steps = [row for row in map(json.loads, log[len(log_before) :]) if "total" in row]
    assert [row["step"] for row in new_steps] == [7, 8]
    assert all(math.isfinite(row[name]) for row in new_steps for name in ("kl", "jsd", "adversarial"))

    # Adam moves a weight by about the learning rate at most, which sums to 20 times more in steps 1 to 6.
    max_update = 1.5 * sum(row["learning_rate"] for row in new_steps)
    torch.testing.assert_close(after["objective"], before["objective"], atol=max_update, rtol=0)
    assert any(not tensor.equal(after["objective"][name]) for name, tensor in before["objective"].items())
    stored_fraction = math.prod(step / (step + 9) for step in (7, 8))  # the EMA's decay during its ramp
    for name, stored in before["averaged"].items():
        expected = before["objective"][f"network.backbone.{name}"].lerp(stored, stored_fraction)
        torch.testing.assert_close(after["averaged"][name], expected, atol=max_update, rtol=0)
    for index, stored in before["optimizer"]["state"].items():
        state = after["optimizer"]["state"][index]
        assert state["step"] == 8
        assert (state["exp_avg_sq"] >= 0.99 * stored["exp_avg_sq"]).all()
    assert Detector.load(directory, "cpu").score("portraits/0700_0.jpg").status == "ok"


def test_study_rebuilds_its_tables_without_repeating_a_run():
    tables = {name: read_csv_rows(f"study/{name}.csv") for name in ("study", "errors", "differences")}
    run_files = read_directory("study/grl") | read_directory("study/baseline")
    for name in tables:
        Path(f"study/{name}.csv").unlink()
    run_study(load_recipe("study.toml"), ".", "study")
    assert read_directory("study/grl") | read_directory("study/baseline") == run_files
    for name, expected_rows in tables.items():
        for actual, expected in zip(read_csv_rows(f"study/{name}.csv"), expected_rows, strict=True):
            for low, high in list_interval_columns(expected):
                assert_contains_interval((actual[low], actual[high]), (expected.pop(low), expected.pop(high)))
            assert_contains(actual, expected, name)


def test_morph_set_is_extended_without_changing_its_images_or_rows(run_cli):
    images = read_directory("morph_set/bona_fide") | read_directory("morph_set/morph")
    rows = read_csv_rows("morph_set/manifest.csv")
    result = run_cli(
        *("data", "morph", "portraits", "--option", r"pattern=(\d+)_", "--out", "morph_set", "--count", 4),
        *("--with", "opencv", "--with", "facemorpher", "--allow-matches"),
    )
    assert result.status == 0, result.err
    assert images.items() <= read_directory("morph_set").items()
    extended_rows = {row["path"]: row for row in read_csv_rows("morph_set/manifest.csv")}
    assert len(extended_rows) == len(rows) + 2
    assert_contains(extended_rows, {row["path"]: row for row in rows})


def test_morph_set_is_evaluated_with_its_labels_attacks_and_subjects(run_cli):
    assert run_cli("evaluate", "study/grl/seed-0", "morph_set", "--out", "evaluation").status == 0
    scored_rows = [row for row in read_csv_rows("evaluation/scores.csv") if row["condition"] == "original"]
    columns = ("label", "attack", "subject", "subject2", "parent", "parent2", "alpha")
    expected = {
        f"morph_set/{row['path']}": {name: row[name] for name in columns}
        for row in read_csv_rows("morph_set/manifest.csv")
    }
    assert_contains({row["path"]: row for row in scored_rows}, expected)
