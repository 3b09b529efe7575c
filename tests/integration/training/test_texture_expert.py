"""The texture expert: its training, its part in the score, and its storage in a detector."""

import json

import numpy as np
import pytest
import torch

from grl_framework import Detector
from grl_framework.model.export import export_graph
from grl_framework.model.network import to_image_batch
from grl_framework.model.state_dict import load_network
from grl_framework.model.texture import TextureExpert
from grl_framework.plugin import Context, GrlError
from grl_framework.progress import Progress
from grl_framework.screening.heat_maps import build_evidence_function
from grl_framework.screening.scorer import OnnxLogitScorer
from grl_framework.training.texture import fit_texture_expert
from grl_plugins.morphers.landmark.morphers import OpenCv
from tests.support.minimal_recipe import (
    load_detector_weights,
    load_minimal_recipe,
    run_minimal_recipe,
)
from tests.support.training_probes import build_minimal_session

pytestmark = pytest.mark.slow
SMALL_OVERRIDES = ("texture.pretrained=false", "texture.blocks=1", "texture.size=56", "texture.views=40")
FACES = np.random.default_rng(0).integers(256, size=(6, 64, 64, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def texture_run(isolated_cache, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("texture") / "run"
    run_minimal_recipe(
        run_directory,
        *SMALL_OVERRIDES,
        "texture.weight=3",
        "evaluation.bpcer=0.2",
        "evaluation.mirror_average=true",
    )
    return run_directory


@pytest.fixture(scope="module")
def stored_network(texture_run):
    return Detector.load(texture_run).to_file().network


@pytest.fixture(scope="module")
def renderer(registries):
    return build_minimal_session(registries).loader.renderer


def compute_log_odds(logits):
    return np.asarray(logits[:, 1] - logits[:, 0])


@torch.no_grad()
def test_inference_network_averages_the_odds_by_texture_weight(stored_network, registries):
    network, faces = load_network(stored_network, registries), to_image_batch(torch.from_numpy(FACES), "cpu")
    network.mirror_average = False
    backbone, expert = (
        compute_log_odds(network.backbone(faces)[1]),
        network.texture_expert(faces).mean((1, 2)),
    )
    expected = (np.exp(backbone) + 3 * expert.exp().numpy()) / 4
    assert np.exp(compute_log_odds(network(faces))) == pytest.approx(expected, rel=1e-4)
    network.texture_expert.rescale_logits(0, -100)
    assert compute_log_odds(network(faces)) == pytest.approx(backbone - np.log(4), abs=1e-5)


@torch.no_grad()
def test_onnx_graph_matches_torch_and_mirrors_the_expert(stored_network, registries):
    expected = load_network(stored_network, registries)(
        to_image_batch(torch.from_numpy(FACES), "cpu")
    ).numpy()
    for faces in (FACES, FACES[:, :, ::-1].copy()):
        assert OnnxLogitScorer(stored_network.graph).compute_logits(faces) == pytest.approx(
            expected, abs=1e-4
        )


def test_texture_expert_does_not_change_the_trained_backbone(texture_run, minimal_run):
    with_expert, baseline = load_detector_weights(texture_run), load_detector_weights(minimal_run)
    assert any(name.startswith("texture_expert.") for name in with_expert)
    torch.testing.assert_close({name: with_expert[name] for name in baseline}, baseline)


@pytest.mark.parametrize(("options", "tolerance"), [((), 1e-6), (("--int8",), 0.02)])
def test_export_keeps_the_texture_expert(
    run_cli, texture_run, synthetic_samples, tmp_path, options, tolerance
):
    model_path, photo = tmp_path / "model.onnx", synthetic_samples[0].path
    assert run_cli("export", texture_run, *options, "--out", model_path).status == 0
    expected = Detector.load(texture_run).score(photo).score
    assert Detector.load(model_path).score(photo).score == pytest.approx(expected, abs=tolerance)
    assert json.loads(run_cli("info", model_path, "--json").out)["texture"]["size"] == 56
    assert "1 blocks of DINOv2-S" in run_cli("info", model_path).out


def test_heat_map_shows_the_patch_logits_of_a_dominant_expert(
    run_cli, texture_run, stored_network, registries, synthetic_samples, tmp_path
):
    network = load_network(stored_network, registries)
    network.texture_expert.rescale_logits(1, 50)
    evidence = build_evidence_function(export_graph(network, 64))(FACES[0])
    with torch.no_grad():
        patches = network.compute_outputs(to_image_batch(torch.from_numpy(FACES[:1]), "cpu")).patch_logits
    assert evidence == pytest.approx(patches[0].numpy(), abs=1e-3)
    assert run_cli("score", texture_run, synthetic_samples[0].path, "--explain", tmp_path).status == 0
    assert len(list(tmp_path.iterdir())) == 1


def test_start_from_ignores_the_texture_expert_without_a_texture_table(texture_run, minimal_run, tmp_path):
    overrides = (f"training.start_from={texture_run}", "seed=5", "training.learning_rate=1e-12")
    run_minimal_recipe(tmp_path, *overrides, "evaluation.bpcer=0.2")
    torch.testing.assert_close(load_detector_weights(tmp_path), load_detector_weights(minimal_run))


def test_texture_views_zero_keeps_the_expert_of_start_from(stored_network, registries, tmp_path):
    overrides = (*SMALL_OVERRIDES, "texture.weight=3", "texture.views=0", "training.max_steps=1", "seed=5")
    network = build_minimal_session(registries, *overrides).train_network(
        stored_network, tmp_path, Progress()
    )
    expected = load_network(stored_network, registries).texture_expert
    torch.testing.assert_close(network.texture_expert.state_dict(), expected.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("has_start", [False, True])
def test_texture_views_zero_needs_a_matching_expert(stored_network, registries, tmp_path, has_start):
    session = build_minimal_session(registries, *SMALL_OVERRIDES, "texture.weight=2", "texture.views=0")
    with pytest.raises(
        GrlError, match=r"texture\.views = 0 keeps the texture expert of training\.start_from"
    ):
        session.train_network(stored_network if has_start else None, tmp_path, Progress())
    assert not (tmp_path / "checkpoint.pt").exists()


def test_fit_texture_expert_learns_an_artefact_of_morphs(renderer, monkeypatch):
    monkeypatch.setattr(OpenCv, "apply", lambda self, first, second, parameters: first / 4)
    recipe = load_minimal_recipe(*SMALL_OVERRIDES, "texture.views=200")
    torch.manual_seed(0)
    expert = TextureExpert(recipe.texture, Context()).eval()
    fit_texture_expert(expert, recipe, renderer, Progress())
    for views, plan in renderer.iterate_source_views(range(1000, 1028)):
        assert (expert(views).mean((1, 2)) > 0).tolist() == plan.labels.astype(bool).tolist()


def test_texture_size_must_be_a_multiple_of_the_patch_size():
    with pytest.raises(GrlError, match=r"texture\.size.*multiple of 14"):
        load_minimal_recipe("texture.size=150")


def test_run_stops_before_training_if_the_texture_weights_are_missing(tmp_path, monkeypatch):
    def raise_offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_offline)
    with pytest.raises(GrlError, match=r"vit_small_patch14_dinov2\.lvd142m\.safetensors"):
        run_minimal_recipe(tmp_path / "run", "texture.blocks=1")
    assert not (tmp_path / "run/checkpoint.pt").exists()
