"""Resolves the device and precision settings."""

import os

import torch

from grl_framework.errors import GrlError
from grl_framework.plugin.precision import has_bfloat16
from grl_framework.screening.runtimes import check_device_name


def choose_device(name: str) -> torch.device:
    """Return the device for auto, cpu, cuda or cuda:N. Under torchrun, cuda is the GPU at `LOCAL_RANK`."""
    check_device_name(name)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    requested_index = name.partition(":")[2]
    if requested_index and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise GrlError(f"{name} would put every process on one GPU; use cuda, and CUDA_VISIBLE_DEVICES")
    index = int(requested_index or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise GrlError(f"no device cuda:{index}: torch sees {torch.cuda.device_count()} GPUs")
    return torch.device("cuda", index)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Return whether `runtime.precision` selects bfloat16. "auto" does if `device` has it in hardware."""
    return has_bfloat16(device) if precision == "auto" else precision == "bf16"
