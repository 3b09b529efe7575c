import numpy as np
import pytest

from grl_framework.plugin import filters
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.training.transforms.filters import (
    RandomNoise,
    RandomRetouch,
    RandomSensorNoise,
    RandomSharpness,
)
from tests.support import opencv_augmentations
from tests.support.images import (
    apply_transform,
    compute_mean_difference,
    compute_sharpness,
    generate_textured_image,
)

IMAGE = generate_textured_image(128)
GREY_IMAGE = np.full((96, 96, 3), 128, np.uint8)
EYE_FRACTION = 0.33
INTERIOR = np.s_[6:-6, 6:-6]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("probabilities", [(1, 0), (0, 1)], ids=["sharpen", "blur"])
def test_random_sharpness_matches_opencv(probabilities, seed):
    rng = np.random.default_rng(seed)
    expected = opencv_augmentations.apply_random_sharpness(IMAGE, EYE_FRACTION * 128, *probabilities, rng)
    actual = apply_transform(RandomSharpness(*probabilities, EYE_FRACTION), IMAGE, seed)
    # OpenCV reflects the border, and rounds the blurred image before it sharpens.
    error = compute_mean_difference(actual[INTERIOR], expected[INTERIOR])
    assert error < min(0.4, compute_mean_difference(IMAGE, expected) / 3)


@pytest.mark.parametrize("extent", [0.8, 1.15])
def test_random_retouch_sharpens_the_region_that_opencv_sharpens(extent):
    parameters = {"sigma": 1.2, "extent": extent, "amount": 1.0, "edge_threshold": 1e3}
    actual = apply_on_host(RandomRetouch(1, EYE_FRACTION), parameters, IMAGE)
    sharpened = filters.apply_unsharp_mask(IMAGE, 1.2, 1)
    expected = opencv_augmentations.blend_face_region(sharpened, IMAGE, EYE_FRACTION * 128, extent)
    assert compute_mean_difference(actual, expected) < compute_mean_difference(IMAGE, expected) / 4
    assert np.array_equal(actual[:8, :8], IMAGE[:8, :8])


def test_random_retouch_smooths_fine_detail_and_keeps_edges():
    image = np.random.default_rng(0).normal(60, 2, (128, 128, 1)).repeat(3, axis=2).astype(np.uint8)
    image[:, 64:] += 120
    parameters = {"sigma": 1.2, "extent": 1.0, "amount": -1.0, "edge_threshold": 8 / 255}
    actual = apply_on_host(RandomRetouch(1, EYE_FRACTION), parameters, image)
    assert compute_sharpness(actual[48:80, 48:58]) < compute_sharpness(image[48:80, 48:58]) / 2
    assert compute_sharpness(actual[48:80, 63:65]) > 110


def test_random_noise_has_the_distribution_of_opencv():
    actual = apply_transform(RandomNoise(1, (3, 3)), GREY_IMAGE)
    expected = opencv_augmentations.add_noise(GREY_IMAGE, 3, np.random.default_rng(0))
    assert (actual == actual[..., :1]).all()
    assert (actual.mean(), actual.std()) == pytest.approx((expected.mean(), expected.std()), abs=0.15)
    assert compute_sharpness(actual) == pytest.approx(compute_sharpness(expected), rel=0.05)
    assert not np.array_equal(actual, apply_transform(RandomNoise(1, (3, 3)), GREY_IMAGE, seed=1))


@pytest.mark.parametrize("seed", range(3))
def test_random_sensor_noise_has_its_sigma_and_is_stronger_in_shadows(seed):
    transform = RandomSensorNoise(1, (6, 6))
    shadow, middle = (apply_transform(transform, GREY_IMAGE // divisor, seed) for divisor in (3, 1))
    assert middle.std() == pytest.approx(6, rel=0.03)
    assert shadow.std() > middle.std()
