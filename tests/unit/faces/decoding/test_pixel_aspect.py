import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from grl_framework.faces.decoding.decoder import decode_photo

# Declared with pixels twice as tall as wide, this image displays as a square.
STORED_IMAGE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8))


def encode_image(image_format, **options):
    file = io.BytesIO()
    STORED_IMAGE.save(file, image_format, **options)
    return file.getvalue()


def build_exif(**tags):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return exif


def replace_bytes(content, offset, replacement):
    return content[:offset] + replacement + content[offset + len(replacement) :]


def encode_unitless_png():
    content, chunk = encode_image("PNG", dpi=(72, 72)), b"pHYs" + struct.pack(">IIB", 2, 1, 0)
    return replace_bytes(content, content.index(b"pHYs"), chunk + zlib.crc32(chunk).to_bytes(4))


def encode_jpeg2000(box_type):
    content = encode_image("JPEG2000")
    resolution_box = struct.pack(">I4sI4s4H2b", 26, b"res ", 18, box_type, 150, 1, 30, 1, 0, 1)
    start = content.index(b"jp2h") - 4
    length = int.from_bytes(content[start : start + 4])
    content = replace_bytes(content, start, (length + len(resolution_box)).to_bytes(4))
    return content[: start + length] + resolution_box + content[start + length :]


def encode_avif():
    """Pillow cannot write a pasp box, so one replaces the optional pixi box, which has the same length."""
    content = encode_image("AVIF")
    return replace_bytes(content, content.index(b"\x10pixi") + 1, b"pasp" + struct.pack(">II", 1, 2))


def encode_heic():
    file = io.BytesIO()
    pillow_heif.from_pillow(STORED_IMAGE).save(file, pixel_aspect_ratio=(1, 2))
    return file.getvalue()


ENCODERS = {
    "tiff": lambda: encode_image("TIFF", dpi=(300, 150)),
    "tiff_unitless": lambda: encode_image("TIFF", resolution_unit=1, x_resolution=2, y_resolution=1),
    "tiff_rotated": lambda: encode_image("TIFF", dpi=(300, 150), tiffinfo={274: 6}),
    "jpeg": lambda: encode_image("JPEG", dpi=(300, 150)),
    "jpeg_unitless": lambda: replace_bytes(encode_image("JPEG"), 13, struct.pack(">BHH", 0, 2, 1)),
    "jpeg_exif": lambda: encode_image("JPEG", exif=build_exif(XResolution=300, YResolution=150)),
    "jpeg_rotated": lambda: encode_image("JPEG", dpi=(300, 150), exif=build_exif(Orientation=6)),
    "png": lambda: encode_image("PNG", dpi=(300, 150)),
    "png_unitless": encode_unitless_png,
    "bmp": lambda: encode_image("BMP", dpi=(300, 150)),
    "webp": lambda: encode_image("WEBP", exif=build_exif(XResolution=300, YResolution=150)),
    "gif": lambda: replace_bytes(encode_image("GIF"), 12, bytes([17])),
    "jpeg2000_capture": lambda: encode_jpeg2000(b"resc"),
    "jpeg2000_display": lambda: encode_jpeg2000(b"resd"),
    "avif": encode_avif,
    "heic": encode_heic,
    "pdf": lambda: encode_image("PDF", dpi=(300, 150)),
}


@pytest.mark.parametrize("format_name", ENCODERS)
def test_decode_photo_resamples_to_square_pixels(format_name):
    assert decode_photo(ENCODERS[format_name]()).shape == (64, 64, 3)


@pytest.mark.parametrize("dpi", [(300, 300), (300, 299), (300, 1), (300, 0)])
def test_decode_photo_ignores_square_or_implausible_densities(dpi):
    assert np.array_equal(decode_photo(encode_image("PNG", dpi=dpi)), STORED_IMAGE)


def test_decode_photo_prefers_jfif_density_to_exif():
    content = encode_image("JPEG", dpi=(72, 72), exif=build_exif(XResolution=300, YResolution=150))
    assert decode_photo(content).shape == (64, 128, 3)


def test_decode_photo_restores_scanned_portrait(shared_directory):
    path = shared_directory / "inputs/faults/genuine-300x150dpi.tif"
    actual, expected = decode_photo(path), Image.open(path).resize((350, 350))
    assert np.abs(actual.astype(int) - expected).mean() < 2
