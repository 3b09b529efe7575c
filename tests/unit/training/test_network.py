import pytest
import torch
from torch import nn
from torch.nn import functional

from grl_framework.plugin import Context
from grl_framework.training.network import GrlNetwork
from tests.support.minimal_recipe import load_minimal_recipe


@pytest.mark.parametrize("frozen_stages", [0, 1])
def test_grl_network_embeddings_and_gradients_match_unfused_alignment_modules(registries, frozen_stages):
    torch.manual_seed(0)
    backbone = load_minimal_recipe(f"backbone.frozen_stages={frozen_stages}").backbone.build(
        registries, Context()
    )
    network = GrlNetwork(backbone, 8, auxiliary_heads=False, embeddings=True)
    parameters = list(network.alignments.parameters())
    for parameter in parameters:
        nn.init.normal_(parameter, std=0.3)
    images = torch.rand(3, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    actual = torch.stack(network(images)[1])
    expected = torch.stack(
        [
            functional.gelu(convolution(norm(stage.contiguous()))).mean(dim=(2, 3))
            for (norm, convolution), stage in zip(network.alignments, backbone.eval()(images)[0], strict=True)
        ]
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(values.square().sum(), parameters) for values in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
