"""Chooses the two photos of a morph or a self-morph, within one split."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from grl_framework.faces.cache import CachedFace
from grl_framework.faces.nearest_neighbours import find_nearest_impostors
from grl_framework.plugin import Label
from grl_framework.plugin.interfaces import Embedding

NEIGHBOUR_COUNT = 12  # nearest impostors of each photo


def choose_item[T](items: Sequence[T], rng: np.random.Generator) -> T:
    """Return one of `items`, uniformly."""
    return items[int(rng.integers(len(items)))]


def get_subject_id(photo: CachedFace) -> str:
    """Return the photo's subject, or its path if the subject is unknown."""
    return photo.sample.subject or str(photo.sample.path)


class SubjectIndex:
    """Photos by the subjects that they show. A morph is listed under both parents."""

    def __init__(self, photos: Iterable[CachedFace]) -> None:
        self.photos = list(photos)
        self.by_subject: defaultdict[str, list[CachedFace]] = defaultdict(list)
        for photo in self.photos:
            for subject_id in photo.sample.subject_ids or (get_subject_id(photo),):
                self.by_subject[subject_id].append(photo)

    def sample_photo(self, subject_ids: Sequence[str], rng: np.random.Generator) -> CachedFace:
        """Return a photo of one of these subjects, or of any subject if none has one."""
        indexed_ids = [subject_id for subject_id in subject_ids if subject_id in self.by_subject]
        return choose_item(
            self.by_subject[choose_item(indexed_ids, rng)] if indexed_ids else self.photos, rng
        )


class ParentSampler(SubjectIndex):
    """The bona fide photos of the named sets."""

    def __init__(self, sets: Mapping[str, Sequence[CachedFace]]) -> None:
        self.sets = {
            name: [photo for photo in photos if photo.sample.label == Label.BONA_FIDE]
            for name, photos in sets.items()
        }
        super().__init__(photo for photos in self.sets.values() for photo in photos)
        self._candidates: dict[Path, list[CachedFace]] = {}
        for photos in self.sets.values():
            candidates = photos if len({get_subject_id(photo) for photo in photos}) > 1 else self.photos
            self._candidates |= {photo.cache_path: candidates for photo in photos}
        self._neighbours: dict[Path, list[CachedFace]] = {}
        self._neighbour_probability = 0.0

    def prefer_nearest_neighbours(
        self, probability: float, embed: Callable[[Sequence[CachedFace]], Embedding]
    ) -> None:
        """Draw the second parent from a photo's nearest neighbours in its set, with this probability."""
        self._neighbour_probability = probability
        for photos in filter(None, self.sets.values()):
            subject_ids = [get_subject_id(photo) for photo in photos]
            neighbours = find_nearest_impostors(embed(photos), subject_ids, NEIGHBOUR_COUNT)
            for photo, indices in zip(photos, neighbours, strict=True):
                self._neighbours[photo.cache_path] = [photos[index] for index in indices]

    def sample_impostor(self, photo: CachedFace, rng: np.random.Generator) -> CachedFace:
        """Return another subject's photo from the same set: a blend of two cameras is too easy to detect."""
        if self._neighbours.get(photo.cache_path) and rng.random() < self._neighbour_probability:
            return choose_item(self._neighbours[photo.cache_path], rng)
        subject_id, candidates = get_subject_id(photo), self._candidates[photo.cache_path]
        while True:
            other = choose_item(candidates, rng)
            if get_subject_id(other) != subject_id or len(self.by_subject) == 1:
                return other

    def sample_mated_photo(self, photo: CachedFace, rng: np.random.Generator) -> CachedFace:
        """Return another photo of the subject from the same set, or `photo` itself if there is none."""
        # A photo from another set may be a duplicate, whose blend with `photo` would equal `photo`.
        candidates = self._candidates[photo.cache_path]
        others = [
            other
            for other in self.by_subject[get_subject_id(photo)]
            if other.cache_path != photo.cache_path and self._candidates[other.cache_path] is candidates
        ]
        return choose_item(others, rng) if others else photo
