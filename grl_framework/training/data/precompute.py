"""Makes the morphs of a costly, pooled or whole-photo morpher before training, into the face cache."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from attrs import frozen
from filelock import FileLock, Timeout

from grl_framework.concurrency import map_in_threads
from grl_framework.faces.cache import CachedFace, FaceCache, load_cached_face, store_face
from grl_framework.plugin import Label, Sample
from grl_framework.plugin.interfaces import (
    BulkMorpher,
    CostlyMorpher,
    Face,
    Morpher,
    MorphRequest,
    Pixels,
    PooledMorpher,
)
from grl_framework.progress import Progress
from grl_framework.recipe.parser import to_tables
from grl_framework.recipe.schema import MorpherConfig, Range
from grl_framework.training.data.morph_sources import load_parent_faces, sample_second_parent
from grl_framework.training.data.parents import ParentSampler, choose_item, get_subject_id
from grl_framework.training.data.photo_morphs import PhotoMorpher

_CHUNK_SIZE = 32  # morphs or projections under one lock


class _ParentPair(NamedTuple):
    first: CachedFace
    second: CachedFace
    seed: int  # of a self-morph's perturbation


class _Job(NamedTuple):
    parents: _ParentPair
    seed: int
    result: CachedFace


@frozen(kw_only=True)
class MorphPrecomputer:
    """Its morphs do not depend on the run's seed, so the runs of a study share them.

    Processes that share a cache share the work.
    """

    config: MorpherConfig
    morpher: Morpher
    alpha_range: Range
    is_self_morph: bool
    repeats: Mapping[str, int]  # of each set
    cache: FaceCache
    weights_directory: Path | None
    progress: Progress

    def count_morphs(self, photo_count: int) -> int:
        """Return how many morphs the recipe asks for from `photo_count` training photos."""
        return min(self.config.count, math.ceil(self.config.per_photo * photo_count) or self.config.count)

    def precompute_morphs(self, parents: ParentSampler, count: int) -> list[CachedFace]:
        """Return `count` morphs of `parents`, and make those that are not in the cache."""
        # Each set gets its fraction of an epoch, or else a photo's set would indicate the label.
        weights = [self.repeats.get(name, 1) for name, photos in parents.sets.items() for _ in photos]
        order = np.argsort(np.random.default_rng(0).random(len(weights)) / weights)
        first_parents = itertools.cycle(parents.photos[index] for index in order)
        is_pooled = isinstance(self.morpher, PooledMorpher)
        pair_count = min(self.config.pool // 2, count, len(order)) if is_pooled else count
        pairs = [
            _ParentPair(
                first,
                sample_second_parent(parents, first, self.is_self_morph, np.random.default_rng([index, 0])),
                index,
            )
            for index, first in zip(range(pair_count), first_parents, strict=False)
        ]
        jobs = self._list_jobs(pairs, count, recombine=is_pooled and not self.is_self_morph)
        if isinstance(self.morpher, PooledMorpher) and not all(map(_is_cached, jobs)):
            self._project_pool(self.morpher, [face for pair in pairs for face in self._load_faces(pair)])
        photo_morpher = PhotoMorpher(self.morpher, self.cache.pipeline)
        with self.progress.track_task(f"Morphing ({self.config.use})", count) as update_progress:
            for chunk in self._claim_chunks(jobs, jobs[0].result.cache_path.stem):
                if missing := [job for job in chunk if not _is_cached(job)]:
                    for job, frame in zip(missing, self._make_frames(missing, photo_morpher), strict=True):
                        store_face(job.result, Face(frame, np.zeros((0, 2), np.float32)))
                update_progress(len(chunk))
        return [job.result for job in jobs]

    def _list_jobs(self, pairs: Sequence[_ParentPair], count: int, recombine: bool) -> list[_Job]:
        """With `recombine`, each second parent is drawn from the pool's other subjects."""
        config, pool = self.config, [photo for pair in pairs for photo in (pair.first, pair.second)]
        weight_files = _list_file_times(self.weights_directory)
        settings = repr(
            (config.use, to_tables(config.options), config.whole_photo, self.alpha_range, weight_files)
        )
        jobs = []
        for index, pair in zip(range(count), itertools.cycle(pairs), strict=False):
            subject_id = get_subject_id(pair.first)
            if recombine and (impostors := [photo for photo in pool if get_subject_id(photo) != subject_id]):
                pair = pair._replace(second=choose_item(impostors, np.random.default_rng([index, 1])))
            cache_path = self.cache.get_entry_path(
                settings, pair.first.cache_path.name, pair.second.cache_path.name, pair.seed, index
            )
            # A whole-photo morph is listed under its first parent alone: it shows that photo's surroundings.
            second_id = "" if config.whole_photo else get_subject_id(pair.second)
            sample = Sample(cache_path, Label.MORPH, config.use, subject_id, second_id)
            jobs.append(_Job(pair, index, CachedFace(sample, cache_path)))
        return jobs

    def _load_faces(self, pair: _ParentPair) -> tuple[Face, Face]:
        return load_parent_faces(
            pair.first, pair.second, self.is_self_morph, np.random.default_rng([pair.seed, 2])
        )

    def _make_frames(self, jobs: Sequence[_Job], photo_morpher: PhotoMorpher) -> list[Pixels]:
        def morph_photos(job: _Job) -> Pixels:
            rng = np.random.default_rng(job.seed)
            return photo_morpher.morph_photos(
                job.parents.first, job.parents.second, rng.uniform(*self.alpha_range), rng
            )

        def build_request(job: _Job) -> MorphRequest:
            rng = np.random.default_rng(job.seed)
            return MorphRequest(*self._load_faces(job.parents), rng.uniform(*self.alpha_range), rng)

        if self.config.whole_photo:
            is_thread_safe = not isinstance(self.morpher, CostlyMorpher | PooledMorpher)
            return list((map_in_threads if is_thread_safe else map)(morph_photos, jobs))
        requests = [build_request(job) for job in jobs]
        if isinstance(self.morpher, BulkMorpher):
            return self.morpher.morph_many(requests)
        return [self.morpher.morph(*request) for request in requests]

    def _project_pool(self, morpher: PooledMorpher, faces: Sequence[Face]) -> None:
        estimate = timedelta(seconds=round(morpher.estimate_seconds(faces)))
        self.progress.log_info(
            f"{self.config.use}: projecting a pool of {len(faces)} faces will take about {estimate}"
        )
        with self.progress.track_task("Projecting", len(faces)) as update_progress:
            for chunk in self._claim_chunks(faces, "project"):
                morpher.project(chunk, update_progress)

    def _claim_chunks[T](self, items: Sequence[T], task_name: str) -> Iterator[Sequence[T]]:
        """Yield each chunk once, under its lock. Chunks that another process holds come last."""
        deferred = []
        for index, chunk in enumerate(itertools.batched(items, _CHUNK_SIZE)):
            lock = FileLock(self.cache.get_entry_path(task_name, self.config.use, index).with_suffix(".lock"))
            try:
                held_lock = lock.acquire(blocking=False)
            except Timeout:
                deferred.append((lock, chunk))
                continue
            with held_lock:
                yield chunk
        for lock, chunk in deferred:
            with lock:
                yield chunk


def _is_cached(job: _Job) -> bool:
    return load_cached_face(job.result.sample, job.result.cache_path) is not None


def _list_file_times(directory: Path | None) -> list[tuple[Path, int]]:
    """Downloads are pinned by hash, but the files in a user's weights directory can change."""
    return sorted((path, path.stat().st_mtime_ns) for path in directory.glob("*")) if directory else []
