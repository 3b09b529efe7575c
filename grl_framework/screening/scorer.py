"""From aligned crops to scores."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from grl_framework.concurrency import map_in_threads
from grl_framework.errors import GrlError
from grl_framework.plugin.interfaces import Pixels
from grl_framework.plugin.runtime import OnnxNetwork

GPU_BATCH_SIZE = 16


class LogitScorer(Protocol):
    """A thread-safe network."""

    batch_size: int  # 1: callers run one crop per thread on every core; otherwise one batch at a time

    def compute_logits(self, faces: NDArray[Any]) -> NDArray[Any]:
        """Map uint8 RGB crops, (batch, size, size, 3), to logits, (batch, 2): bona fide, morph."""


@runtime_checkable
class ExportableScorer(LogitScorer, Protocol):
    def export_graph(self, size: int) -> bytes:
        """Return the ONNX graph for crops of `size` pixels. Raises `GrlError` if the export fails."""


class OnnxLogitScorer:
    """A `LogitScorer` that runs a serialised ONNX graph."""

    def __init__(self, graph: bytes, device: str = "cpu") -> None:
        self._network = OnnxNetwork(graph, device)
        self.batch_size = GPU_BATCH_SIZE if self._network.on_gpu else 1

    def compute_logits(self, faces: NDArray[Any]) -> NDArray[Any]:
        return self._network(to_network_input(faces))[0]


def to_network_input(crops: NDArray[Any]) -> NDArray[Any]:
    """Convert uint8 (batch, size, size, 3) to contiguous float32 (batch, 3, size, size) in [0, 1]."""
    return np.asarray(crops.transpose(0, 3, 1, 2) / np.float32(255), order="C")


def logit_to_score(logits: ArrayLike) -> NDArray[Any]:
    """Return the sigmoid of `logits`, without overflow."""
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(logits))))


def score_batch(scorer: LogitScorer, crops: Sequence[Pixels]) -> list[float]:
    """Return a score in [0, 1] for each uint8 RGB crop, from one call of the network."""
    if not crops:
        return []
    logits = np.asarray(scorer.compute_logits(np.stack(crops)), np.float64)
    if not np.isfinite(logits).all():
        raise GrlError("the detector's logits are not finite; its weights are damaged")
    return list(logit_to_score(logits[:, 1] - logits[:, 0]).tolist())


def score_faces(scorer: LogitScorer, crops: Iterable[Pixels]) -> list[float]:
    """Return a score in [0, 1] for each uint8 RGB crop of the network's input size, using every core."""
    map_batches = map_in_threads if scorer.batch_size == 1 else map
    score_batches = map_batches(lambda batch: score_batch(scorer, batch), batched(crops, scorer.batch_size))
    return [score for scores in score_batches for score in scores]
