"""Minimal ONNX networks with known outputs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_linear_network(path, weights, size=64):
    """Write a graph that multiplies the channel means by `weights`, (3, outputs), and return `path`."""
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, size, size])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(weights, np.float32), "weights")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


RED_WEIGHTS, RED_AND_GREEN_WEIGHTS = [[1], [0], [0]], [[0, 1], [1, 0], [0, 0]]
