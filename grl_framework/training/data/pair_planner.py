"""Plans the source and target views of Eq. 8, as an infinite stream that can be read at any position."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray

from grl_framework.faces.cache import CachedFace
from grl_framework.plugin import Label
from grl_framework.plugin.attack_names import UNNAMED_ATTACK
from grl_framework.plugin.interfaces import Points
from grl_framework.recipe.schema import Recipe
from grl_framework.training.data.morph_sources import (
    FrameOperations,
    FrameRecorder,
    MorphSource,
    OnlineMorphSource,
    StoredMorphSource,
    sample_source,
)
from grl_framework.training.data.parents import SubjectIndex
from grl_framework.training.data.render_plan import ImageRef, RenderPlan, RenderPlanBuilder
from grl_framework.training.transforms.geometry import ElasticWarp
from grl_framework.training.transforms.pipelines import (
    build_capture_pipeline,
    build_view_pipeline,
    sample_pipeline,
)
from grl_framework.training.transforms.self_morph import SelfMorphPerturbation

NO_STYLE = -1
_STORED_INTERPOLATION = "bilinear"  # for sets that have their own morphs


class EpochItem(NamedTuple):
    photo: CachedFace
    label: Label  # MORPH with a bona fide `photo` means a new morph into that photo
    set_name: str
    is_paired: bool  # whether the epoch has both the photo and a new morph into it


@frozen(eq=False)
class PairPlan:
    """`images` renders every source view and then, if they were planned, every target view."""

    images: RenderPlan
    labels: NDArray[np.int64]
    style_indices: NDArray[np.int64]  # for each target view, or NO_STYLE
    set_names: list[str]
    captions: list[str]


class PairPlanner:
    """An epoch has each photo `repeats` times, followed by a new morph into it if its set has no morphs.

    A photo and its new morph get the same camera, views and style, so only the morph distinguishes them. A
    pair is a function of the recipe and its position. A planner holds no pixels, and can be pickled.
    """

    def __init__(
        self,
        recipe: Recipe,
        sets: Mapping[str, Sequence[CachedFace]],
        *,
        morph_sources: Sequence[MorphSource],
        self_morph_sources: Sequence[MorphSource] = (),
        landmarks: Mapping[Path, Points],
        style_count: int = 0,
        repeats: Mapping[str, int],
    ) -> None:
        self._recipe, self._style_count = recipe, style_count
        self.morph_sources, self._self_morph_sources = morph_sources, self_morph_sources
        self.items: list[EpochItem] = []
        group_shapes = []
        by_attack = defaultdict(list)
        for name, photos in sets.items():
            morphs = [photo for photo in photos if photo.sample.label == Label.MORPH]
            bona_fide = [photo for photo in photos if photo.sample.label == Label.BONA_FIDE]
            is_paired = bool(morph_sources) and not morphs
            bona_fide_labels = tuple(Label) if is_paired else (Label.BONA_FIDE,)
            for members, labels in ((bona_fide, bona_fide_labels), (morphs, (Label.MORPH,))):
                repeated = members * repeats.get(name, 1)
                self.items += [
                    EpochItem(photo, label, name, is_paired) for photo in repeated for label in labels
                ]
                group_shapes.append((len(repeated), len(labels)))
            for morph in morphs:
                by_attack[morph.sample.attack or UNNAMED_ATTACK].append(morph)
        self._group_shapes = tuple(group_shapes)
        self._data_set_sources = [
            StoredMorphSource(name, 1, SubjectIndex(morphs), _STORED_INTERPOLATION, is_resampled=False)
            for name, morphs in by_attack.items()
        ]
        sources = [*morph_sources, *self_morph_sources]
        stored = [source.morphs.photos for source in sources if isinstance(source, StoredMorphSource)]
        self.faces = list(
            {face.cache_path: face for faces in (*sets.values(), *stored) for face in faces}.values()
        )
        self._capture_pipeline = build_capture_pipeline(recipe.faces, recipe.capture)
        self._view_pipeline = build_view_pipeline(recipe.faces, recipe.augment)
        self._frames = FrameOperations(
            frame_indices={face.cache_path: index for index, face in enumerate(self.faces)},
            landmarks=landmarks,
            warps_before_capture=_build_warps(recipe.augment.reshape),
            warps_after_capture=_build_warps(recipe.augment.reshape),
            perturbation=SelfMorphPerturbation(),
        )
        self.operations = [
            *self._frames.warps_before_capture.values(),
            *self._capture_pipeline,
            self._frames.perturbation,
            *self._frames.warps_after_capture.values(),
            *(source.batched_morpher for source in sources if isinstance(source, OnlineMorphSource)),
            *self._view_pipeline,
        ]

    def has_both_classes(self) -> bool:
        return len({item.label for item in self.items}) == 2

    def reweight_sources(self, costly_fraction: float) -> Self:
        """Return a copy in which costly morphers, if there are other sources too, have this total weight."""
        is_costly = [
            isinstance(source, StoredMorphSource) and source.is_resampled for source in self.morph_sources
        ]
        reweighted = copy.copy(self)
        if any(is_costly) and not all(is_costly):
            weights = np.array([source.weight for source in self.morph_sources], float)
            weights *= np.where(
                is_costly,
                costly_fraction / weights[is_costly].sum(),
                (1 - costly_fraction) / weights[np.logical_not(is_costly)].sum(),
            )
            reweighted.morph_sources = [
                evolve(source, weight=weight)
                for source, weight in zip(self.morph_sources, weights, strict=True)
            ]
        return reweighted

    def get_item(self, position: int) -> EpochItem:
        """Return the item that the pair at `position` shows."""
        return self.items[self._locate_item(position)[1]]

    def plan_pairs(self, positions: Sequence[int], include_targets: bool = True) -> PairPlan:
        """Sample the pairs at `positions`. The source views do not depend on `include_targets`."""
        builder = RenderPlanBuilder(self.operations, self._recipe.faces.frame_size)
        items, sources, targets, style_indices, captions = [], [], [], [], []
        for position in positions:
            epoch, index = self._locate_item(position)
            item = self.items[index]
            photo_index = index - (item.label != item.photo.sample.label)
            item_rng = np.random.default_rng([self._recipe.seed, epoch, index, 1])
            # Nothing that depends on the label may draw from `shared_rng`.
            shared_rng = np.random.default_rng([self._recipe.seed, epoch, photo_index, 2])
            source = sample_source(self.morph_sources, shared_rng) if item.is_paired else None
            frame = self._add_frame(builder, item, source, shared_rng, item_rng)
            items.append(item)
            sources.append(self._add_view(builder, frame, shared_rng))
            if not include_targets:
                continue
            attack = source.name if source else item.photo.sample.attack or UNNAMED_ATTACK
            target_source, description = self._sample_target_source(attack, shared_rng)
            if target_source:
                frame = self._add_frame(builder, item, target_source, shared_rng, item_rng)
            targets.append(self._add_view(builder, frame, shared_rng))
            is_restyled = bool(self._style_count) and shared_rng.random() < self._recipe.style.probability
            style_indices.append(int(shared_rng.integers(self._style_count)) if is_restyled else NO_STYLE)
            caption = f"{attack} morph, with {description}" if item.label else "bona fide"
            captions.append(f"{caption}, restyled" if is_restyled else caption)
        return PairPlan(
            images=builder.build([*sources, *targets]),
            labels=np.array([item.label for item in items], np.int64),
            style_indices=np.array(style_indices, np.int64),
            set_names=[item.set_name for item in items],
            captions=captions,
        )

    def _locate_item(self, position: int) -> tuple[int, int]:
        """Return the epoch, and the index in `items`."""
        epoch, offset = divmod(position, len(self.items))
        return epoch, int(_shuffle_epoch(self._recipe.seed, epoch, self._group_shapes)[offset])

    def _add_frame(
        self,
        builder: RenderPlanBuilder,
        item: EpochItem,
        source: MorphSource | None,
        shared_rng: np.random.Generator,
        item_rng: np.random.Generator,
    ) -> ImageRef:
        """Record the item's frame: a photo or morph from `source` or, if that is None, its stored frame."""
        capture = []
        if shared_rng.random() < self._recipe.capture.probability:
            capture = sample_pipeline(self._capture_pipeline, self._recipe.faces.frame_size, shared_rng)
        recorder = FrameRecorder(builder, self._frames, capture, item_rng)
        if source is None:
            return recorder.add_stored_photo(item.photo, _STORED_INTERPOLATION)
        return (
            source.add_morph(item.photo, recorder)
            if item.label
            else source.add_bona_fide(item.photo, recorder)
        )

    def _add_view(self, builder: RenderPlanBuilder, image: ImageRef, rng: np.random.Generator) -> ImageRef:
        for transform, parameters in sample_pipeline(self._view_pipeline, image.size, rng):
            image = builder.add_operation(transform, parameters, image)
        return image

    def _sample_target_source(self, attack: str, rng: np.random.Generator) -> tuple[MorphSource | None, str]:
        """Return where a morph's target view comes from, None for the same frame, and its description."""
        pairs, value = self._recipe.pairs, rng.random()
        other_sources = [
            source for source in (*self._data_set_sources, *self.morph_sources) if source.name != attack
        ]
        if value < pairs.self_morph and self._self_morph_sources:
            source = sample_source(self._self_morph_sources, rng)
            return source, f"a self-morph by {source.name}"
        if 1 - value <= pairs.other_tool and other_sources:
            source = sample_source(other_sources, rng)
            return source, f"a morph by {source.name}"
        return None, "itself"


def _build_warps(strength: float) -> dict[str, ElasticWarp]:
    return {interpolation: ElasticWarp(strength, interpolation) for interpolation in ("bilinear", "bicubic")}


@lru_cache(maxsize=4)
def _shuffle_epoch(seed: int, epoch: int, group_shapes: tuple[tuple[int, int], ...]) -> NDArray[Any]:
    """Return item indices, stratified by set and class, which lowers a small batch's gradient variance.

    A group is (photo count, items per photo). A photo's items stay adjacent.
    """
    rng = np.random.default_rng([seed, epoch])
    keys = [
        ((rng.permutation(count) + rng.random(count)) / count).repeat(items) for count, items in group_shapes
    ]
    return np.argsort(np.concatenate(keys), kind="stable")
