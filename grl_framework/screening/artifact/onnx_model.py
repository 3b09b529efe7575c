"""Reads and edits the few parts of an ONNX model that a detector's file needs.

Importing the onnx package takes longer than scoring a photo, and it serialises fields in another order, which
would change a stored network's SHA-256. The field numbers are those of onnx.proto; protobuf preserves the
fields that are not declared here.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, message_factory, text_format
from numpy.typing import NDArray

FACES_INPUT, LOGITS_OUTPUT, EVIDENCE_OUTPUT = "faces", "logits", "evidence"
_WEIGHT_PREFIX = "backbone."
_SCHEMA = """
name: "grl.proto"
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_BYTES } }
message_type { name: "Tensor"
  field { name: "name" number: 8 type: TYPE_STRING }
  field { name: "raw_data" number: 9 type: TYPE_BYTES } }
message_type { name: "Value"
  field { name: "name" number: 1 type: TYPE_STRING } }
message_type { name: "Graph"
  field { name: "initializer" number: 5 type_name: "Tensor" label: LABEL_REPEATED }
  field { name: "output" number: 12 type_name: "Value" label: LABEL_REPEATED } }
message_type { name: "Model"
  field { name: "graph" number: 7 type_name: "Graph" }
  field { name: "metadata_props" number: 14 type_name: "Entry" label: LABEL_REPEATED } }
"""
_file_descriptor = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
_Model: Any = message_factory.GetMessages([_file_descriptor])["Model"]


def append_metadata(graph: bytes, metadata: Mapping[str, bytes]) -> bytes:
    """Return the serialised model `graph`, followed by `metadata` as its `metadata_props`."""
    entries = [{"key": key, "value": value} for key, value in metadata.items()]
    return graph + bytes(_Model(metadata_props=entries).SerializeToString())  # concatenation merges messages


def split_metadata(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Invert `append_metadata`. A model that was serialised otherwise fails the detector's checksum."""
    metadata = {entry.key: entry.value for entry in _Model.FromString(content).metadata_props}
    # Serialising the metadata to measure it would copy the recogniser's graph twice.
    size = sum(
        _compute_field_size(_compute_field_size(len(key.encode())) + _compute_field_size(len(value)))
        for key, value in metadata.items()
    )
    return content[: len(content) - size], metadata


def _compute_field_size(size: int) -> int:
    """Return the encoded size of a field with `size` bytes of content: tag, varint length and content."""
    return 1 + max(1, -(-size.bit_length() // 7)) + size


def strip_weights(graph: bytes, weights: Mapping[str, NDArray[Any]]) -> bytes:
    """Return `graph` without the data of initializers that equal `weights`, so that a file has it once."""
    model = _Model.FromString(graph)
    for tensor in model.graph.initializer:
        weight = weights.get(tensor.name.removeprefix(_WEIGHT_PREFIX))
        if weight is not None and weight.tobytes() == tensor.raw_data:
            tensor.raw_data = b""
    return bytes(model.SerializeToString())


def restore_weights(graph: bytes, weights: Mapping[str, NDArray[Any]]) -> bytes:
    """Invert `strip_weights`."""
    model = _Model.FromString(graph)
    for tensor in model.graph.initializer:
        weight = weights.get(tensor.name.removeprefix(_WEIGHT_PREFIX))
        if weight is not None and not tensor.raw_data:
            tensor.raw_data = weight.tobytes()
    return bytes(model.SerializeToString())


def add_evidence_output(graph: bytes) -> bytes:
    """Return `graph` with its class activation map as a second output."""
    model = _Model.FromString(graph)
    model.graph.output.add(name=EVIDENCE_OUTPUT)
    return bytes(model.SerializeToString())


def keep_logits_output(graph: bytes) -> bytes:
    """Return `graph` with only its first output and no metadata, in this module's field order."""
    model = _Model.FromString(graph)
    del model.graph.output[1:]
    model.ClearField("metadata_props")
    return bytes(model.SerializeToString())
