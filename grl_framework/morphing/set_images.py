"""Generates and writes the images of a morph set."""

import copy
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from attrs import define, field

from grl_framework.concurrency import map_in_threads
from grl_framework.faces.decoding.decoder import read_jpeg_settings
from grl_framework.morphing.photo_files import save_set_photo
from grl_framework.morphing.portraits import Portrait, morph_portraits
from grl_framework.morphing.set_directory import MorphSetDirectory
from grl_framework.morphing.source_faces import SourceFace
from grl_framework.morphing.workers import map_in_processes
from grl_framework.plugin.interfaces import CostlyMorpher, Morpher, Pixels, PooledMorpher
from grl_framework.progress import Progress

_PROJECTION_BATCH_SIZE = 64
_PARENT_CACHE_BYTES = 2**28  # of decoded second parents, per process


class MorphTask(NamedTuple):
    """One morph to write. The indices refer to the source faces."""

    first_index: int
    second_index: int
    morpher_name: str
    relative_path: str


class ThreadSafeMorpher:
    """Lets threads share a morpher, which the `Morpher` interface does not guarantee."""

    def __init__(self, morpher: Morpher) -> None:
        self.morpher = morpher
        self.is_costly = isinstance(morpher, CostlyMorpher | PooledMorpher)
        self._lock, self._thread_local = threading.Lock(), threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.morpher,)

    def morph(self, first: Portrait, second: Portrait, alpha: float, rng: np.random.Generator) -> Pixels:
        """Call `morph_portraits`."""
        if self.is_costly:  # it need not be copyable, and its network uses every core
            with self._lock:
                return morph_portraits(first, second, self.morpher, alpha, rng)
        if not hasattr(self._thread_local, "morpher"):
            self._thread_local.morpher = copy.deepcopy(self.morpher)
        return morph_portraits(first, second, self._thread_local.morpher, alpha, rng)


@define
class ImageWriter:
    """Encodes each morph like its first parent, so that the encoding does not reveal the label."""

    directory: MorphSetDirectory
    faces: Sequence[SourceFace]
    bona_fide_paths: Sequence[str]  # one per face, relative to `directory`
    morphers: Mapping[str, ThreadSafeMorpher]
    alpha: float
    seed: int
    _parent_cache: dict[int, Portrait] = field(init=False, factory=dict)
    _parent_cache_bytes: int = field(init=False, default=0)

    def write_images(self, tasks: Sequence[MorphTask], progress: Progress) -> None:
        """Write the morphs of `tasks`, and the bona fide photos that are missing."""
        for name, wrapper in self.morphers.items():
            if isinstance(wrapper.morpher, PooledMorpher):
                pairs = [(task.first_index, task.second_index) for task in tasks if task.morpher_name == name]
                parents = [self.faces[index] for index in sorted({index for pair in pairs for index in pair})]
                _project_faces(name, wrapper.morpher, parents, progress)
        tasks_by_first_parent = defaultdict(list)
        for task in sorted(tasks):
            tasks_by_first_parent[task.first_index].append(task)
        jobs = [
            (index, tasks_by_first_parent.get(index, []))
            for index, path in enumerate(self.bona_fide_paths)
            if index in tasks_by_first_parent or not self.directory.has_image(path)
        ]
        is_costly = any(morpher.is_costly for morpher in self.morphers.values())
        map_items = map_in_threads if is_costly else map_in_processes
        with progress.track_task("Morphing", len(tasks)) as update_progress:
            for morph_count in map_items(self._write_job, jobs):
                update_progress(morph_count)

    def _write_job(self, job: tuple[int, list[MorphTask]]) -> int:
        """Write one photo and the morphs of which it is the first parent. Return the number of morphs."""
        index, tasks = job
        first = self.faces[index].load_portrait()
        jpeg_settings = read_jpeg_settings(self.faces[index].sample.path)
        if not self.directory.has_image(self.bona_fide_paths[index]):
            save_set_photo(first.image, self.directory.path / self.bona_fide_paths[index], jpeg_settings)
        for task in tasks:
            morpher = self.morphers[task.morpher_name]
            if isinstance(morpher.morpher, PooledMorpher):
                second = self.faces[task.second_index].load_portrait()
            else:
                second = self._load_cropped_portrait(task.second_index)
            rng = np.random.default_rng([self.seed, task.first_index, task.second_index])
            image = morpher.morph(first, second, self.alpha, rng)
            save_set_photo(image, self.directory.path / task.relative_path, jpeg_settings)
        return len(tasks)

    def _load_cropped_portrait(self, index: int) -> Portrait:
        """Cached, because decoding a large photo costs as much as morphing it."""
        if (portrait := self._parent_cache.get(index)) is None:
            portrait = self.faces[index].load_portrait().crop_to_face()
            if self._parent_cache_bytes < _PARENT_CACHE_BYTES:
                self._parent_cache[index] = portrait
                self._parent_cache_bytes += portrait.image.nbytes
        return portrait


def _project_faces(
    name: str, morpher: PooledMorpher, parents: Sequence[SourceFace], progress: Progress
) -> None:
    with progress.track_task("Projecting", len(parents)) as update_progress:
        for batch_index, batch in enumerate(batched(parents, _PROJECTION_BATCH_SIZE)):
            faces = list(map_in_threads(lambda parent: parent.load_portrait().to_canonical_face(), batch))
            if batch_index == 0 and (seconds := morpher.estimate_seconds(faces) * len(parents) / len(faces)):
                estimate = timedelta(seconds=round(seconds))
                progress.log_info(f"{name}: projecting {len(parents)} faces will take about {estimate}")
            morpher.project(faces, update_progress)
