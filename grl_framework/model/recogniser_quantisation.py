"""Stores a recogniser's weights in 8 bits, to reduce the size of a detector's file."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from grl_framework.model.quantisation import quantise_weight
from grl_framework.plugin.interfaces import Pixels, Points
from grl_framework.plugin.networks import GraphRecogniser

# Smaller tensors stay in float32: they are in the first layers, whose errors are amplified the most.
_MIN_QUANTISED_ELEMENT_COUNT = 16_384
MAX_EMBEDDING_SHIFT = 0.05  # as a fraction of the median distance between two subjects


def quantise_recogniser(
    original: GraphRecogniser, frames: Sequence[Pixels], points: Points
) -> GraphRecogniser:
    """Return an 8-bit copy, or `original` if the mean embedding shift exceeds `MAX_EMBEDDING_SHIFT`.

    `frames` show different subjects, each with its five landmarks at `points`.
    """
    quantised = GraphRecogniser(quantise_graph_weights(original.graph), original.settings)
    expected = np.stack([original.embed(frame, points) for frame in frames])
    actual = np.stack([quantised.embed(frame, points) for frame in frames])
    impostor_distance = np.median(np.linalg.norm(np.diff(expected, axis=0), axis=1))
    mean_shift = np.linalg.norm(actual - expected, axis=1).mean()
    return quantised if mean_shift <= MAX_EMBEDDING_SHIFT * impostor_distance else original


def quantise_graph_weights(graph: bytes) -> bytes:
    """Return `graph` with large weights stored as int8. ONNX Runtime dequantises them once, when it loads."""
    model = onnx.load_from_string(graph)
    input_names = {graph_input.name for graph_input in model.graph.input}
    tensors, nodes = [], []
    for tensor in model.graph.initializer:
        weight, name = numpy_helper.to_array(tensor), tensor.name
        is_large_matrix = weight.ndim >= 2 and weight.size >= _MIN_QUANTISED_ELEMENT_COUNT
        if weight.dtype != np.float32 or not is_large_matrix or name in input_names:
            tensors.append(numpy_helper.from_array(weight, name))
            continue
        constants, dequantise_nodes = quantise_weight(name, weight)
        tensors += [numpy_helper.from_array(value, key) for key, value in constants.items()]
        nodes += dequantise_nodes
    quantised_graph = helper.make_graph(
        [*nodes, *model.graph.node], model.graph.name, model.graph.input, model.graph.output, tensors
    )
    model.graph.CopyFrom(quantised_graph)
    return bytes(model.SerializeToString())
