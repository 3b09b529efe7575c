"""The paper's recipes and the demo, shrunk only with --set."""

import csv
import json
from pathlib import Path

import pytest
import timm
from PIL import Image
from safetensors.torch import save_file

from grl_framework.plugin import Context, Kind
from grl_framework.runs.stages import prepare as prepare_stage
from grl_framework.training.checkpoint import load_checkpoint
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options
from tests.support.reference_weights import write_reference_weights

pytestmark = [pytest.mark.e2e, pytest.mark.slow]

PAPER_OVERRIDES = (
    "faces.size=64",
    "faces.crop_size=128",
    "backbone.model=test_convnext",
    "backbone.pretrained=false",
    "training.epochs=1",
    "training.batch_size=8",
    "training.validations=1",
    "data.validation=0.2",
    "style.count=2",
)


@pytest.fixture(scope="module")
def root(shared_directory, registries, tmp_path_factory):
    """Drawn subjects in the layouts of the paper's sets, and the reference weights."""
    root = tmp_path_factory.mktemp("paper")
    component = registries.get(Kind.DATASET, "drawn")

    def draw_samples(**options):
        return list(component.build(component.options(**options), Context()).samples(root))

    def save_photo(sample, path):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.open(sample.path).save(root / path, quality=95)

    lines = ["path,label,attack,subject,subject2"]
    for index, sample in enumerate(draw_samples(people=8, morphs=8, first_person=700)):
        save_photo(sample, f"Twins/{index}.jpg")
        lines.append(f"{index}.jpg,{sample.label.name},{sample.attack},{sample.subject},{sample.subject2}")
    (root / "Twins/manifest.csv").write_text("\n".join(lines))
    for index, sample in enumerate(draw_samples(people=12, photos=1, morphs=40, first_person=800)):
        name = "_".join(f"{int(subject_id.split(':')[1]):05}d{index:02}" for subject_id in sample.subject_ids)
        directory = f"morph_{('facemorpher', 'opencv')[index % 2]}" if sample.label else "raw"
        save_photo(sample, f"FRGC-Morphs/frgc/{directory}/{name}.jpg")
    for index, sample in enumerate(draw_samples(people=2, photos=1, first_person=900)):
        save_photo(sample, f"FFHQ/{index}.png")
    (root / "weights").mkdir()
    write_reference_weights(shared_directory, root / "weights")
    return root


def run_bundled_recipe(run_cli, recipe, root, run_directory, *changes):
    options = build_set_options(*PAPER_OVERRIDES, f"runtime.weights={root / 'weights'}", *changes)
    result = run_cli("recipe", "run", recipe, "--data", root, "--out", run_directory, *options)
    assert result.status == 0, result.err
    return result


def parse_subject_ids(path):
    """Parse FRGC's subject IDs from the file name, independently of the dataset plugin."""
    return {part[:5] for part in Path(path).stem.split("_")}


