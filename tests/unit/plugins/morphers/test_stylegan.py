import pickle
import shutil
import sys
import types

import attrs
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kornia.geometry.transform import resize
from safetensors.numpy import load_file

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.interfaces import BulkMorpher, Face, MorphRequest, PooledMorpher
from grl_plugins.morphers.stylegan import StyleGanOptions
from grl_plugins.morphers.stylegan.alignment import compute_ffhq_corners, warp_from_ffhq, warp_to_ffhq
from grl_plugins.morphers.stylegan.generator import Generator, load_generator
from grl_plugins.morphers.stylegan.nvidia_pickle import read_generator
from grl_plugins.morphers.stylegan.perceptual import PerceptualFeatures
from grl_plugins.morphers.stylegan.projection import Projector
from tests.support.random_stylegan import write_random_stylegan
from tests.support.reference_stylegan import ReferenceGenerator
from tests.support.stylegan_faces import (
    FRAME_SIZE,
    MINIMAL_OPTIONS,
    build_morpher,
    compute_difference,
    generate_face,
)

quick_settings = settings(max_examples=15, deadline=None, derandomize=True, database=None)
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def generator_path(shared_directory):
    return shared_directory / "reference/stylegan2_tiny.pkl"


@pytest.fixture(scope="module")
def reference(shared_directory):
    arrays = np.load(shared_directory / "reference/stylegan2.npz")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


@pytest.fixture
def context(generator_path, tmp_path):
    """Has a randomly initialised perceptual network, which needs no download."""
    shutil.copyfile(generator_path, tmp_path / "ffhq.pkl")
    return Context(cache=tmp_path / "cache", weights=tmp_path, pretrained=False)


def list_latent_files(context):
    return sorted(context.cache.rglob("*.safetensors"))


def compute_relative_error(actual, expected):
    return (actual.cpu() - expected).abs().max() / expected.abs().max()


def test_generator_matches_official_outputs(generator_path, reference):
    generator = load_generator(generator_path)  # the source text in this file would exit the process
    assert compute_relative_error(generator.map_latents(reference["z"]), reference["w"]) < 1e-4
    assert compute_relative_error(generator(reference["w_plus"]), reference["image"]) < 1e-4


@pytest.mark.parametrize("conv_clamp", [None, 1.5])
def test_generator_matches_reference_images_and_gradients(tmp_path, conv_clamp):
    path = write_random_stylegan(tmp_path, size=32, max_channels=8, conv_clamp=conv_clamp) / "ffhq.pkl"
    generators = load_generator(path), ReferenceGenerator(path, "cpu")
    shape = (3, *generators[0].latent_shape)
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    images = [generator(latents) for generator in generators]
    gradients = [torch.autograd.grad(batch.square().sum(), latents)[0] for batch in images]
    assert compute_relative_error(*images) < 1e-4
    assert compute_relative_error(*gradients) < 1e-4


@pytest.mark.parametrize("input_size", [24, 50, 128])
def test_perceptual_features_resize_as_kornia_does(input_size):
    features = PerceptualFeatures("test_resnet", 32, Context(pretrained=False))
    images = torch.rand(2, 3, input_size, input_size, generator=torch.Generator().manual_seed(0))
    expected = features(resize(images, (32, 32), antialias=True))
    torch.testing.assert_close(features(images), expected, atol=1e-4, rtol=0)


class PickledCall:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("is_inside_tensor", [False, True])
def test_load_generator_rejects_code_without_running_it(tmp_path, is_inside_tensor):
    payload = PickledCall(open, str(tmp_path / "ran"), "w")
    if is_inside_tensor:
        payload = PickledCall(torch.storage._load_from_bytes, pickle.dumps(payload, protocol=2))
    (tmp_path / "ffhq.pkl").write_bytes(pickle.dumps({"G_ema": payload}))
    with pytest.raises(GrlError, match="open"):
        load_generator(tmp_path / "ffhq.pkl")
    assert not (tmp_path / "ran").exists()


