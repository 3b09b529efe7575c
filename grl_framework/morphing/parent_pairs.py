"""Selects the two parents of each morph in a set."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grl_framework.faces.nearest_neighbours import find_nearest_impostors
from grl_framework.faces.recognition import compute_distance_matrix, iterate_distance_blocks
from grl_framework.plugin.interfaces import Embedding

_CANDIDATE_COUNT = 96
_RANDOM_CANDIDATE_COUNT = 8
# Distances as fractions of the match threshold. Without a margin above 1, nearest-neighbour pairing would
# select exactly those photos of one subject that the recogniser narrowly fails to match.
_SAME_SUBJECT_RATIO, _IMPOSTOR_RATIO = 0.8, 1.05
_OUTLIER_DISTANCE_RATIO = 0.6  # of the distance to the last candidate


class ParentPairSampler:
    """Never pairs two subjects if any of their photos match at `threshold`, or nearly match.

    They may be one subject under two IDs; if not, they already match without a morph. `embeddings` is
    (photo_count, width), with one subject ID per row in `subjects`.
    """

    def __init__(self, embeddings: Embedding, subjects: Sequence[str], threshold: float) -> None:
        self._embeddings, self._min_impostor_distance = embeddings, _IMPOSTOR_RATIO * threshold
        subject_indices = np.unique(subjects, return_inverse=True)[1]
        self._candidate_lists: list[NDArray[np.intp]] = []
        edges = [(0, 0)]
        for index, nearest in enumerate(find_nearest_impostors(embeddings, subjects, _CANDIDATE_COUNT)):
            neighbours = np.array(nearest, int)
            distances = np.linalg.norm(embeddings[neighbours] - embeddings[index], axis=1)
            max_distance = _SAME_SUBJECT_RATIO * threshold
            if (
                len(distances) == _CANDIDATE_COUNT
            ):  # in a dense cluster, false matches would merge all subjects
                max_distance = min(max_distance, _OUTLIER_DISTANCE_RATIO * distances[-1])
            matches = subject_indices[neighbours[distances < max_distance]]
            edges += [(subject_indices[index], match) for match in matches]
            self._candidate_lists.append(neighbours[distances >= self._min_impostor_distance])
        self._refill_candidate_lists()
        graph = coo_array((np.ones(len(edges)), np.transpose(edges)), (subject_indices.max() + 1,) * 2)
        # One index per photo. Subject IDs whose photos clearly match have the same index.
        self.identity_indices: list[int] = connected_components(graph, directed=False)[1][
            subject_indices
        ].tolist()
        self._photos_by_identity: defaultdict[int, list[int]] = defaultdict(list)
        for index, identity in enumerate(self.identity_indices):
            self._photos_by_identity[identity].append(index)

    def iterate_parent_pairs(
        self, use_nearest_neighbours: bool, rng: np.random.Generator
    ) -> Iterator[tuple[int, int]]:
        """Yield (first_index, second_index), round-robin over first_index, once per other identity."""
        pending = rng.permutation(len(self.identity_indices)).tolist()
        visited = [{identity} for identity in self.identity_indices]
        while pending:
            current_round, pending = pending, []
            for first in current_round:
                for second in self._iterate_candidates(first, use_nearest_neighbours, rng):
                    if self.identity_indices[second] not in visited[first]:
                        visited[first].add(self.identity_indices[second])
                        if self._are_impostors(first, second):
                            pending.append(first)
                            yield first, second
                            break

    def _refill_candidate_lists(self) -> None:
        """Search again for the photos whose nearest neighbours were mostly below the impostor distance."""
        if len(self._embeddings) <= _CANDIDATE_COUNT:
            return
        indices = np.flatnonzero(
            [len(candidates) < _CANDIDATE_COUNT // 4 for candidates in self._candidate_lists]
        )
        for rows, block in iterate_distance_blocks(self._embeddings[indices], self._embeddings):
            block[block < self._min_impostor_distance] = np.inf
            nearest = block.argpartition(_CANDIDATE_COUNT)[:, :_CANDIDATE_COUNT]
            for index, distances, neighbours in zip(indices[rows], block, nearest, strict=True):
                candidates = neighbours[np.isfinite(distances[neighbours])]
                self._candidate_lists[index] = candidates[distances[candidates].argsort(kind="stable")]

    def _iterate_candidates(
        self, first: int, use_nearest_neighbours: bool, rng: np.random.Generator
    ) -> Iterable[int]:
        """Return a short candidate list, which usually suffices, followed lazily by all impostors."""

        def iterate_all_impostors() -> Iterator[int]:
            distances = compute_distance_matrix(self._embeddings[[first]], self._embeddings)[0]
            order = (
                distances.argsort(kind="stable")
                if use_nearest_neighbours
                else rng.permutation(len(distances))
            )
            yield from order[distances[order] >= self._min_impostor_distance].tolist()

        if use_nearest_neighbours:
            candidates = self._candidate_lists[first]
        else:
            candidates = rng.integers(len(self.identity_indices), size=_RANDOM_CANDIDATE_COUNT)
        return chain(candidates.tolist(), iterate_all_impostors())

    def _are_impostors(self, first: int, second: int) -> bool:
        first_embeddings, second_embeddings = (
            self._embeddings[self._photos_by_identity[self.identity_indices[index]]]
            for index in (first, second)
        )
        distances = compute_distance_matrix(first_embeddings, second_embeddings)
        return bool(distances.min() >= self._min_impostor_distance)
