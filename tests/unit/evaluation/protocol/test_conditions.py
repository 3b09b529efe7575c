import cv2
import numpy as np
import pytest

from grl_framework.evaluation.protocol.conditions import ConditionSet
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Label
from grl_framework.progress import Progress
from tests.support.minimal_recipe import load_minimal_recipe

PHOTO_CONDITIONS = ["greyscale", "sharpened", "sharpened_morphs", "smoothed"]


@pytest.fixture(scope="module")
def frames(registries, synthetic_samples):
    """Per condition, the frames of a bona fide photo and a morph."""
    cache = FaceCache(load_minimal_recipe().faces, registries, Context())
    originals = [
        cache.prepare_face(next(sample for sample in synthetic_samples if sample.label == label))
        for label in Label
    ]
    conditions = ConditionSet(PHOTO_CONDITIONS, cache, registries, Context())
    photos_by_condition = {
        name: conditions.apply_to_photos(name, originals, Progress())
        for name in ["original", *PHOTO_CONDITIONS]
    }
    assert all(photo.sample == originals[0].sample for photo, _ in photos_by_condition.values())
    return {
        name: [photo.load_face().image for photo in photos] for name, photos in photos_by_condition.items()
    }


def measure_sharpness(image):
    return cv2.Laplacian(image, cv2.CV_32F).std()


def test_apply_to_photos_alters_the_classes_that_condition_names(frames):
    for label in Label:
        assert np.ptp(frames["greyscale"][label], axis=2).max() == 0
        assert measure_sharpness(frames["sharpened"][label]) > 1.2 * measure_sharpness(
            frames["smoothed"][label]
        )
    assert np.array_equal(frames["sharpened_morphs"][Label.MORPH], frames["sharpened"][Label.MORPH])
    assert measure_sharpness(frames["sharpened_morphs"][Label.BONA_FIDE]) < measure_sharpness(
        frames["sharpened"][0]
    )


def test_apply_to_crop_resizes_and_is_seeded_by_sample_index(registries, synthetic_samples):
    crop = decode_photo(synthetic_samples[0].path)
    cache = FaceCache(load_minimal_recipe().faces, registries, Context())
    conditions = ConditionSet(["jpeg64", "print_scan_simulated", "matched"], cache, registries, Context())
    assert conditions.apply_to_crop("jpeg64", crop, Label.MORPH, 0).shape == (64, 64, 3)
    assert conditions.apply_to_crop("original", crop, Label.MORPH, 0) is crop
    first, repeated, other = (
        conditions.apply_to_crop("print_scan_simulated", crop, Label.MORPH, index) for index in (0, 0, 1)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert first.std() < crop.std()
