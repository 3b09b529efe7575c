import numpy as np
import pytest
from safetensors.torch import save_file

from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, GrlError, Kind
from grl_framework.plugin.contracts import check_component
from grl_framework.plugin.geometry import resize_image
from grl_framework.plugin.interfaces import Face, MorphRequest
from grl_plugins.morphers.landmark.autoencoder_morpher import WEIGHTS
from tests.support.autoencoder_weights import write_random_autoencoder
from tests.support.images import compute_mean_difference, generate_textured_image

LANDMARKS = np.random.default_rng(0).uniform(16, 48, (68, 2))


@pytest.fixture
def component(registries):
    return registries.get(Kind.MORPHER, "autoencoder")


@pytest.fixture
def context(tmp_path):
    return Context(weights=write_random_autoencoder(tmp_path))


def test_autoencoder_morpher_passes_the_contract_checks(component, context):
    check_component(component, component.options(size=32), context)


def test_autoencoder_morpher_morph_many_matches_morph(component, context):
    morpher = component.build(component.options(size=32), context)
    faces = [Face(generate_textured_image(64, seed), LANDMARKS) for seed in range(3)]

    def build_requests():
        return [MorphRequest(faces[0], face, 0.5, np.random.default_rng(0)) for face in faces[1:]]

    actual = morpher.morph_many(build_requests())
    for image, request in zip(actual, build_requests(), strict=True):
        assert compute_mean_difference(image, morpher.morph(*request)) < 0.01
    assert compute_mean_difference(*actual) > 0.5


@pytest.mark.parametrize(
    "corrupt_file", [lambda path: path.write_text("?"), lambda path: save_file({}, path)]
)
def test_autoencoder_morpher_load_weights_rejects_corrupt_file(component, context, corrupt_file):
    corrupt_file(context.weights / WEIGHTS.name)
    with pytest.raises(GrlError, match="is not the file published"):
        component.build(component.options(), context).load_weights()


@pytest.mark.slow
@pytest.mark.network
def test_autoencoder_morpher_reconstructs_a_portrait_with_the_published_weights(component, shared_directory):
    path = min((shared_directory / "faces/FRLL-Morphs/facelab_london/raw/neutral").glob("*.jpg"))
    face = Face(resize_image(decode_photo(path), 128), LANDMARKS)
    morpher = component.build(component.options(size=128, surroundings="blend"), Context(offline=False))
    error = compute_mean_difference(morpher.morph(face, face, 0.5, np.random.default_rng(0)), face.image)
    assert 0.5 < error < face.image.std() / 5
