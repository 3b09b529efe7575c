"""Reads torch checkpoints, also in the legacy (non-zip) format, without running code from the file."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from grl_framework.errors import GrlError

_ZIP_SIGNATURE = b"PK\x03\x04"
_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_PROTOCOL_VERSION = 1001
_STORAGE_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


def read_checkpoint(path: Path) -> Any:
    """Return the tensors and plain containers that `torch.save` wrote to `path`, on the CPU."""
    with path.open("rb") as file:
        is_zip = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
        file.seek(0)
        try:
            return torch.load(file, map_location="cpu", weights_only=True) if is_zip else _read_legacy(file)
        except Exception as error:  # a corrupt pickle can raise nearly any type
            reason = type(error).__name__ if is_zip else error  # torch's message advises an unrestricted load
            raise GrlError(f"{path}: damaged, or holds more than tensors ({reason})") from error


class RestrictedUnpickler(pickle.Unpickler):
    """Unpickles tensors and plain containers. Any other global raises `pickle.UnpicklingError`.

    `substitutes` maps further `module.name` globals to the callables that are called in their place.
    """

    def __init__(
        self, file: BinaryIO, substitutes: Mapping[str, Callable[..., object]] | None = None
    ) -> None:
        super().__init__(file, encoding="utf-8")
        self._substitutes = {**_TENSOR_SUBSTITUTES, **(substitutes or {})}

    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        if qualified_name == "collections.OrderedDict":
            return OrderedDict
        if qualified_name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[qualified_name]
        if function := self._substitutes.get(qualified_name):
            # A pickle can set attributes on the object that it receives, so it receives a new wrapper.
            return lambda *arguments: function(*arguments)
        raise pickle.UnpicklingError(f"it refers to {qualified_name}, which is not allowed")


class _StorageUnpickler(RestrictedUnpickler):
    """Allocates each storage as a 1-D tensor, which `_read_legacy` fills afterwards."""

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        super().__init__(file)
        self.storages: dict[str, Tensor] = {}
        self._remaining_bytes = max_bytes

    def persistent_load(self, persistent_id: Any) -> Tensor:
        kind, dtype, key, _device, element_count, view_metadata = persistent_id
        if kind != "storage" or view_metadata is not None:
            raise pickle.UnpicklingError("it has a persistent ID that is not a whole storage")
        if key not in self.storages:
            self._remaining_bytes -= element_count * dtype.itemsize
            if self._remaining_bytes < 0:
                raise pickle.UnpicklingError("it is truncated: its storages are larger than the file")
            self.storages[key] = torch.empty(element_count, dtype=dtype)
        return self.storages[key]


def _read_legacy(file: BinaryIO) -> Any:
    """Read five pickles, then for each storage an int64 element count and its bytes.

    The pickles are the magic number, the protocol version, system information, the content and storage keys.
    """
    file_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    for expected in (_MAGIC_NUMBER, _PROTOCOL_VERSION):
        if RestrictedUnpickler(file).load() != expected:
            raise pickle.UnpicklingError("it does not start with the header of a torch checkpoint")
    RestrictedUnpickler(file).load()  # storages are little-endian, whichever system wrote them
    unpickler = _StorageUnpickler(file, file_size)
    content = unpickler.load()
    keys = RestrictedUnpickler(file).load()
    if sorted(keys) != sorted(unpickler.storages):
        raise pickle.UnpicklingError("its storage keys do not match its tensors")
    for key in keys:
        _fill_storage(unpickler.storages[key], file)
    return content


def _fill_storage(storage: Tensor, file: BinaryIO) -> None:
    header, data = file.read(8), bytearray(file.read(storage.nbytes))
    if len(header) + len(data) < 8 + storage.nbytes:
        raise pickle.UnpicklingError("it is truncated inside a storage")
    if (element_count := int.from_bytes(header, "little")) != len(storage):
        raise pickle.UnpicklingError(f"a storage has {element_count} elements, expected {len(storage)}")
    if data:
        storage.copy_(torch.frombuffer(data, dtype=storage.dtype))


def _rebuild_tensor(
    storage: Tensor, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: object
) -> Tensor:
    return torch.as_strided(storage, size, stride, offset)  # raises if the view exceeds the storage


_TENSOR_SUBSTITUTES: dict[str, Callable[..., object]] = {
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    # pickle.dump embeds each storage as a legacy checkpoint, which torch's function loads unrestricted.
    "torch.storage._load_from_bytes": lambda data: _read_legacy(io.BytesIO(data)),
}
