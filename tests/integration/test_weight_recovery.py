"""A torch network is restored from its float32 or int8 ONNX graph."""

import numpy as np
import onnx
import pytest
import torch

from grl_framework import GrlError
from grl_framework.model.export import export_graph
from grl_framework.model.graph_weights import read_constants
from grl_framework.model.network import InferenceNetwork
from grl_framework.model.quantisation import quantise_graph
from grl_framework.model.texture import TextureExpert
from grl_framework.model.weight_recovery import load_graph_weights
from grl_framework.plugin import Context, Kind
from grl_framework.recipe.schema import TextureConfig

pytestmark = pytest.mark.slow

# Backbone name, timm model and input size. The ConvNeXt has a texture expert and averages mirror images.
ARCHITECTURES = {
    "convnext": ("convnext", "test_convnext", 64),
    "vit": ("timm", "test_vit", 160),
    "resnet": ("timm", "test_resnet", 64),
}


def build_network(registries, architecture, seed, **options):
    """Every vector is random, so that no layer scale, bias or batch statistic is the identity."""
    name, model, _ = ARCHITECTURES[architecture]
    torch.manual_seed(seed)
    component, context = registries.get(Kind.BACKBONE, name), Context(pretrained=False)
    backbone = component.build(component.options(model=model, **options), context)
    has_expert = architecture == "convnext"
    expert = TextureExpert(TextureConfig(size=28, blocks=1), context) if has_expert else None
    network = InferenceNetwork(backbone, has_expert, expert).eval()
    for tensor in network.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.3, 1)
    return network


@pytest.fixture(scope="module")
def export_network(registries):
    exports = {}

    def export(architecture):
        if architecture not in exports:
            network = build_network(registries, architecture, seed=0)
            graph = export_graph(network, ARCHITECTURES[architecture][2])
            exports[architecture] = network, {"float32": graph, "int8": quantise_graph(graph)}
        return exports[architecture]

    return export


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0), ("int8", 0.02)])
def test_load_graph_weights_restores_every_tensor(
    registries, export_network, architecture, precision, tolerance
):
    original, graphs = export_network(architecture)
    restored, size = build_network(registries, architecture, seed=1), ARCHITECTURES[architecture][2]
    load_graph_weights(restored, graphs[precision], size)
    for (name, expected), actual in zip(
        original.state_dict().items(), restored.state_dict().values(), strict=True
    ):
        assert (actual - expected).float().norm() <= tolerance * expected.float().norm(), name
    faces = torch.rand(4, 3, size, size)
    with torch.no_grad():
        torch.testing.assert_close(restored(faces), original(faces), atol=2 * tolerance, rtol=tolerance)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_quantise_graph_stores_only_vectors_for_recovery(export_network, architecture):
    graph = onnx.load_from_string(export_network(architecture)[1]["int8"]).graph
    body = onnx.helper.get_node_attr_value(graph.node[0], "body")
    input_names = {name for node in body.node for name in node.input}
    unused = {name: value for name, value in read_constants(body).items() if name not in input_names}
    assert [name for name, value in unused.items() if np.squeeze(value).ndim > 1] == []


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_load_graph_weights_rejects_another_architecture(registries, export_network, precision):
    network = build_network(registries, "convnext", seed=1, dropped_blocks=1)
    with pytest.raises(GrlError, match="another architecture"):
        load_graph_weights(network, export_network("convnext")[1][precision], 64)


def test_load_graph_weights_rejects_a_graph_that_lacks_a_used_tensor(registries, export_network):
    model = onnx.load_from_string(export_network("resnet")[1]["float32"])
    next(tensor for tensor in model.graph.initializer if tensor.name.endswith("fc.bias")).name = "folded"
    with pytest.raises(GrlError, match=r"lacks 1 tensors .* backbone\.model\.fc\.bias"):
        load_graph_weights(build_network(registries, "resnet", seed=1), model.SerializeToString(), 64)
