"""Scores with torch, for a detector that has no ONNX graph for the device."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, Self

import torch
from numpy.typing import NDArray

from grl_framework.model.device import choose_device
from grl_framework.model.export import export_graph
from grl_framework.model.network import InferenceNetwork, to_image_batch
from grl_framework.model.state_dict import load_network
from grl_framework.plugin.registry import Registries
from grl_framework.screening.artifact.contents import StoredNetwork
from grl_framework.screening.scorer import GPU_BATCH_SIZE

_precision_flags_lock = threading.Lock()


class TorchScorer:
    """An `ExportableScorer`. The class is the `TorchRuntime` of the entry-point group `grl.runtimes`."""

    def __init__(self, network: InferenceNetwork) -> None:
        self.network = network.eval()
        self.device = next(self.network.parameters()).device
        # Small batches stay in the CPU's cache, but with one thread torch uses oneDNN only from 16 images.
        thread_count = torch.get_num_threads()
        uses_small_batches = self.device.type == "cpu" and thread_count > 1
        self.batch_size = min(GPU_BATCH_SIZE, 2 * thread_count) if uses_small_batches else GPU_BATCH_SIZE

    @classmethod
    def load(cls, network: StoredNetwork, device: str, registries: Registries) -> Self:
        """Build a scorer on `device` from `network.weights`."""
        torch_device = choose_device(device)
        return cls(_run_in_new_thread(lambda: load_network(network, registries, torch_device)))

    @staticmethod
    def check_device(device: str) -> None:
        """Raise `GrlError` unless torch can use `device`."""
        choose_device(device)

    def compute_logits(self, faces: NDArray[Any]) -> NDArray[Any]:
        """Map uint8 RGB crops, (batch, size, size, 3), to float32 logits, (batch, 2)."""

        def run_network() -> NDArray[Any]:
            with torch.inference_mode(), disable_tf32() if self.device.type == "cuda" else nullcontext():
                images = to_image_batch(torch.from_numpy(faces), self.device).float()
                logits: torch.Tensor = self.network(images)
            return logits.cpu().numpy()

        return _run_in_new_thread(run_network)

    def export_graph(self, size: int) -> bytes:
        """Return the ONNX graph for crops of `size` pixels. Raises `GrlError` if the export fails."""
        return _run_in_new_thread(lambda: export_graph(self.network, size))


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Turn off TF32, which makes scores depend on the device, and restore the process-wide flags on exit."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn.conv]  # type: ignore[attr-defined]
    with _precision_flags_lock:
        original_precisions = [backend.fp32_precision for backend in backends]
        try:
            for backend in backends:
                backend.fp32_precision = "ieee"
            yield
        finally:
            for backend, precision in zip(backends, original_precisions, strict=True):
                backend.fp32_precision = precision


def _run_in_new_thread[Value](function: Callable[[], Value]) -> Value:
    """A new thread gets a new OpenMP team, which works after a fork, and ignores the caller's autocast."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()
