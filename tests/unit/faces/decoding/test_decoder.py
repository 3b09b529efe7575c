import io
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageCms

from grl_framework.faces.decoding.decoder import decode_photo, is_photo, split_pages
from grl_framework.faces.status import UnusablePhotoError
from grl_framework.plugin import GrlError
from grl_framework.plugin.files import find_photos
from grl_framework.screening.photo_files import select_photo_files
from tests.support.paths import REPOSITORY_ROOT

FIRST, SECOND = np.random.default_rng(0).integers(0, 256, (2, 131, 103, 3), np.uint8)


def encode_image(pixels, format_name, *others, **options):
    file = io.BytesIO()
    if others:
        options |= {"save_all": True, "append_images": [Image.fromarray(other) for other in others]}
    Image.fromarray(pixels).save(file, format_name, **options)
    return file.getvalue()


def get_status(photo):
    try:
        decode_photo(photo)
    except UnusablePhotoError as error:
        return error.status
    return "ok"


def build_face_record(*images, version=b"010"):
    blocks = b"".join(struct.pack(">IH", 48 + len(image), 2) + bytes(42) + image for image in images)
    flags = bytes(3) if version == b"030" else b""
    length = 14 + len(flags) + len(blocks)
    return b"FAC\0" + version + b"\0" + struct.pack(">IH", length, len(images)) + flags + blocks


def build_ber_element(tag, value):
    return bytes.fromhex(tag) + b"\x83" + len(value).to_bytes(3) + value


def build_data_group(*blocks):
    templates = b"".join(
        build_ber_element("7f60", bytes.fromhex("a1088702010188020008") + block) for block in blocks
    )
    return build_ber_element("75", build_ber_element("7f61", bytes([2, 1, len(blocks)]) + templates))


def build_pdf(*pages, rotation=0, nested=False):
    """A4 pages, each a list of (pixels, matrix)."""
    document = pypdfium2.PdfDocument.new()
    for images in pages:
        page = document.new_page(595.3, 841.9)
        for pixels, matrix in images:
            image = pypdfium2.PdfImage.new(document)
            image.set_bitmap(pypdfium2.PdfBitmap.from_pil(Image.fromarray(pixels)))
            image.set_matrix(pypdfium2.PdfMatrix(*matrix))
            page.insert_obj(image)
        page.set_rotation(rotation)
        page.gen_content()
    if nested:
        inner, document = document, pypdfium2.PdfDocument.new()
        form = inner.page_as_xobject(0, document).as_pageobject()
        form.transform(pypdfium2.PdfMatrix().scale(0.7, 0.7).translate(11.3, 20.9))
        page = document.new_page(595.3, 841.9)
        page.insert_obj(form)
        page.gen_content()
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


PLACEMENT_MATRIX = (103 * 0.37, 0, 0, 131 * 0.37, 71.13, 500.77)
PNGS = [encode_image(FIRST, "PNG"), encode_image(SECOND, "PNG")]
TWO_PAGES = {
    "tiff": encode_image(FIRST, "TIFF", SECOND),
    "pdf": build_pdf([(FIRST, PLACEMENT_MATRIX)], [(SECOND, PLACEMENT_MATRIX)]),
    "record": build_face_record(*PNGS),
    "record of 2011": build_face_record(*PNGS, version=b"030"),
    "dg2": build_data_group(*(build_ber_element("5f2e", build_face_record(png)) for png in PNGS))
    + b"\xff" * 9,
    "dg2 of 39794-5": build_data_group(
        build_ber_element(
            "7f2e", build_ber_element("a1", b"".join(build_ber_element("80", png) for png in PNGS))
        )
    ),
}


@pytest.mark.parametrize(("name", "loss"), [("android-p3.png", 0.2), ("iphone.heic", 0.5)])
def test_decode_photo_converts_phone_colour_profile(shared_directory, name, loss):
    expected = decode_photo(shared_directory / "inputs/plain.png").astype(int)
    assert np.abs(decode_photo(shared_directory / f"inputs/same-{name}") - expected).mean() < loss


@pytest.mark.parametrize(
    ("name", "start"),
    [("EF_DG2.bin", b"\0\0\0\x0cjP"), ("iso19794-5.fac", b"\0\0\0\x0cjP"), ("scan.pdf", b"\xff\xd8")],
)
def test_decode_photo_extracts_embedded_image_exactly(shared_directory, name, start):
    content = (shared_directory / f"inputs/same-{name}").read_bytes()
    assert np.array_equal(decode_photo(content), Image.open(io.BytesIO(content[content.index(start) :])))


