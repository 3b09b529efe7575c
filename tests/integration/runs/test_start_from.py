"""`training.start_from` with an exported detector, and what the new detector inherits."""

import json
import shutil

import numpy as np
import pytest
from attrs import evolve
from scipy.special import logit

from grl_framework import Detector, GrlError, load_recipe, run_recipe
from grl_framework.recipe.parser import to_tables
from tests.support.minimal_recipe import run_minimal_recipe
from tests.support.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.slow

TEXTURE = ("texture.pretrained=false", "texture.size=28", "texture.blocks=1")
FROZEN_WEIGHTS = ("seed=5", "training.learning_rate=1e-12", "training.max_steps=1", "texture.views=0")


@pytest.fixture(scope="module")
def start_directory(tmp_path_factory):
    """Contains an int8 `run` with a texture expert, and `start.onnx`, its export."""
    directory = tmp_path_factory.mktemp("start")
    changes = (*TEXTURE, "texture.views=20", "evaluation.deploy=int8", 'limits=["Drawn faces only."]')
    run_minimal_recipe(directory / "run", *changes)
    Detector.load(directory / "run").save(directory / "start.onnx")
    return directory


@pytest.fixture(scope="module")
def adapted_directory(start_directory):
    """Trained on 20 subjects, of whom 10 are the start's, with another validation split."""
    run_minimal_recipe(
        start_directory / "adapted",
        *TEXTURE,
        *FROZEN_WEIGHTS,
        f"training.start_from={start_directory / 'start.onnx'}",
        "data.train.drawn.people=20",
        "data.split_seed=1",
        "data.validation=0.5",
        "evaluation.bpcer=0.2",
    )
    return start_directory / "adapted"


def test_start_from_restores_the_backbone_and_texture_expert_of_an_int8_file(
    start_directory, adapted_directory
):
    expected, actual = (
        Detector.load(path).network.weights for path in (start_directory / "run", adapted_directory)
    )
    assert actual.keys() == expected.keys()
    assert any(name.startswith("texture_expert.classifier") for name in actual)
    for name, weight in expected.items():
        assert np.linalg.norm(actual[name] - weight) <= 0.02 * np.linalg.norm(weight) + 1e-6, name


def test_start_from_photos_do_not_set_the_threshold(start_directory, adapted_directory):
    start, adapted = Detector.load(start_directory / "start.onnx"), Detector.load(adapted_directory)
    assert start.provenance.trained_on.digests < adapted.provenance.trained_on.digests
    assert start.provenance.trained_on.digests.isdisjoint(adapted.provenance.calibrated_on.digests)
    [validation] = adapted.provenance.card.validation_error_rates
    assert 4 <= validation.bona_fide_count < 20  # the validation split has 20 photos
    assert validation.bpcer <= 0.2


def test_start_from_card_inherits_training_sets_and_limits(start_directory, adapted_directory):
    start, adapted = Detector.load(start_directory / "start.onnx"), Detector.load(adapted_directory)
    card = adapted.provenance.card
    assert [dataset.role for dataset in card.datasets] == ["training", "training", "test"]
    assert card.datasets[0] == start.provenance.card.datasets[0]
    assert card.limitations[0] == "Of the detector that training started from: Drawn faces only."
    assert card.weights == {"training.start_from": start.describe()["sha256"]}
    assert json.loads((adapted_directory / "inputs.json").read_text())["weights"] == card.weights


def test_start_from_rejects_test_photos_that_trained_it(start_directory, tmp_path):
    changes = ("data.train.drawn.first_person=50", "data.test.unseen.first_person=0")
    with pytest.raises(GrlError, match=r"test photos trained training\.start_from"):
        run_minimal_recipe(tmp_path, f"training.start_from={start_directory / 'start.onnx'}", *changes)


def test_start_from_rejects_an_int8_file_of_release_0_2_0(tmp_path):
    shutil.unpack_archive(REPOSITORY_ROOT / "tests/data/stored/0.2.0/outputs.tar.xz", tmp_path, filter="data")
    with pytest.raises(GrlError, match=r"training\.start_from .*exported\.onnx.*grl 0\.2\.0"):
        run_minimal_recipe(tmp_path / "new", f"training.start_from={tmp_path / 'exported.onnx'}")


def test_start_from_keeps_the_pair_stage_without_its_threshold(start_directory, tmp_path):
    pair_stage = Detector.load("grl_open").pair_stage
    evolve(Detector.load(start_directory / "start.onnx"), pair_stage=pair_stage).save(tmp_path / "start.onnx")
    run_minimal_recipe(
        tmp_path / "run", *TEXTURE, *FROZEN_WEIGHTS, f"training.start_from={tmp_path / 'start.onnx'}"
    )
    inherited = Detector.load(tmp_path / "run").pair_stage
    assert pair_stage.threshold is not None
    assert (inherited.threshold, bool(inherited.calibrated_on)) == (None, False)
    assert inherited.settings == pair_stage.settings


def test_grl_adapt_has_the_architecture_of_the_bundled_detector():
    recipe, bundled = load_recipe("grl_adapt"), Detector.load("grl_open").describe()
    assert to_tables(recipe.faces) == bundled["faces"]
    for table, keys in (
        ("backbone", ("use", "model", "dropped_blocks")),
        ("texture", ("size", "blocks", "weight")),
    ):
        actual = to_tables(getattr(recipe, table))
        assert {key: actual[key] for key in keys} == {key: bundled[table][key] for key in keys}


@pytest.mark.slow
def test_start_from_loads_the_bundled_detector_by_name(tmp_path):
    overrides = [
        "data.train.own_photos.enabled=false",
        "data.train.drawn.people=4",
        "pairs.look_alikes=0",
        "style.enabled=false",
        "training.max_steps=1",
        "training.batch_size=2",
        "training.validations=0",
        "training.learning_rate=1e-12",
        "evaluation.bpcer=0",
    ]
    run_recipe(load_recipe("grl_adapt", overrides), ".", tmp_path)
    photos = sorted((REPOSITORY_ROOT / "docs/photos").glob("*.jpg"))
    expected, actual = (
        [logit(result.score) for result in Detector.load(model).score_many(photos)]
        for model in ("grl_open", tmp_path)
    )
    assert actual == pytest.approx(expected, abs=0.7)  # int8 activations add this much noise
