"""A pair stage from training to scoring, calibration and evaluation, on real photos."""

import csv
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

from grl_framework import Detector, GrlError
from grl_framework.cli import main
from grl_framework.faces.alignment import get_frame_points
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.plugin import Context, Kind, NoOptions
from grl_framework.recipe.loader import dump_recipe
from tests.support.dlib_reference import find_dlib_models
from tests.support.minimal_recipe import load_minimal_recipe, run_minimal_recipe
from tests.support.service import serve_in_thread

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

LIVE_SUBJECT_INDEX = 44  # a subject whose two photos are from different capture sessions
PAIR_OVERRIDES = ("differential.morphs=100", "differential.views=20", "differential.bpcer=0.25")
PAIR_RECIPE = r"""
extends = "method.toml"

[data.train.own_photos]
path = "earlier"
pattern = '(\d+)'

[data.train.later]
use = "folder"
path = "later"
pattern = '(\d+)'

[differential]
test = "labelled.csv"
"""
TRAIN_COMMAND = ["recipe", "run", "pairs.toml", "--data", ".", "--out", "runs/pairs"]


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def write_inputs(directory, faces_directory):
    """Write the training photos, one bona fide pair and three pair lists."""
    congress = faces_directory / "congress"
    candidates = [(path, congress / "2024" / path.name) for path in sorted(congress.glob("2015/*.jpg"))]
    mated_pairs = [pair for pair in candidates if pair[1].exists()]
    for name, paths in zip(("earlier", "later"), zip(*mated_pairs[:30], strict=True), strict=True):
        (directory / name).mkdir()
        for index, path in enumerate(paths):
            shutil.copy(path, directory / name / f"{index}.jpg")
    for name, path in zip(("passport.jpg", "live.jpg"), mated_pairs[LIVE_SUBJECT_INDEX], strict=True):
        shutil.copy(path, directory / name)

    test_set = faces_directory / "Congress-Morphs"
    header, *rows = csv.reader((test_set / "pairs.csv").read_text().splitlines())
    rows = [(test_set / row[0], test_set / row[1], *row[2:]) for row in rows]
    bona_fide, criminal, accomplice = (
        [row for row in rows if row[4] == attempt][:4] for attempt in ("", "criminal", "accomplice")
    )
    write_rows(directory / "labelled.csv", [header, *bona_fide, *criminal, *accomplice])
    calibration_rows = [(*pair, "bona_fide") for pair in mated_pairs[30:LIVE_SUBJECT_INDEX]]
    write_rows(
        directory / "genuine.csv", [header[:3], *calibration_rows, *calibration_rows[:3], criminal[0][:3]]
    )
    write_rows(directory / "pairs.csv", [header[:2], ("passport.jpg", "live.jpg"), criminal[0][:2]])


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory, shared_directory):
    """The inputs, the finished run `runs/pairs` and its export `detector.onnx`."""
    directory = tmp_path_factory.mktemp("pairs")
    write_inputs(directory, shared_directory / "faces")
    base_recipe = load_minimal_recipe(
        *PAIR_OVERRIDES,
        "data.train.drawn.enabled=false",
        "data.train.own_photos.use=folder",
        "data.train.own_photos.path=photos",
        "data.validation=0.2",
        "data.test.unseen.enabled=false",
        "training.max_steps=2",
        "training.validations=0",
    )
    (directory / "method.toml").write_text(dump_recipe(base_recipe))
    (directory / "pairs.toml").write_text(PAIR_RECIPE)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as system_exit:
        patch.chdir(directory)
        patch.setenv("GRL_WEIGHTS", str(find_dlib_models()))
        main(TRAIN_COMMAND)
    assert system_exit.value.code == 0
    Detector.load(directory / "runs/pairs").save(directory / "detector.onnx")
    return directory


@pytest.fixture(scope="module")
def detector(project_directory):
    return Detector.load(project_directory / "detector.onnx")


@pytest.fixture(autouse=True)
def working_directory(project_directory, monkeypatch):
    monkeypatch.chdir(project_directory)
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))


def test_run_ignores_duplicate_photos_and_records_its_pair_test(run_cli, detector):
    stage, trained_on = detector.pair_stage, detector.provenance.trained_on
    training_digests = set(map(compute_file_digest, Path("earlier").iterdir())) & trained_on.digests
    assert 16 <= stage.settings.subject_count < len(training_digests)
    assert stage.threshold.estimated
    assert stage.calibrated_on.signatures
    assert stage.calibrated_on.digests.isdisjoint(trained_on.digests)
    attacks = {rate.attack for rate in detector.provenance.card.pair_error_rates}
    assert attacks == {"spliced, accomplice", "spliced, criminal"}
    assert "Error rates on pairs" in run_cli("info", "detector.onnx").out
    assert json.loads(run_cli("info", "detector.onnx", "--json").out)["pairs"]["recogniser_name"] == "dlib"


def test_score_command_agrees_with_the_python_api(run_cli, detector):
    result = detector.score_pair("passport.jpg", "live.jpg")
    assert (
        f"{result.score:.6f}"
        in run_cli("score", "detector.onnx", "passport.jpg", "--reference", "live.jpg").out
    )
    assert run_cli("score", "detector.onnx", "--pairs", "pairs.csv", "--out", "scores.csv").status == 0
    rows = read_rows("scores.csv")
    assert list(rows[0])[:5] == ["path", "score", "decision", "status", "reference"]
    assert (len(rows), rows[0]["path"], float(rows[0]["score"])) == (2, "passport.jpg", result.score)


