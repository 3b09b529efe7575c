import numpy as np
import pytest

from grl_framework.plugin import filters
from grl_framework.recipe.schema import AugmentConfig
from grl_framework.training.transforms.colour import (
    ColourJitter,
    RandomGreyscale,
    RandomLighting,
    RandomToneCurve,
)
from tests.support import opencv_augmentations
from tests.support.images import apply_transform, compute_mean_difference, generate_textured_image

IMAGE = generate_textured_image()


@pytest.mark.parametrize("seed", range(4))
def test_colour_jitter_matches_opencv(seed):
    expected = opencv_augmentations.apply_colour_jitter(IMAGE, 1, np.random.default_rng(seed))
    assert compute_mean_difference(apply_transform(ColourJitter(1), IMAGE, seed), expected) < 0.5
    assert compute_mean_difference(IMAGE, expected) > 3


@pytest.mark.parametrize("seed", range(4))
def test_random_tone_curve_matches_opencv(seed):
    augment = AugmentConfig(tone=1)
    transform = RandomToneCurve(1, augment.tone_brightness, augment.tone_gamma, augment.tone_saturation)
    expected = opencv_augmentations.apply_random_tone(IMAGE, augment, np.random.default_rng(seed))
    assert compute_mean_difference(apply_transform(transform, IMAGE, seed), expected) < 0.5
    assert compute_mean_difference(IMAGE, expected) > 3


def test_random_greyscale_matches_opencv():
    actual = apply_transform(RandomGreyscale(1), IMAGE)
    assert np.abs(actual.astype(int) - filters.convert_to_greyscale(IMAGE)).max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_random_lighting_varies_the_brightness_and_keeps_the_hue(seed):
    image = np.full((48, 48, 3), (100, 75, 50), np.uint8)
    actual = apply_transform(RandomLighting(1), image, seed).astype(float)
    assert np.ptp(actual[..., 0]) > 10
    assert actual[..., 2] / actual[..., 0] == pytest.approx(0.5, abs=0.02)
