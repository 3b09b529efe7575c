"""A list of batched operations that renders many images, each with its own parameters.

The host records the operations of each image. Records with the same operation, image size and constants
become one call, and all parameters are copied to the device in one buffer.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from grl_framework.plugin.image_ops import copy_to_device, stack_parameter
from grl_framework.plugin.interfaces import Parameters, Pixels

_ALIGNMENT = 16  # bytes
_TORCH_DTYPES = {"float32": torch.float32, "int64": torch.int64, "uint8": torch.uint8}


class ImageRef(NamedTuple):
    """Identifies a row of the working tensor that holds all images of one size."""

    size: int
    row: int


class _ArrayRef(NamedTuple):
    start: int
    stop: int
    dtype: str
    shape: tuple[int, ...]


class _CallKey(NamedTuple):
    operation_index: int
    input_size: int
    output_size: int
    constants: tuple[tuple[str, int], ...]
    array_names: tuple[str, ...]


@frozen
class _Call:
    key: _CallKey
    input_rows: _ArrayRef  # (inputs, batch)
    output_rows: _ArrayRef
    arrays: Mapping[str, _ArrayRef]


@frozen(eq=False)
class RenderPlan:
    """Made by `RenderPlanBuilder`. It holds no tensor, and is cheap to pickle.

    The first rows of the working tensor of `frame_size` are the stored frames, followed by `host_frames`.
    """

    buffer: NDArray[np.uint8]
    row_counts: Mapping[int, int]  # by image size
    frame_size: int
    frame_indices: NDArray[np.int64]  # in the frame store
    host_frames: _ArrayRef | None
    calls: Sequence[_Call]
    output_size: int
    output_rows: _ArrayRef

    @torch.no_grad()
    def render(
        self,
        operations: Sequence[Any],
        read_frames: Callable[[NDArray[np.int64]], Tensor],
        device: torch.device,
    ) -> Tensor:
        """Return the output images, float32 (count, 3, size, size) in [0, 1], without synchronising."""
        buffer = copy_to_device(self.buffer, device)

        def read_array(ref: _ArrayRef) -> Tensor:
            return buffer[ref.start : ref.stop].view(_TORCH_DTYPES[ref.dtype]).view(ref.shape)

        images = {
            size: torch.empty(count, 3, size, size, device=device) for size, count in self.row_counts.items()
        }
        first_row = 0
        host_frames = [read_array(self.host_frames)] if self.host_frames else []
        for pixels in (read_frames(self.frame_indices), *host_frames):
            frames = images[self.frame_size].narrow(0, first_row, len(pixels))
            frames.copy_(pixels.permute(0, 3, 1, 2)).div_(255)
            first_row += len(pixels)
        for call in self.calls:
            key = call.key
            inputs = [images[key.input_size].index_select(0, rows) for rows in read_array(call.input_rows)]
            parameters = dict(key.constants) | {name: read_array(ref) for name, ref in call.arrays.items()}
            outputs = operations[key.operation_index].apply(*inputs, parameters)
            images[key.output_size].index_copy_(0, read_array(call.output_rows), outputs)
        return images[self.output_size].index_select(0, read_array(self.output_rows))


class RenderPlanBuilder:
    """`operations` have a method `apply(*images, parameters)`. Each image must pass through them in order."""

    def __init__(self, operations: Sequence[Any], frame_size: int) -> None:
        self._operation_indices = {id(operation): index for index, operation in enumerate(operations)}
        self._frame_size = frame_size
        self._row_counts: Counter[int] = Counter()
        self._frame_indices: dict[int, int] = {}  # by row
        self._host_frames: dict[int, Pixels] = {}
        self._records: defaultdict[_CallKey, list[tuple[list[int], int, Parameters]]] = defaultdict(list)
        self._chunks: list[bytes] = []
        self._buffer_length = 0

    def load_frame(self, frame_index: int) -> ImageRef:
        """Start an image from a frame of the store."""
        image = self._allocate_row(self._frame_size)
        self._frame_indices[image.row] = frame_index
        return image

    def load_pixels(self, frame: Pixels) -> ImageRef:
        """Start an image from a frame that was made on the host."""
        image = self._allocate_row(self._frame_size)
        self._host_frames[image.row] = frame
        return image

    def add_operation(self, operation: Any, parameters: Parameters, *inputs: ImageRef) -> ImageRef:
        """Record an operation. Its result replaces the first input, unless `parameters` change the size."""
        first = inputs[0]
        output_size = parameters.get("size", first.size)
        output = first if output_size == first.size else self._allocate_row(output_size)
        constants = tuple(item for item in parameters.items() if isinstance(item[1], int))
        array_names = tuple(name for name, value in parameters.items() if not isinstance(value, int))
        key = _CallKey(
            self._operation_indices[id(operation)], first.size, output_size, constants, array_names
        )
        self._records[key].append(([image.row for image in inputs], output.row, parameters))
        return output

    def build(self, outputs: Sequence[ImageRef]) -> RenderPlan:
        """Return the plan that renders `outputs`, which have one size."""
        loaded_rows = [*self._frame_indices, *self._host_frames]
        derived_rows = sorted(set(range(self._row_counts[self._frame_size])) - set(loaded_rows))
        frame_rows = np.argsort(loaded_rows + derived_rows)  # from an ImageRef's row to the tensor's

        def pack_rows(rows: Any, size: int) -> _ArrayRef:
            rows = np.asarray(rows, np.int64)
            return self._pack_array(frame_rows[rows] if size == self._frame_size else rows)

        calls = []
        for key in sorted(self._records):
            input_rows, output_rows, parameter_sets = zip(*self._records[key], strict=True)
            arrays = {
                name: self._pack_array(stack_parameter([parameters[name] for parameters in parameter_sets]))
                for name in key.array_names
            }
            inputs = pack_rows(np.transpose(input_rows), key.input_size)
            calls.append(_Call(key, inputs, pack_rows(output_rows, key.output_size), arrays))
        return RenderPlan(
            row_counts=dict(self._row_counts),
            frame_size=self._frame_size,
            frame_indices=np.array(list(self._frame_indices.values()), np.int64),
            host_frames=self._pack_array(np.stack(list(self._host_frames.values())))
            if self._host_frames
            else None,
            calls=calls,
            output_size=outputs[0].size,
            output_rows=pack_rows([image.row for image in outputs], outputs[0].size),
            buffer=np.frombuffer(bytearray().join(self._chunks), np.uint8),  # last: it holds all of the above
        )

    def _allocate_row(self, size: int) -> ImageRef:
        self._row_counts[size] += 1
        return ImageRef(size, self._row_counts[size] - 1)

    def _pack_array(self, array: NDArray[Any]) -> _ArrayRef:
        start, padding = self._buffer_length, -array.nbytes % _ALIGNMENT
        self._chunks += [array.tobytes(), bytes(padding)]
        self._buffer_length += array.nbytes + padding
        return _ArrayRef(start, start + array.nbytes, array.dtype.name, array.shape)
