from types import SimpleNamespace

import pytest
from attrs import evolve

from grl_framework import GrlError
from grl_framework.screening import runtimes
from grl_framework.screening.artifact.contents import StoredNetwork
from tests.support.onnx_networks import RED_AND_GREEN_WEIGHTS, write_linear_network


@pytest.fixture
def network(tmp_path):
    graph = write_linear_network(tmp_path / "linear.onnx", RED_AND_GREEN_WEIGHTS).read_bytes()
    return StoredNetwork(backbone={}, mirror_average=False, graph=graph)


@pytest.fixture
def screening_install(monkeypatch):
    monkeypatch.setattr(runtimes, "metadata", SimpleNamespace(entry_points=lambda **_: []))


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CPU", "mps", "cuda:300"])
def test_check_device_name_refuses_unknown_names(device):
    with pytest.raises(GrlError, match="unknown device"):
        runtimes.check_device_name(device)


def test_check_device_exists_refuses_a_missing_gpu_for_int8(network):
    with pytest.raises(GrlError, match="no device cuda:99"):
        runtimes.check_device_exists(evolve(network, precision="int8"), "cuda:99")


@pytest.mark.usefixtures("screening_install")
def test_runtimes_refuse_a_missing_gpu_without_torch(network, registries):
    with pytest.raises(GrlError, match="no device cuda:99"):
        runtimes.check_device_exists(evolve(network, precision="int8"), "cuda:99")
    with pytest.raises(GrlError, match="no device cuda:99"):
        runtimes.create_scorer(evolve(network, weights={"stem": 0}), "cuda:99", registries)


@pytest.mark.usefixtures("screening_install")
def test_create_scorer_names_torch_for_a_network_without_a_graph(network, registries):
    with pytest.raises(GrlError, match="needs torch"):
        runtimes.create_scorer(evolve(network, graph=b""), "cpu", registries)
