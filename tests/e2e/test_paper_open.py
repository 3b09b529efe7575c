"""`grl_paper_open` end to end, with the overrides that the manual gives, on real photos."""

import json
import re
import shlex
import shutil

from attrs import evolve

from grl_framework import Detector, load_recipe
from grl_framework.data.download.catalogue import PHOTO_SETS
from grl_plugins.morphers.stylegan.generator import Generator
from grl_plugins.style_transfers.wct2 import Wct2Transfer
from tests.support.minimal_recipe import build_set_options
from tests.support.paths import REPOSITORY_ROOT
from tests.support.reference_weights import write_reference_weights

MINIMAL_OVERRIDES = (
    "faces.size=64",
    "faces.crop_size=128",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "data.train.3dsk.enabled=false",
    "data.validation=0",
    "training.max_steps=2",
    "training.batch_size=4",
    "training.validations=0",
    "style.folder=portraits/ffhq",
    "style.count=1",
    "style.probability=1",
    *(
        f"{table}.stylegan.{override}"
        for table in ("morphs", "self_morphs")
        for override in (
            "pool=2",
            "count=2",
            "steps=1",
            "perceptual_size=32",
            "perceptual_model=convnext_atto.d2_in1k",
        )
    ),
)


def read_documented_overrides():
    text = (REPOSITORY_ROOT / "docs/guides/reproducing-the-paper.md").read_text("utf-8").replace("\\\n", "")
    arguments = shlex.split(re.search(r"^grl recipe run grl_paper_open .*--set.*", text, re.M)[0])
    return [arguments[index + 1] for index, argument in enumerate(arguments) if argument == "--set"]


def copy_photos(source_directory, target_directory, count):
    target_directory.mkdir(parents=True)
    for path in sorted(source_directory.glob("*.jpg"))[:count]:
        shutil.copy(path, target_directory)


def record_calls(monkeypatch, owner, method_name):
    calls, method = [], getattr(owner, method_name)

    def call_method(*arguments):
        calls.append(arguments)
        return method(*arguments)

    monkeypatch.setattr(owner, method_name, call_method)
    return calls


def test_grl_paper_open_keeps_grl_twins_values():
    twins, recipe = load_recipe("grl_twins"), load_recipe("grl_paper_open")
    assert twins == evolve(
        recipe,
        description=twins.description,
        data=evolve(recipe.data, train=twins.data.train, test=twins.data.test),
        morphs={},
        style=evolve(recipe.style, folder=twins.style.folder),
    )
    paths = {recipe.style.folder, *(dataset.path for dataset in recipe.data.train.values())}
    assert paths <= {photo_set.directory for photo_set in PHOTO_SETS.values()}
    assert list(recipe.data.test) == ["frll"]


def test_grl_paper_open_trains_on_real_photos_and_writes_report(
    run_cli, shared_directory, demo_weights, tmp_path, monkeypatch
):
    faces, data_root, run_directory = shared_directory / "faces", tmp_path / "data", tmp_path / "run"
    copy_photos(faces / "portraits/canada", data_root / "portraits/canada", 4)
    copy_photos(faces / "congress/2024", data_root / "portraits/ffhq", 1)  # ../shared has no FFHQ photos
    for directory in ("raw/neutral", "morph_opencv"):
        relative_path = f"FRLL-Morphs/facelab_london/{directory}"
        copy_photos(faces / relative_path, data_root / relative_path, 2)
    monkeypatch.setenv("GRL_WEIGHTS", str(write_reference_weights(shared_directory, tmp_path / "weights")))
    generator_calls = record_calls(monkeypatch, Generator, "forward")
    transfer_calls = record_calls(monkeypatch, Wct2Transfer, "restyle_stacked")

    options = build_set_options(*read_documented_overrides(), *MINIMAL_OVERRIDES)
    result = run_cli("recipe", "run", "grl_paper_open", "--data", data_root, "--out", run_directory, *options)

    assert result.status == 0, result.err
    assert generator_calls
    assert transfer_calls
    first_step = json.loads((run_directory / "training.jsonl").read_text().splitlines()[0])
    assert first_step.keys() >= {"cls", "kl", "jsd", "adversarial"}
    metrics = json.loads((run_directory / "metrics.json").read_text())
    assert set(metrics["test_sets"]["frll"]["original"]["attacks"]) == {"opencv"}
    assert "opencv" in (run_directory / "report.html").read_text("utf-8")
    terms = {dataset.name: dataset.terms for dataset in Detector.load(run_directory).provenance.card.datasets}
    assert (terms["canada"], terms["styles"]) == (PHOTO_SETS["canada"].terms, PHOTO_SETS["ffhq"].terms)
