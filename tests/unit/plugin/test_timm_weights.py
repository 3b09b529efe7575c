import hashlib

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file

from grl_framework import load_recipe
from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.timm_weights import PINNED_REVISIONS
from grl_framework.recipe.files import list_bundled_recipes
from grl_framework.recipe.loader import build_variant_recipe
from grl_plugins.backbones import ConvNextOptions
from grl_plugins.backbones.timm_backbones import ConvNextBackbone
from grl_plugins.morphers.stylegan import StyleGanOptions
from grl_plugins.morphers.stylegan.latent_cache import LatentCache
from grl_plugins.morphers.stylegan.perceptual import PerceptualFeatures


def save_random_weights(name, path):
    state = timm.create_model(name).state_dict()
    save_file(state, path)
    return state


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Mock the hub's client, which returns one file. The value is the list of requests."""
    requests = []

    def download(repo_id, *_, revision=None, **__):
        requests.append((repo_id, revision))
        if not (tmp_path / "model.safetensors").exists():
            raise ConnectionError("offline")
        return str(tmp_path / "model.safetensors")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", download)
    return requests


def test_pinned_revisions_cover_every_bundled_recipe(registries):
    recipes = [load_recipe(name, (), registries) for name in list_bundled_recipes()]
    recipes += [
        build_variant_recipe(study, name, 0, registries) for study in recipes for name in study.study.variants
    ]
    names = {recipe.backbone.options.model for recipe in recipes} | {StyleGanOptions().perceptual_model}
    assert names <= PINNED_REVISIONS.keys()


@pytest.mark.parametrize("name", ["convnext_atto.d2_in1k", "convnext_atto"])
def test_timm_weights_rejects_a_wrong_hash(hub, tmp_path, name):
    save_random_weights(name, tmp_path / "model.safetensors")
    with pytest.raises(GrlError, match=r"model\.safetensors does not have the SHA-256"):
        ConvNextBackbone(ConvNextOptions(model=name), Context())
    assert hub == [("timm/convnext_atto.d2_in1k", "435c0a8d02d5b872e90c8cde36887465982cb399")]


def test_backbone_loads_the_verified_file(hub, tmp_path, monkeypatch):
    name, file = "test_convnext.r160_in1k", tmp_path / "model.safetensors"
    state = save_random_weights(name, file)
    monkeypatch.setitem(PINNED_REVISIONS, name, ("a-commit", hashlib.sha256(file.read_bytes()).hexdigest()))
    loaded = ConvNextBackbone(ConvNextOptions(model=name), Context()).model.state_dict()
    assert torch.equal(loaded["stem.0.weight"], state["stem.0.weight"])
    assert len(hub) == 1


def test_perceptual_network_loads_from_the_weights_directory(hub, tmp_path):
    options, context = StyleGanOptions(), Context(cache=tmp_path, weights=tmp_path)
    (tmp_path / "ffhq.pkl").touch()
    published = LatentCache(tmp_path / "ffhq.pkl", options, context)
    destination = tmp_path / "resnet18.a1_in1k.safetensors"
    with pytest.raises(GrlError, match=f"save it as {destination}"):
        PerceptualFeatures(options.perceptual_model, 32, context)
    hub.clear()
    state = save_random_weights("resnet18", destination)
    network = PerceptualFeatures(options.perceptual_model, 32, context).network
    assert torch.equal(network.state_dict()["layer4.1.conv2.weight"], state["layer4.1.conv2.weight"])
    assert not hub
    assert LatentCache(tmp_path / "ffhq.pkl", options, context)._key != published._key
