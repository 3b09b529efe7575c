"""`grl recipe check`, and the same checks at the start of a run. GRL_OFFLINE=1 is set for all tests."""

import pytest

from grl_framework.data.download.catalogue import describe_source
from grl_framework.plugin import GrlError
from grl_framework.recipe.files import list_bundled_recipes
from grl_framework.recipe.loader import load_recipe
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options, run_minimal_recipe
from tests.support.reference_weights import write_reference_weights

VIT = ("backbone.use=timm", "backbone.model=vit_tiny_patch16_224", "backbone.pretrained=false")
NEURAL_COMPONENTS = ("style.use=wct2", "self_morphs.stylegan.perceptual_model=convnext_atto.d2_in1k")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["backbone.model=convnext_tinny"], "backbone: timm has no network 'convnext_tinny'; did you mean"),
        (["backbone.model=convnext_tiny.unknown"], "Invalid pretrained tag"),
        (VIT, "backbone: it does not take faces.size = 96"),
        (["backbone.model=test_convnext3"], "GRL_OFFLINE is set"),
        ([*MINIMAL_OVERRIDES, "style.use=wct2"], "wave_encoder_cat5_l4.pth"),
        ([*MINIMAL_OVERRIDES, "self_morphs.stylegan.pool=2"], "self_morphs.stylegan: https://nvlabs"),
        ([*MINIMAL_OVERRIDES, "pairs.look_alikes=0.5"], "recogniser: https://github.com/davisking"),
        ([*MINIMAL_OVERRIDES, "runtime.device=cuda:99"], "runtime.device: no device cuda:99"),
        (
            [*MINIMAL_OVERRIDES, 'study.variants.large=["backbone.model=convnext_hug"]'],
            "backbone (variant large): timm",
        ),
    ],
)
def test_check_reports_component_error(run_cli, overrides, expected):
    result = run_cli("recipe", "check", "demo", *build_set_options(*overrides))
    assert result.status == 1
    assert expected in result.err


def test_check_loads_neural_weights(run_cli, shared_directory, demo_weights, tmp_path):
    write_reference_weights(shared_directory, tmp_path)
    options = build_set_options(*MINIMAL_OVERRIDES, *NEURAL_COMPONENTS, f"runtime.weights={tmp_path}")
    assert "no problems" in run_cli("recipe", "check", "demo", *options).out
    (tmp_path / "ffhq.pkl").write_bytes((tmp_path / "ffhq.pkl").read_bytes()[:5000])
    assert "ffhq.pkl: cannot be read" in run_cli("recipe", "check", "demo", *options).err


def test_check_reports_missing_data_and_weights_together(run_cli, tmp_path):
    options = build_set_options("backbone.model=test_convnext", "backbone.pretrained=false")
    result = run_cli("recipe", "check", "grl_twins", "--data", tmp_path, *options)
    assert result.status == 1
    for expected in ("Terms: restricted", "grl_paper_open", "zenodo.org", "FERET licence", "ffhq.pkl"):
        assert expected in result.err


def test_run_rejects_backbone_before_creating_run_directory(tmp_path):
    with pytest.raises(GrlError, match="timm has no network"):
        run_minimal_recipe(tmp_path / "run", "backbone.model=convnext_tinny")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", list_bundled_recipes())
def test_describe_source_covers_bundled_recipe(name, registries):
    recipe = load_recipe(name, (), registries)
    datasets = (*recipe.data.train.values(), *recipe.data.test.values())
    paths = {recipe.style.folder, *(dataset.path for dataset in datasets)} - {"", "photos"}
    assert [path for path in paths if not describe_source(path)] == []
