"""Reads the tensors from dlib's file, and builds its 29-layer ResNet as an ONNX graph."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_INPUT_SIZE, _EMBEDDING_WIDTH = 150, 128
# Per stage: channels, residual blocks, and whether the first block halves the resolution.
_STAGES = ((32, 3, False), (64, 4, True), (128, 3, True), (256, 3, True), (256, 1, True))


class _DlibReader:
    """In dlib's format a layer is its name and then its parameters, and layers run from input to output."""

    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def read_parameters(self, layer: bytes, skipped_integer_count: int = 0) -> Any:
        """Return the flat tensor of the next layer with this name."""
        self._position = self._content.index(layer, self._position) + len(layer)
        _version, *shape = [self._read_integer() for _ in range(skipped_integer_count + 5)][
            skipped_integer_count:
        ]
        values = np.frombuffer(self._content, "<f4", math.prod(shape), self._position)
        self._position += values.nbytes
        return values

    def _read_integer(self) -> int:
        """Read a length byte followed by a little-endian integer."""
        start = self._position + 1
        self._position = start + (self._content[self._position] & 0x0F)
        return int.from_bytes(self._content[start : self._position], "little")


class _GraphBuilder:
    def __init__(self, reader: _DlibReader) -> None:
        self.reader = reader
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node and return its output's name. An input is an array or an earlier output's name."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"result{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def _add_constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add_convolution(self, source: str, channels: int, kernel: int = 3, stride: int = 1) -> str:
        """Append a convolution with the following affine layer folded in. dlib pads only at stride 1."""
        values = self.reader.read_parameters(b"con_4")
        scale, shift = self.reader.read_parameters(b"affine_").reshape(2, channels)
        filters = values[:-channels].reshape(channels, -1, kernel, kernel) * scale[:, None, None, None]
        bias = values[-channels:] * scale + shift
        return self.add_node("Conv", source, filters, bias, strides=[stride] * 2, pads=[int(stride == 1)] * 4)

    def add_padding(self, source: str, channels: int = 0, size: int = 0) -> str:
        """Append zero padding: dlib adds tensors of unequal shape by padding the smaller at the end."""
        if not channels and not size:
            return source
        return self.add_node("Pad", source, np.array([0, 0, 0, 0, 0, channels, size, size], np.int64))


def convert_to_onnx(content: bytes) -> bytes:
    """Convert dlib's file to a graph from normalised crops, (batch, 3, 150, 150), to (batch, 128)."""
    graph = _GraphBuilder(_DlibReader(content))
    stem = graph.add_node("Relu", graph.add_convolution("crops", 32, kernel=7, stride=2))
    features, size, width = graph.add_node("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2]), 35, 32
    for channels, block_count, downsamples in _STAGES:
        for block_index in range(block_count):
            stride = 2 if downsamples and not block_index else 1
            branch = graph.add_node("Relu", graph.add_convolution(features, channels, stride=stride))
            branch = graph.add_convolution(branch, channels)
            if stride == 2:
                pooled = graph.add_node("AveragePool", features, kernel_shape=[2, 2], strides=[2, 2])
                features = graph.add_padding(pooled, channels=channels - width)
                branch = graph.add_padding(branch, size=size // 2 - (size - 1) // 2)
                size, width = size // 2, channels
            features = graph.add_node("Relu", graph.add_node("Add", branch, features))
    pooled = graph.add_node("Flatten", graph.add_node("GlobalAveragePool", features))
    output = graph.add_node(
        "MatMul", pooled, graph.reader.read_parameters(b"fc_2", 2).reshape(width, _EMBEDDING_WIDTH)
    )
    network = helper.make_graph(
        graph.nodes,
        "dlib_face_recognition_resnet_model_v1",
        [helper.make_tensor_value_info("crops", TensorProto.FLOAT, ["batch", 3, _INPUT_SIZE, _INPUT_SIZE])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", _EMBEDDING_WIDTH])],
        graph.constants,
    )
    model = helper.make_model(network, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())
