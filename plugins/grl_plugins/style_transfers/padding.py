"""Padding that shares one pass over memory with the clamp or ReLU before it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class LazyClamp(NamedTuple):
    """Features (batch, channels, height, width) with a clamp that is not applied yet.

    The bounds are tensors (batch, 1, 1, 1) or floats. `minimum=0` is a ReLU; no `minimum` is the identity.
    """

    features: Tensor
    minimum: Any = None
    maximum: Any = None

    def apply_in_place(self) -> Tensor:
        """Clamp `features` and return them."""
        return self.features if self.minimum is None else self.features.clamp_(self.minimum, self.maximum)


def concatenate_and_pad(parts: Sequence[LazyClamp], mode: Literal["reflect", "replicate"]) -> Tensor:
    """Clamp `parts`, which have equal shapes, concatenate their channels, and pad each edge by one pixel.

    Returns:
        Channels-last (batch, len(parts) × channels, height + 2, width + 2). `parts` may be overwritten.
    """
    if torch.compiler.is_compiling():
        # The compiler fuses these operations, and cannot trace out= with a non-contiguous tensor.
        return pad(torch.cat([part.apply_in_place() for part in parts], dim=1), (1, 1, 1, 1), mode=mode)

    batch_size, channel_count, height, width = parts[0].features.shape
    shape = batch_size, height + 2, width + 2, len(parts) * channel_count
    padded = parts[0].features.new_empty(shape).permute(0, 3, 1, 2)
    for part, destination in zip(parts, padded[:, :, 1:-1, 1:-1].split(channel_count, dim=1), strict=True):
        if part.minimum is None:
            destination.copy_(part.features)
        else:
            torch.clamp(part.features, part.minimum, part.maximum, out=destination)
    source_index = 2 if mode == "reflect" else 1
    for lines, dimension in ((padded[:, :, 1:-1], 3), (padded, 2)):
        lines.select(dimension, 0).copy_(lines.select(dimension, source_index))
        lines.select(dimension, -1).copy_(lines.select(dimension, -1 - source_index))
    return padded


def pad_to_multiple(images: Tensor, multiple: int, min_size: int = 0) -> Tensor:
    """Replicate the last row and column until each size is divisible by `multiple` and ≥ `min_size`."""
    bottom, right = (max(min_size - size, -size % multiple) for size in images.shape[-2:])
    return pad(images, (0, right, 0, bottom), mode="replicate") if bottom or right else images
