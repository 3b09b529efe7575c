"""The checkpoint file. It is replaced atomically, and loading it runs no code."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing

FORMAT_VERSION = 1


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Replace `path` with `state`, which holds tensors and primitive values. Raises `GrlError`."""
    # If torch.save wrote the file, its error would not report ENOSPC.
    content = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **state}, content)
    try:
        with replacing(path) as temporary_path:
            temporary_path.write_bytes(content.getbuffer())
    except OSError as error:
        suffix = "; the previous checkpoint is unchanged" if path.exists() else ""
        raise GrlError(f"could not write the checkpoint {path}: {error.strerror}{suffix}") from error


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """Return the saved state with its tensors on the CPU, or None if `path` does not exist."""
    if not path.exists():
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        version = state.pop("format_version")
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, AttributeError, OSError) as error:
        raise GrlError(f"{path}: corrupt, or not a grl checkpoint; delete it to train from step 0") from error
    if version != FORMAT_VERSION:
        raise GrlError(f"{path}: checkpoint format {version} needs a newer grl")
    return dict(state)
