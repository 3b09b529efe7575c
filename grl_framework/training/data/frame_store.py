"""All training frames as one array: on the training device if they fit, and otherwise memory-mapped."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor

from grl_framework.concurrency import map_in_threads
from grl_framework.faces.cache import CachedFace
from grl_framework.fileio.atomic import replacing
from grl_framework.fileio.cache import create_private_directory
from grl_framework.plugin.image_ops import copy_to_device

_MAX_GPU_MEMORY_FRACTION = 0.3  # of the free memory
_MAX_HOST_BYTES = 2**30
_FRAMES_PER_COPY = 128


class FrameStore:
    """Frame i is that of `faces[i]`. A memory-mapped store is one file under `cache_directory`."""

    def __init__(
        self, faces: Sequence[CachedFace], frame_size: int, device: torch.device, cache_directory: Path
    ) -> None:
        self.device = device
        shape = (len(faces), frame_size, frame_size, 3)
        self._frames: Tensor | NDArray[np.uint8]
        if np.prod(shape) <= _get_resident_limit(device):
            self._frames = torch.empty(shape, dtype=torch.uint8, device=device)
            chunks = itertools.batched(map_in_threads(_read_frame, faces), _FRAMES_PER_COPY)
            for target, chunk in zip(self._frames.split(_FRAMES_PER_COPY), chunks, strict=False):
                target.copy_(torch.from_numpy(np.stack(chunk)))
        else:
            self._frames = np.memmap(_write_frames(faces, cache_directory), np.uint8, "r", shape=shape)

    def read_frames(self, indices: NDArray[np.int64]) -> Tensor:
        """Return uint8 (len(indices), size, size, 3) on the device, without synchronising."""
        if isinstance(self._frames, Tensor):
            return self._frames.index_select(0, copy_to_device(indices, self.device))
        return copy_to_device(self._frames[indices], self.device)


def _get_resident_limit(device: torch.device) -> float:
    """Return the size of the largest store, in bytes, that is kept in the device's memory."""
    if device.type == "cuda":
        return _MAX_GPU_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]
    return _MAX_HOST_BYTES


def _read_frame(face: CachedFace) -> NDArray[np.uint8]:
    return face.load_face().image


def _write_frames(faces: Sequence[CachedFace], cache_directory: Path) -> Path:
    key = hashlib.sha256(
        "".join(face.cache_path.parent.name + face.cache_path.name for face in faces).encode()
    )
    path = cache_directory / "faces" / f"frames-{key.hexdigest()[:32]}.bin"
    create_private_directory(path.parent)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with replacing(path, private=True) as temporary_path, temporary_path.open("wb") as file:
                file.writelines(frame.data for frame in map_in_threads(_read_frame, faces))
    return path
