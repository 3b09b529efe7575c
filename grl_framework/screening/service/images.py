"""Encodes the images of a response as data URLs."""

import base64
import io

from PIL import Image

from grl_framework.errors import GrlError
from grl_framework.faces.decoding.decoder import Photo, decode_photo
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin.interfaces import Pixels
from grl_framework.screening.detector import Detector
from grl_framework.screening.results import PairResult, Result

PREVIEW_SIZE = 640  # pixels, of the longer edge


def encode_crop(crop: Pixels | None) -> str | None:
    """Return the uint8 RGB `crop` as a lossless PNG."""
    return None if crop is None else _encode_data_url(Image.fromarray(crop), "png", compress_level=1)


def encode_heat_map(detector: Detector, result: Result | PairResult) -> str | None:
    """Return the heat map as a JPEG, or None if `result` has no face or the network has no evidence map."""
    try:
        heat_map = detector.render_heat_map(result)
    except GrlError:
        return None
    return _encode_data_url(Image.fromarray(heat_map), "jpeg", quality=90)


def encode_preview(photo: Photo) -> str | None:
    """Return `photo` upright as a JPEG of at most `PREVIEW_SIZE`, or None if it cannot be decoded.

    Browsers cannot display several of the accepted formats, such as TIFF, JPEG 2000 and ISO face records.
    """
    try:
        image = Image.fromarray(decode_photo(photo))
    except UnusablePhotoError:
        return None
    image.thumbnail((PREVIEW_SIZE, PREVIEW_SIZE))
    return _encode_data_url(image, "jpeg", quality=85)


def _encode_data_url(image: Image.Image, image_format: str, **save_options: int) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **save_options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
