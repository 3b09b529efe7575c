import io

import numpy as np
import pytest
from PIL import Image

from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.training.transforms.base import SizeBuckets
from grl_framework.training.transforms.compression import RandomCompression, RandomThumbnail
from tests.support.images import apply_transform, compute_mean_difference, generate_textured_image
from tests.support.opencv_augmentations import apply_jpeg2000


def compress_with_pillow(image, quality):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def build_jpeg_transform(size, quality):
    return RandomCompression(0, 1, (quality, quality), (1, 1), SizeBuckets(size))


@pytest.mark.parametrize("size", [96, 83])
@pytest.mark.parametrize("quality", [10, 35, 75, 90, 98])
def test_jpeg_is_within_one_level_of_pillow(quality, size):
    image = generate_textured_image(size)
    expected = compress_with_pillow(image, quality)
    error = compute_mean_difference(apply_transform(build_jpeg_transform(size, quality), image), expected)
    assert error < 1
    assert error < compute_mean_difference(image, expected) * (0.7 if quality > 90 else 0.5)


@pytest.mark.parametrize("colour_transform", [False, True])
@pytest.mark.parametrize("ratio", [10.0, 20.0, 40.0])
def test_jpeg2000_error_is_close_to_that_of_openjpeg(ratio, colour_transform):
    image = generate_textured_image(224)
    parameters = {"ratio": ratio, "colour_transform": colour_transform}
    actual = apply_on_host(RandomCompression(1, 0, (1, 1), (1, 1), SizeBuckets(224)), parameters, image)
    expected = apply_jpeg2000(image, ratio, colour_transform)
    expected_error = compute_mean_difference(expected, image)
    assert compute_mean_difference(actual, image) == pytest.approx(expected_error, rel=0.15)
    # Two independent errors of this size would differ by 1.41 times as much.
    assert compute_mean_difference(actual, expected) < 1.15 * expected_error


def test_random_compression_rescales_before_jpeg():
    image = generate_textured_image(128)
    actual = apply_transform(RandomCompression(0, 1, (40, 40), (0.5, 0.5), SizeBuckets(128)), image)
    assert compute_mean_difference(actual, compress_with_pillow(resize_image(image, 64), 40)) < 1.5


def test_random_thumbnail_is_a_jpeg_of_the_reduced_image():
    image = generate_textured_image(128)
    actual = apply_transform(RandomThumbnail(1, (64, 64), SizeBuckets(128)), image)
    reduced = resize_image(image, 64)
    errors = [
        compute_mean_difference(actual, compress_with_pillow(reduced, value)) for value in range(60, 90)
    ]
    assert min(errors) < compute_mean_difference(actual, reduced) / 2
