import io
import pickle

import numpy as np
import pytest
import torch

from grl_framework.plugin import GrlError
from grl_framework.plugin.checkpoints import RestrictedUnpickler, read_checkpoint

DTYPES = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)


class FunctionCall:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def serialize_checkpoint(content, use_zip=False):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=use_zip)
    return file.getvalue()


@pytest.fixture
def read_bytes(tmp_path):
    def write_and_read(data):
        (tmp_path / "model.pth").write_bytes(data)
        return read_checkpoint(tmp_path / "model.pth")

    return write_and_read


@pytest.mark.parametrize("use_zip", [False, True])
def test_read_checkpoint_returns_state_dict(read_bytes, use_zip):
    module = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.BatchNorm2d(3))
    expected = module.state_dict(keep_vars=True)
    torch.testing.assert_close(read_bytes(serialize_checkpoint(expected, use_zip)), expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(20))
def test_read_checkpoint_round_trips_random_views(read_bytes, seed):
    rng, expected = np.random.default_rng(seed), []
    for dtype in DTYPES:
        shape = rng.integers(0, 5, rng.integers(0, 4)).tolist()
        tensor = torch.tensor(rng.uniform(0, 100, shape)).to(dtype)
        slices = tuple(slice(int(rng.integers(2)), None, int(rng.integers(1, 3))) for _ in shape)
        expected += [tensor, tensor[slices].permute(rng.permutation(len(shape)).tolist())]
        expected.append(tensor.expand(2, *shape))
    torch.testing.assert_close(read_bytes(serialize_checkpoint(expected)), expected, rtol=0, atol=0)
    unpickled = RestrictedUnpickler(io.BytesIO(pickle.dumps(expected))).load()
    torch.testing.assert_close(unpickled, expected, rtol=0, atol=0)


def test_read_checkpoint_maps_cuda_storage_to_cpu(read_bytes):
    data = serialize_checkpoint(torch.arange(3.0))
    cuda_data = data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
    assert cuda_data != data
    assert read_bytes(cuda_data).tolist() == [0, 1, 2]


def test_read_checkpoint_rejects_every_truncation(read_bytes):
    data = serialize_checkpoint({"weight": torch.ones(2, 3), "bias": torch.zeros(2), "empty": torch.ones(0)})
    for length in range(len(data)):
        with pytest.raises(GrlError, match=r"model\.pth: damaged"):
            read_bytes(data[:length])


def test_read_checkpoint_rejects_storage_larger_than_file(read_bytes):
    with pytest.raises(GrlError, match="storages are larger than the file"):
        read_bytes(serialize_checkpoint(torch.ones(10_000))[:1000])


def test_read_checkpoint_rejects_view_outside_storage(read_bytes):
    storage = torch.ones(4).__reduce_ex__(2)[1][0]
    view = FunctionCall(torch._utils._rebuild_tensor_v2, storage, 2, (4,), (1,), False, {})
    with pytest.raises(GrlError, match="out of bounds"):
        read_bytes(serialize_checkpoint(view))


@pytest.mark.parametrize("container", ["legacy", "zip", "header", "embedded storage"])
def test_read_checkpoint_never_calls_pickled_function(read_bytes, tmp_path, container):
    call = FunctionCall(open, str(tmp_path / "marker"), "w")
    data = {
        "legacy": serialize_checkpoint(call),
        "zip": serialize_checkpoint(call, use_zip=True),
        "header": pickle.dumps(call),
        "embedded storage": serialize_checkpoint(
            FunctionCall(torch.storage._load_from_bytes, serialize_checkpoint(call))
        ),
    }[container]
    with pytest.raises(GrlError, match="holds more than tensors"):
        read_bytes(data)
    assert not (tmp_path / "marker").exists()
