import cv2
import numpy as np
import pytest

from grl_framework.faces.skin_tone import classify_skin_tone, compute_typology_angle
from grl_framework.recipe.schema import AlignerConfig, FacesConfig

FACES = FacesConfig(AlignerConfig(use="mtcnn"))


def build_frame(lightness, redness, yellowness):
    lab_pixels = np.full((FACES.frame_size, FACES.frame_size, 3), (lightness, redness, yellowness), "float32")
    return np.rint(255 * cv2.cvtColor(lab_pixels, cv2.COLOR_Lab2RGB)).astype(np.uint8)


def test_compute_typology_angle_matches_the_formula():
    assert compute_typology_angle(build_frame(68, 12, 18), FACES) == pytest.approx(45, abs=1)


@pytest.mark.parametrize(
    ("lab_colour", "expected"),
    [
        ((80, 10, 14), "very_light"),
        ((70, 12, 18), "light"),
        ((62, 12, 18), "intermediate"),
        ((56, 12, 18), "tan"),
        ((46, 12, 18), "brown"),
        ((30, 10, 14), "dark"),
        ((30, 8, -4), "dark"),
        ((80, 8, -4), "very_light"),
        ((60, 0, 0), "not_measured"),
    ],
)
def test_classify_skin_tone_names_the_range(lab_colour, expected):
    assert classify_skin_tone(build_frame(*lab_colour), FACES) == expected


def test_classify_skin_tone_ignores_background_eyes_and_mouth():
    frame, centre = build_frame(30, 10, 14), FACES.frame_size // 2
    frame[: centre + 10] = frame[centre + 60 :] = frame[:, : centre - 80] = frame[:, centre + 80 :] = 255
    assert classify_skin_tone(frame, FACES) == "dark"
