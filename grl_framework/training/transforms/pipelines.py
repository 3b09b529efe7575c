"""The transforms that a recipe's `[capture]` and `[augment]` tables describe, in order."""

import numpy as np

from grl_framework.plugin.interfaces import Parameters
from grl_framework.recipe.schema import AugmentConfig, CaptureConfig, FacesConfig
from grl_framework.training.transforms.base import SizeBuckets, Transform, sample_noise_offset
from grl_framework.training.transforms.colour import (
    ColourJitter,
    RandomGreyscale,
    RandomLighting,
    RandomToneCurve,
)
from grl_framework.training.transforms.compression import RandomCompression, RandomThumbnail
from grl_framework.training.transforms.filters import (
    RandomNoise,
    RandomRetouch,
    RandomSensorNoise,
    RandomSharpness,
)
from grl_framework.training.transforms.geometry import RandomCrop, RandomRescale, Resize
from grl_framework.training.transforms.print_scan import RandomPrintScan

type SampledPipeline = list[tuple[Transform, Parameters]]


def build_view_pipeline(faces: FacesConfig, augment: AugmentConfig) -> list[Transform]:
    """Return the transforms from a frame, morphed or not, to the network's input."""
    buckets = SizeBuckets(faces.crop_size)
    return [
        RandomCrop(faces.crop_size, augment.geometry, augment.mirror),
        RandomRescale(augment.rescale, augment.rescale_range, buckets),
        RandomToneCurve(augment.tone, augment.tone_brightness, augment.tone_gamma, augment.tone_saturation),
        ColourJitter(augment.colour),
        RandomRetouch(augment.retouch, faces.eye_distance),
        RandomPrintScan(augment.print_scan),
        RandomSharpness(augment.sharpen, augment.blur, faces.eye_distance),
        RandomNoise(augment.noise, augment.noise_range),
        RandomGreyscale(augment.greyscale),
        RandomCompression(augment.jpeg2000, augment.jpeg, augment.jpeg_quality, augment.jpeg_scale, buckets),
        RandomThumbnail(augment.thumbnail, augment.thumbnail_size, buckets),
        Resize(faces.size),
    ]


def build_capture_pipeline(faces: FacesConfig, capture: CaptureConfig) -> list[Transform]:
    """Return the transforms that simulate another camera on a frame, before it is morphed."""
    buckets = SizeBuckets(faces.frame_size)
    eye_fraction = faces.eye_distance * faces.crop_size / faces.frame_size
    return [
        RandomRescale(capture.rescale, capture.rescale_range, buckets),
        RandomLighting(capture.lighting),
        RandomSensorNoise(capture.noise, capture.noise_range),
        RandomRetouch(capture.retouch, eye_fraction),
        RandomPrintScan(capture.print_scan),
        RandomSharpness(capture.sharpen, capture.blur, eye_fraction),
        RandomCompression(0, capture.jpeg, capture.jpeg_quality, (1, 1), buckets),
        Resize(faces.frame_size),
    ]


def sample_pipeline(transforms: list[Transform], size: int, rng: np.random.Generator) -> SampledPipeline:
    """Draw the transforms that apply to one image of `size` pixels, with their parameters."""
    sampled = []
    for transform in transforms:
        if (parameters := transform.sample_parameters(size, rng)) is not None:
            sampled.append((transform, parameters))
            size = parameters.get("size", size)
    return sampled


def resample_noise(sampled: SampledPipeline, rng: np.random.Generator) -> SampledPipeline:
    """Return the same settings with new noise: a second photo from the same camera."""
    return [
        (transform, {**parameters, "noise_offset": sample_noise_offset(rng)})
        if "noise_offset" in parameters
        else (transform, parameters)
        for transform, parameters in sampled
    ]
