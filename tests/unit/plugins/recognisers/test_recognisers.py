import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from grl_framework.faces import recognition
from grl_framework.faces.alignment import find_face
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.faces.embedding_cache import EmbeddingCache
from grl_framework.faces.recognition import get_match_threshold, measure_threshold
from grl_framework.plugin import Context, GrlError, Kind, NoOptions
from grl_framework.plugin.contracts import check_component
from grl_framework.plugin.geometry import five_points
from tests.support.dlib_reference import DlibReference, find_dlib_models
from tests.support.minimal_recipe import load_minimal_recipe
from tests.support.onnx_networks import write_linear_network


@pytest.fixture(scope="module")
def context(isolated_cache):
    return Context(weights=find_dlib_models())


@pytest.fixture(scope="module")
def dlib(registries, context):
    return registries.get(Kind.RECOGNISER, "dlib").build(NoOptions(), context)


def test_dlib_recogniser_matches_reference(dlib, registries, shared_directory):
    reference, image = DlibReference(), decode_photo(shared_directory / "faces/congress/2015/A000014.jpg")
    points = find_face(image, load_minimal_recipe().faces.aligner.build(registries, Context()))
    expected = reference.embed(image, points)
    assert np.abs(dlib.embed_crop(reference.crop(image, points)) - expected).max() < 1e-5
    assert np.linalg.norm(dlib.embed(image, points) - expected) < 0.2


@pytest.mark.parametrize("byte_count", [0, 10**6])
def test_dlib_recogniser_reports_truncated_weights(registries, tmp_path, byte_count):
    name = "dlib_face_recognition_resnet_model_v1.dat"
    (tmp_path / name).write_bytes((find_dlib_models() / name).read_bytes()[:byte_count])
    with pytest.raises(GrlError, match="is damaged"):
        registries.get(Kind.RECOGNISER, "dlib").build(NoOptions(), Context(weights=tmp_path))


def test_onnx_recogniser_compares_by_cosine(registries, tmp_path):
    component = registries.get(Kind.RECOGNISER, "onnx")
    options = component.options(
        str(write_linear_network(tmp_path / "arc.onnx", np.eye(3), 112)), threshold=0.5
    )
    check_component(component, options)
    recogniser = component.build(options, Context())
    embedding = recogniser.embed_crop(np.full((112, 112, 3), (255, 0, 255), np.uint8))
    assert embedding == pytest.approx(np.array([1, -1, 1]) / 3**0.5, abs=1e-4)
    assert get_match_threshold(recogniser, 0.001) == pytest.approx(1)  # unit vectors at 60°
    with pytest.raises(GrlError, match="give it its `threshold`"):
        get_match_threshold(component.build(evolve(options, threshold=0), Context()))
    (tmp_path / "arc.onnx").write_text("no model")
    with pytest.raises(GrlError, match=r"arc\.onnx"):
        component.build(options, Context())


def test_embedding_cache_matches_recogniser_and_computes_once(
    dlib, registries, context, synthetic_samples, monkeypatch
):
    face_cache = FaceCache(
        evolve(load_minimal_recipe().faces, crop_size=320, eye_distance=0.33), registries, context
    )
    cache, photo = EmbeddingCache(dlib, face_cache), face_cache.prepare_face(synthetic_samples[0])
    expected = dlib.embed(
        decode_photo(synthetic_samples[0].path), five_points(np.load(synthetic_samples[0].landmarks))
    )
    cached_embeddings = cache.embed_face(photo), cache.embed_file(synthetic_samples[0])
    assert np.linalg.norm(cached_embeddings[0] - expected) < 0.08
    assert np.array_equal(cached_embeddings[1], expected)
    monkeypatch.setattr(dlib, "embed", None)
    assert np.array_equal(
        (cache.embed_face(photo), cache.embed_file(synthetic_samples[0])), cached_embeddings
    )


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([0.01, 0.1, 0.5]))
def test_measure_threshold_is_largest_within_rate(seed, rate):
    rng = np.random.default_rng(seed)
    embeddings, subject_ids = rng.normal(size=(40, 4)), rng.integers(0, 15, 40).astype(str)
    impostor_distances = np.linalg.norm(embeddings[:, None] - embeddings, axis=2)[
        subject_ids[:, None] < subject_ids
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recognition, "_MAX_DISTANCES_PER_BLOCK", 300)
        threshold = measure_threshold(embeddings, subject_ids, rate)
    assert (
        (impostor_distances < threshold - 1e-9).mean()
        <= rate
        < (impostor_distances < threshold + 1e-9).mean()
    )
