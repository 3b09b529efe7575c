"""Finds one subject under two subject IDs by face recognition."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import frozen

from grl_framework.faces.cache import FaceCache
from grl_framework.faces.embedding_cache import EmbeddingCache
from grl_framework.faces.recognition import get_match_threshold, iterate_distance_blocks
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.interfaces import Embedding, Recogniser
from grl_framework.progress import Progress, map_with_progress

# A large set always has impostor pairs below the threshold. A match is probable only if its distance is below
# a fraction of the threshold, and of the distance to the k-th nearest neighbour, which is small for children
# and synthetic faces.
_MAX_THRESHOLD_FRACTION = 0.85
_NEIGHBOUR_RANK, _MAX_NEIGHBOUR_FRACTION = 10, 0.7


@frozen
class FaceMatch:
    """Two photos whose embedding distance is below the recogniser's threshold."""

    first: Sample
    second: Sample
    distance: float
    is_probable: bool  # if false, the subjects may only be similar

    def __str__(self) -> str:
        return f"{self.first.path} and {self.second.path} (distance {self.distance:.2f})"


@frozen
class FaceIndex:
    """Embeddings of bona fide photos. A morph is no closer to its parents than a similar impostor is."""

    embeddings: Mapping[Path, Embedding]
    threshold: float
    false_match_rate: float  # at `threshold`

    def filter_indexed(self, samples: Sequence[Sample]) -> list[Sample]:
        """Return the samples that have an embedding."""
        return [sample for sample in samples if sample.path in self.embeddings]

    def find_matches(self, first: Sequence[Sample], second: Sequence[Sample]) -> list[FaceMatch]:
        """Return the nearest match in `first` of every matching sample of `second`, by ascending distance."""
        first, second = self.filter_indexed(first), self.filter_indexed(second)
        if not first or not second:
            return []
        return sorted(self._iterate_matches(first, second), key=lambda match: match.distance)

    def _iterate_matches(self, first: list[Sample], second: list[Sample]) -> Iterator[FaceMatch]:
        gallery = np.stack([self.embeddings[sample.path] for sample in first])
        queries = np.stack([self.embeddings[sample.path] for sample in second])
        for rows, block in iterate_distance_blocks(queries, gallery):
            for row in np.flatnonzero(block.min(axis=1) < self.threshold):
                distances, neighbour_distance = block[row], self.threshold
                if len(distances) >= _NEIGHBOUR_RANK:
                    neighbour_distance = float(np.sort(distances)[_NEIGHBOUR_RANK - 1])
                distance = float(distances.min())
                max_distance = min(
                    _MAX_THRESHOLD_FRACTION * self.threshold, _MAX_NEIGHBOUR_FRACTION * neighbour_distance
                )
                yield FaceMatch(
                    first[distances.argmin()], second[rows.start + row], distance, distance < max_distance
                )


def build_face_index(
    samples: Sequence[Sample], recogniser: Recogniser, face_cache: FaceCache, progress: Progress
) -> FaceIndex:
    """Embed the bona fide samples. Uses the strictest threshold; raises `GrlError` if there is none."""
    false_match_rate = min(recogniser.thresholds, default=0.001)
    threshold = get_match_threshold(recogniser, false_match_rate)
    bona_fide = {sample.path: sample for sample in samples if sample.label == Label.BONA_FIDE}
    embeddings = map_with_progress(
        progress,
        "Comparing faces",
        EmbeddingCache(recogniser, face_cache).embed_file,
        list(bona_fide.values()),
    )
    embedding_by_path = {
        path: embedding
        for path, embedding in zip(bona_fide, embeddings, strict=True)
        if embedding is not None
    }
    return FaceIndex(embedding_by_path, threshold, false_match_rate)
