import cv2
import numpy as np
import pytest

from grl_framework.plugin.geometry import mirror_landmarks
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.training.transforms import self_morph
from tests.support.images import compute_mean_difference, compute_sharpness, generate_textured_image

SIZE = 96
IMAGE = generate_textured_image(SIZE)
LANDMARKS = np.random.default_rng(0).uniform(20, 76, (68, 2))


@pytest.fixture
def perturb_image(monkeypatch):
    """Return a function that applies one kind of perturbation, and returns the image and its landmarks."""

    def perturb(kind, image=IMAGE, mirror=False):
        monkeypatch.setattr(self_morph, "PERTURBATIONS", (kind,))
        perturbation = self_morph.SelfMorphPerturbation()
        parameters, landmarks = perturbation.sample_parameters(
            LANDMARKS, SIZE, mirror, np.random.default_rng(4)
        )
        return apply_on_host(perturbation, parameters, image), landmarks

    return perturb


@pytest.mark.parametrize("kind", self_morph.PERTURBATIONS)
def test_perturbation_changes_the_image_and_moves_landmarks_only_if_geometric(perturb_image, kind):
    image, landmarks = perturb_image(kind)
    assert 0.5 < compute_mean_difference(image, IMAGE) < 25
    assert np.array_equal(landmarks, LANDMARKS) == (kind not in ("shear", "shift"))


def test_perturbation_blur_lowers_and_noise_raises_the_sharpness(perturb_image):
    blurred, noisy = (compute_sharpness(perturb_image(kind)[0]) for kind in ("blur", "noise"))
    assert blurred < compute_sharpness(IMAGE) < noisy


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("kind", ["shear", "shift"])
def test_perturbation_landmarks_follow_the_pixels(perturb_image, kind, mirror):
    """The red and green channels hold twice each pixel's original x and y."""
    x, y = np.meshgrid(np.arange(SIZE), np.arange(SIZE))
    image, landmarks = perturb_image(kind, np.dstack([2 * x, 2 * y, 0 * x]).astype(np.uint8), mirror)
    origins = cv2.remap(image.astype(np.float32), landmarks[None].astype(np.float32), None, cv2.INTER_LINEAR)
    expected = LANDMARKS
    if mirror:  # the left and right landmarks change indices
        expected = mirror_landmarks(LANDMARKS, SIZE) * (-1, 1) + (SIZE - 1, 0)
    assert origins[0, :, :2] / 2 == pytest.approx(expected, abs=0.3)


def test_perturbation_mirror_changes_the_shape_too(perturb_image):
    _, landmarks = perturb_image("colour", mirror=True)
    assert 0.2 < np.abs(landmarks - mirror_landmarks(LANDMARKS, SIZE)).max() < 6
