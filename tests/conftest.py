import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from grl_framework.cli import main
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.discovery import discover
from grl_framework.plugin.timm_weights import timm_weights
from tests.support.minimal_recipe import run_minimal_recipe

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Tests share one cache, and never touch the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GRL_OFFLINE", "1")
        patch.delenv("GRL_WEIGHTS", raising=False)
        yield


@pytest.fixture(scope="session")
def shared_directory():
    """Real photos and reference outputs, which may not be committed."""
    if not SHARED_DIRECTORY.is_dir():
        if os.environ.get("GRL_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED_DIRECTORY} is missing")
        pytest.skip("needs the real photos and reference outputs in ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def demo_weights(isolated_cache):
    """Download the demo's backbone into the hub's cache, where tests find it under GRL_OFFLINE=1."""
    timm_weights("convnext_atto.d2_in1k", Context(offline=False))


@pytest.fixture(scope="session")
def registries():
    return discover()


@pytest.fixture(scope="session")
def synthetic_samples(isolated_cache, registries):
    """Two photos each of 12 synthetic subjects that the minimal recipe does not train on, and 12 morphs."""
    component = registries.get(Kind.DATASET, "drawn")
    options = component.options(people=12, first_person=500, morphs=12)
    return list(component.build(options, Context()).samples(Path()))


@pytest.fixture(scope="session")
def minimal_run(isolated_cache, tmp_path_factory):
    """The directory of a finished run."""
    run_directory = tmp_path_factory.mktemp("minimal") / "run"
    run_minimal_recipe(run_directory, "evaluation.bpcer=0.2", 'evaluation.conditions=["jpeg32", "matched"]')
    return run_directory


@pytest.fixture
def run_cli(capsys):
    """Run the command line in this process, and return its `status`, `out` and `err`."""

    def invoke_main(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as raised:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=raised.value.code, out=out, err=err)

    return invoke_main


@pytest.hookimpl(tryfirst=True)  # before -m selects tests
def pytest_collection_modifyitems(items):
    for item in items:
        if "demo_weights" in item.fixturenames:
            item.add_marker(pytest.mark.network)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
