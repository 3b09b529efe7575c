"""Runs an ONNX network."""

import sys
from contextlib import redirect_stdout
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from grl_framework.errors import GrlError

_CUDA_PROVIDER = "CUDAExecutionProvider"


def has_cuda() -> bool:
    """Return whether the installed ONNX Runtime has the CUDA provider."""
    return _CUDA_PROVIDER in onnxruntime.get_available_providers()


class OnnxNetwork:
    """A network with one input. It can be pickled, shared by threads and used after a fork.

    A call runs only on the calling thread, because a thread pool would not survive a fork. To use more
    cores, call it from more threads.
    """

    def __init__(self, graph: bytes, device: str = "cpu") -> None:
        """`device` is cpu, cuda, cuda:N, or auto for a GPU if available."""
        self.graph, self._requested_device = graph, device
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # errors are raised; do not also log them
        providers: list[Any] = ["CPUExecutionProvider"]
        if device != "cpu" and has_cuda():
            with redirect_stdout(sys.stderr):  # its messages would corrupt JSON or CSV on stdout
                onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
            # TF32 would make a score depend on the device.
            providers.insert(
                0, (_CUDA_PROVIDER, {"device_id": device.partition(":")[2] or "0", "use_tf32": "0"})
            )
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers)
        except Exception as error:  # its errors share no base class
            raise GrlError(f"ONNX Runtime cannot load the network: {' '.join(str(error).split())}") from error
        self.on_gpu = _CUDA_PROVIDER in self._session.get_providers()
        if device.startswith("cuda") and not self.on_gpu:
            raise GrlError(f"no device {device}: ONNX Runtime needs a GPU and the package onnxruntime-gpu")
        self.inputs = self._session.get_inputs()  # each with a name, a shape and a type

    def __call__(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        """Return all outputs of the graph for `batch`."""
        return list(self._session.run(None, {self.inputs[0].name: batch}))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.graph, self._requested_device)