def test_read_generator_accepts_all_types_in_published_files(tmp_path, monkeypatch):
    easy_dict = type("EasyDict", (dict,), {"__module__": "dnnlib.util"})
    for name in ("dnnlib", "dnnlib.util"):
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(EasyDict=easy_dict))
    module = torch.nn.Sequential(torch.nn.Linear(2, 3))
    module.settings = easy_dict(gain=np.float64(0.25))
    data = pickle.dumps({"D": torch.nn.Identity(), "G_ema": module}, protocol=3)
    (tmp_path / "old.pkl").write_bytes(data.replace(b"numpy._core", b"numpy.core"))
    state = read_generator(tmp_path / "old.pkl")
    assert state["settings"] == {"gain": 0.25}
    assert torch.equal(state["0"]["weight"], module[0].weight)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "cannot be read"),
        (b"<html>Not found</html>", "cannot be read"),
        (pickle.dumps([1]), "no generator"),
        (pickle.dumps({"G_ema": torch.nn.Identity()}), "has no 'c_dim'"),
    ],
    ids=["empty", "web page", "other data", "other network"],
)
def test_load_generator_rejects_other_files(tmp_path, data, cause):
    (tmp_path / "ffhq.pkl").write_bytes(data)
    with pytest.raises(GrlError, match=cause):
        load_generator(tmp_path / "ffhq.pkl")


def test_generator_names_unsupported_architecture(generator_path):
    state = read_generator(generator_path)
    state["synthesis"]["b8"].state["architecture"] = "resnet"
    with pytest.raises(ValueError, match="resnet"):
        Generator(state)


def test_projector_reconstructs_generated_image(context, generator_path, reference):
    generator = load_generator(generator_path)
    target, projector = generator(reference["w"][:1]), Projector(generator, MINIMAL_OPTIONS, context)
    initial_error, final_error = (
        (generator(projector(target, steps)) - target).square().mean() for steps in (0, 120)
    )
    assert final_error < 0.005 * target.var()
    assert final_error < initial_error / 30


def test_projector_is_independent_of_batch(context, generator_path, reference):
    projector = Projector(load_generator(generator_path), MINIMAL_OPTIONS, context)
    batched, single = projector(reference["image"], 3), projector(reference["image"][1:], 3)
    assert compute_relative_error(batched[1:], single) < 1e-2


def test_compute_ffhq_corners_matches_ffhq_definition():
    # Eyes 24 px apart at (48, 38.4), mouth 26.4 px below: a size of 96 px, centred 2.64 px under the eyes.
    expected = np.array([[-48, -48], [48, -48], [48, 48], [-48, 48]]) + np.array([48, 41.04])
    np.testing.assert_allclose(compute_ffhq_corners(generate_face(0).landmarks), expected, atol=1e-3)


@quick_settings
@given(st.integers(0, 1000), st.floats(-20, 20), st.floats(0.15, 0.35))
def test_warp_from_ffhq_inverts_warp_to_ffhq(seed, angle, eye_distance):
    original = generate_face(seed, angle, eye_distance)
    restored = warp_from_ffhq(warp_to_ffhq(original, 128), original.landmarks, original.image)
    assert compute_difference(restored, original.image).mean() < 0.7


def test_warp_from_ffhq_blends_into_background():
    generated = np.full((64, 64, 3), 100, np.uint8)
    photo = np.full((FRAME_SIZE, FRAME_SIZE, 3), 160, np.uint8)
    landmarks = generate_face(0, eye_distance=0.15).landmarks
    column = warp_from_ffhq(generated, landmarks, photo)[:, 48, 0].astype(int)
    assert (column[0], column[40], column[-1]) == (160, 100, 160)
    assert np.abs(np.diff(column)).max() < 25


def test_warp_to_ffhq_does_not_blur_frame_border():
    noisy_face = Face(
        np.random.default_rng(0).integers(0, 256, (FRAME_SIZE, FRAME_SIZE, 3), np.uint8),
        generate_face(0).landmarks,
    )
    restored = warp_from_ffhq(warp_to_ffhq(noisy_face, 256), noisy_face.landmarks, noisy_face.image)
    assert restored[:3].std() > 0.9 * restored[40:50].std()


def test_morph_interpolates_latents_and_landmarks(context, generator_path):
    morpher, first, second = build_morpher(context), generate_face(0, -8), generate_face(1, 8, 0.3)
    assert isinstance(morpher, PooledMorpher)
    morpher.project([first], lambda _: None)
    (first_path,) = list_latent_files(context)
    result = morpher.morph(first, second, 0.25, RNG)  # projects the second face on demand
    (second_path,) = set(list_latent_files(context)) - {first_path}

    latent = torch.from_numpy(
        0.75 * load_file(first_path)["latent"] + 0.25 * load_file(second_path)["latent"]
    )
    image = (load_generator(generator_path)(latent[None])[0].permute(1, 2, 0).numpy() + 1) * 127.5
    landmarks = 0.75 * first.landmarks + 0.25 * second.landmarks
    expected = warp_from_ffhq(image.round().clip(0, 255).astype(np.uint8), landmarks, first.image)
    assert (result.shape, result.dtype) == (first.image.shape, np.uint8)
    assert compute_difference(result, expected).max() <= 1


