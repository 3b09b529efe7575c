"""Chooses between ONNX Runtime and torch for a stored network and a device.

The full install provides the torch runtime through the entry-point group `grl.runtimes`, so this package
does not depend on `grl_framework.model`.
"""

from importlib import metadata
from typing import Protocol

from grl_framework.errors import GrlError
from grl_framework.plugin.components import is_device_name
from grl_framework.plugin.registry import Registries
from grl_framework.plugin.runtime import OnnxNetwork, has_cuda
from grl_framework.screening.artifact.contents import StoredNetwork
from grl_framework.screening.scorer import LogitScorer, OnnxLogitScorer


class TorchRuntime(Protocol):
    """The object that the entry point `torch` names."""

    def load(self, network: StoredNetwork, device: str, registries: Registries) -> LogitScorer:
        """Build a scorer on `device` from `network.weights`."""

    def check_device(self, device: str) -> None:
        """Raise `GrlError` unless torch can use `device`."""


def check_device_name(device: str) -> None:
    """Raise `GrlError` unless `device` is auto, cpu, cuda or cuda:N."""
    if not is_device_name(device):
        raise GrlError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")


def create_scorer(network: StoredNetwork, device: str, registries: Registries) -> LogitScorer:
    """Return a scorer for `network` on `device`. An int8 graph has no GPU kernels, and runs on the CPU."""
    check_device_name(device)
    if network.precision == "int8":
        return OnnxLogitScorer(network.graph)
    needs_torch_for_gpu = device.startswith("cuda") and network.weights and not has_cuda()
    if network.graph and not needs_torch_for_gpu:
        return OnnxLogitScorer(network.graph, device)
    if runtime := _load_torch_runtime():
        return runtime.load(network, device, registries)
    if network.graph:
        return OnnxLogitScorer(network.graph, device)  # raises the error for a missing GPU
    raise GrlError("this detector needs torch: convert it to .onnx with grl export in grl's full install")


def check_device_exists(network: StoredNetwork, device: str) -> None:
    """Raise `GrlError` if `device` is a missing GPU that `create_scorer` would ignore for `network`."""
    if network.precision != "int8" or not device.startswith("cuda"):
        return
    if not has_cuda() and (runtime := _load_torch_runtime()):
        runtime.check_device(device)
    else:
        OnnxNetwork(network.graph, device)


def _load_torch_runtime() -> TorchRuntime | None:
    entry_point = next(iter(metadata.entry_points(group="grl.runtimes", name="torch")), None)
    try:
        return entry_point.load() if entry_point else None
    except ModuleNotFoundError:  # torch was uninstalled
        return None
