"""A copy of the source tree, for tests that install it."""

import shutil

import pytest

from tests.support.paths import REPOSITORY_ROOT


@pytest.fixture
def source(tmp_path):
    directory = tmp_path / "source"
    for name in ("grl_framework", "plugins", "recipes"):
        shutil.copytree(
            REPOSITORY_ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY_ROOT / name, directory)
    return directory
