"""Converts a float32 ONNX graph to one with int8 matrix products. It needs no calibration data."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from attrs import evolve
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from grl_framework.faces.duplicates import PhotoSet
from grl_framework.model.graph_weights import (
    HALF_SUFFIX,
    LEVELS_SUFFIX,
    SCALES_SUFFIX,
    GraphConstants,
    index_weights,
    read_constants,
    select_state_tensors,
)
from grl_framework.screening.artifact.contents import DetectorFile
from grl_framework.screening.artifact.onnx_model import (
    EVIDENCE_OUTPUT,
    FACES_INPUT,
    LOGITS_OUTPUT,
    add_evidence_output,
    keep_logits_output,
)

# Without VNNI, x86 adds the products of two adjacent inputs in 16 bits, which must hold 255 × the sum of
# their weights. Rounding adds at most 1 to that sum.
_MAX_WEIGHT_PAIR_SUM = 127
# Element counts below which a narrower type gains nothing.
_MIN_INT8_MATRIX_SIZE = 2048
_MIN_FLOAT16_SIZE = 16_384
_MIN_INT8_KERNEL_SIZE = 200_000
_SINGLE_FACE_PREFIX = "one_face/"
_WEIGHT_ZERO_POINT = "weight_zero_point"


def quantise_detector(file: DetectorFile) -> DetectorFile:
    """Return `file` with an int8 graph, and without the thresholds and error rates of the float32 one."""
    network = evolve(file.network, graph=quantise_graph(file.network.graph), precision="int8")
    card = evolve(file.provenance.card.drop_threshold_rates(), error_rates=(), pair_error_rates=())
    provenance = evolve(file.provenance, calibrated_on=PhotoSet(), card=card)
    stage = file.pair_stage and evolve(file.pair_stage, threshold=None, calibrated_on=PhotoSet())
    return evolve(file, network=network, threshold=None, provenance=provenance, pair_stage=stage)


def quantise_graph(graph: bytes) -> bytes:
    """Return the int8 form of a float32 detector graph, from which `read_graph_weights` reads the weights.

    Weights get one scale per output channel. Activations get one scale per face, computed at run time.
    """
    model = _fold_constants(add_evidence_output(graph))
    constants = read_constants(model.graph)
    nodes = [new_node for node in model.graph.node for new_node in _quantise_node(node, constants)]
    input_names = {name for node in nodes for name in node.input}
    stored_as_int8 = {name: value for name, value in constants.items() if name + LEVELS_SUFFIX in input_names}
    constants = {name: value for name, value in constants.items() if name in input_names}
    weights = select_state_tensors(read_constants(onnx.load_from_string(graph).graph))
    weight_index, index_constants = index_weights(weights, constants | stored_as_int8)
    nodes = [*_compress_constants(constants), *nodes]
    input_size = model.graph.input[0].type.tensor_type.shape.dim[2].dim_value
    batched_model = helper.make_model(
        _build_per_face_scan(nodes, constants | index_constants, weight_index, input_size),
        opset_imports=[opset for opset in model.opset_import if not opset.domain],
        ir_version=model.ir_version,
    )
    return keep_logits_output(batched_model.SerializeToString())


def quantise_weight(name: str, weight: NDArray[Any]) -> tuple[GraphConstants, list[NodeProto]]:
    """Return int8 constants with one scale per output channel, and the nodes that compute `name`."""
    scales = np.maximum(np.abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True), 1e-12) / 127
    return {name + LEVELS_SUFFIX: np.rint(weight / scales).astype(np.int8), name + SCALES_SUFFIX: scales}, [
        helper.make_node("Cast", [name + LEVELS_SUFFIX], [f"{name}/wide"], to=TensorProto.FLOAT),
        helper.make_node("Mul", [f"{name}/wide", name + SCALES_SUFFIX], [name]),
    ]


def _fold_constants(graph: bytes) -> onnx.ModelProto:
    """Fold constants for a batch size of 1. The basic optimisation level emits only standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_free_dimension_override_by_name("batch", 1)
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "folded.onnx"))
        onnxruntime.InferenceSession(
            graph, options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)


def _quantise_node(node: NodeProto, constants: GraphConstants) -> Iterator[NodeProto]:
    """Yield the nodes that replace `node`, and add the constants that they use to `constants`."""
    node.ClearField("name")
    weight = constants.get(node.input[1]) if node.op_type in ("Conv", "MatMul") else None
    if weight is None or weight.size < _MIN_INT8_MATRIX_SIZE:
        yield node
    elif node.op_type == "MatMul" and weight.ndim == 2:
        yield from _build_integer_matmul(node.input[0], node.input[1], node.output[0], constants)
    elif node.op_type == "Conv" and weight.shape[2:] == (1, 1) and _has_default_attributes(node):
        # ONNX Runtime cancels adjacent transposes when it loads the graph.
        prefix, matrix_name = node.output[0], f"{node.input[1]}/T"
        source, product, biased = f"{prefix}/source", f"{prefix}/product", f"{prefix}/biased"
        constants[matrix_name] = weight[:, :, 0, 0].T
        yield helper.make_node("Transpose", node.input[:1], [source], perm=[0, 2, 3, 1])
        yield from _build_integer_matmul(source, matrix_name, product, constants)
        yield helper.make_node("Add" if node.input[2:] else "Identity", [product, *node.input[2:]], [biased])
        yield helper.make_node("Transpose", [biased], node.output, perm=[0, 3, 1, 2])
    else:
        yield node


