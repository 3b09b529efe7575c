"""Installs the project with pip."""

import os
import subprocess
import sys

PIP_COMMAND = (sys.executable, "-m", "pip", "-q")
PIP_OFFLINE_OPTIONS = ("--no-deps", "--no-build-isolation", "--no-index")


def install_packages(tmp_path, *requirements):
    """Install into `tmp_path`/site. Return a function that runs Python with it and returns the output."""
    site_directory = tmp_path / "site"
    subprocess.run(
        [*PIP_COMMAND, "install", *PIP_OFFLINE_OPTIONS, "--target", site_directory, *requirements], check=True
    )
    library_directories = [entry for entry in sys.path if entry.endswith("-packages")]

    def run_python(*arguments):
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(site_directory), *library_directories])
        }
        command = [sys.executable, "-S", *arguments]  # -S omits the editable install of the checkout
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_python


def commit_directory(directory):
    """Make `directory` a git repository with one commit, and return its URL for pip."""
    git_command = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git_command, *arguments], check=True)
    return f"git+{directory.as_uri()}"
