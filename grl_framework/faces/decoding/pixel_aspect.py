"""Reads the pixel aspect ratio (width / height) that a file declares, and resamples to square pixels."""

import math
import re
import struct
from typing import Any

from PIL import ExifTags, Image

HEADER_BYTES = 2**16
_SQUARE_TOLERANCE = 0.02  # relative; writers round densities to integers
_MAX_ASPECT_RATIO = 5  # fax modes reach 4; a larger ratio is corrupt metadata
_DEFAULT_JFIF_DENSITY = (1, 1)  # libjpeg writes it when the density is unknown
_AVIF_ASPECT_BOX = re.compile(rb"\0\0\0\x10pasp(.{8})", re.DOTALL)
_JPEG2000_DISPLAY_RESOLUTION_BOX = re.compile(rb"\0\0\0\x12resd(.{10})", re.DOTALL)


def parse_header_aspect(image_format: str | None, header: bytes) -> tuple[float, float] | None:
    """Return the relative (width, height) of a pixel from the header fields that Pillow does not expose."""
    if image_format == "GIF" and header[12]:
        return header[12] + 15, 64
    if image_format == "AVIF" and (match := _AVIF_ASPECT_BOX.search(header)):
        width, height = struct.unpack(">II", match[1])
        return width, height
    if image_format == "JPEG2000" and (match := _JPEG2000_DISPLAY_RESOLUTION_BOX.search(header)):
        y_numerator, y_denominator, x_numerator, x_denominator, y_exponent, x_exponent = struct.unpack(
            ">4H2b", match[1]
        )
        return y_numerator * x_denominator * 10.0**y_exponent, x_numerator * y_denominator * 10.0**x_exponent
    return None


def get_pixel_aspect_ratio(image: Image.Image) -> float:
    """Return the width / height of a stored pixel, before EXIF rotation; 1 if undeclared or implausible."""
    try:
        x_density, y_density = _get_densities(image)
        ratio = float(y_density) / float(x_density)
    except (TypeError, ValueError, ZeroDivisionError):  # an absent or mistyped tag
        return 1.0
    is_plausible = 1 / _MAX_ASPECT_RATIO <= ratio <= _MAX_ASPECT_RATIO
    return ratio if is_plausible and not math.isclose(ratio, 1, rel_tol=_SQUARE_TOLERANCE) else 1.0


def resample_to_square_pixels(image: Image.Image, aspect_ratio: float) -> Image.Image:
    """Downsample the finer axis. Upsampling the other would blur it, which raises morph scores."""
    if aspect_ratio == 1:
        return image
    width, height = image.width * min(1, aspect_ratio), image.height / max(1, aspect_ratio)
    return image.resize((max(1, round(width)), max(1, round(height))), Image.Resampling.LANCZOS)


def _get_densities(image: Image.Image) -> Any:
    """Return the pixels per unit length along x and y. The container's fields take precedence over EXIF."""
    if pixel_size := image.info.get("pixel_aspect_ratio"):
        return pixel_size[::-1]
    if (jfif_density := image.info.get("jfif_density", _DEFAULT_JFIF_DENSITY)) != _DEFAULT_JFIF_DENSITY:
        return jfif_density
    # For a JPEG without JFIF densities, Pillow's "dpi" repeats EXIF's XResolution for both axes.
    if image.format not in ("JPEG", "MPO"):
        for key in ("dpi", "resolution", "aspect"):
            if key in image.info:
                return image.info[key]
    exif = image.getexif()
    return exif.get(ExifTags.Base.XResolution), exif.get(ExifTags.Base.YResolution)