def test_decode_photo_reads_heic():
    """Each fixture is 96 by 64 px: (200, 60, 60) at the top left, and (60, 160, 90) below."""
    directory = REPOSITORY_ROOT / "tests/data/heic"
    rotated = decode_photo(directory / "turned-with-thumbnail.heic")
    assert rotated.shape == (96, 64, 3)
    assert rotated[5, -5].tolist() == pytest.approx([200, 60, 60], abs=2)
    assert get_status(directory / "two-pictures.heic") == "several_pages"
    first, negative = map(decode_photo, split_pages(directory / "two-pictures.heic"))
    assert np.abs(255 - negative.astype(int) - first).mean() < 2
    converted, expected = (
        decode_photo(directory / "p3-tag.heic"),
        (217, 42, 51, 0, 163, 82),
    )  # as LittleCMS converts them
    assert [*converted[5, 5].tolist(), *converted[-5, 5].tolist()] == pytest.approx(expected, abs=2)


def test_decode_photo_ignores_srgb_profile():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(decode_photo(encode_image(FIRST, "PNG", icc_profile=profile)), FIRST)


def test_decode_photo_accepts_bytes_files_and_tensors(tmp_path):
    import torch

    stream = io.BytesIO()
    stream.write(PNGS[0])
    (tmp_path / "a").write_bytes(PNGS[0])
    tensor = torch.from_numpy(FIRST)
    floats = (tensor.permute(2, 0, 1) / 255).requires_grad_()
    with (tmp_path / "a").open("rb") as file:
        for photo in (
            PNGS[0],
            bytearray(PNGS[0]),
            stream,
            file,
            np.str_(tmp_path / "a"),
            tensor,
            floats,
        ):
            assert is_photo(photo)
            assert np.array_equal(decode_photo(photo), FIRST)
            assert np.array_equal(decode_photo(*split_pages(photo)), FIRST)
    assert not any(map(is_photo, ([FIRST], FIRST[None], floats[None], np.array(["a.jpg"]), None)))


@pytest.mark.parametrize("value", [None, 3, ["a.jpg"], {}, io.StringIO("a"), FIRST[None], np.array(["a"])])
def test_decode_photo_raises_for_other_types(value):
    with pytest.raises(GrlError, match="must be") as raised:
        decode_photo(value)
    assert not isinstance(raised.value, UnusablePhotoError)


@pytest.mark.parametrize("format_name", TWO_PAGES)
def test_split_pages_lists_every_page(format_name):
    content = TWO_PAGES[format_name]
    assert get_status(content) == "several_pages"
    pages = pickle.loads(pickle.dumps(split_pages(io.BytesIO(content))))
    assert [(page.number, page.count) for page in pages] == [(1, 2), (2, 2)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(decode_photo, pages * 4)), [FIRST, SECOND] * 4)


