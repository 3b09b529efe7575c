"""`grl --help`, `grl --version` and the imports of the commands that must start quickly."""

import importlib.metadata
import subprocess
import sys

import pytest
import typer

from grl_framework.cli import app


def test_version_prints_the_installed_version(run_cli):
    assert run_cli("--version").out == f"grl {importlib.metadata.version('grl')}\n"


@pytest.mark.parametrize("group", [[], ["recipe"], ["data"], ["plugin"]])
def test_help_does_not_truncate_summaries(run_cli, group):
    commands = typer.main.get_command(app).commands
    output = "".join(run_cli(*group, "--help").out.split())
    for command in (commands[group[0]].commands if group else commands).values():
        assert command.hidden or "".join(command.help.split("\n\n")[0].split()) in output


@pytest.mark.parametrize("arguments", [["--help"], ["list-plugins"], ["recipe", "list"]])
def test_listing_commands_import_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "grl_framework", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "grl_framework.cli" in imports
    assert "torch" not in imports
