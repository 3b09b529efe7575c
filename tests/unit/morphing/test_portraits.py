import numpy as np
import pytest

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.morphing.portraits import Portrait, morph_portraits
from grl_framework.plugin import Context, Kind


@pytest.fixture(scope="module")
def parents(synthetic_samples):
    """Two subjects, padded so that the photo is larger than the head."""
    return [
        Portrait(
            np.pad(decode_photo(sample.path), ((96, 96), (96, 96), (0, 0)), "edge"),
            np.load(sample.landmarks) + 96,
        )
        for sample in (synthetic_samples[0], synthetic_samples[2])
    ]


def build_morpher(registries, name, **options):
    component = registries.get(Kind.MORPHER, name)
    return component.build(component.options(**options), Context())


def generate_morph(first, second, morpher):
    return morph_portraits(first, second, morpher, 0.5, np.random.default_rng(0)).astype(int)


class RecordingPooledMorpher:
    def __init__(self, morpher):
        self.morph, self.projected_images = morpher.morph, set()

    def estimate_seconds(self, faces):
        return 0

    def project(self, faces, advance):
        self.projected_images |= {face.image.tobytes() for face in faces}


@pytest.mark.parametrize("name", ["opencv", "facemorpher"])
def test_morph_portraits_changes_only_the_head(parents, registries, name):
    first, second = parents
    morph = generate_morph(first, second, build_morpher(registries, name))
    difference = np.abs(morph - first.image).max(axis=2)
    low, high = first.landmarks.min(axis=0), first.landmarks.max(axis=0)
    coordinates = np.dstack(np.meshgrid(*map(np.arange, difference.shape[::-1])))
    radii = np.abs(coordinates - (low + high) / 2).max(axis=2) / (high - low).max()
    assert difference[radii > 1.1].max() == 0
    assert difference[radii < 0.3].mean() > 3


def test_morph_portraits_projects_each_parent_in_one_canonical_frame(parents, registries):
    plain = build_morpher(registries, "opencv")
    pooled = RecordingPooledMorpher(plain)
    assert np.abs(generate_morph(*parents, pooled) - generate_morph(*parents, plain)).mean() < 1
    generate_morph(*parents[::-1], pooled)
    assert len(pooled.projected_images) == 2


def test_morph_portraits_is_invariant_to_rotation_and_cropping(parents, registries):
    (first, second), morpher = parents, build_morpher(registries, "opencv")
    expected = generate_morph(first, second, morpher)
    x, y = first.landmarks.T
    rotated = Portrait(np.rot90(first.image).copy(), np.c_[y, first.image.shape[1] - 1 - x])
    assert np.abs(np.rot90(generate_morph(rotated, second, morpher), -1) - expected).mean() < 0.1
    cropped = Portrait(first.image[: int(y.max()) - 5], first.landmarks)
    assert np.abs(generate_morph(cropped, second, morpher) - expected[: len(cropped.image)]).mean() < 1


def test_morph_portraits_ignores_the_second_parents_fringe(parents, registries):
    (first, second), morpher = parents, build_morpher(registries, "facemorpher")
    nose_length = np.linalg.norm(second.landmarks[27] - second.landmarks[33])
    with_fringe = second.image.copy()
    with_fringe[: int(second.landmarks[17:27, 1].min() - 0.6 * nose_length)] = 0
    actual = generate_morph(first, Portrait(with_fringe, second.landmarks), morpher)
    assert np.abs(actual - generate_morph(first, second, morpher)).max() < 20
