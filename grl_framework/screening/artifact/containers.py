"""The two containers of a detector: safetensors and ONNX. Each has a JSON header and named parts, no code."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from attrs import frozen
from numpy.typing import NDArray

from grl_framework.errors import GrlError
from grl_framework.fileio.hashing import DIGEST_BYTES
from grl_framework.screening.artifact import onnx_model

_HEADER_KEY = "grl"
_PART_PREFIX, _GRAPH_PART = "grl/", "grl/graph"
_DIGEST_PARTS = ("trained_on", "calibrated_on")  # the only parts without the prefix
_BASE64_SUFFIX = ".base64"  # such a part stays encoded until its first use


@frozen(eq=False, kw_only=True)
class Container:
    header: dict[str, Any]
    parts: Mapping[str, bytes]
    graph: bytes
    weights: Mapping[str, NDArray[Any]]


def pack_safetensors(container: Container) -> bytes:
    """Serialise `container`. The graph is stored without the tensors that are among the weights."""
    parts = dict(container.parts)
    if container.graph:
        parts[_GRAPH_PART] = onnx_model.strip_weights(container.graph, container.weights)
    tensors: dict[str, NDArray[Any]] = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
    tensors |= {name: tensors[name].reshape(-1, DIGEST_BYTES) for name in _DIGEST_PARTS}
    metadata = {_HEADER_KEY: json.dumps(container.header)}
    return bytes(safetensors.numpy.save({**container.weights, **tensors}, metadata))


def pack_onnx(container: Container, public_metadata: Mapping[str, Any]) -> bytes:
    """Serialise `container` without its weights. `public_metadata` has JSON values for other programs."""
    encoded_parts = {
        name: (part if name.endswith(_BASE64_SUFFIX) else base64.b64encode(part)).decode()
        for name, part in container.parts.items()
    }
    metadata = {**public_metadata, _HEADER_KEY: container.header, **encoded_parts}
    entries = {key: json.dumps(value).encode() for key, value in metadata.items()}
    return onnx_model.append_metadata(container.graph, entries)


def unpack_container(content: bytes) -> Container:
    """Invert `pack_safetensors` or `pack_onnx`, whichever wrote `content`."""
    # safetensors begins with an 8-byte length and a JSON object.
    return _unpack_safetensors(content) if content[8:9] == b"{" else _unpack_onnx(content)


def _unpack_safetensors(content: bytes) -> Container:
    weights = safetensors.numpy.load(content)
    # safetensors reads metadata only from a path, whose file could differ from the checksummed content.
    index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    parts = {name: weights.pop(name).tobytes() for name in list(weights) if _is_part_name(name)}
    graph = onnx_model.restore_weights(parts.pop(_GRAPH_PART), weights) if _GRAPH_PART in parts else b""
    header = json.loads(index["__metadata__"][_HEADER_KEY])
    return Container(header=header, parts=parts, graph=graph, weights=weights)


def _unpack_onnx(content: bytes) -> Container:
    graph, metadata = onnx_model.split_metadata(content)
    if metadata.keys() == {"alignment_points", "threshold"}:
        raise GrlError("grl 0.1.0 exported only the network; run grl export on its detector again")
    if graph and _HEADER_KEY not in metadata:
        raise GrlError("not a grl detector; to evaluate another team's file, describe it with --option")
    # Each part is a JSON string of base64, so parsing it only removes the quotes.
    encoded_parts = {name: value[1:-1] for name, value in metadata.items() if _is_part_name(name)}
    parts = {
        name: encoded if name.endswith(_BASE64_SUFFIX) else base64.b64decode(encoded)
        for name, encoded in encoded_parts.items()
    }
    return Container(header=json.loads(metadata[_HEADER_KEY]), parts=parts, graph=graph, weights={})


def _is_part_name(name: str) -> bool:
    return name in _DIGEST_PARTS or name.startswith(_PART_PREFIX)
