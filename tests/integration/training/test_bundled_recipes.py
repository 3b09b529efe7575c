"""The recipes for real portraits, run on drawn faces with small networks and random weights."""

import json

import pytest

from grl_framework import Detector, load_recipe
from tests.support.autoencoder_weights import write_random_autoencoder
from tests.support.minimal_recipe import build_set_options

SMALL_OVERRIDES = (
    "data.validation=0.25",
    "data.test.drawn.first_person=1000",
    "data.test.drawn.people=4",
    "data.test.drawn.morphs=5",
    "faces.size=64",
    "faces.crop_size=144",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "pairs.look_alikes=0",
    "style.count=2",
    "training.max_steps=3",
    "training.batch_size=8",
    "differential.enabled=false",  # two drawn photos of a subject are duplicates, not a mated pair
    "evaluation.conditions=[]",
    "runtime.device=cpu",
)
SMALL_TEXTURE_OVERRIDES = (
    "texture.pretrained=false",
    "texture.blocks=1",
    "texture.size=56",
    "texture.views=40",
)


def build_overrides(recipe, weights_directory):
    """Replace the data sets, and reduce the counts. Every morpher and augmentation stays enabled."""
    overrides = [*SMALL_OVERRIDES, f"runtime.weights='{weights_directory}'"]
    overrides += [f"data.train.{name}.enabled=false" for name in recipe.data.train]
    overrides += [f"data.test.{name}.enabled=false" for name in recipe.data.test]
    overrides += ["data.train.drawn.people=10", *(SMALL_TEXTURE_OVERRIDES if recipe.texture.enabled else ())]
    for name, config in recipe.morphs.items():
        overrides += [f"morphs.{name}.count=4"]
        overrides += [f"morphs.{name}.size=32"] if config.use == "autoencoder" else []
    return overrides + (['study.run=["grl"]', "study.seeds=[0]"] if recipe.study.variants else [])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["method", "grl_quick", "grl_open", "grl_open_gpu", "unseen_source"])
def test_bundled_recipe_runs_with_reduced_sizes(run_cli, tmp_path, synthetic_samples, name):
    recipe, output_directory = load_recipe(name), tmp_path / "run"
    overrides = build_overrides(recipe, write_random_autoencoder(tmp_path))
    result = run_cli("recipe", "run", name, "--out", output_directory, *build_set_options(*overrides))
    assert result.status == 0, result.err
    [log_path] = output_directory.rglob("training.jsonl")
    rows = [json.loads(line) for line in log_path.read_text().splitlines()]
    assert [row["step"] for row in rows if {"cls", *recipe.losses} <= row.keys()] == [1, 2, 3]
    detector = Detector.load(log_path.parent)
    assert (detector.to_file().network.texture is not None) == recipe.texture.enabled
    assert 0 < detector.score(synthetic_samples[0].path).score < 1
