"""Aligns the training and validation splits, and builds the planners of their pairs."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from grl_framework.concurrency import map_in_threads
from grl_framework.data.audit.audited_split import AuditedSplit
from grl_framework.errors import GrlError
from grl_framework.faces.cache import CachedFace, FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.embedding_cache import EmbeddingCache
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import Context, Label, Sample
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.plugin.interfaces import CostlyMorpher, Morpher, Pixels, Points, PooledMorpher, Recogniser
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress, map_with_progress
from grl_framework.recipe.schema import MorpherConfig, Recipe
from grl_framework.training.data.morph_sources import (
    MorphSource,
    StoredMorphSource,
    build_online_source,
    get_warp_interpolation,
)
from grl_framework.training.data.pair_planner import PairPlanner
from grl_framework.training.data.parents import ParentSampler, SubjectIndex
from grl_framework.training.data.precompute import MorphPrecomputer
from grl_framework.training.transforms.pipelines import build_view_pipeline, sample_pipeline


@frozen
class TrainingData:
    pairs: PairPlanner
    validation: PairPlanner
    calibration: list[CachedFace]  # the validation subjects' bona fide photos
    styles: Sequence[Path | CachedFace]
    unusable: list[CachedFace]

    def describe(self) -> str:
        """Return one sentence with the counts of photos and morphs."""
        items = self.pairs.items
        stored_counts = Counter(photo.sample.label for photo in {item.photo for item in items})
        new_count = sum(item.label != item.photo.sample.label for item in items)
        status_counts = Counter(photo.status for photo in self.unusable)
        reasons = ", ".join(f"{count} {status}" for status, count in status_counts.items())
        return (
            f"{stored_counts[Label.BONA_FIDE]} bona fide photos, {stored_counts[Label.MORPH]} morphs and "
            f"{new_count} new morphs an epoch; {len(self.calibration)} bona "
            f"fide photos for validation; unusable photos: {reasons or 'none'}"
        )


@frozen(kw_only=True)
class TrainingFaces:
    """The usable photos of each set, in the training and validation splits."""

    train: Mapping[str, list[CachedFace]]
    validation: Mapping[str, list[CachedFace]]
    parents: ParentSampler
    validation_parents: ParentSampler
    landmarks: Mapping[Path, Points]  # of both splits' bona fide photos, by cache entry
    styles: Sequence[Path]
    unusable: list[CachedFace]


def find_training_faces(
    recipe: Recipe,
    audited: AuditedSplit,
    cache: FaceCache,
    get_recogniser: Callable[[], Recogniser],
    progress: Progress,
) -> TrainingFaces:
    """Align all training and validation photos, and find the landmarks and nearest neighbours for morphs."""
    needs_landmarks = bool(recipe.morphs) or recipe.uses_self_morphs
    unusable: list[CachedFace] = []

    def prepare_sample(sample: Sample) -> CachedFace:
        return cache.prepare_face(sample, landmarks=needs_landmarks and sample.label == Label.BONA_FIDE)

    def prepare_sets(sets: Mapping[str, list[Sample]]) -> dict[str, list[CachedFace]]:
        prepared = {
            name: map_with_progress(progress, "Finding faces", prepare_sample, samples)
            for name, samples in sets.items()
        }
        unusable.extend(photo for photos in prepared.values() for photo in photos if not photo.is_usable)
        return {name: [photo for photo in photos if photo.is_usable] for name, photos in prepared.items()}

    train, validation = prepare_sets(audited.split.train), prepare_sets(audited.split.validation)
    parents, validation_parents = ParentSampler(train), ParentSampler(validation)
    if len(parents.by_subject) < 2:
        example = (
            f"; {len(unusable)} were unusable, such as {unusable[0].sample.path}: {unusable[0].status}"
            if unusable
            else ""
        )
        raise GrlError(
            f"training needs bona fide photos of at least 2 subjects, not {len(parents.by_subject)}{example}"
        )
    if recipe.morphs and recipe.pairs.look_alikes:
        embed = EmbeddingCache(get_recogniser(), cache).embed_face
        for sampler in (parents, validation_parents):
            sampler.prefer_nearest_neighbours(
                recipe.pairs.look_alikes,
                lambda photos: np.stack(map_with_progress(progress, "Recognising", embed, photos)),
            )
    bona_fide = [*parents.photos, *validation_parents.photos] if needs_landmarks else []
    return TrainingFaces(
        train=train,
        validation=validation,
        parents=parents,
        validation_parents=validation_parents,
        landmarks=dict(
            map_in_threads(lambda photo: (photo.cache_path, photo.load_face().landmarks.copy()), bona_fide)
        ),
        styles=audited.style_paths,
        unusable=unusable,
    )


def is_precomputed(config: MorpherConfig, morpher: Morpher) -> bool:
    """Return whether the morphs of this recipe table are made before training."""
    return config.whole_photo or isinstance(morpher, CostlyMorpher | PooledMorpher)


def prepare_training_data(
    recipe: Recipe,
    faces: TrainingFaces,
    cache: FaceCache,
    registries: Registries,
    context: Context,
    progress: Progress,
) -> TrainingData:
    """Build the planners. All processes call this together, and share the precomputation of morphs."""
    parents = faces.parents
    repeats = {name: config.repeats for name, config in recipe.data.train.items()}

    def build_sources(
        name: str, config: MorpherConfig, samplers: list[ParentSampler], is_self_morph: bool
    ) -> list[MorphSource]:
        """Return one source for each sampler."""
        morpher, alpha_range = config.build(registries, context), recipe.pairs.alpha
        if not is_precomputed(config, morpher):
            return [
                build_online_source(name, config.weight, morpher, sampler, alpha_range, is_self_morph)
                for sampler in samplers
            ]
        precomputer = MorphPrecomputer(
            config=config,
            morpher=morpher,
            alpha_range=alpha_range,
            is_self_morph=is_self_morph,
            repeats=repeats,
            cache=cache,
            weights_directory=context.weights,
            progress=progress,
        )
        count = precomputer.count_morphs(len(parents.photos))
        return [
            StoredMorphSource(
                name,
                config.weight,
                SubjectIndex(
                    precomputer.precompute_morphs(
                        sampler, math.ceil(count * len(sampler.photos) / len(parents.photos))
                    )
                ),
                get_warp_interpolation(morpher),
                is_resampled=not config.whole_photo,
            )
            for sampler in samplers
        ]

    has_validation = len(faces.validation_parents.by_subject) > 1 and recipe.training.validations
    samplers = [parents, faces.validation_parents] if has_validation else [parents]
    sources = [build_sources(name, config, samplers, False) for name, config in recipe.morphs.items()]
    self_morphs = recipe.self_morphs if recipe.uses_self_morphs else {}
    style_indices = np.random.default_rng(recipe.seed).permutation(len(parents.photos))[: recipe.style.count]
    styles: Sequence[Path | CachedFace] = (
        (faces.styles or [parents.photos[index] for index in style_indices])
        if recipe.uses_style_mixup
        else []
    )
    pairs = PairPlanner(
        recipe,
        faces.train,
        morph_sources=[by_split[0] for by_split in sources],
        self_morph_sources=[
            build_sources(name, config, [parents], True)[0] for name, config in self_morphs.items()
        ],
        landmarks=faces.landmarks,
        style_count=len(styles),
        repeats=repeats,
    )
    if not pairs.has_both_classes():
        raise GrlError("none of the training morphs is usable; grl score shows the status of each")
    validation = build_validation_planner(
        recipe, faces, [source for by_split in sources for source in by_split[1:]]
    )
    return TrainingData(pairs, validation, faces.validation_parents.photos, styles, faces.unusable)


def build_validation_planner(
    recipe: Recipe, faces: TrainingFaces, sources: Sequence[MorphSource]
) -> PairPlanner:
    """Return the planner of the validation split. Its views are the same for every `recipe.seed`."""
    return PairPlanner(
        evolve(recipe, seed=0), faces.validation, morph_sources=sources, landmarks=faces.landmarks, repeats={}
    )


def load_style_image(style: Path | CachedFace, recipe: Recipe, rng: np.random.Generator) -> Pixels:
    """Return a style photo, or a random view of a training photo, as uint8 (faces.size, faces.size, 3)."""
    if isinstance(style, CachedFace):
        image = style.load_face().image
        for transform, parameters in sample_pipeline(
            build_view_pipeline(recipe.faces, recipe.augment), len(image), rng
        ):
            image = apply_on_host(transform, parameters, image)
        return image
    try:
        return resize_image(decode_photo(style), recipe.faces.size)
    except UnusablePhotoError as error:
        raise GrlError(f"style.folder: {style}: {error.status}") from error
