"""Conversion of colour profiles to sRGB."""

import io
from functools import cache, lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms, ImageFilter

_SRGB_TOLERANCE = 8  # levels of 255; editions of sRGB differ by 1 or 2, and Display P3 by about 70
_P3_TO_SRGB = ((1.22494, -0.22494, 0), (-0.04206, 1.04206, 0), (-0.01964, -0.07864, 1.09827))  # linear light


def convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Return an RGB image. Like viewers, ignore an ICC `profile` that is corrupt or for another mode."""
    if image.mode == "P":
        image = image.convert("RGB")
    if profile and (transform := _build_srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def convert_p3_to_srgb(image: Image.Image) -> Image.Image:
    """Convert an image that is tagged as Display P3 and has no ICC profile."""
    return image.filter(_build_p3_lookup_table()) if image.mode in ("RGB", "RGBA") else image


@cache
def _build_p3_lookup_table(size: int = 52) -> ImageFilter.Color3DLUT:
    colours = np.indices((size,) * 3).reshape(3, -1)[::-1].T / (size - 1)  # red changes fastest
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    linear = np.clip(linear @ np.transpose(_P3_TO_SRGB), 0, 1)
    table = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(size, table.ravel().tolist())


@lru_cache(maxsize=16)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        srgb = ImageCms.createProfile("sRGB")
        # Threads share the transform, so its one-pixel cache must be disabled.
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None
    # The name is not sufficient: phones name P3 "Display P3 Gamut with sRGB Transfer".
    return None if _may_be_named_srgb(source) and _is_near_identity(transform, mode) else transform


def _may_be_named_srgb(profile: ImageCms.ImageCmsProfile) -> bool:
    try:
        return "sRGB" in ImageCms.getProfileDescription(profile)
    except ImageCms.PyCMSError:  # a name that is not ASCII
        return True


def _is_near_identity(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    colours = Image.fromarray(np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)).convert(mode)
    difference = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return bool(np.abs(difference).max() <= _SRGB_TOLERANCE)
