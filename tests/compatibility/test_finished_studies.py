"""A study reuses its finished runs, also those of an earlier release, unless their inputs have changed."""

import csv
import json
import os
import shutil

import pytest

from grl_framework import GrlError, load_recipe, run_study
from grl_framework.data.index import build_dataset_index
from grl_framework.plugin import Context
from grl_framework.progress import Progress
from grl_framework.runs import study
from grl_framework.runs.completion import compute_data_digest, describe_data_change, mark_run_finished
from tests.support.release_0_1_0 import STORED_RUN

DIGEST_OF_0_1_0 = "0123456789abcdef" * 4


class RecordingProgress(Progress):
    def __init__(self):
        self.lines = []

    def log_info(self, line):
        self.lines.append(line)


def copy_stored_run(directory):
    shutil.copytree(STORED_RUN, directory, ignore=shutil.ignore_patterns("checkpoint.pt"))
    (directory / ".study-inputs").write_text(DIGEST_OF_0_1_0)


def test_study_reuses_variants_finished_by_0_1_0(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "run_recipe", lambda *_, **__: pytest.fail("a finished run was repeated"))
    for variant in ("selected", "unselected", "edited"):
        copy_stored_run(tmp_path / variant / "seed-0")
    variants = (
        "study.variants.selected=[]",
        "study.variants.unselected=[]",
        'study.variants.edited=["pairs.self_morph=0.1"]',
    )
    recipe = load_recipe(
        STORED_RUN / "recipe.toml", [*variants, 'study.run=["selected"]', 'limits=["A new limit."]']
    )
    run_study(recipe, ".", tmp_path, progress=(progress := RecordingProgress()))
    rows = csv.DictReader((tmp_path / "study.csv").read_text().splitlines())
    actual = {
        row["variant"]: float(row["eer"])
        for row in rows
        if (row["attack"], row["condition"]) == ("mean", "original")
    }
    expected = json.loads((STORED_RUN / "metrics.json").read_text())["test_sets"]["unseen"]["original"][
        "mean_eer"
    ]
    assert actual == {"selected": expected, "unselected": expected}
    assert "edited, seed 0 is left out of the table: its recipe has changed" in progress.lines[0]
    assert "Differences from selected" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "current"])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("photo", "its photos have changed"),
        ("label", "its photos have changed"),
        ("removal", "its photos have changed"),
        ("pair_list", "differential.test has changed"),
        ("reference", "differential.test has changed"),
    ],
)
def test_describe_data_change_detects_each_change(tmp_path, registries, release, change, expected):
    directory, data_root = tmp_path / "run", tmp_path / "data"
    copy_stored_run(directory)
    (data_root / "photos").mkdir(parents=True)
    for name in ("photos/a.jpg", "photos/b.jpg", "photos/c.jpg", "reference.jpg"):
        (data_root / name).write_text(name)
    manifest, pair_list = data_root / "list.csv", data_root / "pairs.csv"
    manifest.write_text("path,label\nphotos/a.jpg,0\nphotos/b.jpg,1\nphotos/c.jpg,1\n")
    pair_list.write_text("path,reference,label\nphotos/a.jpg,reference.jpg,0\n")
    changes = ("data.test.listed.use=manifest", "data.test.listed.path=list.csv", "differential.enabled=true")
    recipe = load_recipe(directory / "recipe.toml", (*changes, "differential.test=pairs.csv"), registries)

    def build_index():
        return build_dataset_index(recipe, data_root, registries, Context())

    if release != "0.1.0":
        digest = compute_data_digest(recipe, build_index(), data_root)
        mark_run_finished(directory, digest if release == "current" else digest.splitlines()[0])
    finish_time_ns = pair_list.stat().st_ctime_ns
    os.utime(directory / ".study-inputs", ns=(finish_time_ns, finish_time_ns))
    assert describe_data_change(directory, recipe, build_index(), data_root) == ""
    while (directory / "recipe.toml").stat().st_ctime_ns <= finish_time_ns:  # waits for a clock tick
        (directory / "recipe.toml").touch()
    match change:
        case "photo":
            (data_root / "photos/a.jpg").write_text("modified")
        case "label":
            manifest.write_text(manifest.read_text().replace("c.jpg,1", "c.jpg,0"))
        case "removal":
            (data_root / "photos/c.jpg").unlink()
        case "pair_list":
            pair_list.write_text(pair_list.read_text().replace(",0", ",1"))
        case "reference":
            (data_root / "reference.jpg").write_text("modified")
    assert describe_data_change(directory, recipe, build_index(), data_root) == expected


def test_study_does_not_replace_another_study_csv(tmp_path):
    (tmp_path / "study.csv").write_text("participant,consent\n")
    with pytest.raises(GrlError, match=r"study\.csv; pass --overwrite"):
        run_study(load_recipe(STORED_RUN / "recipe.toml", ["study.variants.a=[]"]), ".", tmp_path)
    assert (tmp_path / "study.csv").read_text() == "participant,consent\n"
