"""The full distribution, installed with pip and used outside the checkout."""

import json
import os
import subprocess

import pytest

from grl_framework import __version__
from tests.support.installation import PIP_COMMAND, PIP_OFFLINE_OPTIONS, commit_directory, install_packages
from tests.support.minimal_recipe import build_minimal_command
from tests.support.paths import REPOSITORY_ROOT

pytestmark = [pytest.mark.e2e, pytest.mark.slow]


def test_wheel_trains_with_third_party_plugin(source, tmp_path):
    subprocess.run([*PIP_COMMAND, "wheel", *PIP_OFFLINE_OPTIONS, "-w", tmp_path, source], check=True)
    wheel_path = tmp_path / f"grl-{__version__}-py3-none-any.whl"
    run_python = install_packages(tmp_path, wheel_path, source / "plugins/example")
    script_path = tmp_path / "site/bin/grl"
    losses = json.loads(run_python(script_path, "list-plugins", "--json"))["consistency_losses"]
    assert {loss["name"]: loss["provider"] for loss in losses}["cosine"] == "grl_example:example"
    command = build_minimal_command("run", "losses.cosine.weight=1", "losses.cosine.margin=0.001")
    assert "Report:" in run_python(script_path, *command)
    assert json.loads((tmp_path / "run/training.jsonl").read_text().splitlines()[0])["cosine"] > 0
    plugin_tests = source / "plugins/example/tests"
    assert " passed" in run_python("-m", "pytest", "-q", "--rootdir=.", "-c", os.devnull, plugin_tests)


def test_git_url_installs_package_and_recipes(source, tmp_path):
    run_python = install_packages(tmp_path, commit_directory(source))
    assert str(tmp_path / "site") in run_python("-c", "import grl_framework; print(grl_framework.__file__)")
    run_python(tmp_path / "site/bin/grl", "recipe", "copy", "demo")
    assert (tmp_path / "demo.toml").read_text() == (REPOSITORY_ROOT / "recipes/demo.toml").read_text()
