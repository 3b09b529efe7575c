"""Embeds the bona fide photos of one split, and finds its mated pairs."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from attrs import frozen

from grl_framework.faces.cache import CachedFace
from grl_framework.faces.duplicates import extract_face_detail, is_duplicate_face
from grl_framework.faces.recognition import compute_distance_matrix
from grl_framework.metrics.roc import Array
from grl_framework.plugin.interfaces import Embedding, Pixels
from grl_framework.progress import Progress, map_with_progress
from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.differential.stage import DistanceThresholds
from grl_framework.training.data.parents import ParentSampler, get_subject_id

_MAX_SUBJECT_COUNT, _MAX_PHOTOS_PER_SUBJECT = 2000, 4
_MAX_IMPOSTOR_PHOTOS = 2000
# Fractions of the median impostor distance. No mated pair of the congress sets is below the first.
_CERTAIN_DUPLICATE_RATIO, _POSSIBLE_DUPLICATE_RATIO = 0.25, 0.5
_FALSE_MATCH_RATES = (0.001, 0.01)


@frozen(eq=False, kw_only=True)
class SubjectEmbeddings:
    """Row i of `embeddings` and `subject_indices` describes `photos[i]`."""

    photos: list[CachedFace]
    embeddings: Embedding
    subject_indices: Array
    mated_pairs: Array  # (count, 2): the rows of two photos of one subject that are not duplicates
    duplicate_only_count: int  # subjects with several photos, all duplicates of one

    @property
    def mated_subject_count(self) -> int:
        """The number of subjects with a mated pair."""
        return len(np.unique(self.subject_indices[self.mated_pairs]))

    def compute_distance_thresholds(self) -> DistanceThresholds:
        """Derive the thresholds from the subjects with a mated pair, who best represent scored pairs."""
        rows = np.unique(self.mated_pairs)
        distances = _compute_impostor_distances(self.embeddings[rows], self.subject_indices[rows])
        min_impostor, min_morph_impostor = np.quantile(distances, _FALSE_MATCH_RATES).tolist()
        max_duplicate = _POSSIBLE_DUPLICATE_RATIO * float(np.median(distances))
        return DistanceThresholds(max_duplicate, min_impostor, min_morph_impostor)


def embed_subjects(
    parents: ParentSampler, embed: Callable[[Pixels], Embedding], faces: FacesConfig, progress: Progress
) -> SubjectEmbeddings:
    """Embed up to 4 photos of up to 2,000 subjects. Subjects with several photos have priority."""
    by_subject = sorted(parents.by_subject.values(), key=lambda photos: len(photos) < 2)[:_MAX_SUBJECT_COUNT]
    photos = [photo for subject_photos in by_subject for photo in _subsample_evenly(subject_photos)]
    embeddings = np.stack(
        map_with_progress(progress, "Recognising", lambda photo: embed(photo.load_face().image), photos)
    )
    subject_indices = np.unique([get_subject_id(photo) for photo in photos], return_inverse=True)[1]
    impostor_distances = _compute_impostor_distances(embeddings, subject_indices)
    min_mated_distance = _CERTAIN_DUPLICATE_RATIO * float(np.median(impostor_distances))

    def iterate_mated_pairs(subject_index: int) -> Iterator[tuple[int, int]]:
        rows = np.flatnonzero(subject_indices == subject_index).tolist()
        details = {row: extract_face_detail(photos[row].load_face().image, faces) for row in rows}
        for first, second in combinations(rows, 2):
            distance = np.linalg.norm(embeddings[first] - embeddings[second])
            if distance >= min_mated_distance and not is_duplicate_face(details[first], details[second]):
                yield first, second

    multi_photo_subjects = np.flatnonzero(np.bincount(subject_indices) > 1).tolist()
    pairs_by_subject = [list(iterate_mated_pairs(subject_index)) for subject_index in multi_photo_subjects]
    return SubjectEmbeddings(
        photos=photos,
        embeddings=embeddings,
        subject_indices=subject_indices,
        mated_pairs=np.array([pair for pairs in pairs_by_subject for pair in pairs], int).reshape(-1, 2),
        duplicate_only_count=sum(not pairs for pairs in pairs_by_subject),
    )


def _subsample_evenly(photos: list[CachedFace]) -> list[CachedFace]:
    """Use a stride, because adjacent photos of a data set are often from one capture session."""
    return photos[:: -(-len(photos) // _MAX_PHOTOS_PER_SUBJECT)]


def _compute_impostor_distances(embeddings: Embedding, subject_indices: Array) -> Array:
    embeddings, subject_indices = embeddings[:_MAX_IMPOSTOR_PHOTOS], subject_indices[:_MAX_IMPOSTOR_PHOTOS]
    distances = compute_distance_matrix(embeddings, embeddings)
    return np.asarray(distances[subject_indices[:, None] < subject_indices])
