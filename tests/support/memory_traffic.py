"""Count the operations of eager torch code, and the bytes that they read and write."""

import math
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_METADATA_OPERATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"}


class TrafficCounter(TorchDispatchMode):
    """Sum the sizes of each operation's input and output tensors. Views and allocations count as 0.

    Copies inside a kernel, such as a layout conversion, are not visible to a dispatch mode.

    Attributes:
        bytes_by_operation: Bytes read plus bytes written, by ATen operation name.
        operation_count: Number of counted operations.
        device_types: Device types of the counted tensors.
    """

    def __init__(self):
        super().__init__()
        self.bytes_by_operation = Counter()
        self.operation_count = 0
        self.device_types = set()

    @property
    def total_bytes(self):
        return self.bytes_by_operation.total()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        outputs = operation(*arguments, **keywords)
        name = operation.overloadpacket.__name__
        if name == "convolution" and outputs.is_meta and arguments[0].stride(1) == 1:
            # The meta kernel returns a contiguous tensor, where cuDNN and oneDNN keep channels-last.
            outputs = torch.empty_like(outputs, memory_format=torch.channels_last)
        if operation.is_view or name in _METADATA_OPERATIONS:
            return outputs
        # The destinations of copy_ and of out= are written but not read.
        inputs = arguments[1:] if name == "copy_" else arguments
        keyword_inputs = [value for key, value in keywords.items() if key != "out"]
        tensors = [leaf for leaf in tree_leaves((inputs, keyword_inputs, outputs)) if torch.is_tensor(leaf)]
        self.bytes_by_operation[name] += sum(map(_count_bytes, tensors))
        self.operation_count += 1
        self.device_types.update(tensor.device.type for tensor in tensors)
        return outputs


def _count_bytes(tensor):
    """Return the size of `tensor` in bytes, with broadcast dimensions (stride 0) counted once."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return math.prod(sizes) * tensor.element_size()
