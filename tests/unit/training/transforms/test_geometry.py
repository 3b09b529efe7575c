import numpy as np
import pytest

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.training.transforms.base import SizeBuckets
from grl_framework.training.transforms.geometry import ElasticWarp, RandomCrop, RandomRescale, Resize
from tests.support import opencv_augmentations
from tests.support.images import apply_transform, compute_mean_difference, generate_textured_image

IMAGE = generate_textured_image()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mirror_probability", [0, 1])
def test_random_crop_matches_opencv(mirror_probability, seed):
    rng = np.random.default_rng(seed)
    expected = opencv_augmentations.apply_random_crop(IMAGE, 80, 1.5, mirror_probability, rng)
    actual = apply_transform(RandomCrop(80, 1.5, mirror_probability), IMAGE, seed)
    assert compute_mean_difference(actual, expected) < 0.3


def test_random_crop_is_the_centre_at_strength_zero():
    assert np.array_equal(apply_transform(RandomCrop(80, 0, 0), IMAGE), IMAGE[8:-8, 8:-8])


@pytest.mark.parametrize("seed", range(3))
def test_elastic_warp_matches_opencv(seed):
    warp = ElasticWarp(2, "bilinear")
    parameters = warp.sample_parameters(len(IMAGE), np.random.default_rng(seed))
    displacements = np.ascontiguousarray(parameters["displacements"].transpose(1, 2, 0)) * len(IMAGE)
    expected = opencv_augmentations.apply_elastic_warp(IMAGE, displacements)
    assert compute_mean_difference(apply_on_host(warp, parameters, IMAGE), expected) < 0.3
    assert compute_mean_difference(IMAGE, expected) > 3


@pytest.mark.parametrize("size", [31, 48, 70, 96, 131, 224])
def test_resize_matches_the_resize_of_scoring(size):
    actual = apply_transform(Resize(size), IMAGE)
    assert np.abs(actual.astype(int) - resize_image(IMAGE, size)).max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_random_rescale_reduces_to_a_size_in_its_range(seed):
    actual = apply_transform(RandomRescale(1, (0.5, 0.7), SizeBuckets(96)), IMAGE, seed)
    assert 48 <= len(actual) <= 68
    assert np.abs(actual.astype(int) - resize_image(IMAGE, len(actual))).max() <= 1


def test_size_buckets_round_to_eight_stable_sizes_per_octave():
    buckets = SizeBuckets(336)
    rounded = {size: buckets.round_size(size) for size in range(168, 337)}
    assert len(set(rounded.values())) == 9
    assert all(abs(bucket / size - 1) < 0.05 for size, bucket in rounded.items())
    assert all(rounded[bucket] == bucket for bucket in rounded.values())
