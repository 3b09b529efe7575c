import csv
import json

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from torch import nn

from grl_framework import Detector
from grl_framework.model.export import export_graph
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.quantisation import quantise_graph
from grl_framework.screening.scorer import OnnxLogitScorer, score_faces
from tests.support.minimal_recipe import run_minimal_recipe
from tests.support.release_0_1_0 import STORED_PHOTOS, STORED_RUN

PHOTO_PATHS = sorted(STORED_PHOTOS.glob("*.jpg"))


@pytest.fixture(scope="module")
def int8_run(isolated_cache, tmp_path_factory):
    directory = tmp_path_factory.mktemp("int8") / "run"
    run_minimal_recipe(
        directory, "evaluation.bpcer=0.2", "evaluation.deploy=int8", "evaluation.mirror_average=true"
    )
    return directory


def test_export_writes_the_int8_graph_that_was_evaluated(run_cli, int8_run, tmp_path):
    assert run_cli("export", int8_run, "--out", tmp_path / "model.onnx").status == 0
    exported, metrics = (
        Detector.load(tmp_path / "model.onnx"),
        json.loads((int8_run / "metrics.json").read_text()),
    )
    card = exported.describe()
    assert (card["precision"], card["sha256"]) == ("int8", metrics["detector"]["sha256"])
    assert card["threshold"] == metrics["threshold"]
    assert card["error_rates"][0]["eer"] == metrics["test_sets"]["unseen"]["original"]["mean_eer"]
    with (int8_run / "scores.csv").open() as file:
        assert len({row["score"] for row in csv.DictReader(file)}) == 13
    assert (
        run_cli("score", tmp_path / "model.onnx", PHOTO_PATHS[0], "--explain", tmp_path / "maps").status == 0
    )
    assert len(list((tmp_path / "maps").iterdir())) == 1


def test_export_int8_keeps_the_scores_close_and_drops_the_threshold(run_cli, tmp_path):
    assert "no threshold" in run_cli("export", STORED_RUN, "--int8", "--out", tmp_path / "model.onnx").out
    quantised = Detector.load(tmp_path / "model.onnx")
    assert quantised.threshold is None
    for name, score in json.loads((STORED_PHOTOS / "scores.json").read_text()).items():
        assert 0 < abs(quantised.score(STORED_PHOTOS / name).score - score) < 0.005


def test_quantise_graph_approximates_matmuls_and_pointwise_convolutions():
    """The minimal ConvNeXt's layer scale is 1e-6, which would hide an error in its blocks."""

    class Mixer(nn.Module):
        def __init__(self):
            super().__init__()
            self.features = nn.Sequential(nn.Conv2d(3, 96, 8, 8), nn.GELU(), nn.Conv2d(96, 65, 1), nn.GELU())
            self.mix, self.classify = nn.Linear(65, 64), nn.Linear(64, 2)

        def forward(self, images):
            stage = self.features(images - 0.5)
            return [stage], self.classify(self.mix(stage.permute(0, 2, 3, 1)).mean((1, 2)))

    torch.manual_seed(0)
    graph = export_graph(InferenceNetwork(Mixer(), mirror_average=False), 16)
    faces = np.random.default_rng(0).integers(256, size=(50, 16, 16, 3), dtype=np.uint8)
    exact, rounded = (
        OnnxLogitScorer(model).compute_logits(faces) for model in (graph, quantise_graph(graph))
    )
    assert 1e-4 < (rounded - exact).std() / exact.std(axis=0).mean() < 0.03


def test_int8_score_is_independent_of_the_batch(int8_run):
    scorer = OnnxLogitScorer(Detector.load(int8_run).network.graph)
    faces = np.random.default_rng(0).integers(256, size=(4, 64, 64, 3), dtype=np.uint8)
    faces[1] //= 8
    single_scores = score_faces(scorer, faces)
    scorer.batch_size = 4
    assert score_faces(scorer, faces) == single_scores


def test_int8_weight_pairs_cannot_saturate_without_vnni(int8_run):
    model = onnx.load_from_string(Detector.load(int8_run).network.graph)
    onnx.checker.check_model(model)
    body = next(attribute.g for attribute in model.graph.node[0].attribute if attribute.name == "body")
    tensors = map(numpy_helper.to_array, body.initializer)
    matrices = [tensor.astype(int) for tensor in tensors if tensor.dtype == np.int8 and tensor.ndim == 2]
    assert len(matrices) >= 18
    for matrix in matrices:
        assert 255 * np.abs(matrix[0::2] + matrix[1::2]).max() < 2**15