def test_grl_twins_trains_with_every_loss_and_reports_absent_sets(run_cli, root, demo_weights, tmp_path):
    stylegan = (
        "pool=4",
        "count=3",
        "steps=2",
        "perceptual_size=32",
        "perceptual_model=convnext_atto.d2_in1k",
    )
    changes = [f"self_morphs.stylegan.{change}" for change in stylegan]
    assert (
        "a pool of 4 faces will take about"
        in run_bundled_recipe(run_cli, "grl_twins", root, tmp_path, *changes).err
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert set(metrics["test_sets"]["frgc"]["original"]["attacks"]) == {"facemorpher", "opencv"}
    assert set(metrics["not_evaluated"]) == {"frll", "feret", "mipgan", "visapp17", "lma_drd"}
    first_step = json.loads((tmp_path / "training.jsonl").read_text().splitlines()[0])
    assert first_step.keys() >= {"cls", "kl", "jsd", "adversarial"}


def test_grl_frgc_tests_every_condition_on_held_out_subjects(run_cli, root, tmp_path, monkeypatch):
    training_ids, prepare = set(), prepare_stage.find_training_faces

    def record_subjects(recipe, audited, *rest):
        for split in (audited.split.train, audited.split.validation):
            training_ids.update(
                *(parse_subject_ids(sample.path) for samples in split.values() for sample in samples)
            )
        return prepare(recipe, audited, *rest)

    monkeypatch.setattr(prepare_stage, "find_training_faces", record_subjects)
    run_bundled_recipe(run_cli, "grl_frgc", root, tmp_path)
    conditions = json.loads((tmp_path / "metrics.json").read_text())["test_sets"]["frgc"]
    assert list(conditions) == ["original", "jpeg128", "jpeg112", "jpeg64", "jpeg32", "print_scan_simulated"]
    assert set(conditions["jpeg32"]["attacks"]) == {"opencv"}
    test_ids = set().union(
        *(parse_subject_ids(row["path"]) for row in csv.DictReader((tmp_path / "scores.csv").open()))
    )
    assert (len(training_ids), len(test_ids), training_ids & test_ids) == (7, 5, set())


def test_grl_frgc_stops_if_its_test_subjects_are_not_held_out(run_cli, root, tmp_path):
    leaking_changes = (
        "data.held_out=0",
        "data.test.frgc.held_out=false",
        "data.test.frgc_scans.enabled=false",
    )
    options = build_set_options(*PAPER_OVERRIDES, f"runtime.weights={root / 'weights'}", *leaking_changes)
    result = run_cli("recipe", "run", "grl_frgc", "--data", root, "--out", tmp_path, *options)
    assert result.status == 1
    assert "People in training and frgc: failed" in result.err


def test_ablation_inception_variant_trains_only_the_backbone(run_cli, root, tmp_path):
    published = timm.create_model("inception_v3").state_dict()
    save_file(published, root / "weights/inception_v3.tv_in1k.safetensors")
    changes = ("extends=grl_frgc", 'study.run=["inception"]', "study.seeds=[0]", "faces.size=80")
    run_bundled_recipe(
        run_cli, "ablation", root, tmp_path, *changes, "training.epochs=0.3", "evaluation.conditions=[]"
    )
    directory = tmp_path / "inception/seed-0"
    trained = load_checkpoint(directory / "checkpoint.pt")["objective"]
    assert all(name.startswith("network.backbone.") for name in trained)  # no heads, no discriminators
    name = "Mixed_7c.branch1x1.conv.weight"
    assert (
        0 < (trained[f"network.backbone.model.{name}"] - published[name]).norm() < published[name].norm() / 2
    )
    first_step = json.loads((directory / "training.jsonl").read_text().splitlines()[0])
    assert first_step["total"] == first_step["cls"]


def test_ablation_reuses_finished_runs_in_one_table(run_cli, tmp_path):
    changes = (
        "extends=demo",
        *MINIMAL_OVERRIDES,
        "training.epochs=0.4",
        "study.seeds=[0, 1]",
        "evaluation.conditions=[]",
    )
    command = ("recipe", "run", "ablation", "--out", tmp_path, *build_set_options(*changes))
    assert run_cli(*command, "--set", 'study.run=["sm"]').status == 0
    trained = (tmp_path / "sm/seed-1/metrics.json").stat().st_mtime_ns
    assert "±" in run_cli(*command, "--set", 'study.run=["baseline"]').out
    assert (tmp_path / "sm/seed-1/metrics.json").stat().st_mtime_ns == trained
    table = {
        row["variant"]: row
        for row in csv.DictReader((tmp_path / "study.csv").open())
        if row["attack"] == "mean"
    }
    results = [json.loads((tmp_path / f"sm/seed-{seed}/metrics.json").read_text()) for seed in (0, 1)]
    first, second = (result["test_sets"]["unseen"]["original"]["mean_eer"] for result in results)
    assert list(table) == ["baseline", "sm"]
    assert float(table["sm"]["eer"]) == pytest.approx((first + second) / 2)
    assert float(table["sm"]["eer_spread"]) == pytest.approx(abs(first - second) / 2**0.5)


def test_demo_reaches_an_auc_of_0_9(run_cli, demo_weights, tmp_path):
    assert run_cli("recipe", "run", "demo", "--out", tmp_path).status == 0
    assert (
        json.loads((tmp_path / "metrics.json").read_text())["test_sets"]["unseen"]["original"]["pooled"][
            "auc"
        ]
        >= 0.9
    )
