"""Whether `torch.compile` works on this machine, found by compiling a trial function."""

import logging
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from grl_framework.errors import GrlError

_REQUIREMENTS = {
    "cpu": "a C++ compiler and Python's headers",
    "cuda": "Triton, a C compiler, Python's headers and a GPU no older than Volta",
}


def should_compile(setting: str, device: torch.device) -> bool:
    """Resolve `runtime.compile` for `device`. Raises `GrlError` if it is "on" and torch cannot compile."""
    if setting == "off" or (setting == "auto" and device.type != "cuda"):
        return False
    error = find_compiler_error(device)
    if error and setting == "on":
        raise GrlError(
            f"runtime.compile is on, but torch cannot compile on {device} ({error}). "
            f"It needs {_REQUIREMENTS[device.type]}; or set runtime.compile=off"
        )
    return not error


def compile_network(network: nn.Module, fall_back: bool) -> None:
    """Compile `network.forward` in place. With `fall_back`, it runs eagerly from its first failure on."""
    eager_forward = network.forward
    compiled_forward = torch.compile(eager_forward, dynamic=False)

    def try_compiled_forward(images: Tensor) -> Any:
        try:
            return compiled_forward(images)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # the compiler's stages share no public exception type
            logging.getLogger(__name__).warning("Training uncompiled: %s", _summarise_error(error))
            network.forward = eager_forward
            return eager_forward(images)

    network.forward = try_compiled_forward if fall_back else compiled_forward


@cache
def find_compiler_error(device: torch.device) -> str:
    """Return why a trial function does not compile for `device`, or "" if it does."""

    def double_values(values: Tensor) -> Tensor:
        return 2 * values

    try:
        # Without the graph cache, which would hide that the compiler has since been removed.
        torch.compile(double_values, options={"fx_graph_cache": False})(torch.ones(8, device=device)).tolist()
    except Exception as error:  # each missing part raises a different type
        return _summarise_error(error)
    return ""


def _summarise_error(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