def test_morph_many_matches_morph_and_synthesises_in_batches(context, monkeypatch):
    morpher, faces = build_morpher(context), [generate_face(seed, angle=4 * seed) for seed in range(3)]
    requests = [MorphRequest(faces[index - 1], faces[index], 0.2 + 0.3 * index, RNG) for index in range(3)]
    expected = [morpher.morph(*request) for request in requests]
    batch_sizes, forward = [], Generator.forward

    def record_batch_size(generator, latents):
        batch_sizes.append(len(latents))
        return forward(generator, latents)

    monkeypatch.setattr(Generator, "forward", record_batch_size)
    assert isinstance(morpher, BulkMorpher)
    assert compute_difference(np.stack(morpher.morph_many(requests)), np.stack(expected)).max() <= 1
    assert batch_sizes == [2, 1]
    assert morpher.morph_many([]) == []


def test_latent_cache_files_are_private(context):
    build_morpher(context).project([generate_face(0)], lambda _: None)
    assert [path.stat().st_mode & 0o777 for path in list_latent_files(context)] == [0o600]


def test_project_resumes_and_replaces_corrupt_latents(context):
    faces = [generate_face(seed) for seed in (0, 1, 2, 3, 4, 0)]

    def raise_after_first_batch(_count):
        if list_latent_files(context):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_morpher(context).project(faces, raise_after_first_batch)
    intact_path, corrupt_path = list_latent_files(context)
    original_bytes, intact_inode = corrupt_path.read_bytes(), intact_path.stat().st_ino
    corrupt_path.write_bytes(original_bytes[:200])

    resumed, counts = build_morpher(context), []
    assert resumed.estimate_seconds(faces) > 0
    resumed.project(faces, counts.append)
    assert counts == [2, 2, 2]
    assert (len(list_latent_files(context)), intact_path.stat().st_ino) == (5, intact_inode)
    assert len(corrupt_path.read_bytes()) == len(original_bytes)
    assert resumed.estimate_seconds(faces) == 0


def test_latent_cache_is_keyed_by_face_weights_and_options(context):
    def count_files_after_projection(face, **overrides):
        build_morpher(context, **overrides).project([face], lambda _: None)
        return len(list_latent_files(context))

    assert count_files_after_projection(generate_face(0)) == 1
    assert count_files_after_projection(generate_face(0), batch_size=7) == 1
    assert count_files_after_projection(generate_face(0), steps=1) == 2
    assert count_files_after_projection(generate_face(0, angle=5)) == 3
    with (context.weights / "ffhq.pkl").open("ab") as file:
        file.write(b"\0")
    assert count_files_after_projection(generate_face(0)) == 4


def test_morph_ignores_caller_modes_and_preserves_random_state(context, tmp_path):
    state = torch.get_rng_state()
    expected = build_morpher(context).morph(generate_face(0), generate_face(1), 0.5, RNG)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        actual = build_morpher(attrs.evolve(context, personal_cache=tmp_path / "other")).morph(
            generate_face(0), generate_face(1), 0.5, RNG
        )
    assert np.array_equal(actual, expected)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18.a1_in1k", "hf_hub:someone/net", "local-dir:net", ""])
def test_options_reject_perceptual_model_outside_timm_registry(name):
    with pytest.raises(ValueError, match="plain timm model name"):
        StyleGanOptions(perceptual_model=name)


@pytest.mark.parametrize(
    ("second", "overrides", "cause"),
    [
        (generate_face(1), {"perceptual_model": "resnet19"}, "no model 'resnet19'"),
        (generate_face(1), {"perceptual_model": "vit_tiny_patch16_224"}, "perceptual_size"),
        (generate_face(1), {"learning_rate": 1e30}, "diverged"),
        (Face(generate_face(1).image[:64, :64], generate_face(1).landmarks), {}, "one size"),
        (Face(generate_face(1).image, np.full((68, 2), np.nan)), {}, "finite landmarks"),
        (Face(generate_face(1).image, np.zeros((68, 2))), {}, "coincide"),
    ],
)
def test_morph_rejects_invalid_input_without_caching(context, second, overrides, cause):
    with pytest.raises(GrlError, match=cause):
        build_morpher(context, **overrides).morph(generate_face(0), second, 0.5, RNG)
    assert not list_latent_files(context)
