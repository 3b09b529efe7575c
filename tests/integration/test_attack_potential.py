import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.dlib_reference import find_dlib_models

pytestmark = pytest.mark.slow

SUBJECT_IDS = ("001", "003", "005")


@pytest.fixture(scope="module")
def subjects_directory(shared_directory, tmp_path_factory):
    """One directory per London subject, with a neutral (`_03`) and a smiling (`_08`) photo."""
    directory = tmp_path_factory.mktemp("subjects")
    for subject_id in SUBJECT_IDS:
        (directory / subject_id).mkdir()
        for path in (shared_directory / "faces/FRLL-Morphs/facelab_london/raw").rglob(f"{subject_id}_*.jpg"):
            Image.open(path).reduce(3).save(directory / subject_id / path.name, quality=92)
    return directory


@pytest.fixture(autouse=True)
def working_directory(subjects_directory, tmp_path, monkeypatch):
    shutil.copytree(subjects_directory, tmp_path / "subjects")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))


def measure_attack_potential(run_cli, *arguments):
    result = run_cli("attack-potential", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def list_cache_files():
    cache_directory = Path(os.environ["GRL_CACHE"])
    return {path for path in cache_directory.rglob("*") if path.is_file() and path.parent.name != "weights"}


def test_attack_potential_agrees_between_photos_score_files_and_evaluation(run_cli, minimal_run):
    result = run_cli(
        "data", "morph", "subjects", "--option", "identity=folder", "--out", "morphs", "--with", "opencv"
    )
    assert result.status == 0, result.err
    cache_files = list_cache_files()
    from_photos = measure_attack_potential(run_cli, "morphs", "--out", "scores")
    assert list_cache_files() == cache_files
    assert not from_photos["remarks"]
    [[successful_count]] = from_photos["map_counts"]  # each subject has one probe besides the parent
    assert 0 < successful_count <= from_photos["morphs"]
    assert measure_attack_potential(run_cli, "--scores", "scores")["map_counts"] == [[successful_count]]

    result = run_cli("evaluate", minimal_run, "morphs", "--out", "report")
    record = json.loads(Path("report/metrics.json").read_text())["attack_potential"]["morphs"]
    assert record["errors_on_fooling"]["morphs"] == successful_count
    assert "Their D-EER" in result.out
    assert "Their D-EER" in Path("report/report.html").read_text()

    Path("scores/opencv").rename("scores/earlier_attack")
    assert "pass --overwrite" in run_cli("attack-potential", "morphs", "--out", "scores").err
    measure_attack_potential(run_cli, "morphs", "--out", "scores", "--overwrite")
    assert list(measure_attack_potential(run_cli, "--scores", "scores")["attacks"]) == ["opencv"]


def test_attack_potential_excludes_parent_and_its_copies_from_probes(run_cli):
    first, second = (f"subjects/{subject_id}/{subject_id}_03.jpg" for subject_id in SUBJECT_IDS[:2])
    assert run_cli("morph", first, second, "--out", "morph.png").status == 0
    Image.open(first).crop((30, 10, 440, 420)).resize((350, 350)).save("copy.jpg")
    probes = [(first.replace("_03", "_08"), "a"), (second.replace("_03", "_08"), "b")]

    def write_manifest(parent_cells, *extra_photos):
        photos = [(first, "a"), (second, "b"), ("copy.jpg", "a"), *extra_photos]
        lines = ["path,label,subject,subject2,parent,parent2", f"morph.png,1,a,b,{parent_cells}"]
        lines += [f"{path},0,{subject_id},,," for path, subject_id in photos]
        Path("manifest.csv").write_text("\n".join(lines))
        return "manifest.csv"

    for name, parent_cells in (("named", f"{first},{second}"), ("inferred", ",")):
        result = run_cli("attack-potential", write_manifest(parent_cells, probes[1]))
        assert "no photo besides the parent" in result.err
        record = measure_attack_potential(run_cli, write_manifest(parent_cells, *probes), "--out", name)
        assert record["recognisers"]["dlib"]["mated_pairs"] == 2
        assert ("do not name their parent" in str(record["remarks"])) == (name == "inferred")
    probe_rows = (f"{path},0,{subject_id}\n" for path, subject_id in probes)
    Path("probes.csv").write_text("path,label,subject\n" + "".join(probe_rows))
    measure_attack_potential(run_cli, write_manifest(","), "--probes", "probes.csv", "--out", "explicit")
    distances = {
        name: np.loadtxt(f"{name}/morph/dlib.txt", usecols=2) for name in ("named", "inferred", "explicit")
    }
    assert (distances["named"] == distances["explicit"]).all()
    assert (distances["inferred"] >= distances["named"]).all()
    assert "'b', for one, has none" in run_cli("attack-potential", "manifest.csv").err
