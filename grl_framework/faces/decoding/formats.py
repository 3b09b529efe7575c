"""Lists the pages of a file. The format is detected from the content, not the name."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from grl_framework.faces.decoding import iso_records
from grl_framework.faces.decoding.colour import convert_p3_to_srgb
from grl_framework.faces.decoding.limits import MAX_BYTES, MAX_PAGES, check_image_size
from grl_framework.faces.decoding.pixel_aspect import HEADER_BYTES, parse_header_aspect
from grl_framework.faces.status import Status, UnusablePhotoError

type PageOpener = Callable[[], Image.Image]

# An allow-list: Pillow also supports EPS, for which it starts Ghostscript.
_PILLOW_FORMATS = ("JPEG", "PNG", "JPEG2000", "WEBP", "TIFF", "BMP", "PPM", "GIF", "AVIF")
_PILLOW_SIGNATURE = re.compile(
    rb"\xff\xd8|\x89PNG|\0\0\0\x0cjP|\xff\x4f\xff\x51|RIFF....WEBP|II\*|MM\0\*|GIF8|....ftypavi", re.DOTALL
)
_HEIF_SIGNATURE = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
_UNSUPPORTED_SIGNATURES = {b"ftypcrx": "CR3", b"JXL ": "JXL", b"8BPS": "PSD"}
_SIGNATURE_BYTES = 1024  # a PDF header may start anywhere in these
_PREVIEW_OR_MASK = 0b101  # in a TIFF directory's NewSubfileType
_DISPLAY_P3, _HDR_TRANSFERS = 12, (16, 18)  # ITU-T H.273's codes; the transfers are PQ and HLG


def list_pages(file: BinaryIO) -> list[PageOpener]:
    """Return one lazy opener per page, at least one. `file` must stay open until the pages are decoded."""
    pages = list(islice(_iterate_pages(file), MAX_PAGES + 1))
    if len(pages) > MAX_PAGES:
        raise UnusablePhotoError(Status.TOO_MANY_PAGES)
    if not pages:
        raise UnusablePhotoError(Status.EMPTY)
    return pages


def read_limited_bytes(file: BinaryIO) -> bytes:
    """Read at most `MAX_BYTES`, from the start if `file` is seekable. Raises `UnusablePhotoError`."""
    if getattr(file, "seekable", bool)():
        if file.seek(0, io.SEEK_END) > MAX_BYTES:
            raise UnusablePhotoError(Status.FILE_TOO_LARGE)
        file.seek(0)
    content = io.BytesIO()
    while chunk := file.read(2**20):
        content.write(chunk)
        if content.tell() > MAX_BYTES:
            raise UnusablePhotoError(Status.FILE_TOO_LARGE)
    return content.getvalue()


def _iterate_pages(file: BinaryIO) -> Iterator[PageOpener]:
    file.seek(0)
    header = file.read(HEADER_BYTES)
    try:
        image = Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        yield from _iterate_non_pillow_pages(file, header[:_SIGNATURE_BYTES])
    else:
        if pixel_size := parse_header_aspect(image.format, header):
            image.info["pixel_aspect_ratio"] = pixel_size  # the key that pillow-heif uses
        yield from (partial(_seek_frame, image, frame) for frame in iterate_page_frames(image))


def iterate_page_frames(image: Image.Image) -> Iterator[int]:
    """Yield the indices of the frames that are pages, skipping previews, masks, depth maps and gain maps."""
    if image.format == "TIFF":
        yield from _iterate_tiff_frames(image)
    elif not getattr(image, "is_animated", False):
        yield 0
    elif image.format == "MPO":
        yield from _iterate_mpo_frames(image)
    else:
        raise UnusablePhotoError(Status.UNSUPPORTED, "animation")


def _seek_frame(image: Image.Image, frame: int) -> Image.Image:
    if image.tell() != frame:
        image.seek(frame)
    return image


def _iterate_tiff_frames(image: Image.Image) -> Iterator[int]:
    has_page = False
    for frame in range(4 * MAX_PAGES):
        try:
            tags = _seek_frame(image, frame).getexif()
        except EOFError:
            if not has_page:  # a camera's raw file, of which Pillow decodes only the preview
                raise UnusablePhotoError(Status.UNSUPPORTED, "RAW") from None
            return
        if not tags.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK:
            has_page = True
            yield frame
    raise UnusablePhotoError(Status.TOO_MANY_PAGES)


def _iterate_mpo_frames(image: Image.Image) -> Iterator[int]:
    """An appended image is a page only if it has the first image's size and mode."""
    first_shape = image.size, image.mode
    yield 0
    for frame, entry in enumerate(getattr(image, "mpinfo", {})[0xB002][1:], 1):
        if "Thumbnail" in entry["Attribute"]["MPType"]:
            continue
        try:
            image.seek(frame)
        except (OSError, ValueError, SyntaxError):  # editors drop the appended images and keep their index
            return
        if (image.size, image.mode) == first_shape:
            yield frame


def _iterate_non_pillow_pages(file: BinaryIO, header: bytes) -> Iterator[PageOpener]:
    if _HEIF_SIGNATURE.match(header):
        yield from _iterate_heif_pages(read_limited_bytes(file))
    elif iso_records.RECORD_SIGNATURE.match(header):
        for image in iso_records.extract_images(read_limited_bytes(file)):
            yield from _iterate_pages(io.BytesIO(image))
    elif _PILLOW_SIGNATURE.match(header):
        raise UnusablePhotoError(Status.TRUNCATED)
    elif b"%PDF-" in header:
        from grl_framework.faces.decoding import pdf

        yield from (partial(pdf.render_page, file, index) for index in range(pdf.count_pages(file)))
    elif name := next(
        (name for magic, name in _UNSUPPORTED_SIGNATURES.items() if magic in header[:16]), None
    ):
        raise UnusablePhotoError(Status.UNSUPPORTED, name)
    elif header:
        raise UnusablePhotoError(Status.NOT_AN_IMAGE)


def _iterate_heif_pages(content: bytes) -> Iterator[PageOpener]:
    """libheif omits thumbnails, depth maps and gain maps, and applies the rotation."""
    import pillow_heif

    def decode_page(heif_image: pillow_heif.HeifImage) -> Image.Image:
        check_image_size(*heif_image.size)
        tags: Any = {} if heif_image.info.get("icc_profile") else heif_image.info.get("nclx_profile", {})
        if tags.get("transfer_characteristics") in _HDR_TRANSFERS:
            raise UnusablePhotoError(Status.UNSUPPORTED, "HDR")
        image: Image.Image = heif_image.to_pillow()
        return convert_p3_to_srgb(image) if tags.get("color_primaries") == _DISPLAY_P3 else image

    return (partial(decode_page, heif_image) for heif_image in pillow_heif.open_heif(content))
