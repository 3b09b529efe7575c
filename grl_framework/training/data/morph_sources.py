"""The sources of training morphs: made at each step, precomputed, or read from a data set.

Each source also adds bona fide photos, with the resampling and the order of operations that its morphs have.
Otherwise the blur of a morpher's warp would indicate the label.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from attrs import frozen

from grl_framework.faces.cache import CachedFace
from grl_framework.plugin import Label
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.plugin.interfaces import BatchedMorpher, Face, Morpher, Points
from grl_framework.recipe.schema import Range
from grl_framework.training.data.parents import ParentSampler, SubjectIndex, get_subject_id
from grl_framework.training.data.render_plan import ImageRef, RenderPlanBuilder
from grl_framework.training.transforms.geometry import ElasticWarp
from grl_framework.training.transforms.pipelines import SampledPipeline, resample_noise
from grl_framework.training.transforms.self_morph import SelfMorphPerturbation


@frozen(eq=False)
class FrameOperations:
    """The operations and lookup tables for recording frames. Warps are keyed by interpolation."""

    frame_indices: Mapping[Path, int]  # in the frame store, by cache entry
    landmarks: Mapping[Path, Points]  # of the bona fide photos, by cache entry
    warps_before_capture: Mapping[str, ElasticWarp]
    warps_after_capture: Mapping[str, ElasticWarp]
    perturbation: SelfMorphPerturbation


@frozen(eq=False)
class FrameRecorder:
    """Records the frames of one view. `capture` is that view's simulated camera."""

    builder: RenderPlanBuilder
    operations: FrameOperations
    capture: SampledPipeline
    rng: np.random.Generator

    def load_photo(self, photo: CachedFace) -> ImageRef:
        return self.builder.load_frame(self.operations.frame_indices[photo.cache_path])

    def add_capture(self, image: ImageRef, new_noise: bool = False) -> ImageRef:
        for transform, parameters in resample_noise(self.capture, self.rng) if new_noise else self.capture:
            image = self.builder.add_operation(transform, parameters, image)
        return image

    def add_warp(self, warp: ElasticWarp, image: ImageRef) -> ImageRef:
        return self.builder.add_operation(warp, warp.sample_parameters(image.size, self.rng), image)

    def add_stored_photo(self, photo: CachedFace, interpolation: str) -> ImageRef:
        """Warp a stored frame, and then apply the capture."""
        warp = self.operations.warps_before_capture[interpolation]
        return self.add_capture(self.add_warp(warp, self.load_photo(photo)))


@frozen(eq=False)
class OnlineMorphSource:
    """Makes a new morph for every view: on the device if the morpher is batched, else on the host."""

    name: str
    weight: float
    morpher: Morpher
    parents: ParentSampler
    alpha_range: Range
    is_self_morph: bool
    interpolation: str
    batched_morpher: BatchedMorpher | None

    def add_bona_fide(self, photo: CachedFace, recorder: FrameRecorder) -> ImageRef:
        if self.batched_morpher is None:
            return recorder.add_stored_photo(photo, self.interpolation)
        warp = recorder.operations.warps_after_capture[self.interpolation]
        return recorder.add_warp(warp, recorder.add_capture(recorder.load_photo(photo)))

    def add_morph(self, photo: CachedFace, recorder: FrameRecorder) -> ImageRef:
        """Morph into `photo` if it is bona fide, and otherwise into a photo of one of its parents."""
        rng, builder, operations = recorder.rng, recorder.builder, recorder.operations
        first = (
            photo
            if photo.sample.label == Label.BONA_FIDE
            else self.parents.sample_photo(photo.sample.subject_ids, rng)
        )
        second = sample_second_parent(self.parents, first, self.is_self_morph, rng)
        alpha = rng.uniform(*self.alpha_range)
        if self.batched_morpher is None:
            faces = load_parent_faces(first, second, self.is_self_morph, rng)
            return recorder.add_capture(builder.load_pixels(self.morpher.morph(*faces, alpha, rng)))
        first_image = recorder.add_capture(recorder.load_photo(first))
        second_image = recorder.add_capture(recorder.load_photo(second), new_noise=True)
        size, landmarks = first_image.size, operations.landmarks[second.cache_path]
        if self.is_self_morph:
            parameters, landmarks = operations.perturbation.sample_parameters(
                landmarks, size, second is first, rng
            )
            second_image = builder.add_operation(operations.perturbation, parameters, second_image)
        parameters = self.batched_morpher.sample_parameters(
            operations.landmarks[first.cache_path], landmarks, size, alpha, rng
        )
        return builder.add_operation(self.batched_morpher, parameters, first_image, second_image)


