"""Decodes any photo to an upright 8-bit sRGB array with square pixels."""

import errno
import io
import os
import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol, cast

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin

from grl_framework.errors import GrlError
from grl_framework.faces.decoding.colour import convert_to_srgb
from grl_framework.faces.decoding.formats import (
    PageOpener,
    iterate_page_frames,
    list_pages,
    read_limited_bytes,
)
from grl_framework.faces.decoding.limits import check_image_size
from grl_framework.faces.decoding.pixel_aspect import get_pixel_aspect_ratio, resample_to_square_pixels
from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.fileio.reading import open_regular
from grl_framework.plugin.interfaces import Pixels


class SupportsArray(Protocol):
    """A NumPy array or a tensor."""

    def __array__(self) -> NDArray[Any]: ...


@frozen
class Page:
    """One page of a multi-page file."""

    file: Path | bytes = field(repr=lambda file: repr(file) if isinstance(file, Path) else "...")
    number: int  # from 1
    count: int


type _FileInput = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
type Photo = _FileInput | Page | Image.Image | SupportsArray

_EXIF_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)
_DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    LookupError,
    RuntimeError,
    struct.error,
)

# MAX_PIXELS is lower than Pillow's limit and gives a status instead of a warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode_photo(photo: Photo) -> Pixels:
    """Return `photo` as a uint8 RGB array, (height, width, 3).

    An array is RGB, RGBA or grey: uint8, uint16, or float in [0, 1]. A torch tensor may have channels first.
    Raises `UnusablePhotoError`, also for a multi-page file, and `GrlError` if `photo` has another type.
    """
    if isinstance(photo, Image.Image):
        with _translate_file_errors():
            _check_single_page(photo)
            check_image_size(*photo.size)
            return convert_to_upright_rgb(photo)
    if hasattr(photo, "__array__") and not isinstance(photo, str | bytes):  # np.str_ has __array__ too
        return _decode_array(_to_array(photo))
    with open_photo(photo if isinstance(photo, Page) else _to_path_or_bytes(photo)) as image:
        return convert_to_upright_rgb(image)


def split_pages(photo: Photo) -> list[Photo]:
    """Return one `Page` per page of a multi-page file, or else a single item. Decodes no pixels.

    Decode the items instead of `photo`, because a stream is consumed. Errors are deferred to that decoding.
    """
    if not _is_file(photo):
        return [photo]
    try:
        photo = file = _to_path_or_bytes(photo)
        with _open_pages(file) as pages:
            page_count = len(pages)
    except UnusablePhotoError as error:
        return [_FailedStream(error.status) if hasattr(photo, "read") else photo]
    return (
        [Page(file, number, page_count) for number in range(1, page_count + 1)] if page_count > 1 else [file]
    )


def is_photo(candidate: object) -> bool:
    """Return whether `candidate` is one photo, as opposed to a collection or a batch."""
    if isinstance(candidate, Page | Image.Image) or _is_file(candidate):
        return True
    return hasattr(candidate, "__array__") and getattr(candidate, "ndim", 0) in (2, 3)


@contextmanager
def open_photo(photo: Path | bytes | Page) -> Iterator[Image.Image]:
    """Open `photo` without decoding it. File errors, also inside the block, raise `UnusablePhotoError`."""
    with _open_pages(photo.file if isinstance(photo, Page) else photo) as pages:
        if len(pages) > 1 and not isinstance(photo, Page):
            raise UnusablePhotoError(Status.SEVERAL_PAGES)
        image = pages[photo.number - 1 if isinstance(photo, Page) else 0]()
        check_image_size(*image.size)
        yield image


def read_jpeg_settings(path: Path) -> dict[str, Any]:
    """Return the `Image.save` options that reproduce a JPEG file's compression; empty for other formats."""
    with open_photo(path) as image:
        if not isinstance(image, JpegImagePlugin.JpegImageFile):
            return {}
        return {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}


@frozen
class _FailedStream:
    """Replaces a stream whose read failed, because another read would return only its remainder."""

    status: str

    def __array__(self) -> NDArray[Any]:
        raise UnusablePhotoError(self.status)


