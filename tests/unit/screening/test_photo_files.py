import pytest
from PIL import Image

from grl_framework import GrlError
from grl_framework.screening.photo_files import select_photo_files


def write_jpeg(path):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(path, "JPEG")


def test_select_photo_files_decides_by_content(tmp_path):
    photo_names = [".hidden.jpg", "1001.bin", "1001.jpg", "nested/scan", "notes.txt", "x.db"]
    for name in [*photo_names, ".thumbnails/1001.jpg"]:
        write_jpeg(tmp_path / name)
    other_names = ["._1001.jpg", "1001.xmp", "README", "Thumbs.db"]
    for name in other_names:
        (tmp_path / name).write_text("metadata")
    selected, skipped = select_photo_files([tmp_path])
    assert selected == [tmp_path / name for name in photo_names]
    assert set(skipped) == {tmp_path / name for name in [*other_names, ".thumbnails"]}


def test_select_photo_files_selects_damaged_photos(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "truncated.bin").write_bytes(b"\xff\xd8\xff")
    assert select_photo_files([tmp_path]) == ([tmp_path / "empty.jpg", tmp_path / "truncated.bin"], [])


def test_select_photo_files_selects_every_named_path(tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    paths = [tmp_path / "notes.txt", tmp_path / "absent.db"]
    assert select_photo_files(paths) == (paths, [])
    with pytest.raises(GrlError, match="no photos in"):
        select_photo_files([tmp_path])
