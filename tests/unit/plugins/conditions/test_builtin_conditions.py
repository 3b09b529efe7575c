import io

import cv2
import numpy as np
import pytest
from PIL import Image

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Kind, Label, NoOptions
from grl_framework.plugin.geometry import five_points, similarity, warp


@pytest.fixture(scope="module")
def photo_and_points(synthetic_samples):
    return decode_photo(synthetic_samples[0].path), five_points(np.load(synthetic_samples[0].landmarks))


def build_condition(registries, name):
    return registries.get(Kind.CONDITION, name).build(NoOptions(), Context())


def compute_sharpness(image):
    return cv2.Laplacian(image, cv2.CV_32F).std()


@pytest.mark.parametrize("label", Label)
def test_photo_conditions_change_colour_and_sharpness(registries, photo_and_points, label):
    photo, points = photo_and_points
    greyscale, smoothed, sharpened, sharpened_morphs = (
        build_condition(registries, name).alter_photo(photo, points, label, None)
        for name in ("greyscale", "smoothed", "sharpened", "sharpened_morphs")
    )
    assert np.ptp(greyscale, axis=2).max() == 0
    assert 1.2 * compute_sharpness(smoothed) < compute_sharpness(photo) < compute_sharpness(sharpened) / 1.2
    np.testing.assert_array_equal(sharpened_morphs, sharpened if label == Label.MORPH else photo)


def test_chip_condition_is_a_lossy_15_kb_passport_crop(registries):
    photo = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (600, 500, 3), np.uint8), (0, 0), 2)
    eyes, condition = np.array([[200.0, 250], [300, 250]]), build_condition(registries, "jpeg2000_chip")
    content = condition.encode_jpeg2000(photo, eyes)
    assert 14_000 < len(content) <= 15 * 1024
    assert Image.open(io.BytesIO(content)).size == (413, 531)
    assert content[content.index(b"\xff\x52") + 8] == 0  # the COD marker's flag for the colour transform
    crop = warp(photo, similarity(eyes, np.array([[0.375, 0.45], [0.625, 0.45]]) * (413, 531)), 531)[:, :413]
    error = np.abs(condition.alter_photo(photo, eyes, Label.MORPH, None).astype(int) - crop).mean()
    assert 0.5 < error < 0.6 * crop.std()


def test_sharpening_strength_is_independent_of_resolution(registries, photo_and_points):
    (photo, points), condition = photo_and_points, build_condition(registries, "sharpened")
    differences = []
    for scale in (2, 6):
        image = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        sharpened = condition.alter_photo(image, points * scale, Label.MORPH, None)
        differences.append(np.abs(sharpened.astype(int) - image).mean())
    assert differences[1] == pytest.approx(differences[0], rel=0.2)
