"""A photo gets the same crop and score in every format and orientation."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image

INVERSE_TRANSPOSES = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


@pytest.fixture(scope="module")
def expected(detector, portrait):
    return detector.score(portrait)


def assert_same_face(actual, expected, pixel_tolerance):
    assert actual.status == "ok"
    assert np.abs(actual.face.astype(int) - expected.face).mean() <= pixel_tolerance
    assert actual.score == pytest.approx(expected.score, abs=0.01 if pixel_tolerance else 1e-6)


def save_16_bit(image, path):
    cv2.imwrite(str(path), np.asarray(image)[..., ::-1].astype(np.uint16) * 257)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
@pytest.mark.parametrize("orientation", INVERSE_TRANSPOSES)
def test_score_applies_the_exif_orientation(detector, portrait, expected, tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"rotated.{suffix}"
    exif[0x0112] = orientation
    options = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    portrait.transpose(Image.Transpose[INVERSE_TRANSPOSES[orientation]]).save(path, exif=exif, **options)
    assert_same_face(detector.score(path), expected, 3 if suffix == "jpg" else 0)


def test_score_applies_the_orientation_beside_a_mistyped_exif_tag(detector, portrait, expected, tmp_path):
    orientation = struct.pack("<HHII", 0x0112, 3, 1, 6)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    portrait.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "mistyped.png", exif=exif)
    assert_same_face(detector.score(tmp_path / "mistyped.png"), expected, 0)


@pytest.mark.parametrize(
    ("name", "save_image", "pixel_tolerance"),
    [
        ("alpha.png", lambda image, path: image.convert("RGBA").save(path), 0),
        ("16-bit.png", save_16_bit, 0),
        ("16-bit.tiff", save_16_bit, 0),
        ("chip.jp2", Image.Image.save, 0),
        ("chip.j2k", Image.Image.save, 0),
        ("old.BMP", Image.Image.save, 0),
        ("фото 顔 1.PNG", Image.Image.save, 0),
        ("really a png.jpg", lambda image, path: image.save(path, "PNG"), 0),
        ("cmyk.tif", lambda image, path: image.convert("CMYK").save(path), 0),
        ("cmyk.jpg", lambda image, path: image.convert("CMYK").save(path, quality=98), 3),
        ("progressive.JPEG", lambda image, path: image.save(path, progressive=True, quality=98), 3),
        ("lossy.webp", lambda image, path: image.save(path, quality=98), 3),
        ("palette.png", lambda image, path: image.quantize().save(path), 3),
        ("tilted.png", lambda image, path: image.rotate(20, Image.Resampling.BICUBIC).save(path), 6),
        ("48 megapixels.jpg", lambda image, path: image.resize((6930, 6930)).save(path, quality=95), 4),
    ],
)
def test_score_is_independent_of_the_format(
    detector, portrait, expected, tmp_path, name, save_image, pixel_tolerance
):
    save_image(portrait, tmp_path / name)
    assert_same_face(detector.score(tmp_path / name), expected, pixel_tolerance)


def test_score_is_independent_of_the_greyscale_bit_depth(detector, portrait, tmp_path):
    grey = portrait.convert("L")
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    assert_same_face(detector.score(tmp_path / "16-bit.png"), detector.score(grey), 0)
