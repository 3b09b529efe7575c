import attrs
import numpy as np
import pytest

from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context, Kind
from grl_framework.plugin.image_ops import apply_on_host
from grl_framework.plugin.interfaces import Face
from grl_framework.plugin.mesh import border_points
from grl_plugins.morphers.landmark.morphers import add_forehead_points
from tests.support.images import compute_mean_difference, compute_sharpness
from tests.support.minimal_recipe import load_minimal_recipe
from tests.support.reference_morph import compute_reference_clone, compute_reference_morph

FACE_REGION, LEFT_MARGIN = np.s_[130:260, 120:240], np.s_[:, :25]


@pytest.fixture(scope="module")
def faces(synthetic_samples, registries):
    config = attrs.evolve(load_minimal_recipe().faces, crop_size=320, eye_distance=0.28)
    cache = FaceCache(config, registries, Context())
    return [cache.prepare_face(synthetic_samples[index], landmarks=True).load_face() for index in (0, 4)]


@pytest.fixture(scope="module")
def same_shape_faces(faces):
    return [faces[0], Face(faces[1].image, faces[0].landmarks)]


@pytest.fixture
def build_morpher(registries):
    def build(name, **options):
        component = registries.get(Kind.MORPHER, name)
        return component.build(component.options(**options), Context())

    return build


@pytest.fixture
def morph_faces(build_morpher, faces):
    def morph(name, alpha=0.5, parents=faces, **options):
        return build_morpher(name, **options).morph(*parents, alpha, np.random.default_rng(0))

    return morph


@pytest.mark.parametrize("alpha", [0.3, 0.5])
def test_opencv_morpher_matches_the_per_triangle_reference(morph_faces, faces, alpha):
    points = [np.vstack([face.landmarks, border_points(len(face.image))]) for face in faces]
    expected, _ = compute_reference_morph(*(face.image for face in faces), *points, alpha)
    assert compute_mean_difference(morph_faces("opencv", alpha), expected) < 0.5


def test_facemorpher_matches_opencv_seamless_clone(morph_faces, faces):
    outlines = [add_forehead_points(face.landmarks) for face in faces]
    points = [np.vstack([outline, border_points(len(faces[0].image))[:4]]) for outline in outlines]
    assert len(points[0]) == 68 + 8 + 4
    blend, parent = compute_reference_morph(*(face.image for face in faces), *points, 0.5)
    expected = compute_reference_clone(blend, parent, sum(outlines) / 2)
    error = compute_mean_difference(morph_faces("facemorpher"), expected)
    assert error < min(2.5, compute_mean_difference(blend, expected) / 4)


@pytest.mark.parametrize("name", ["opencv", "facemorpher"])
def test_morph_returns_the_first_parent_at_alpha_zero(morph_faces, faces, name):
    assert compute_mean_difference(morph_faces(name, 0.0), faces[0].image) < 0.01


def test_facemorpher_feather_keeps_the_surroundings(morph_faces, same_shape_faces):
    morph = morph_faces("facemorpher", parents=same_shape_faces, surroundings="feather")
    parent = same_shape_faces[0].image
    assert np.array_equal(morph[LEFT_MARGIN], parent[LEFT_MARGIN])
    assert compute_mean_difference(morph[FACE_REGION], parent[FACE_REGION]) > 1


def test_facemorpher_keep_face_morphs_only_the_surroundings(morph_faces, same_shape_faces):
    morph = morph_faces("facemorpher", parents=same_shape_faces, surroundings="feather", keep="face")
    blend = morph_faces("facemorpher", parents=same_shape_faces, surroundings="blend")
    assert np.array_equal(morph[LEFT_MARGIN], blend[LEFT_MARGIN])
    expected = compute_sharpness(same_shape_faces[0].image[FACE_REGION])
    assert compute_sharpness(morph[FACE_REGION]) == pytest.approx(expected, rel=0.1)


def test_morph_keep_texture_restores_the_sharpness_of_the_parents(morph_faces, faces):
    expected = np.mean([compute_sharpness(face.image[FACE_REGION]) for face in faces])
    baseline, restored = (
        compute_sharpness(morph_faces("opencv", keep_texture=probability)[FACE_REGION])
        for probability in (0, 1)
    )
    assert abs(restored - expected) < abs(baseline - expected)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("opencv", {}, 0.4),
        ("opencv", {"interpolation": "bicubic"}, 0.4),
        ("opencv", {"keep_texture": 1}, 0.8),
        ("facemorpher", {"surroundings": "blend"}, 0.4),
        ("facemorpher", {"surroundings": "poisson"}, 0.8),
        ("facemorpher", {"surroundings": "poisson", "vary_outline": True}, 0.8),
        ("facemorpher", {"surroundings": "feather", "vary_outline": True}, 0.4),
        ("facemorpher", {"surroundings": "feather", "keep": "face"}, 0.4),
    ],
)
def test_batched_morpher_matches_morph(build_morpher, faces, name, options, tolerance):
    morpher, (first, second) = build_morpher(name, **options), faces
    rng = np.random.default_rng(0)
    parameters = morpher.sample_parameters(first.landmarks, second.landmarks, len(first.image), 0.4, rng)
    actual = apply_on_host(morpher, parameters, first.image, second.image)
    expected = morpher.morph(first, second, 0.4, np.random.default_rng(0))
    assert compute_mean_difference(actual, expected) < tolerance
    assert compute_mean_difference(first.image, expected) > 5 * tolerance


def test_morpher_is_not_batched_with_lanczos(build_morpher):
    assert not build_morpher("opencv", interpolation="lanczos").batched


def test_retouched_morpher_equals_facemorpher_without_retouching(morph_faces):
    options = {"surroundings": "blend", "interpolation": "bicubic"}
    actual = morph_faces("retouched", refine_alignment=0, keep_features=0, **options)
    assert compute_mean_difference(actual, morph_faces("facemorpher", **options)) < 0.4


def test_retouched_morpher_refine_alignment_removes_ghosting(morph_faces, faces):
    face = faces[0]
    parents = [face, Face(np.roll(face.image, 3, axis=1), face.landmarks)]  # its landmarks are 3 px off
    options = {"parents": parents, "surroundings": "blend", "keep_features": 0}
    baseline, refined = (
        compute_mean_difference(morph_faces("retouched", refine_alignment=probability, **options), face.image)
        for probability in (0, 1)
    )
    assert refined < baseline / 2


def test_retouched_morpher_keep_features_takes_the_eyes_from_one_parent(morph_faces, faces):
    face = faces[0]
    parents = [face, Face(np.full_like(face.image, 128), face.landmarks)]
    x, y = face.landmarks[36:42].mean(axis=0).astype(int)
    eye_region = np.s_[y - 5 : y + 5, x - 10 : x + 10]
    options = {"parents": parents, "surroundings": "blend", "refine_alignment": 0}
    blended, retouched = (
        morph_faces("retouched", keep_features=probability, **options) for probability in (0, 1)
    )
    blended_contrast, retouched_contrast = (
        compute_sharpness(image[eye_region]) / compute_sharpness(face.image[eye_region])
        for image in (blended, retouched)
    )
    assert blended_contrast == pytest.approx(0.5, abs=0.05)
    assert abs(retouched_contrast - 0.5) > 0.4
    assert np.array_equal(retouched[LEFT_MARGIN], blended[LEFT_MARGIN])
