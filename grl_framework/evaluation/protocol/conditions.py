"""Applies the test conditions to a set's photos, and matches bona fide photos to an attack."""

import inspect
import io
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
from PIL import Image

from grl_framework.errors import GrlError
from grl_framework.faces.cache import CachedFace, FaceCache, ImageTransform
from grl_framework.faces.decoding.decoder import read_jpeg_settings
from grl_framework.faces.decoding.limits import MAX_PIXELS
from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.fileio.hashing import get_file_signature
from grl_framework.plugin import Context, Label
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import CropCondition, PhotoCondition, Pixels
from grl_framework.plugin.registry import Registries
from grl_framework.progress import Progress, map_with_progress
from grl_framework.recipe.conditions import resolve_conditions


class ConditionSet:
    """Instances of the condition plugins `names`. A photo's index in its set seeds a random condition."""

    def __init__(
        self, names: Sequence[str], cache: FaceCache, registries: Registries, context: Context
    ) -> None:
        self._cache = cache
        self._conditions: dict[str, object] = {}
        for name, (component, options) in resolve_conditions(names, registries).items():
            self._conditions[name] = component.build(options, context)
            if not isinstance(self._conditions[name], PhotoCondition | CropCondition):
                raise GrlError(f"{name!r} from {component.provider} has neither alter_photo nor alter_crop")

    def apply_to_photos(
        self, name: str, originals: Sequence[CachedFace], progress: Progress
    ) -> Sequence[CachedFace]:
        """Apply the photo condition `name` and align the faces again. Other conditions return `originals`."""
        condition = self._conditions.get(name)
        if not isinstance(condition, PhotoCondition):
            return originals
        # Part of the cache key, so that editing the condition's source invalidates its cached frames.
        source_signature = get_file_signature(Path(inspect.getfile(type(condition))))

        def alter_photo(sample_index: int) -> CachedFace:
            original = originals[sample_index]
            label = original.sample.label

            def transform_image(image: Pixels) -> Pixels:
                points = self._cache.locate_face(original.sample, image)
                if points is None:
                    raise UnusablePhotoError(Status.NO_FACE)
                return condition.alter_photo(image, points, label, np.random.default_rng(sample_index))

            if not original.is_usable:
                return original
            # Known landmarks would not fit a photo that was cropped.
            sample = attrs.evolve(original.sample, landmarks=None)
            transform = ImageTransform(repr((name, source_signature, label, sample_index)), transform_image)
            return attrs.evolve(self._cache.prepare_scorable_face(sample, transform), sample=original.sample)

        return map_with_progress(progress, f"Applying {name}", alter_photo, range(len(originals)))

    def apply_to_crop(self, name: str, crop: Pixels, label: Label, sample_index: int) -> Pixels:
        """Apply the crop condition `name`, which may change the size. Other conditions return `crop`."""
        condition = self._conditions.get(name)
        if not isinstance(condition, CropCondition):
            return crop
        return condition.alter_crop(crop, label, np.random.default_rng(sample_index))


def build_matching_transform(bona_fide: CachedFace, morph: CachedFace) -> ImageTransform:
    """Return a transform to the morph's face size, JPEG tables and chroma subsampling."""
    scale = morph.eye_distance / bona_fide.eye_distance
    encoding = read_jpeg_settings(morph.sample.path)

    def transform_image(image: Pixels) -> Pixels:
        height, width = image.shape[:2]
        bounded_scale = min(scale, (MAX_PIXELS / (width * height)) ** 0.5)
        resized = resize_image(
            image, max(1, round(width * bounded_scale)), max(1, round(height * bounded_scale))
        )
        if not encoding:
            return resized
        buffer = io.BytesIO()
        Image.fromarray(resized).save(buffer, "JPEG", **encoding)
        return np.asarray(Image.open(buffer))

    return ImageTransform(repr((round(scale, 4), encoding)), transform_image)
