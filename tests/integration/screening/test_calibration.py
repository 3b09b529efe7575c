"""`grl calibrate` and `Detector.calibrate`."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from PIL import Image, ImageOps

from grl_framework import Detector, GrlError
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.plugin import Context
from grl_framework.screening.calibration_check import CalibrationRefusedError
from tests.support.minimal_recipe import load_minimal_recipe

SCREENING_INSTALL_COMMAND = (
    sys.executable,
    "-c",
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'scipy', 'dlib']));"
    "from grl_framework.cli import main; main()",
)


class ConstantScorer:
    batch_size = 1

    def compute_logits(self, faces):
        return np.zeros((len(faces), 2))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def training_path(detector, registries):
    samples = load_minimal_recipe().data.train["drawn"].build(registries, Context()).samples(Path())
    digests = detector.provenance.trained_on.digests
    return next(sample.path for sample in samples if compute_file_digest(sample.path) in digests)


def test_calibrate_sets_the_order_statistic_and_counts_copies_once(
    run_cli, minimal_run, detector, bona_fide_paths
):
    scores = sorted(result.score for result in detector.score_many(bona_fide_paths))
    paths = [*bona_fide_paths, shutil.copy(bona_fide_paths[0], "copy.png")]
    command = ("calibrate", minimal_run, *paths, "--out", "new.safetensors", "--no-check", "--bpcer")
    assert "needs at least 99" in run_cli(*command, 0.01).err
    assert "24 bona fide photos (95% interval" in run_cli(*command, 0.1).out
    calibrated = Detector.load("new.safetensors")
    assert calibrated.threshold.value == scores[22]  # ⌈25 × 0.9⌉ = 23
    assert len(calibrated.provenance.calibrated_on.signatures) == 24
    assert {rate.apcer for rate in calibrated.provenance.card.error_rates} == {None}


def test_calibrate_identifies_a_stream_by_its_bytes(detector, bona_fide_paths):
    photos = [*bona_fide_paths[:3], *(io.BytesIO(path.read_bytes()) for path in bona_fide_paths[:3])]
    assert detector.calibrate(photos, 0.5, check=False).threshold.count == 3


def test_calibrate_counts_pages(run_cli, minimal_run, bona_fide_paths):
    first, *others = map(Image.open, bona_fide_paths[:8:2])
    first.save("scans.tif", save_all=True, append_images=others)
    command = ("calibrate", minimal_run, "scans.tif", "--no-check", "--out", "new.onnx", "--bpcer")
    assert "needs at least 9 bona fide photos, not 4" in run_cli(*command, 0.1).err
    assert "set on 4 bona fide photos" in run_cli(*command, 0.25).out


def test_calibrate_replaces_a_file_only_with_overwrite(run_cli, minimal_run, bona_fide_paths):
    Path("new.onnx").write_text("earlier")
    command = (
        "calibrate",
        minimal_run,
        *bona_fide_paths[:2],
        "--no-check",
        "--out",
        "new.onnx",
        "--bpcer",
        0.5,
    )
    assert "pass --overwrite" in run_cli(*command).err
    assert Path("new.onnx").read_text() == "earlier"
    assert run_cli(*command, "--overwrite").status == 0
    assert Detector.load("new.onnx").threshold.count == 2


@pytest.mark.parametrize(
    "save_copy",
    [
        lambda image: image.save("copy.jpg", quality=85),
        lambda image: image.resize((image.width * 3 // 2,) * 2, Image.Resampling.LANCZOS).save("copy.png"),
        lambda image: ImageOps.mirror(image).save("copy.png"),
    ],
    ids=["recompressed", "resized", "mirrored"],
)
def test_calibrate_refuses_a_copy_of_a_training_photo(detector, training_path, bona_fide_paths, save_copy):
    save_copy(Image.open(training_path))
    with pytest.raises(GrlError, match=r"copy\.\w+ trained this detector"):
        detector.calibrate([*bona_fide_paths[:2], *Path().glob("copy.*")], 0.5, check=False)


def test_calibrate_refuses_a_detector_at_chance(detector, bona_fide_paths):
    constant = evolve(detector, scorer=ConstantScorer())
    with pytest.raises(CalibrationRefusedError, match="detect only 0 of"):
        constant.calibrate(bona_fide_paths[:9], 0.1)
    assert constant.calibrate(bona_fide_paths[:9], 0.1, check=False).threshold.value == 0.5


def test_calibrate_and_score_write_nothing_to_the_cache(run_cli, minimal_run, bona_fide_paths, monkeypatch):
    monkeypatch.setenv("GRL_CACHE", "cache")
    calibration = run_cli("calibrate", minimal_run, *bona_fide_paths[:4], "--bpcer", 0.5, "--out", "new.onnx")
    assert "morphs made from" in calibration.out + calibration.err
    assert run_cli("score", minimal_run, *bona_fide_paths[:2], "--out", "scores.csv").status == 0
    assert {path.name for path in Path().iterdir()} - {"new.onnx"} == {"scores.csv"}


@pytest.mark.slow
def test_calibrate_names_one_morph_among_20_photos_without_torch_dlib_or_scipy(faults_directory):
    arguments = [
        "calibrate",
        "grl_open",
        faults_directory / "calibration",
        "--bpcer",
        "0.05",
        "--out",
        "new.onnx",
    ]
    process = subprocess.run([*SCREENING_INSTALL_COMMAND, *arguments], capture_output=True, text=True)
    assert process.returncode == 1
    assert "morph-001_039.jpg" in process.stderr
    assert "_03.jpg" not in process.stderr
    assert not Path("new.onnx").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "FRLL-Morphs/facelab_london/raw",
        "Congress-Morphs/bonafide",
        *(f"World-Morphs/{country}/bonafide" for country in ("brazil", "nigeria", "thailand")),
    ],
)
def test_calibrate_accepts_clean_photos_of_each_source(bundled_detector, shared_directory, source):
    paths = sorted((shared_directory / "faces" / source).rglob("*.jpg"))[:45]
    assert bundled_detector.calibrate(paths, 0.05).morph_trial.morph_count >= 20
