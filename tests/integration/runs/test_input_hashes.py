"""A run or study is stale once the code of one of its plugins, or a weights file, has changed."""

import hashlib

import pytest
import timm
from attrs import evolve
from safetensors.torch import save_file

from grl_framework import Detector, GrlError, run_recipe, run_study
from grl_framework.plugin import Component, Kind
from grl_framework.progress import Progress
from grl_framework.recipe.loader import build_variant_recipe, load_recipe
from tests.support.minimal_recipe import MINIMAL_OVERRIDES

pytestmark = pytest.mark.slow

WEIGHTS_NAME = "test_convnext.safetensors"
PLUGIN_SOURCE = """
from grl_plugins.consistency_losses import grl_components


def create_loss(options, context):
    component = next(component for component in grl_components() if component.name == "jsd")
    return component.build(component.options(), context)
"""


class RecordingProgress(Progress):
    def __init__(self):
        self.lines = []

    def log_info(self, line):
        self.lines.append(line)


@pytest.fixture(scope="module")
def plugin_registries(registries):
    component = Component(
        Kind.CONSISTENCY_LOSS, "custom", "", "grl_custom.loss:create_loss", provider="custom:a"
    )
    return evolve(registries, components=(*registries.components, component))


def load_study(root, registries, *changes):
    own_changes = (
        "losses.custom.weight=0.1",
        "backbone.pretrained=true",
        f"runtime.weights={root / 'weights'}",
    )
    overrides = (
        *MINIMAL_OVERRIDES,
        *own_changes,
        "training.max_steps=1",
        "study.variants.custom=[]",
        *changes,
    )
    return load_recipe("demo", overrides, registries)


@pytest.fixture(scope="module")
def study_root(plugin_registries, tmp_path_factory):
    """Contains the package `grl_custom`, `weights`, and `study`, which was trained with both."""
    root = tmp_path_factory.mktemp("plugin_study")
    for name in ("grl_custom", "weights"):
        (root / name).mkdir()
    (root / "grl_custom/__init__.py").touch()
    (root / "grl_custom/loss.py").write_text(PLUGIN_SOURCE)
    save_file(timm.create_model("test_convnext").state_dict(), root / "weights" / WEIGHTS_NAME)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        run_study(load_study(root, plugin_registries), ".", root / "study", plugin_registries)
        yield root


@pytest.fixture(params=["grl_custom/loss.py", f"weights/{WEIGHTS_NAME}"])
def change_description(request, study_root):
    """Modifies the plugin or the weights for one test, and gives the text that must report it."""
    path = study_root / request.param
    original = path.read_bytes()
    path.write_bytes(original + b"# changed\n")
    yield "the source code of losses.custom" if path.suffix == ".py" else f"the file {WEIGHTS_NAME}"
    path.write_bytes(original)


def test_card_names_the_plugins_and_weights(study_root):
    card = Detector.load(study_root / "study/custom/seed-0").provenance.card
    [plugin] = card.plugins
    assert (plugin.kind, plugin.name, plugin.package) == ("consistency_losses", "custom", "custom")
    assert len(plugin.source_sha256) == 64
    expected_sha256 = hashlib.sha256((study_root / "weights" / WEIGHTS_NAME).read_bytes()).hexdigest()
    assert card.weights == {WEIGHTS_NAME: expected_sha256}


def test_study_reports_reused_runs(study_root, plugin_registries):
    progress, directory = RecordingProgress(), study_root / "study"
    run_study(load_study(study_root, plugin_registries), ".", directory, plugin_registries, progress)
    assert progress.lines[0] == f"custom, seed 0: reused from {directory / 'custom/seed-0'}"


def test_study_rejects_a_stale_run_before_training_another(study_root, plugin_registries, change_description):
    recipe, directory = load_study(study_root, plugin_registries, "study.seeds=[1, 0]"), study_root / "study"
    with pytest.raises(GrlError, match=f"custom, seed 0 is stale: {change_description} changed"):
        run_study(recipe, ".", directory, plugin_registries)
    assert not (directory / "custom/seed-1").exists()


def test_run_rejects_a_stale_directory(study_root, plugin_registries, change_description):
    recipe = build_variant_recipe(load_study(study_root, plugin_registries), "custom", 0, plugin_registries)
    with pytest.raises(GrlError, match=f"is stale: {change_description} changed"):
        run_recipe(recipe, ".", study_root / "study/custom/seed-0", plugin_registries)
