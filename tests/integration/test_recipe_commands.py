"""`grl recipe`: missing data, `copy` and `list`."""

import pytest

from grl_framework import load_recipe
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["backbone=timm"], "write backbone.use"),
        (["data.train.folder.prefix=x"], "needs a path"),
        (["data.train.folder.path=~portraits"], "~portraits not found"),
        (["morphs.opencv.enabled=false", "morphs.facemorpher.enabled=false"], "have no morphs"),
        (["training.start_from=nowhere"], "nowhere not found"),
        (["runtime.device=gpu"], "must be auto, cpu"),
        (["study.seeds=[0, -1]"], "non-negative"),
    ],
)
def test_recipe_check_rejects_a_recipe_that_cannot_run(run_cli, tmp_path, overrides, message):
    options = build_set_options(*MINIMAL_OVERRIDES, *overrides)
    assert message in run_cli("recipe", "check", "demo", "--data", tmp_path, *options).err


def test_recipe_run_lists_missing_data_and_runnable_recipes(run_cli, tmp_path):
    result = run_cli("recipe", "run", "grl_twins", "--data", tmp_path, "--out", tmp_path / "run")
    assert result.status == 1
    for part in ("Twins/manifest.csv not found; expected a CSV", "FFHQ", "morph_<tool>", "run now: demo"):
        assert part in result.err
    assert not (tmp_path / "run").exists()


def test_recipe_copy_requires_overwrite(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("recipe", "copy", "demo").status == 0
    assert load_recipe("demo.toml") == load_recipe("demo")
    (tmp_path / "demo.toml").write_text("edited")
    assert "exists" in run_cli("recipe", "copy", "demo").err
    assert (tmp_path / "demo.toml").read_text() == "edited"
    assert run_cli("recipe", "copy", "demo", "--overwrite").status == 0
    assert load_recipe("demo.toml") == load_recipe("demo")
    assert "grl_frgc" in run_cli("recipe", "list").out


def test_recipe_check_accepts_a_test_set_without_bona_fide_photos(run_cli, tmp_path):
    (tmp_path / "facelab_london/morph_amsl").mkdir(parents=True)
    (tmp_path / "facelab_london/morph_amsl/001_002.jpg").touch()
    options = build_set_options(*MINIMAL_OVERRIDES, "data.test.frll.path=.")
    result = run_cli("recipe", "check", "demo", "--data", tmp_path, *options)
    assert result.status == 0
    assert "data.test.frll: will not be evaluated" in result.out
    assert "grl data fetch frll" in result.out
