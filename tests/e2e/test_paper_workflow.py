"""From an installed wheel to a paper's tables, with documented commands only."""

import csv
import json
import subprocess
from xml.etree import ElementTree

from tests.support.installation import PIP_COMMAND, PIP_OFFLINE_OPTIONS, install_packages
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options

STUDY_RECIPE = """
extends = "demo"

[data.test.mine]
use = "manifest"
path = "manifest.csv"

[study]
seeds = [0, 1]

[study.variants]
baseline = []
with_blend = ["morphs.blend.weight=5"]
"""
STUDY_OVERRIDES = (
    "training.epochs=0.4",
    "data.test.unseen.enabled=false",
    "style.enabled=false",
    "evaluation.conditions=[]",
)


def test_scaffolded_morpher_reaches_the_study_tables_and_plots(source, synthetic_samples, tmp_path):
    subprocess.run([*PIP_COMMAND, "wheel", *PIP_OFFLINE_OPTIONS, "-w", tmp_path, source], check=True)
    python, grl = install_packages(tmp_path, next(tmp_path.glob("*.whl"))), tmp_path / "site/bin/grl"
    python(grl, "plugin", "new", "blend", "--kind", "morpher")
    install_packages(tmp_path, tmp_path / "blend")

    (tmp_path / "study.toml").write_text(STUDY_RECIPE)
    with (tmp_path / "manifest.csv").open("w", newline="") as file:
        rows = [
            (
                sample.path,
                int(sample.label),
                sample.subject,
                sample.subject2,
                ("young", "old")[int(sample.subject[-1]) % 2],
            )
            for sample in synthetic_samples[::3]
        ]
        csv.writer(file).writerows([("path", "label", "subject", "subject2", "age"), *rows])
    python(
        grl,
        "recipe",
        "run",
        "study.toml",
        "--data",
        ".",
        *build_set_options(*MINIMAL_OVERRIDES, *STUDY_OVERRIDES),
    )
    study = tmp_path / "runs/study"
    assert "[morphs.blend]" in (study / "with_blend/seed-1/recipe.toml").read_text()
    assert "variant <b>with_blend</b>" in (study / "with_blend/seed-1/report.html").read_text("utf-8")
    assert "Differences from baseline" in (study / "report.html").read_text("utf-8")

    comparison = json.loads(python(grl, "compare", "runs/study", "--by", "age", "--out", "paper", "--json"))
    paper, pooled = tmp_path / "paper", comparison["comparisons"][0]["pooled"]["with_blend"]
    seeds = [json.loads(path.read_text()) for path in sorted(study.glob("with_blend/seed-*/metrics.json"))]
    assert [seed["variant"] for seed in seeds] == ["with_blend"] * 2
    assert pooled["eer"] == sum(seed["test_sets"]["mine"]["original"]["mean_eer"] for seed in seeds) / 2
    assert rf"with\_blend & {100 * pooled['eer']:.2f} {{\scriptsize $\pm$" in (
        paper / "errors.tex"
    ).read_text("utf-8")
    assert (paper / "det.pdf").read_bytes().startswith(b"%PDF")
    assert {"baseline", "with_blend"} <= set(ElementTree.parse(paper / "det.svg").getroot().itertext())
    groups = comparison["groups"]["baseline/seed-0"][0]["groups"]
    assert list(groups) == ["old", "young"]
    assert all(group["scored"]["bona_fide"] and group["scored"]["morph"] for group in groups.values())
    assert "& young &" in (paper / "groups.tex").read_text("utf-8")
