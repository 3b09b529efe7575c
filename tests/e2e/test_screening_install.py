"""The distribution grl-screening, in a new environment outside the checkout."""

import csv
import json
import shutil
import subprocess
import tomllib
import venv
from types import SimpleNamespace

import pytest

from grl_framework import Detector, __version__
from grl_plugins.recognisers.dlib_resnet import WEIGHTS
from tests.support.dlib_reference import find_dlib_models
from tests.support.installation import PIP_COMMAND, PIP_OFFLINE_OPTIONS, commit_directory, install_packages
from tests.support.paths import REPOSITORY_ROOT
from tests.support.release_0_1_0 import STORED_PHOTOS, STORED_RUN
from tests.support.service import post_photo, serve_in_subprocess

pytestmark = [pytest.mark.e2e, pytest.mark.slow, pytest.mark.network]

PROJECT_DIRECTORY = "plugins/screening_only"
PHOTO_PATH = STORED_PHOTOS / "upright.jpg"
MAX_INSTALL_BYTES = 500e6
EMBED_SCRIPT = """
import numpy as np
from grl_framework.plugin import Context, NoOptions
from grl_plugins.recognisers.dlib_resnet import SETTINGS, build_dlib_recogniser
image, points = np.zeros((150, 150, 3), np.uint8), np.array(SETTINGS.template)
print(build_dlib_recogniser(NoOptions(), Context(offline=True)).embed(image, points).shape)
"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment with the wheel and its dependencies, which come from the package index."""
    directory = tmp_path_factory.mktemp("screening")
    project_directory = REPOSITORY_ROOT / PROJECT_DIRECTORY
    subprocess.run(
        [*PIP_COMMAND, "wheel", *PIP_OFFLINE_OPTIONS, "-w", directory, project_directory], check=True
    )
    root = directory / "environment"
    venv.create(root, symlinks=True)
    wheel_path = directory / f"grl_screening-{__version__}-py3-none-any.whl"
    subprocess.run(
        [*PIP_COMMAND, "--python", root / "bin/python", "install", "--no-compile", wheel_path], check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):  # bytecode must be counted
            patch.delenv(variable, raising=False)
        yield SimpleNamespace(root=root, grl=root / "bin/grl", python=root / "bin/python")
    shutil.rmtree(directory)


@pytest.fixture
def run_installed(environment, tmp_path):
    """Run the installed `grl` in `tmp_path`, and check its exit status."""

    def run_command(*arguments, expected_status=0):
        process = subprocess.run([environment.grl, *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert process.returncode == expected_status, process.stderr
        return process

    return run_command


@pytest.fixture(scope="module")
def expected_score():
    return pytest.approx(Detector.load("grl_open", "cpu").score(PHOTO_PATH).score, abs=1e-4)


def test_project_is_subset_of_full_distribution():
    full, screening = (
        tomllib.loads((REPOSITORY_ROOT / directory / "pyproject.toml").read_text())["project"]
        for directory in (".", PROJECT_DIRECTORY)
    )
    assert {*screening["dependencies"], *screening["optional-dependencies"]["charts"]} < {
        *full["dependencies"]
    }
    assert screening["entry-points"]["grl.plugins"].items() < full["entry-points"]["grl.plugins"].items()


def test_git_url_installs_screening_distribution(source, tmp_path):
    requirement = f"grl-screening @ {commit_directory(source)}#subdirectory={PROJECT_DIRECTORY}"
    run_python = install_packages(tmp_path, requirement)
    assert (tmp_path / f"site/grl_screening-{__version__}.dist-info").is_dir()
    assert run_python(tmp_path / "site/bin/grl", "--version") == f"grl {__version__}\n"


def test_install_scores_photos_and_pairs(run_installed, expected_score, tmp_path):
    run_installed("score", "grl_open", PHOTO_PATH, "--explain", "maps", "--out", "scores.csv")
    [row] = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert float(row["score"]) == expected_score
    assert list((tmp_path / "maps").iterdir())
    process = run_installed("score", "grl_open", PHOTO_PATH, "--reference", PHOTO_PATH, expected_status=3)
    assert "same_photo" in process.stdout


def test_install_calibrates_with_check(run_installed, shared_directory):
    paths = sorted((shared_directory / "inputs/faults/calibration").iterdir())
    options = ("--bpcer", "0.05", "--out", "calibrated.onnx")
    assert (
        "morph-001_039.jpg"
        in run_installed("calibrate", "grl_open", *paths, *options, expected_status=1).stderr
    )
    run_installed("calibrate", "grl_open", *(path for path in paths if "morph" not in path.name), *options)
    assert json.loads(run_installed("info", "calibrated.onnx", "--json").stdout)["threshold"]["count"] == 19


def test_install_evaluates_and_computes_metrics(run_installed, synthetic_samples, tmp_path):
    with (tmp_path / "manifest.csv").open("w", newline="") as file:
        rows = [(sample.path, sample.label.value) for sample in synthetic_samples[::3]]
        csv.writer(file).writerows([("path", "label"), *rows])
    run_installed("evaluate", "grl_open", "manifest.csv", "--condition", "greyscale", "--out", "first")
    assert "Charts need matplotlib" in (tmp_path / "first/report.html").read_text()
    assert "D-EER" in run_installed("metrics", "first/scores.csv").stdout
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert "D-EER" in run_installed("compare", "first", "second").stdout


def test_install_serves_scores_and_page(environment, expected_score, tmp_path):
    with serve_in_subprocess("grl_open", program=[environment.grl], cwd=tmp_path) as (_, client):
        body = post_photo(client, PHOTO_PATH.read_bytes(), heat_map=True).json()
        assert client.get("/page/scripts/main.js").status_code == 200
    assert body["score"] == expected_score
    assert body["heat_map"].startswith("data:image/jpeg")


def test_install_names_full_install_for_torch_detector(run_installed):
    [message] = run_installed("score", STORED_RUN, PHOTO_PATH, expected_status=1).stderr.splitlines()
    assert "full install" in message


def test_install_builds_dlib_recogniser_from_weights_file(environment, tmp_path, monkeypatch):
    shutil.copy(find_dlib_models() / WEIGHTS.name, tmp_path)
    monkeypatch.setenv("GRL_WEIGHTS", str(tmp_path))
    process = subprocess.run(
        [environment.python, "-c", EMBED_SCRIPT], capture_output=True, text=True, cwd=tmp_path
    )
    assert process.stdout == "(128,)\n", process.stderr


def test_install_is_below_size_limit(environment):
    """It runs last, so that it counts the bytecode that the other tests have generated."""
    for name in ("torch", "scipy", "matplotlib"):
        assert not list(environment.root.glob(f"lib/*/site-packages/{name}"))
    byte_count = sum(path.lstat().st_size for path in environment.root.rglob("*") if not path.is_dir())
    print(f"{byte_count / 1e6:.0f} MB")
    assert byte_count < MAX_INSTALL_BYTES