def test_calibrate_command_counts_each_usable_bona_fide_document_once(run_cli, detector):
    options = ("--bpcer", 0.2, "--no-check", "--out", "calibrated.onnx")
    result = run_cli("calibrate", "detector.onnx", "--pairs", "genuine.csv", *options)
    calibrated = Detector.load("calibrated.onnx")
    expected_count = 14 - len({line for line in result.err.splitlines() if " with " in line})
    assert (calibrated.pair_stage.threshold.count, calibrated.threshold) == (
        expected_count,
        detector.threshold,
    )
    assert f"set on {expected_count} bona fide pairs" in result.out
    assert "1 pairs that are labelled morph" in result.err
    assert "set it" in run_cli("evaluate", "calibrated.onnx", "genuine.csv").err
    with pytest.raises(GrlError, match="trained this detector"):
        detector.calibrate_pairs([("passport.jpg", path) for path in Path("later").iterdir()], 0.5)


def test_evaluate_command_reports_each_kind_of_evidence_and_condition(run_cli, detector):
    conditions = ("--condition", "matched", "--condition", "jpeg20")
    result = run_cli("evaluate", "detector.onnx", "labelled.csv", "--out", "results", *conditions)
    assert result.status == 0, result.err
    metrics = json.loads(Path("results/metrics.json").read_text())
    assert metrics["pairs"]["evidence_alone"].keys() == {"network", "identity", "distance"}
    for text in (result.out, Path("results/report.html").read_text()):
        assert "each kind of evidence" in text
        assert "spliced, accomplice" in text
    matched = metrics["test_sets"]["labelled"]["matched"]["attacks"]
    assert [attack["scored"] for attack in matched.values()] == [{"bona_fide": 4, "morph": 4}] * 2
    recomputed = json.loads(run_cli("metrics", "results", "--json").out)["test_sets"]["labelled"]
    assert recomputed["original"]["mean_eer"] == metrics["test_sets"]["labelled"]["original"]["mean_eer"]

    rows = read_rows("results/scores.csv")
    original_rows = [row for row in rows if row["condition"] == "original"]
    expected = detector.score_pairs((row["path"], row["reference"]) for row in original_rows)
    assert [(float(row["score"]), float(row["distance"]), row["decision"]) for row in original_rows] == [
        (pair.score, pair.distance, pair.decision) for pair in expected
    ]
    assert (
        next(row for row in rows if row["condition"] == "jpeg20")["distance"] != original_rows[0]["distance"]
    )


def test_stored_recogniser_is_small_accurate_and_loaded_lazily(detector, registries):
    unpickled = pickle.loads(pickle.dumps(Detector.load("runs/pairs")))
    unpickled.score("passport.jpg")
    assert "recogniser" not in vars(unpickled.pair_stage)
    assert unpickled.score_pair("passport.jpg", "live.jpg") == detector.score_pair("passport.jpg", "live.jpg")
    quantised = unpickled.pair_stage.recogniser
    assert len(quantised.graph) < 7e6
    original = registries.get(Kind.RECOGNISER, "dlib").build(NoOptions(), Context(weights=find_dlib_models()))
    frame = detector.pipeline.align_face(decode_photo("live.jpg")).frame
    points = get_frame_points(detector.pipeline.faces)
    assert np.linalg.norm(quantised.embed(frame, points) - original.embed(frame, points)) < 0.03


def test_pair_calibration_checks_without_torch_dlib_or_scipy():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'dlib']));"
        "from grl_framework.cli import main; main()"
    )
    arguments = [
        "calibrate",
        "detector.onnx",
        "--pairs",
        "labelled.csv",
        "--bpcer",
        "0.5",
        "--out",
        "checked.onnx",
    ]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert "morphs made from" in process.stdout + process.stderr


def test_detector_without_a_pair_stage_refuses_pairs(run_cli, detector):
    single_photo_detector = evolve(detector, pair_stage=None)
    single_photo_detector.save("single.onnx")
    for command, *arguments in [
        ("score", "passport.jpg", "--reference", "live.jpg"),
        ("calibrate", "--pairs", "genuine.csv", "--bpcer", 0.2, "--out", "unused.onnx"),
        ("evaluate", "labelled.csv"),
    ]:
        assert "single photos only" in run_cli(command, "single.onnx", *arguments).err
    with serve_in_thread(single_photo_detector) as client:
        response = client.post("/score", files={"photo": b"", "reference": b""})
    assert response.status_code == 422
    assert "single photos only" in response.json()["detail"]


def test_run_keeps_its_results_when_its_test_pairs_have_set_the_threshold(run_cli):
    path = shutil.copytree("runs/pairs", Path("runs/copy")) / "detector.safetensors"
    options = ("--bpcer", 0.5, "--no-check", "--out", path, "--overwrite")
    assert run_cli("calibrate", path, "--pairs", "labelled.csv", *options).status == 0
    assert "have since set a threshold" in run_cli(*TRAIN_COMMAND[:-1], "runs/copy").err
    assert read_directory("runs/copy/pairs") == read_directory("runs/pairs/pairs")


def test_run_keeps_its_pair_results_when_a_listed_photo_is_absent(run_cli, tmp_path):
    pair_list = Path("labelled.csv")
    expected, text = read_directory("runs/pairs/pairs"), pair_list.read_text()
    pair_list.write_text(text.replace(read_rows(pair_list)[0]["path"], str(tmp_path / "absent.jpg")))
    try:
        assert "differential.test have changed" in run_cli(*TRAIN_COMMAND).err
    finally:
        pair_list.write_text(text)
    assert "metrics.json" in expected
    assert read_directory("runs/pairs/pairs") == expected


def test_run_stops_before_training_with_too_few_mated_subjects(tmp_path):
    with pytest.raises(GrlError, match="needs 16 training"):
        run_minimal_recipe(tmp_path, *PAIR_OVERRIDES)
    assert not (tmp_path / "checkpoint.pt").exists()
