"""Files that release 0.1.0 (1289efc) wrote must open in every later release. They are never regenerated.

They come from the minimal recipe. The photos are drawn faces, stored with that release's crops and scores.
"""

import csv
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from grl_framework import Detector, load_recipe, run_recipe
from tests.support.release_0_1_0 import STORED_METRICS, STORED_RUN, assert_released_scores


def test_detector_keeps_its_crops_and_scores():
    assert_released_scores(Detector.load(STORED_RUN, "cpu"))


def test_detector_save_keeps_every_tensor(tmp_path):
    Detector.load(STORED_RUN, "cpu").save(tmp_path / "detector.safetensors")
    assert_released_scores(Detector.load(tmp_path, "cpu"))
    saved = load_file(tmp_path / "detector.safetensors")
    for name, tensor in load_file(STORED_RUN / "detector.safetensors").items():
        np.testing.assert_array_equal(saved[name], tensor)


def test_finished_checkpoint_deploys_the_stored_weights(tmp_path, monkeypatch):
    # The drawn training photos' bytes depend on the libraries that draw and save them.
    monkeypatch.setattr("grl_framework.runs.stages.audit.record_or_check_data_digest", lambda *_: None)
    directory = shutil.copytree(STORED_RUN, tmp_path / "run")
    for name in ("detector.safetensors", "metrics.json", "scores.csv"):
        (directory / name).unlink()
    run_recipe(load_recipe(directory / "recipe.toml"), ".", directory)
    resumed = load_file(directory / "detector.safetensors")
    for name, tensor in load_file(STORED_RUN / "detector.safetensors").items():
        if name not in ("trained_on", "calibrated_on"):
            np.testing.assert_array_equal(resumed[name], tensor)


def test_scores_reproduce_the_stored_metrics(run_cli, tmp_path):
    with (STORED_RUN / "scores.csv").open() as file:
        header, *rows = csv.reader(file)
    for condition, stored in STORED_METRICS["test_sets"]["unseen"].items():
        with (tmp_path / "scores.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *(row for row in rows if condition in row)])
        computed = json.loads(run_cli("metrics", tmp_path / "scores.csv", "--json").out)
        for metric in ("eer", "auc", "apcer_at_bpcer"):
            assert computed[metric] == pytest.approx(stored["pooled"][metric], abs=1e-6)
    assert run_cli("metrics", STORED_RUN / "scores.csv").status == 0