def _has_default_attributes(convolution: NodeProto) -> bool:
    actual = {attribute.name: helper.get_attribute_value(attribute) for attribute in convolution.attribute}
    defaults = {"group": 1, "strides": [1, 1], "pads": [0, 0, 0, 0]}
    return all(actual.get(name, value) == value for name, value in defaults.items())


def _build_integer_matmul(
    input_name: str, matrix_name: str, output_name: str, constants: GraphConstants
) -> Iterator[NodeProto]:
    """Yield the node pattern that ONNX Runtime fuses into one DynamicQuantizeMatMul kernel."""
    weight_levels, weight_scales = matrix_name + LEVELS_SUFFIX, matrix_name + SCALES_SUFFIX
    constants[weight_levels], constants[weight_scales] = _quantise_matrix(constants[matrix_name])
    constants[_WEIGHT_ZERO_POINT] = np.zeros((), np.int8)
    levels, scale, zero_point = f"{output_name}/uint8", f"{output_name}/scale", f"{output_name}/zero"
    sums, float_sums, scales = f"{output_name}/int32", f"{output_name}/float", f"{output_name}/scales"
    yield helper.make_node("DynamicQuantizeLinear", [input_name], [levels, scale, zero_point])
    yield helper.make_node("MatMulInteger", [levels, weight_levels, zero_point, _WEIGHT_ZERO_POINT], [sums])
    yield helper.make_node("Cast", [sums], [float_sums], to=TensorProto.FLOAT)
    yield helper.make_node("Mul", [scale, weight_scales], [scales])
    yield helper.make_node("Mul", [float_sums, scales], [output_name])


def _quantise_matrix(matrix: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return int8 levels (inputs, outputs) and float32 scales (outputs,)."""
    row_pairs = np.pad(matrix, ((0, len(matrix) % 2), (0, 0))).reshape(-1, 2, matrix.shape[1])
    max_magnitudes = np.maximum(np.abs(row_pairs.sum(axis=1)).max(axis=0), np.abs(matrix).max(axis=0))
    scales = np.maximum(max_magnitudes, 1e-12) / _MAX_WEIGHT_PAIR_SUM
    return np.rint(matrix / scales).astype(np.int8), scales.astype(np.float32)


def _compress_constants(constants: GraphConstants) -> Iterator[NodeProto]:
    """Narrow large float32 `constants` in place, and yield the nodes that widen them at load time."""
    for name, value in list(constants.items()):
        if value.dtype != np.float32:
            continue
        if value.ndim == 4 and value.size >= _MIN_INT8_KERNEL_SIZE:
            int8_constants, dequantise_nodes = quantise_weight(name, constants.pop(name))
            constants |= int8_constants
            yield from dequantise_nodes
        elif value.size >= _MIN_FLOAT16_SIZE and np.abs(value).max() < 6e4:
            constants[name + HALF_SUFFIX] = constants.pop(name).astype(np.float16)
            yield helper.make_node("Cast", [name + HALF_SUFFIX], [name], to=TensorProto.FLOAT)


def _build_per_face_scan(
    nodes: list[NodeProto], constants: GraphConstants, weight_index: str, input_size: int
) -> onnx.GraphProto:
    """Wrap `nodes` in a loop over the batch, so that no face's activation scales depend on another face."""

    def declare_tensor(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape or None)

    output_names, axis_name = (LOGITS_OUTPUT, EVIDENCE_OUTPUT), "batch_axis"
    renamed = {name: f"{name}/batch_of_one" for name in (FACES_INPUT, *output_names)}
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    body = helper.make_graph(
        [
            helper.make_node(
                "Unsqueeze", [_SINGLE_FACE_PREFIX + FACES_INPUT, axis_name], [renamed[FACES_INPUT]]
            ),
            *nodes,
            *(
                helper.make_node("Squeeze", [renamed[name], axis_name], [_SINGLE_FACE_PREFIX + name])
                for name in output_names
            ),
        ],
        "one_face",
        [declare_tensor(_SINGLE_FACE_PREFIX + FACES_INPUT, 3, input_size, input_size)],
        [
            declare_tensor(_SINGLE_FACE_PREFIX + LOGITS_OUTPUT, 2),
            declare_tensor(_SINGLE_FACE_PREFIX + EVIDENCE_OUTPUT),
        ],
        [
            numpy_helper.from_array(value, name)
            for name, value in {**constants, axis_name: np.array([0])}.items()
        ],
        doc_string=weight_index,
    )
    return helper.make_graph(
        [helper.make_node("Scan", [FACES_INPUT], output_names, body=body, num_scan_inputs=1)],
        "grl",
        [declare_tensor(FACES_INPUT, "batch", 3, input_size, input_size)],
        [declare_tensor(LOGITS_OUTPUT, "batch", 2)],
    )
