"""Queries about a device's floating-point support."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 in hardware. Emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def get_autocast_device_type(device: torch.device) -> str:
    """Return the device type for `torch.autocast`. `meta` has no autocast state, and uses the CPU's."""
    return "cpu" if device.type == "meta" else device.type
