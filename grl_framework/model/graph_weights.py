"""Maps a network's state dict to the constants of its ONNX graph, and reads it back from them.

A float32 graph has each tensor as an initializer under its state-dict name. Constant folding reshapes,
transposes, renames and rescales them, so an int8 graph has a JSON index in its body's `doc_string`:
`{state-dict name: [constant name, is transposed]}`.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

GraphConstants = dict[str, NDArray[Any]]

# Suffixes of a constant's name: its int8 values and their scales, or its float16 values.
LEVELS_SUFFIX, SCALES_SUFFIX, HALF_SUFFIX = "/levels", "/steps", "/half"
# Suffixes of a state-dict name: the per-row factors that undo a fused scale, or a separately stored copy.
_FACTORS_SUFFIX, _COPY_SUFFIX = "/factors", "/copy"
_STATE_PREFIXES = ("backbone.", "texture_expert.")


def read_graph_weights(graph: bytes) -> GraphConstants:
    """Return the state-dict tensors that `graph` holds, dequantised, with their elements in C order.

    The shapes of an int8 graph's tensors are unspecified. An int8 graph without an index gives no tensors.
    """
    outer_graph = onnx.load_from_string(graph).graph
    if outer_graph.node[0].op_type != "Scan":
        return select_state_tensors(read_constants(outer_graph))
    body = onnx.helper.get_node_attr_value(outer_graph.node[0], "body")
    constants, weights = read_constants(body), {}
    for name, (constant_name, is_transposed) in json.loads(body.doc_string or "{}").items():
        value = _dequantise_constant(constants, constant_name)
        value = value.T if is_transposed else value
        if (factors := constants.get(name + _FACTORS_SUFFIX)) is not None:
            value = value.reshape(len(factors), -1) * factors[:, None]
        weights[name] = value
    return weights


def read_constants(graph: onnx.GraphProto) -> GraphConstants:
    """Return the initializers of `graph` by name."""
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def select_state_tensors(constants: GraphConstants) -> GraphConstants:
    """Return the constants of an unoptimised graph that are tensors of the network's state dict."""
    return {name: value for name, value in constants.items() if name.startswith(_STATE_PREFIXES)}


def index_weights(weights: GraphConstants, constants: GraphConstants) -> tuple[str, GraphConstants]:
    """Locate each of `weights` among the folded float `constants`, by value.

    Returns the JSON index, and the additional constants that it needs: the factors of weights that were
    fused with a per-channel scale, and copies of tensors that folding consumed, such as that scale.
    """
    index: dict[str, tuple[str, bool]] = {}
    additional: GraphConstants = {}
    for name, weight in weights.items():
        layouts = dict(_iterate_layouts(weight, constants))
        if location := next((key for key, rows in layouts.items() if _is_equal(rows, weight)), None):
            index[name] = location
            continue
        for location, rows in layouts.items():
            if (factors := _fit_row_factors(rows, weight)) is not None:
                index[name], additional[name + _FACTORS_SUFFIX] = location, factors
                break
        else:
            index[name], additional[name + _COPY_SUFFIX] = (name + _COPY_SUFFIX, False), weight
    return json.dumps(index, separators=(",", ":")), additional


def _iterate_layouts(
    weight: NDArray[Any], constants: Mapping[str, NDArray[Any]]
) -> Iterator[tuple[tuple[str, bool], NDArray[Any]]]:
    """Yield ((constant name, is transposed), view) for each constant that can have the rows of `weight`."""
    row_count = len(weight) if weight.ndim > 1 else 1
    for name, constant in constants.items():
        if (constant.size, constant.dtype) == (weight.size, weight.dtype):
            yield (name, False), constant.reshape(row_count, -1)
            if constant.ndim == 2 and constant.shape[1] == row_count:
                yield (name, True), constant.T


def _is_equal(rows: NDArray[Any], weight: NDArray[Any]) -> bool:
    expected = weight.reshape(rows.shape)
    return np.array_equal(rows[0], expected[0]) and np.array_equal(rows, expected)


def _fit_row_factors(rows: NDArray[Any], weight: NDArray[Any]) -> NDArray[Any] | None:
    """Return float32 `factors` with `rows * factors[:, None] == weight`, or None if there are none."""
    if min(rows.shape) < 2:
        return None
    for row_count in (1, len(rows)):  # the first row rejects most candidates cheaply
        actual, expected = rows[:row_count].astype(np.float64), weight.reshape(rows.shape)[:row_count]
        factors = (actual * expected).sum(axis=1) / np.maximum((actual**2).sum(axis=1), 1e-60)
        if not np.allclose(actual * factors[:, None], expected, rtol=1e-4, atol=1e-12):
            return None
    return np.asarray(factors, np.float32)


def _dequantise_constant(constants: GraphConstants, name: str) -> NDArray[Any]:
    if name in constants:
        return constants[name]
    if name + HALF_SUFFIX in constants:
        return constants[name + HALF_SUFFIX].astype(np.float32)
    return np.asarray(constants[name + LEVELS_SUFFIX] * constants[name + SCALES_SUFFIX])
