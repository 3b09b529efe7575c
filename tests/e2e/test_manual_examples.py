"""Runs the commands and programs of the README, the tutorials and two guides. Training is shortened."""

import csv
import json
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from PIL import Image

from grl_framework import Detector
from tests.support.dlib_reference import find_dlib_models
from tests.support.manual import DOCS_DIRECTORY, README_PATH, read_code_blocks, read_grl_commands
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

PHOTO_RECIPE_OVERRIDES = (
    "faces.size=64",
    "faces.crop_size=144",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "data.validation=0.4",
    "evaluation.bpcer=0.4",
    "style.count=2",
    "training.max_steps=2",
    "training.batch_size=4",
    "training.validations=0",
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Work in a directory that has the clone's sample photos."""
    shutil.copytree(DOCS_DIRECTORY / "photos", tmp_path / "docs/photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))


@pytest.fixture
def run_commands(run_cli):
    """Run each command, require exit status 0, and return the standard outputs."""

    def run_successfully(commands):
        outputs = []
        for arguments in commands:
            if arguments[0] == "recipe":
                overrides = MINIMAL_OVERRIDES if "demo" in arguments else PHOTO_RECIPE_OVERRIDES
                arguments = [*arguments, *build_set_options(*overrides)]
            result = run_cli(*arguments)
            assert result.status == 0, (arguments, result.err)
            outputs.append(result.out)
        return outputs

    return run_successfully


def read_commands_except(page_path, *excluded_arguments):
    return [command for command in read_grl_commands(page_path) if not {*command} & {*excluded_arguments}]


def execute_python_blocks(page_path):
    namespace = {}
    for code in read_code_blocks(page_path, "python"):
        exec(code, namespace)
    return namespace


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def copy_reduced_photos(paths, output_directory):
    Path(output_directory).mkdir(parents=True)
    for path in paths:
        with Image.open(path) as image:
            image.thumbnail((600, 600))
            image.save(Path(output_directory, path.name), quality=92)


def test_readme_command_gives_the_pictured_decisions(run_commands):
    [output] = run_commands(read_grl_commands(README_PATH))
    assert [line.split()[1] for line in output.splitlines()[1:]] == ["bona_fide", "morph"]
    assert len(list(Path("runs/maps").glob("*.png"))) == 2


def test_scoring_tutorial_scores_and_calibrates(run_commands, shared_directory):
    page_path = DOCS_DIRECTORY / "tutorials/score-photos.md"
    london_directory = shared_directory / "faces/FRLL-Morphs/facelab_london/raw/neutral"
    copy_reduced_photos(sorted(london_directory.glob("*.jpg"))[-20:], "genuine")
    run_commands(read_commands_except(page_path, "serve"))
    assert Path("runs/heat-maps/0001-morph.png").is_file()
    assert [row["decision"] for row in read_rows("runs/sample-scores.csv")] == ["bona_fide", "morph"]
    assert execute_python_blocks(page_path)["result"].decision == "morph"
    assert Detector.load("calibrated.onnx").threshold.count == 20


def test_training_tutorial_trains_evaluates_and_exports(run_commands, shared_directory):
    page_path = DOCS_DIRECTORY / "tutorials/train-a-detector.md"
    portraits_directory = shared_directory / "faces/portraits"
    copy_reduced_photos(sorted(portraits_directory.glob("canada/*.jpg"))[:12], "photos")
    copy_reduced_photos(sorted(portraits_directory.glob("3dsk/*/*.jpg"))[:6], "other_people")
    run_commands(read_commands_except(page_path, "fetch", "mine.toml"))
    assert Path("runs/first/report.html").is_file()
    assert {row["label"] for row in read_rows("runs/mine-test/scores.csv")} == {"bona_fide", "morph"}
    assert Detector.load("detector.onnx").threshold == Detector.load("runs/mine").threshold


def test_plugin_tutorial_creates_a_morpher_that_trains(run_commands, monkeypatch, request):
    page_path = DOCS_DIRECTORY / "tutorials/write-a-plugin.md"
    create_command, *usage_commands = read_grl_commands(page_path)
    run_commands([create_command])
    for file_name, code in zip(
        ("__init__.py", "morpher.py"), read_code_blocks(page_path, "python"), strict=True
    ):
        Path("crossfade/grl_crossfade", file_name).write_text(code)

    # Register the entry point as pip would.
    project = tomllib.loads(Path("crossfade/pyproject.toml").read_text())["project"]
    [(name, target)] = project["entry-points"]["grl.plugins"].items()
    metadata_directory = Path("crossfade/grl_crossfade-0.1.0.dist-info")
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: grl-crossfade\nVersion: 0.1.0\n"
    )
    (metadata_directory / "entry_points.txt").write_text(f"[grl.plugins]\n{name} = {target}")
    monkeypatch.syspath_prepend(Path("crossfade").resolve())
    request.addfinalizer(lambda: [sys.modules.pop(name, None) for name in (target, f"{target}.morpher")])

    runpy.run_path("crossfade/tests/test_grl_crossfade.py")["test_component_satisfies_contract"]()
    plugin_list, *_ = run_commands(usage_commands)
    assert "crossfade" in plugin_list
    assert Path("crossfade.jpg").is_file()
    [recipe_code] = read_code_blocks(page_path, "toml")
    stored_table = tomllib.loads(Path("runs/crossfade/recipe.toml").read_text())["morphs"]["crossfade"]
    assert stored_table.items() >= tomllib.loads(recipe_code)["morphs"]["crossfade"].items()


def test_pairs_guide_scores_and_evaluates(run_commands, shared_directory):
    page_path = DOCS_DIRECTORY / "guides/pairs.md"
    test_set = shared_directory / "faces/Congress-Morphs"
    all_rows = read_rows(test_set / "pairs.csv")
    rows = [
        row | {column: test_set / row[column] for column in ("path", "reference")}
        for attempt in ("", "criminal")
        for row in [row for row in all_rows if row["attempt"] == attempt][:2]
    ]
    for file_name in ("pairs.csv", "labelled.csv"):
        with Path(file_name).open("w", newline="") as file:
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    shutil.copy(rows[0]["path"], "passport.jpg")
    shutil.copy(rows[0]["reference"], "live.jpg")

    run_commands(read_commands_except(page_path, "recipe"))  # test_differential.py trains a pair stage
    namespace = execute_python_blocks(page_path)
    assert namespace["results"] == [namespace["result"]]
    assert float(read_rows("scores.csv")[0]["score"]) == namespace["result"].score
    assert "evidence_alone" in json.loads(Path("results/metrics.json").read_text())["pairs"]


def test_morph_sets_guide_measures_attack_potential(run_commands, shared_directory):
    london_directory = shared_directory / "faces/FRLL-Morphs/facelab_london/raw"
    for subject_id in ("001", "003", "005"):
        copy_reduced_photos(london_directory.rglob(f"{subject_id}_*.jpg"), f"people/{subject_id}")
    outputs = run_commands(read_grl_commands(DOCS_DIRECTORY / "guides/morph-sets.md"))
    from_score_files = json.loads(outputs[3])
    from_evaluation = json.loads(Path("report/metrics.json").read_text())["attack_potential"]["morphs"]
    assert from_score_files["morphs"] == from_evaluation["errors"]["morphs"] > 0
