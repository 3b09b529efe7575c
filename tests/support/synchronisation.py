"""Detects host synchronisations on a CUDA device."""

from contextlib import contextmanager

import torch


@contextmanager
def forbid_synchronisation():
    """Make every torch call that waits for a CUDA device raise `RuntimeError`."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
