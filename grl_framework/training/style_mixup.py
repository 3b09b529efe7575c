"""Inter-domain style mixup (Eq. 2), batched on the training device."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor

from grl_framework.model.network import to_image_batch
from grl_framework.plugin.interfaces import Pixels, StackedStyleTransfer, StyleTransfer
from grl_framework.plugin.precision import get_autocast_device_type
from grl_framework.training.data.pair_planner import NO_STYLE


class StyleMixup:
    """Describes each style photo once, and restyles selected rows of a batch.

    Args:
        transfer: A style transfer that was built for `device`.
        photos: At least one style photo, as uint8 (height, width, 3). A style index refers to their order.
        device: The training device.
        bfloat16: Whether `transfer` restyles under bfloat16 autocast.

    Attributes:
        is_stacked: Whether `transfer` is a `StackedStyleTransfer`. If not, each call reads the style indices
            on the host, and so cannot be compiled or captured in a CUDA graph.
    """

    def __init__(
        self, transfer: StyleTransfer, photos: Iterable[Pixels], device: torch.device, bfloat16: bool
    ) -> None:
        self._bfloat16 = bfloat16
        self._autocast_device_type = get_autocast_device_type(device)
        with torch.no_grad():
            batches = (to_image_batch(torch.tensor(photo[None]), device) for photo in photos)
            styles = [style for batch in batches for style in transfer.describe(batch)]
        self._transfer = transfer
        self.is_stacked = isinstance(transfer, StackedStyleTransfer)
        self._styles = torch.stack(styles) if self.is_stacked else styles

    @torch.no_grad()
    def __call__(self, images: Tensor, style_indices: Tensor, row_indices: Tensor | None = None) -> Tensor:
        """Restyle `images` in place, and return them. All arguments are on the training device.

        Args:
            images: float32 (batch, 3, height, width) in [0, 1].
            style_indices: int64 (batch,). A row with NO_STYLE is not changed.
            row_indices: int64 (rows,), from `select_style_rows`: the distinct rows to process. By default
                all rows are processed, including those whose result is then discarded.
        """
        if row_indices is None:
            row_indices = torch.arange(len(images), device=images.device)
        if not self.is_stacked:
            row_indices = row_indices[style_indices[row_indices] != NO_STYLE]
        if len(row_indices) == 0:
            return images
        pixels = images.permute(0, 2, 3, 1)  # indexing this view keeps the channels-last format
        selected = pixels.index_select(0, row_indices).permute(0, 3, 1, 2)
        selected_style_indices = style_indices.index_select(0, row_indices)
        with torch.autocast(self._autocast_device_type, torch.bfloat16, enabled=self._bfloat16):
            restyled = self._restyle_images(selected, selected_style_indices.clamp(min=0))
        has_style = (selected_style_indices != NO_STYLE).view(-1, 1, 1, 1)
        pixels.index_copy_(0, row_indices, torch.where(has_style, restyled, selected).permute(0, 2, 3, 1))
        return images

    def _restyle_images(self, images: Tensor, style_indices: Tensor) -> Tensor:
        if isinstance(self._styles, Tensor):
            transfer = cast(StackedStyleTransfer, self._transfer)
            return transfer.restyle_stacked(images, self._styles.index_select(0, style_indices))
        return self._transfer.restyle(images, [self._styles[index] for index in style_indices.tolist()])


def select_style_rows(style_indices: Tensor, multiple: int = 1) -> Tensor:
    """Return the `row_indices` for `StyleMixup`. Call it on the host, before the batch is copied to a GPU.

    Args:
        style_indices: int64 (batch,), on the CPU.
        multiple: Rows with NO_STYLE are appended until the count is a multiple of this, or the batch size.
            That limits the number of shapes that a GPU tunes or compiles kernels for.

    Returns:
        int64 (rows,), on the CPU: distinct indices, starting with every row that has a style.
    """
    has_style = style_indices != NO_STYLE
    styled_count = int(has_style.sum())
    return has_style.argsort(descending=True, stable=True)[: styled_count + -styled_count % multiple]
