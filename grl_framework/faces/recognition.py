"""Distances between face embeddings, and match thresholds."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from grl_framework.errors import GrlError
from grl_framework.plugin.interfaces import Embedding, Recogniser

_MAX_DISTANCES_PER_BLOCK = 2**22  # bounds the memory of one block


def compute_distance_matrix(first: Embedding, second: Embedding) -> Any:
    """Return the (n, m) Euclidean distances between the rows of `first`, (n, d), and `second`, (m, d)."""
    squares = -2 * first @ second.T
    squares += np.square(first).sum(axis=1)[:, None]
    squares += np.square(second).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def iterate_distance_blocks(first: Embedding, second: Embedding) -> Iterator[tuple[slice, Any]]:
    """Yield (row slice, block) of `compute_distance_matrix(first, second)`, with bounded memory."""
    step = max(1, _MAX_DISTANCES_PER_BLOCK // max(1, len(second)))
    for start in range(0, len(first), step):
        rows = slice(start, start + step)
        yield rows, compute_distance_matrix(first[rows], second)


def get_match_threshold(recogniser: Recogniser, false_match_rate: float = 0.001) -> float:
    """Return the recogniser's threshold. Two faces match if their distance is strictly below it."""
    if false_match_rate not in recogniser.thresholds:
        rates = ", ".join(f"{rate:g}" for rate in sorted(recogniser.thresholds))
        advice = f"it has one for {rates}" if rates else "give it its `threshold` and `false_match_rate`"
        raise GrlError(
            f"the recogniser has no threshold for a false match rate of {false_match_rate:g}; {advice}"
        )
    return recogniser.thresholds[false_match_rate]


def measure_threshold(embeddings: Embedding, people: Sequence[str], false_match_rate: float) -> float:
    """Return the largest threshold at which at most `false_match_rate` of the impostor pairs match.

    `people` has the subject ID of every row of `embeddings`, (n, d). Raises `GrlError` for too few pairs.
    """
    _, subject_indices, photo_counts = np.unique(people, return_inverse=True, return_counts=True)
    pair_count = (len(people) ** 2 - int(np.square(photo_counts).sum())) // 2
    max_match_count = math.floor(pair_count * false_match_rate)
    if not max_match_count:
        raise GrlError(
            f"{pair_count} impostor pairs are too few to set a false match rate of {false_match_rate:g}"
        )
    smallest_distances = np.empty(0, np.float32)
    for rows, block in iterate_distance_blocks(embeddings, embeddings):
        smallest_distances = np.concatenate(
            [smallest_distances, block[subject_indices[rows, None] < subject_indices]]
        )
        if len(smallest_distances) > max_match_count:
            smallest_distances = np.partition(smallest_distances, max_match_count)[: max_match_count + 1]
    return float(smallest_distances.max())
