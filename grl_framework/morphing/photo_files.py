"""Writes morphs and bona fide photos as JPEG or PNG, according to the file suffix."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from grl_framework.fileio.atomic import replacing
from grl_framework.plugin.interfaces import Pixels

_MORPH_COMMENT = "Made by grl morph"
_DEFAULT_JPEG_SETTINGS = {"quality": 95}


def save_set_photo(image: Pixels, path: Path, jpeg_settings: Mapping[str, Any]) -> None:
    """Write without metadata, which would reveal the label. `jpeg_settings` is from `read_jpeg_settings`."""
    with replacing(path, durable=False) as temporary_path:
        Image.fromarray(image).save(
            temporary_path, compress_level=1, **(jpeg_settings or _DEFAULT_JPEG_SETTINGS)
        )


def save_single_morph(image: Pixels, path: Path, jpeg_settings: Mapping[str, Any]) -> None:
    """Write with a comment that identifies the file as a morph."""
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("comment", _MORPH_COMMENT)
    with replacing(path) as temporary_path:
        Image.fromarray(image).save(
            temporary_path,
            comment=_MORPH_COMMENT,
            pnginfo=png_info,
            **(jpeg_settings or _DEFAULT_JPEG_SETTINGS),
        )
