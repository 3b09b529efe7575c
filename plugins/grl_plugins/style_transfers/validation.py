"""Argument checks that both style transfers share."""

from torch import Tensor

from grl_framework.plugin import GrlError


def check_batch(images: Tensor, style_count: int | None = None) -> None:
    """Raise GrlError unless `images` is a floating-point RGB batch, of `style_count` images if given."""
    if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
        actual = f"{images.dtype} {tuple(images.shape)}"
        raise GrlError(f"images must be floating point, of shape (batch, 3, height, width), not {actual}")
    if style_count is not None and style_count != len(images):
        raise GrlError(f"styles must have one style per image, not {style_count} for {len(images)} images")
