"""`grl score` on single photos."""

import csv
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grl_framework.faces.status import Status, UnusablePhotoError
from grl_framework.screening.photo_scorer import PhotoScorer


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def score_directory(run_cli, minimal_run, monkeypatch):
    """Return a function that scores photos/ into scores.csv, and returns its result and the scored stems."""
    original_score = PhotoScorer.score

    def run_score(*options, model=minimal_run, interrupt_at=None):
        scored_stems = []

        def score(self, photo):
            if photo.stem == interrupt_at:
                raise KeyboardInterrupt
            scored_stems.append(photo.stem)
            return original_score(self, photo)

        monkeypatch.setattr(PhotoScorer, "score", score)
        return run_cli("score", model, "photos", "--out", "scores.csv", *options), sorted(scored_stems)

    return run_score


def read_rows(path="scores.csv"):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def copy_photos(paths, directory):
    Path(directory).mkdir()
    for index, path in enumerate(paths):
        shutil.copy(path, f"{directory}/{index}.png")


def build_png_header(size):
    def build_chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = build_chunk(b"IHDR", struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + build_chunk(b"IDAT", b"")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_score_gives_each_file_its_status_and_counts_skipped_files(
    run_cli, minimal_run, portrait, bona_fide_paths
):
    (directory := Path("batch")).mkdir()
    portrait.save(directory / "ok.jpg")
    jpeg = (directory / "ok.jpg").read_bytes()
    Image.new("RGB", (300, 300), "grey").save(directory / "no_face.png")
    Image.new("RGB", (1, 1)).save(directory / "no_face-pixel.png")
    second_portrait = Image.open(bona_fide_paths[-1]).resize(portrait.size)
    Image.fromarray(np.hstack([portrait, second_portrait])).save(directory / "several_faces.png")
    portrait.resize((64, 64)).save(directory / "face_too_small.png")
    contents = {
        "ok.bin": jpeg,
        "ok-no extension": jpeg,
        "truncated.jpg": jpeg[: len(jpeg) // 2],
        "truncated-header.jpg": jpeg[:30],
        "empty_file.jpg": b"",
        "unsupported_format:PSD.psd": b"8BPS" + bytes(40),
        "not_an_image.jpg": b"<html>",
        "too_many_pixels.png": build_png_header(9500),
        "too_many_pixels-bomb.png": build_png_header(60000),
        "truncated-stub.heic": b"\0\0\0\x18ftypheic" + bytes(40),
    }
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    expected = {str(path): path.stem.split("-")[0] for path in directory.iterdir()}
    for name in ("._ok.jpg", ".DS_Store", "ok.xmp", "Thumbs.db"):
        (directory / name).write_bytes(b"x")
    Path("x.db").write_bytes(jpeg)
    named = {"x.db": "ok", "batch/ok.xmp": "not_an_image", "absent.jpg": "missing_file"}

    result = run_cli("score", minimal_run, directory, *named, "--out", "scores.csv")
    assert result.status == 3
    assert "4 skipped" in result.err
    assert {row["path"]: row["status"] for row in read_rows()} == expected | named
    assert all((row["status"] == "ok") == bool(row["score"]) == bool(row["decision"]) for row in read_rows())


def test_score_writes_a_row_per_page_with_the_detector_and_threshold(
    run_cli, minimal_run, detector, bona_fide_paths
):
    paths = bona_fide_paths[:3]
    first, *others = map(Image.open, paths)
    first.save("pages.tif", save_all=True, append_images=others)
    assert run_cli("score", minimal_run, "pages.tif", *paths, "--out", "scores.csv").status == 0
    rows = read_rows()
    assert [row["page"] for row in rows] == ["1", "2", "3", "", "", ""]
    assert [float(row["score"]) for row in rows] == [detector.score(path).score for path in paths] * 2
    assert {(row["detector_sha256"], float(row["threshold"])) for row in rows} == {
        (detector.describe()["sha256"], detector.threshold.value)
    }


def test_score_escapes_file_names(run_cli, minimal_run, portrait):
    names = ["=1+1.png", "[red]a\x1b[2J.png", os.fsdecode(b"caf\xe9.png")]
    for name in names:
        portrait.save(name)
    table = run_cli("score", minimal_run, *names)
    assert table.status == 0
    assert "[red]a\\x1b[2J.png" in table.out
    assert "  =1+1.png" in table.out
    run_cli("score", minimal_run, *names, "--out", "scores.csv", "--explain", "maps")
    assert read_rows()[0]["path"] == "'=1+1.png"
    assert [np.asarray(Image.open(path)).shape for path in Path("maps").iterdir()] == [(384, 384, 3)] * 3


def test_score_resumes_and_scores_only_changed_files(score_directory, bona_fide_paths):
    copy_photos(bona_fide_paths[:7], "photos")
    score_directory(interrupt_at="5")
    Path("scores.csv").write_bytes(Path("scores.csv").read_bytes()[:-9])
    shutil.copy(bona_fide_paths[8], "photos/1.png")
    result, scored_stems = score_directory()
    assert (result.status, scored_stems) == (0, ["1", "5", "6"])
    resumed_rows = read_rows()
    assert len(score_directory("--overwrite")[1]) == 7
    assert resumed_rows == read_rows()
    assert sorted(path.name for path in Path().iterdir()) == ["photos", "scores.csv"]


def test_score_does_not_resume_the_rows_of_a_swapped_directory(score_directory, detector, bona_fide_paths):
    copy_photos(bona_fide_paths[:6], "photos")
    copy_photos(bona_fide_paths[6:12], "other")
    score_directory(interrupt_at="5")
    Path("photos").rename("previous")
    Path("other").rename("photos")
    assert score_directory()[0].status == 0
    expected = [result.score for result in detector.score_many(bona_fide_paths[6:12])]
    assert [float(row["score"]) for row in read_rows()] == expected


def test_score_repeats_a_file_that_ran_out_of_memory(score_directory, bona_fide_paths, monkeypatch):
    def raise_out_of_memory(photo):
        raise UnusablePhotoError(Status.OUT_OF_MEMORY)

    copy_photos(bona_fide_paths[:2], "photos")
    with monkeypatch.context() as patch:
        patch.setattr("grl_framework.screening.located_face.decode_photo", raise_out_of_memory)
        score_directory(interrupt_at="1")
    assert [row["status"] for row in read_rows()] == ["out_of_memory"]
    assert score_directory()[1] == ["0", "1"]


def test_score_does_not_resume_with_another_threshold(score_directory, detector, bona_fide_paths):
    copy_photos(bona_fide_paths[:3], "photos")
    score_directory(interrupt_at="2")
    detector.replace_threshold(None).save("other.onnx")
    assert "pass --overwrite" in score_directory(model="other.onnx")[0].err
    assert len(score_directory("--overwrite", model="other.onnx")[1]) == 3


@pytest.mark.parametrize("interrupt_at", [None, "2"])
def test_score_keeps_earlier_results_for_a_mistyped_path(
    run_cli, minimal_run, score_directory, bona_fide_paths, interrupt_at
):
    copy_photos(bona_fide_paths[:3], "photos")
    score_directory(interrupt_at=interrupt_at)
    expected = read_rows()
    result = run_cli("score", minimal_run, "phoots", "--out", "scores.csv")
    assert (result.status, read_rows()) == (1, expected)
    assert "pass --overwrite" in result.err


def test_score_replaces_heat_maps_only_with_overwrite(run_cli, minimal_run, bona_fide_paths):
    command = ("score", minimal_run, bona_fide_paths[0], "--explain", "maps")
    assert [run_cli(*command, *options).status for options in ((), (), ("--overwrite",))] == [0, 1, 0]


def test_score_refuses_a_photo_as_output(run_cli, minimal_run, bona_fide_paths):
    result = run_cli("score", minimal_run, bona_fide_paths[1], "--out", bona_fide_paths[0], "--overwrite")
    assert "ends in .csv" in result.err


def test_score_refuses_a_missing_gpu_for_an_int8_detector(run_cli, bona_fide_paths):
    result = run_cli("score", "grl_open", bona_fide_paths[0], "--device", "cuda:99")
    assert (result.status, result.out) == (1, "")
    assert "no device cuda:99" in result.err
