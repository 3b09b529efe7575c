import pytest

from grl_framework.screening.artifact.onnx_model import append_metadata, split_metadata


@pytest.mark.parametrize("size", [0, 1, 120, 127, 128, 16_383, 16_384, 2**21])
def test_split_metadata_inverts_append_metadata_at_each_varint_length(size):
    graph, metadata = b"\x08\x08", {"é": b"x" * size, "second": b"{}"}
    assert split_metadata(append_metadata(graph, metadata)) == (graph, metadata)
