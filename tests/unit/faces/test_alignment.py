import hashlib

import cv2
import numpy as np
import pytest

from grl_framework import load_recipe
from grl_framework.faces.alignment import (
    compute_eye_distance,
    estimate_frame_transform,
    find_face,
    get_frame_points,
)
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, Label, Sample
from grl_framework.plugin.geometry import five_points, mirror, similarity, transform_points, warp
from tests.support.minimal_recipe import load_minimal_recipe


@pytest.fixture(scope="module")
def aligner(registries):
    return load_minimal_recipe().faces.aligner.build(registries, Context())


@pytest.fixture(scope="module")
def template_paths(shared_directory):
    return sorted((shared_directory / "faces").rglob("*.tem"))[::8]


def read_pupils(template_path):
    return np.loadtxt(template_path, skiprows=1, max_rows=2)


def test_frame_levels_annotated_pupils(aligner, template_paths, registries):
    faces = load_recipe("grl_open").faces
    cache, eye_distance = FaceCache(faces, registries, Context()), faces.eye_distance * faces.crop_size
    for template_path in template_paths:
        path = template_path.with_suffix(".jpg")
        frame_pupils = transform_points(
            read_pupils(template_path),
            estimate_frame_transform(find_face(decode_photo(path), aligner), faces),
        )
        assert np.abs(frame_pupils - get_frame_points(faces)[:2]).max() < 0.15 * eye_distance, path
        assert abs(frame_pupils[0, 1] - frame_pupils[1, 1]) < 0.06 * eye_distance, path
        landmarks = cache.prepare_face(Sample(path, Label.BONA_FIDE), landmarks=True).load_face().landmarks
        assert np.abs(five_points(landmarks)[:2] - frame_pupils).max() < 0.08 * eye_distance, path


@pytest.mark.parametrize("angle", [-40, 20, 90, 180])
def test_find_face_is_rotation_invariant(aligner, template_paths, angle):
    image = decode_photo(template_paths[0].with_suffix(".jpg"))
    rotation = cv2.getRotationMatrix2D((675, 675), angle, 1)
    rotated = cv2.warpAffine(image, rotation, (1350, 1350), borderMode=cv2.BORDER_REPLICATE)
    assert (
        np.abs(find_face(rotated, aligner) - transform_points(find_face(image, aligner), rotation)).max() < 8
    )


def test_find_face_corrects_inverted_photo(aligner, template_paths):
    for template_path in template_paths[::4]:
        image = decode_photo(template_path.with_suffix(".jpg"))
        points = np.array(image.shape[1::-1]) - 1 - find_face(image[::-1, ::-1].copy(), aligner)
        upright = find_face(image, aligner)
        # Points of an inverted detection are a full eye distance off.
        assert np.abs(points - upright).max() < 0.15 * compute_eye_distance(upright), template_path


@pytest.mark.parametrize("canvas_size", [300, 1000, 3000])
def test_find_face_detects_small_face_on_large_canvas(aligner, template_paths, canvas_size):
    template_path = template_paths[1]
    scale = 23 / np.linalg.norm(np.subtract(*read_pupils(template_path)))
    small_image = cv2.resize(
        decode_photo(template_path.with_suffix(".jpg")),
        None,
        fx=scale,
        fy=scale,
        interpolation=cv2.INTER_AREA,
    )
    image = np.full((canvas_size, canvas_size, 3), 220, np.uint8)
    image[40 : 40 + len(small_image), 60 : 60 + small_image.shape[1]] = small_image
    assert np.abs(find_face(image, aligner)[:2] - (read_pupils(template_path) * scale + (60, 40))).max() < 3


@pytest.mark.parametrize("scale", [0.13, 0.5, 1, 2.3])
def test_warp_agrees_with_transform_points(scale):
    image = cv2.GaussianBlur(
        cv2.circle(np.zeros((700, 900, 3), np.uint8), (431, 302), 12, (255,) * 3, -1), (0, 0), 5
    )
    matrix = cv2.getRotationMatrix2D((431, 302), 31, scale)
    matrix[:, 2] += np.array([60.3, 70.6]) - (431, 302)
    moments = cv2.moments(warp(image, matrix, 128)[..., 0])
    assert (moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]) == pytest.approx(
        (60.3, 70.6), abs=0.1
    )
    points = np.random.default_rng(0).random((5, 2)) * 100
    np.testing.assert_allclose(similarity(points, transform_points(points, matrix)), matrix, atol=1e-3)


def test_mirror_keeps_landmark_order(synthetic_samples, registries):
    face = (
        FaceCache(load_minimal_recipe().faces, registries, Context())
        .prepare_face(synthetic_samples[0], landmarks=True)
        .load_face()
    )
    assert np.abs(mirror(face).landmarks - face.landmarks).max() < 6
    np.testing.assert_allclose(mirror(mirror(face)).landmarks, face.landmarks, atol=1e-4)


def test_mtcnn_graphs_equal_release_0_2_0(registries):
    networks = load_minimal_recipe().faces.aligner.build(registries, Context()).networks()
    assert {name: hashlib.sha256(graph).hexdigest() for name, graph in networks.items()} == {
        "propose": "90392df9c3608bf6bad332905a91add192141c09210e452611d00b341ff817cf",
        "refine": "7e825fda5e5ecf4cdf15a729845eab1f10477de3def2facf2d8366a9336f84e7",
        "output": "a1486d32848c428822f3941ed1b2acb4c6173ede0514d8840bf24803b0f8d9c8",
    }