def _is_file(photo: object) -> bool:
    return isinstance(photo, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(photo, "read")


def _to_path_or_bytes(photo: object) -> Path | bytes:
    if isinstance(photo, str | os.PathLike):
        return Path(os.fsdecode(photo))
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if not hasattr(photo, "read"):
        raise GrlError(
            "a photo must be a path, bytes, a binary file, a PIL image, an array or a tensor, "
            f"not {type(photo).__name__}"
        )
    try:
        return read_limited_bytes(cast(BinaryIO, photo))
    except (TypeError, ValueError) as error:
        raise GrlError('a photo\'s file object must be open, and in binary mode ("rb")') from error
    except OSError as error:
        raise UnusablePhotoError(Status.UNREADABLE) from error


@contextmanager
def _open_pages(source: Path | bytes) -> Iterator[list[PageOpener]]:
    with (
        _translate_file_errors(),
        io.BytesIO(source) if isinstance(source, bytes) else open_regular(source) as file,
    ):
        yield list_pages(file)


@contextmanager
def _translate_file_errors() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UnusablePhotoError(Status.MISSING) from error
    except Image.DecompressionBombError as error:
        raise UnusablePhotoError(Status.TOO_LARGE) from error
    except MemoryError as error:
        raise UnusablePhotoError(Status.OUT_OF_MEMORY) from error
    except _DECODER_ERRORS as error:
        error_number = getattr(error, "errno", None)  # set by the operating system, but not by decoders
        if error_number == errno.ENOMEM:
            raise UnusablePhotoError(Status.OUT_OF_MEMORY) from error
        raise UnusablePhotoError(Status.UNREADABLE if error_number else Status.TRUNCATED) from error


def _check_single_page(image: Image.Image) -> None:
    """An opened image that is still at frame 0 represents its whole file."""
    if getattr(image, "is_animated", False) and image.tell() == 0:
        try:
            if len(list(islice(iterate_page_frames(image), 2))) > 1:
                raise UnusablePhotoError(Status.SEVERAL_PAGES)
        finally:
            image.seek(0)


def _to_array(photo: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")  # a caller that passes a tensor has imported torch
    if torch is None or not isinstance(photo, torch.Tensor):
        return np.asarray(photo)
    tensor = photo.float() if photo.is_floating_point() else photo
    array: NDArray[Any] = tensor.numpy(force=True)
    return array.transpose(1, 2, 0) if array.ndim == 3 and array.shape[0] in (1, 3, 4) else array


def convert_to_upright_rgb(image: Image.Image) -> Pixels:
    """Decode an opened image to (height, width, 3), applying its orientation, pixel aspect and profile."""
    aspect_ratio = get_pixel_aspect_ratio(image)
    if _get_orientation(image) in _AXIS_SWAPPING_ORIENTATIONS:
        aspect_ratio = 1 / aspect_ratio
    image.load()  # applies and deletes a TIFF's orientation tag
    # Pillow's exif_transpose also rewrites the EXIF block, which fails on any mistyped tag.
    if (transpose := _EXIF_TRANSPOSES.get(_get_orientation(image))) is not None:
        image = image.transpose(transpose)
    return np.asarray(resample_to_square_pixels(_convert_to_rgb(image), aspect_ratio))


def _get_orientation(image: Image.Image) -> Any:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip these to white
        values = np.asarray(image)
        full_scale = 1 if values.max() <= 1 else 255 if values.max() <= 255 else 65535
        return Image.fromarray(_decode_array(np.clip(np.nan_to_num(values / full_scale), 0, 1)))
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
    return convert_to_srgb(image, profile)


def _decode_array(array: NDArray[Any]) -> Pixels:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise GrlError(
            f"an image array must be (height, width) or (height, width, 3 or 4), not {array.shape}"
        )
    check_image_size(*array.shape[:2])
    if array.dtype == np.uint16:
        array = array / 65535
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise GrlError(f"an image array must be uint8, uint16, or float in [0, 1], not {array.dtype}")
    return convert_to_upright_rgb(Image.fromarray(array))