@pytest.mark.parametrize("format_name", TWO_PAGES)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_split_pages_does_not_accept_truncated_file(format_name):
    content = TWO_PAGES[format_name]
    for length in range(20, len(content) - 200, len(content) // 23):
        assert {get_status(page) for page in split_pages(content[:length])} != {"ok"}, length


def test_decode_photo_requires_selected_frame():
    image = Image.open(io.BytesIO(TWO_PAGES["tiff"]))
    assert get_status(image) == "several_pages"
    assert np.array_equal(decode_photo(image.copy()), FIRST)
    image.seek(1)
    assert np.array_equal(decode_photo(image), SECOND)


def test_split_pages_skips_previews_and_gain_maps():
    jpeg = decode_photo(encode_image(FIRST, "JPEG"))
    for extra in (SECOND[:40, :30], SECOND[..., 0]):
        phone = encode_image(FIRST, "MPO", extra)
        for photo in (phone, Image.open(io.BytesIO(phone)), phone[: phone.rindex(b"\xff\xd8\xff")]):
            assert np.array_equal(decode_photo(photo), jpeg)
    assert len(split_pages(encode_image(FIRST, "MPO", SECOND))) == 2

    preview, file = Image.fromarray(SECOND[:40, :30]), io.BytesIO()
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    Image.fromarray(FIRST).save(file, "TIFF", save_all=True, append_images=[preview])
    assert np.array_equal(decode_photo(file), FIRST)
    assert get_status(encode_image(FIRST, "TIFF", tiffinfo={254: 1})) == "unsupported_format:RAW"


@pytest.mark.parametrize("format_name", ["GIF", "PNG", "WEBP"])
def test_decode_photo_refuses_animation(format_name):
    assert (
        get_status(*split_pages(encode_image(FIRST, format_name, SECOND))) == "unsupported_format:animation"
    )


def test_decode_photo_renders_pdf_without_resampling():
    for turns in range(4):
        content = build_pdf([(FIRST, PLACEMENT_MATRIX)], rotation=90 * turns)
        assert np.array_equal(decode_photo(content), np.rot90(FIRST, -turns))
    assert np.array_equal(decode_photo(build_pdf([(FIRST, PLACEMENT_MATRIX)], nested=True)), FIRST)
    rotation_matrix = (0, 103 * 0.37, -131 * 0.37, 0, 200.2, 300.6)
    assert np.array_equal(decode_photo(build_pdf([(FIRST, rotation_matrix)])), np.rot90(FIRST))
    assert np.array_equal(
        decode_photo(build_pdf([(FIRST, PLACEMENT_MATRIX), (SECOND, PLACEMENT_MATRIX)])), SECOND
    )
    logo = (np.zeros((20, 20, 3), np.uint8), (30, 0, 0, 30, 300.4, 420.1))
    assert np.array_equal(decode_photo(build_pdf([logo, (FIRST, PLACEMENT_MATRIX)]))[:131, :103], FIRST)
    assert decode_photo(build_pdf([])).min() == 255


def test_decode_photo_renders_pdf_logo_on_separate_grid():
    logo = (np.zeros((1200, 1200, 3), np.uint8), (36, 0, 0, 36, 500, 40))
    image = decode_photo(build_pdf([logo, (FIRST, PLACEMENT_MATRIX)]))
    assert image.size < 2 * logo[0].size
    assert np.array_equal(image[:131, :103], FIRST)


def test_decode_photo_joins_pdf_strips():
    strips = [(FIRST[:64], (103, 0, 0, 64, 50, 167)), (FIRST[64:], (103, 0, 0, 67, 50, 100))]
    image = decode_photo(build_pdf(strips))
    assert image.shape == FIRST.shape
    assert np.array_equal(image[:60], FIRST[:60])


def test_decode_photo_ignores_density_of_pdf_logo_on_scan():
    logo = (np.zeros((1200, 1200, 3), np.uint8), (36, 0, 0, 36, 60, 60))
    assert decode_photo(build_pdf([(FIRST, (412, 0, 0, 524, 50, 50)), logo])).shape == FIRST.shape


def test_decode_photo_checks_limits_before_decoding():
    for shape in ((1, 40_000), (40_000, 1)):
        assert get_status(encode_image(np.zeros(shape, np.uint8), "PNG")) == "too_many_pixels"
    dot = FIRST[:1, :1]
    assert get_status(*split_pages(encode_image(dot, "TIFF", *[dot] * 100))) == "too_many_pages"


def test_find_photos_lists_unreadable_entries(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(PNGS[0])
    (tmp_path / "a.pdf").write_bytes(build_pdf([(FIRST, PLACEMENT_MATRIX)]))
    for stream in (":Zone.Identifier", "\uf03aZone.Identifier", ":com.dropbox.attrs"):
        (tmp_path / f"a.png{stream}").write_text("[ZoneTransfer]")
    (tmp_path / "loop.jpg").symlink_to("loop.jpg")
    (tmp_path / "up").symlink_to(".")
    os.mkfifo(tmp_path / "pipe.jpg")
    assert [path.name for path in find_photos(tmp_path)] == ["a.png", "loop.jpg", "pipe.jpg"]

    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def scan_or_refuse(path):  # permissions do not stop root
        if path.name == "locked":
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_or_refuse)
        paths = select_photo_files([tmp_path])[0]
    assert {path.name: get_status(*split_pages(path)) for path in paths} == {
        **dict.fromkeys(["a.pdf", "a.png"], "ok"),
        **dict.fromkeys(["locked", "loop.jpg", "pipe.jpg"], "unreadable_file"),
    }
