"""Pixel filters and codecs. Images are uint8 RGB, (height, width, 3), and `sigma` is in pixels."""

import io

import cv2
import numpy as np
from PIL import Image

from grl_framework.plugin.interfaces import Pixels


def apply_gaussian_blur(image: Pixels, sigma: float) -> Pixels:
    """Return the blurred image, of the same dtype. Float images are accepted too."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def apply_unsharp_mask(image: Pixels, sigma: float, amount: float) -> Pixels:
    """Return image + amount · (image − blurred image), saturated."""
    return cv2.addWeighted(image, 1 + amount, apply_gaussian_blur(image, sigma), -amount, 0)


def convert_to_greyscale(image: Pixels) -> Pixels:
    """Return the luma in all three channels."""
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def apply_jpeg(image: Pixels, quality: int) -> Pixels:
    """Encode at `quality`, from 1 to 100, and decode."""
    _, encoded = cv2.imencode(
        ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality]
    )
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def encode_jpeg2000(image: Pixels, ratio: float, colour_transform: bool) -> bytes:
    """Return a lossy JPEG 2000 file of about `image.size / ratio` bytes."""
    file = io.BytesIO()
    Image.fromarray(image).save(
        file, "JPEG2000", quality_layers=[ratio], irreversible=True, mct=int(colour_transform)
    )
    return file.getvalue()
