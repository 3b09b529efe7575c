"""Nearest-neighbour search among other subjects, for choosing morph parents."""

from collections.abc import Sequence

import numpy as np

from grl_framework.faces.recognition import iterate_distance_blocks
from grl_framework.plugin.interfaces import Embedding


def find_nearest_impostors(embeddings: Embedding, subject_ids: Sequence[str], count: int) -> list[list[int]]:
    """Return, per row of `embeddings`, the indices of up to `count` rows of other subjects, nearest first."""
    subject_indices = np.unique(subject_ids, return_inverse=True)[1]
    count = min(count, len(subject_indices))
    neighbours = []
    for rows, block in iterate_distance_blocks(embeddings, embeddings):
        block[subject_indices[rows, None] == subject_indices] = np.inf
        for distances, candidates in zip(block, block.argpartition(count - 1)[:, :count], strict=True):
            impostors = candidates[np.isfinite(distances[candidates])]
            neighbours.append(impostors[distances[impostors].argsort(kind="stable")].tolist())
    return neighbours
