"""The recipes for open data and for the user's own photos, shrunk with --set, on real photos."""

import json
import shutil

import pytest

from grl_framework import Detector, load_recipe
from tests.support.dlib_reference import find_dlib_models
from tests.support.minimal_recipe import build_set_options

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

MINIMAL_OVERRIDES = (
    "faces.size=64",
    "faces.crop_size=144",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "backbone.dropped_blocks=1",
    "data.validation=0.4",
    "evaluation.bpcer=0.4",
    "style.count=2",
    "training.max_steps=2",
    "training.batch_size=4",
    "training.validations=0",
)
MINIMAL_TEXTURE = ("texture.pretrained=false", "texture.size=28", "texture.blocks=1")
# The autoencoder's weights are a download; its own tests cover it.
WITHOUT_AUTOENCODER = "morphs.redrawn.enabled=false"


@pytest.fixture(scope="module")
def data_root(shared_directory, tmp_path_factory):
    """12 photos each in `photos` and `portraits/canada`, and a small Congress-Morphs."""
    root, faces = tmp_path_factory.mktemp("open_data"), shared_directory / "faces"
    for source, target in (("portraits/3dsk", "photos"), ("portraits/canada", "portraits/canada")):
        (root / target).mkdir(parents=True)
        for path in sorted((faces / source).rglob("*.jpg"))[:12]:
            shutil.copy(path, root / target)
    (root / "Congress-Morphs").mkdir()
    rows = [
        f"{path},{label}"
        for label, directory in enumerate(("bonafide", "morph_spliced"))
        for path in sorted((faces / "Congress-Morphs" / directory).rglob("*.jpg"))[:3]
    ]
    (root / "Congress-Morphs/manifest.csv").write_text("\n".join(["path,label", *rows]))
    return root


@pytest.fixture
def run_bundled_recipe(run_cli, data_root, tmp_path, monkeypatch):
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))

    def run(name, *changes):
        absent_sets = [
            f"data.train.{dataset}.enabled=false"
            for dataset, config in load_recipe(name).data.train.items()
            if not (data_root / config.path).exists()
        ]
        options = build_set_options(*MINIMAL_OVERRIDES, *absent_sets, *changes)
        result = run_cli("recipe", "run", name, "--data", data_root, "--out", tmp_path / name, *options)
        assert result.status == 0, result.err
        return tmp_path / name

    return run


def test_grl_open_trains_a_detector_that_grl_adapt_fine_tunes(run_bundled_recipe, run_cli, tmp_path):
    changes = [WITHOUT_AUTOENCODER, *MINIMAL_TEXTURE, "texture.views=20", "differential.enabled=false"]
    directory = run_bundled_recipe(
        "grl_open", *changes, "morphs.photo.count=4", 'evaluation.conditions=["matched"]'
    )
    metrics = json.loads((directory / "metrics.json").read_text())
    assert list(metrics["validation"]) == ["canada"]
    assert [(group["test_set"], group["column"]) for group in metrics["groups"]] == [
        ("congress", "skin_tone")
    ]
    assert run_cli("export", directory, "--out", tmp_path / "start.onnx").status == 0
    assert "skin tone" in run_cli("info", tmp_path / "start.onnx").out.lower()

    start = f"training.start_from={tmp_path / 'start.onnx'}"
    adapted = Detector.load(run_bundled_recipe("grl_adapt", *MINIMAL_TEXTURE, start))
    assert [dataset.name for dataset in adapted.provenance.card.datasets] == ["canada", "own_photos"]
    assert adapted.network.texture is not None
    assert adapted.threshold is not None


@pytest.mark.parametrize(
    ("name", "changes"),
    [("grl_quick", ()), ("method", (WITHOUT_AUTOENCODER, *MINIMAL_TEXTURE, "texture.views=20"))],
)
def test_own_photo_recipe_trains_a_calibrated_detector(run_bundled_recipe, data_root, name, changes):
    detector = Detector.load(run_bundled_recipe(name, *changes))
    assert detector.score(min((data_root / "portraits/canada").iterdir())).decision in ("morph", "bona_fide")
    assert (detector.network.texture is not None) == (name == "method")


def test_unseen_source_tests_on_a_source_that_it_does_not_train_on(run_bundled_recipe):
    changes = ["study.seeds=[0]", 'study.run=["grl"]', "morphs.photo.count=4"]
    directory = run_bundled_recipe("unseen_source", *changes)
    card = Detector.load(directory / "grl/seed-0").provenance.card
    assert {dataset.name: dataset.role for dataset in card.datasets} == {
        "canada": "training",
        "congress": "test",
    }
    assert "grl,congress,original,mean,1," in (directory / "study.csv").read_text()
