"""The ONNX export, `grl export` and `grl info`."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from attrs import evolve
from safetensors.numpy import load_file

from grl_framework import Detector, GrlError
from grl_framework.model.export import export_graph
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.torch_scorer import TorchScorer
from grl_framework.screening.artifact.model_card import CardGroupErrorRate, CardPlugin
from grl_framework.screening.heat_maps import build_evidence_function
from grl_framework.screening.scorer import OnnxLogitScorer
from tests.support.release_0_1_0 import STORED_PHOTOS, STORED_RUN, assert_released_scores

PHOTO_PATH = STORED_PHOTOS / "upright.jpg"


class RednessBackbone(torch.nn.Module):
    """The morph logit is the mean of the red channel on the left half."""

    def forward(self, images):
        stage = torch.nn.functional.avg_pool2d(images, 8)
        return [stage], torch.stack([stage[:, 1], stage[:, 0]], 1)[..., :4].mean((2, 3))


class NumpyBackbone(torch.nn.Module):
    def forward(self, images):
        untraceable = torch.tensor(images.detach().numpy().mean((2, 3))[:, :2].tolist())
        return [images], images.mean((2, 3))[:, :2] + untraceable


@pytest.mark.slow
def test_export_command_converts_a_format_1_detector(run_cli, tmp_path):
    path = tmp_path / "model.onnx"
    assert run_cli("export", STORED_RUN, "--out", path).status == 0
    exported, original = Detector.load(path), Detector.load(STORED_RUN, "cpu")
    assert_released_scores(exported)
    assert exported.provenance == original.provenance
    assert len(original.provenance.trained_on.digests) == 14

    session = onnxruntime.InferenceSession(path)
    for batch_size in (1, 5):
        faces = torch.rand(batch_size, 3, 64, 64)
        [logits] = session.run(None, {"faces": faces.numpy()})
        np.testing.assert_allclose(logits, original.scorer.network(faces).detach(), atol=1e-4)
    assert [output.name for output in session.get_outputs()] == ["logits"]
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["alignment_points"][0] == pytest.approx([31.5 - 0.165 * 64, 31.5 - 0.066 * 64], abs=0.01)
    assert metadata["threshold"]["value"] == original.threshold.value
    assert b"site-packages" not in path.read_bytes()


def test_export_command_replaces_a_file_only_with_overwrite(run_cli, minimal_run, tmp_path):
    (path := tmp_path / "model.onnx").write_text("earlier")
    assert "pass --overwrite" in run_cli("export", minimal_run, "--out", path).err
    assert run_cli("export", minimal_run, "--out", path, "--overwrite").status == 0
    assert "would replace the input" in run_cli("export", path, "--int8", "--out", path, "--overwrite").err


def test_export_graph_averages_the_mirror_image_and_locates_the_evidence():
    crop = np.zeros((64, 64, 3), np.uint8)
    crop[:16, :16, 0] = 255
    graph = export_graph(InferenceNetwork(RednessBackbone(), mirror_average=True), 64)
    np.testing.assert_allclose(OnnxLogitScorer(graph).compute_logits(crop[None]), [[0, 1 / 16]], atol=1e-6)
    assert np.argwhere(build_evidence_function(graph)(crop) > 0).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_export_graph_names_an_untraceable_backbone():
    with pytest.raises(GrlError, match="cannot be exported"):
        export_graph(InferenceNetwork(NumpyBackbone(), mirror_average=False), 8)


def test_run_stores_the_weights_once_for_the_graph_and_torch(minimal_run, detector, registries):
    assert isinstance(detector.scorer, OnnxLogitScorer)
    assert len(load_file(minimal_run / "detector.safetensors")["grl/graph"]) < len(detector.network.graph) / 2
    torch_detector = evolve(detector, scorer=TorchScorer.load(detector.network, "cpu", registries))
    assert detector.score(PHOTO_PATH).score == pytest.approx(torch_detector.score(PHOTO_PATH).score, abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": {"use": "os:system"}}, "among the backbones"),
        ({"weights": {"x": np.ones(1)}}, "do not fit"),
    ],
)
def test_torch_scorer_refuses_an_invalid_network(detector, registries, changes, message):
    with pytest.raises(GrlError, match=message):
        TorchScorer.load(evolve(detector.network, **changes), "cpu", registries)


def test_save_converts_between_the_containers(detector, tmp_path):
    detector.save(tmp_path / "a.onnx")
    Detector.load(tmp_path / "a.onnx").save(tmp_path / "b.safetensors")
    converted = Detector.load(tmp_path / "b.safetensors")
    assert converted.score(PHOTO_PATH) == detector.score(PHOTO_PATH)
    assert converted.describe() == detector.describe() | {"name": converted.name}


def test_info_shows_what_the_run_measured(run_cli, minimal_run):
    card = json.loads(run_cli("info", minimal_run, "--json").out)
    metrics = json.loads((minimal_run / "metrics.json").read_text())
    expected = metrics["test_sets"]["unseen"]["original"]["attacks"]["drawn_blend"]
    rate = card["error_rates"][0]
    assert (rate["eer"], rate["apcer"]) == (expected["eer"], expected["at_threshold"]["apcer"])
    assert (card["sha256"], card["threshold"]) == (metrics["detector"]["sha256"], metrics["threshold"])
    assert [(entry["role"], entry["photos"]) for entry in card["data_sets"]] == [
        ("training", 14),
        ("test", 13),
    ]
    assert "test_convnext" in card["recipe"]
    assert f"{rate['eer']:.1%}" in run_cli("info", minimal_run).out
    assert "no card" in run_cli("info", STORED_RUN).out


def test_info_shows_group_error_rates_and_plugins(run_cli, detector, tmp_path):
    card = evolve(
        detector.provenance.card,
        skin_tone_error_rates=(CardGroupErrorRate("", "dark", 40, 0, 0.125, None),),
        plugins=(CardPlugin("morphers", "[red]blend", "grl-blend", "1.0", "ab" * 32),),
    )
    evolve(detector, provenance=evolve(detector.provenance, card=card)).save(tmp_path / "model.onnx")
    text = run_cli("info", tmp_path / "model.onnx").out
    assert ["all", "dark", "40", "0", "-", "12.5%"] in [line.split() for line in text.splitlines()]
    assert "[red]blend (morphers) from grl-blend 1.0" in text