@frozen(eq=False)
class StoredMorphSource:
    """Draws from morphs that are in the frame store."""

    name: str
    weight: float
    morphs: SubjectIndex
    interpolation: str
    is_resampled: bool  # whether a morpher has warped the frames since they were aligned

    def add_bona_fide(self, photo: CachedFace, recorder: FrameRecorder) -> ImageRef:
        return recorder.add_stored_photo(photo, self.interpolation)

    def add_morph(self, photo: CachedFace, recorder: FrameRecorder) -> ImageRef:
        """Add a morph of a subject of `photo`, or any morph if there is none."""
        morph = self.morphs.sample_photo(photo.sample.subject_ids or [get_subject_id(photo)], recorder.rng)
        if self.is_resampled:
            return recorder.add_capture(recorder.load_photo(morph))
        return recorder.add_stored_photo(morph, self.interpolation)


type MorphSource = OnlineMorphSource | StoredMorphSource


def get_warp_interpolation(morpher: Morpher) -> str:
    """Return the interpolation with which bona fide photos imitate the warp of `morpher`."""
    is_sharp = isinstance(morpher, BatchedMorpher) and morpher.interpolation != "bilinear"
    return "bicubic" if is_sharp else "bilinear"


def build_online_source(
    name: str,
    weight: float,
    morpher: Morpher,
    parents: ParentSampler,
    alpha_range: Range,
    is_self_morph: bool,
) -> OnlineMorphSource:
    """Return the source that calls `morpher` for every view."""
    return OnlineMorphSource(
        name=name,
        weight=weight,
        morpher=morpher,
        parents=parents,
        alpha_range=alpha_range,
        is_self_morph=is_self_morph,
        interpolation=get_warp_interpolation(morpher),
        batched_morpher=morpher if isinstance(morpher, BatchedMorpher) and morpher.batched else None,
    )


def sample_source[T: MorphSource](sources: Sequence[T], rng: np.random.Generator) -> T:
    """Return one of `sources`, with a probability proportional to its weight."""
    limits = list(accumulate(source.weight for source in sources))
    value = rng.random() * limits[-1]
    return next(source for source, limit in zip(sources, limits, strict=True) if value <= limit)


def sample_second_parent(
    parents: ParentSampler, first: CachedFace, is_self_morph: bool, rng: np.random.Generator
) -> CachedFace:
    """Return a photo of the same subject for a self-morph, and otherwise of another subject."""
    return parents.sample_mated_photo(first, rng) if is_self_morph else parents.sample_impostor(first, rng)


def load_parent_faces(
    first: CachedFace, second: CachedFace, is_self_morph: bool, rng: np.random.Generator
) -> tuple[Face, Face]:
    """Read two parents from the cache, for a morpher on the host. For a self-morph: x_j and x̂_i of Eq. 1."""
    face = second.load_face()
    if is_self_morph:
        perturbation = SelfMorphPerturbation()
        parameters, landmarks = perturbation.sample_parameters(
            face.landmarks, len(face.image), second is first, rng
        )
        face = Face(apply_on_host(perturbation, parameters, face.image), landmarks)
    return first.load_face(), face
