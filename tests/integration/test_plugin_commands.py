import inspect
import json
import re
import runpy
import sys
import tomllib

import pytest

from grl_framework.plugin import Kind
from tests.support.minimal_recipe import MINIMAL_OVERRIDES, build_set_options


@pytest.fixture
def create_plugin(run_cli, tmp_path, monkeypatch):
    """Write a plugin, and register its entry point as pip would."""
    monkeypatch.chdir(tmp_path)

    def write_package(kind):
        result = run_cli("plugin", "new", "my-own", "--kind", kind)
        assert result.status == 0, result.err
        directory = tmp_path / "my-own"
        project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
        [(name, target)] = project["entry-points"]["grl.plugins"].items()
        (directory / "grl_my_own-0.1.0.dist-info").mkdir()
        (directory / "grl_my_own-0.1.0.dist-info/entry_points.txt").write_text(
            f"[grl.plugins]\n{name} = {target}"
        )
        monkeypatch.syspath_prepend(directory)
        return directory, result.out.splitlines()[-1].split()

    yield write_package
    for module in [name for name in sys.modules if name.startswith("grl_my_own")]:
        del sys.modules[module]


@pytest.mark.parametrize("kind", Kind)
def test_new_plugin_is_discovered_and_passes_its_test(create_plugin, run_cli, tmp_path, kind):
    directory, usage_command = create_plugin(kind.name.lower())
    assert "my-own" in [entry["name"] for entry in json.loads(run_cli("list-plugins", "--json").out)[kind]]
    test = runpy.run_path(directory / "tests/test_grl_my_own.py")["test_component_satisfies_contract"]
    test(*[tmp_path for _ in inspect.signature(test).parameters])
    if "--set" in usage_command:
        overrides = [usage_command[-1]] if kind == Kind.BACKBONE else [*MINIMAL_OVERRIDES, usage_command[-1]]
        assert run_cli("recipe", "check", "demo", *build_set_options(*overrides)).status == 0


def test_plugin_command_is_listed_and_runs(create_plugin, run_cli, tmp_path):
    create_plugin("commands")
    (tmp_path / "a.jpg").touch()
    assert re.search(r"Commands from plugins:\s+my-own\s+Count the photos", run_cli("--help").out)
    assert run_cli("my-own", tmp_path).out == "1\n"
    assert "A directory of photos" in run_cli("my-own", "--help").out
    assert run_cli("my-own", "nowhere").err == "error: nowhere: no such directory\n"
    assert run_cli("my-other").status == 2


def test_new_scorer_is_evaluated_next_to_its_source_directory(
    create_plugin, run_cli, synthetic_samples, tmp_path
):
    create_plugin("scorer")
    rows = [
        f"{sample.path},{sample.label.value}\n" for sample in synthetic_samples[:2] + synthetic_samples[-2:]
    ]
    (tmp_path / "list.csv").write_text("".join(["path,label\n", *rows]))
    assert "Bona fide photos: 2" in run_cli("evaluate", "my-own", "list.csv", "--option", "size=64").out
    assert "did you mean 'size'" in run_cli("evaluate", "my-own", "list.csv", "--option", "siz=64").err


def test_plugin_command_supports_subcommands(create_plugin, run_cli):
    directory, _ = create_plugin("command")
    (directory / "grl_my_own/command.py").write_text(
        "import typer\napp = typer.Typer()\n"
        "app.command('greet')(lambda: print('hello'))\nbuild_command = lambda *_: app"
    )
    assert run_cli("my-own", "greet").out == "hello\n"


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("mine", "recognizer", "did you mean 'recogniser'"),
        ("../mine", "morpher", "use lower-case letters"),
        ("opencv", "morpher", "already have 'opencv'"),
        ("score", "command", "already have 'score'"),
        ("matched", "condition", "already have 'matched'"),
        ("framework", "morpher", "a package of grl itself"),
        ("existing", "morpher", "already contains pyproject.toml"),
    ],
)
def test_plugin_new_writes_nothing_for_an_invalid_request(
    run_cli, tmp_path, monkeypatch, name, kind, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing/pyproject.toml").write_text("content")
    assert message in run_cli("plugin", "new", name, "--kind", kind).err
    assert [path.name for path in tmp_path.rglob("*")] == ["existing", "pyproject.toml"]
