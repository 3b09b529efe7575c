"""The `stylegan` morpher on a CUDA device, with random weights."""

import numpy as np
import pytest
import torch

from grl_framework.plugin import Context
from grl_framework.plugin.interfaces import MorphRequest
from grl_plugins.morphers.stylegan.generator import load_generator
from grl_plugins.morphers.stylegan.projection import Projector
from tests.support.random_stylegan import write_random_stylegan
from tests.support.stylegan_faces import MINIMAL_OPTIONS, build_morpher, compute_difference, generate_face
from tests.support.synchronisation import forbid_synchronisation

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    return write_random_stylegan(tmp_path_factory.mktemp("weights"), size=64, max_channels=32)


def test_morph_many_matches_cpu(weights_directory, tmp_path):
    rng = np.random.default_rng(0)
    requests = [MorphRequest(generate_face(seed), generate_face(seed + 1), 0.4, rng) for seed in range(3)]
    actual, expected = (
        build_morpher(Context(device, tmp_path / device, weights_directory, pretrained=False)).morph_many(
            requests
        )
        for device in ("cuda", "cpu")
    )
    assert compute_difference(np.stack(actual), np.stack(expected)).mean() < 1


def test_projector_does_not_synchronise(weights_directory):
    generator = load_generator(weights_directory / "ffhq.pkl").cuda()
    projector = Projector(generator, MINIMAL_OPTIONS, Context("cuda", pretrained=False))
    targets = torch.rand(2, 3, 64, 64, device="cuda")
    projector(targets, 1)
    with forbid_synchronisation():
        latents = projector(targets, 2)
    assert latents.isfinite().all()
