import cv2
import numpy as np
import pytest

from grl_framework.recipe.schema import FacesConfig
from grl_framework.screening.trial_morphs import create_trial_morph, select_parent_pairs

FACES = FacesConfig(aligner=None, size=64, crop_size=96, eye_distance=0.25)
CENTRE = np.s_[FACES.frame_size // 2 - 8 : FACES.frame_size // 2 + 8]


def create_frame(seed):
    noise = np.random.default_rng(seed).normal(0, 150, (FACES.frame_size, FACES.frame_size, 3))
    return (128 + cv2.GaussianBlur(noise, (0, 0), 1.5)).clip(0, 255).astype(np.uint8)


def compute_centre_error(actual, expected):
    return np.abs(actual.astype(int) - expected)[CENTRE, CENTRE].mean()


def test_create_trial_morph_of_one_frame_is_that_frame():
    frame = create_frame(0)
    np.testing.assert_allclose(create_trial_morph(frame, frame, FACES), frame, atol=1)


def test_create_trial_morph_moves_features_half_way():
    first = create_frame(0)
    morph = create_trial_morph(first, np.roll(first, 2, axis=1), FACES)
    errors = [compute_centre_error(morph, np.roll(first, offset, axis=1)) for offset in range(3)]
    assert errors[1] < min(errors[0], errors[2]) / 3


def test_create_trial_morph_blends_the_face_and_keeps_the_background():
    first = create_frame(0)
    morph = create_trial_morph(first, np.full_like(first, 128), FACES)
    assert morph[CENTRE, CENTRE].std() == pytest.approx(first[CENTRE, CENTRE].std() / 2, rel=0.25)
    np.testing.assert_array_equal(morph[:4, :4], first[:4, :4])


def test_select_parent_pairs_prefers_similar_frames():
    frames = [create_frame(0), create_frame(1), create_frame(1) // 2, create_frame(0) // 2]
    assert select_parent_pairs(frames, FACES, min_count=4) == [(0, 3), (1, 2), (2, 1), (3, 0)]
    assert len(set(select_parent_pairs(frames, FACES, min_count=100))) == 12
