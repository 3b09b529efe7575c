import csv
import io
import tarfile
import time

import numpy as np
import pytest
from attrs import astuple, evolve
from PIL import Image

from grl_framework.data.download import archives, catalogue
from grl_framework.data.download.archives import get_local_archive_path
from grl_framework.data.download.catalogue import PHOTO_SET_GROUPS, PHOTO_SETS, Credit, read_hash_list
from grl_framework.data.download.credits import find_credits
from grl_framework.data.download.fetch import fetch_photo_sets
from grl_framework.plugin import GrlError
from grl_framework.progress import Progress
from tests.support.file_server import compute_sha256, serve_files


def encode_jpeg(size):
    file = io.BytesIO()
    Image.new("RGB", (size, size), "teal").save(file, "JPEG")
    return file.getvalue()


NOISE = np.random.default_rng(0).bytes(300_000)
HASHED_PHOTOS = {
    "canada": {"1.jpg": b"one", "2.jpg": NOISE},
    "3dsk": {"female/a.jpg": b"a"},
    "congress-2015": {"A1.jpg": b"same", "A2.jpg": b"same"},
    "congress-2024": {"B1.jpg": b"b"},
    "brazil": {"d29a.jpg": b"deputy"},
    "nigeria": {"7024.jpg": b"governor"},
    "thailand": {"a1b2.jpg": b"member"},
    "ffhq": {"00000.png": b"flickr"},
    "stylegan2-faces": {"0002.jpg": encode_jpeg(1024)},
    "frll": {"neutral/001_03.jpg": b"n1", "smiling/001_08.jpg": b"s1"},
}
DEBRUINE = {
    "inst/canada/1.jpg": b"one",
    "inst/canada/2.jpg": NOISE,
    "inst/3dsk/female/a.jpg": b"a",
    "inst/neutral_front/._002_03.jpg": b"resource fork",
    **{f"inst/neutral_front/00{n}_03.jpg": b"n%d" % n for n in (1, 2)},
    **{f"inst/smiling_front/00{n}_08.jpg": b"s%d" % n for n in (1, 2)},
}
REPOSITORY_FILES = {
    "canada": DEBRUINE,
    "congress-2015": {"images/test-person.jpg": b"t", "images/A1.jpg": b"same", "images/A2.jpg": b"same"},
    "congress-2024": {"../../escape.jpg": b"e", "images/B1.jpg": b"b"},
    "brazil": {"public/image-001.jpg": b"unlisted deputy", "public/image-000.jpg": b"deputy"},
    "nigeria": {"2/original.jpg": b"unlisted governor", "1/original.jpg": b"governor"},
    "thailand": {"static/unlisted.jpg": b"unlisted member", "static/สมชาย ใจดี.jpg": b"member"},
    "ffhq": {"images/00400.png": b"unlisted flickr", "images/00000.png": b"flickr"},
    "stylegan2-faces": {"000/0001.jpg": encode_jpeg(8), "000/0002.jpg": encode_jpeg(1024)},
}


def build_archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, file in files.items():
            member = tarfile.TarInfo(f"top/{name}")
            member.size = len(file)
            archive.addfile(member, io.BytesIO(file))
    return content.getvalue()


def get_archive_url_path(name):
    return f"{PHOTO_SETS[name].repository.name}/tar.gz/{PHOTO_SETS[name].repository.commit}"


@pytest.fixture
def host(tmp_path_factory, monkeypatch):
    """A loopback server that replaces GitHub."""
    hash_directory = tmp_path_factory.mktemp("hashes")
    for name, photos in HASHED_PHOTOS.items():
        (hash_directory / f"{name}.sha256").write_text(
            "".join(f"{compute_sha256(content)}  {n}\n" for n, content in photos.items())
        )
    unhashed_files = {
        directory: evolve(rule, count=2) for directory, rule in PHOTO_SETS["frll"].unhashed_files.items()
    }
    with serve_files() as server:
        server.files.update(
            {get_archive_url_path(name): build_archive(files) for name, files in REPOSITORY_FILES.items()}
        )
        server.delays = []
        monkeypatch.setenv("GRL_OFFLINE", "0")
        monkeypatch.setattr(archives, "ARCHIVE_HOST", server.url)
        monkeypatch.setattr(archives, "sleep", server.delays.append)
        monkeypatch.setattr(catalogue, "HASH_LIST_DIRECTORY", hash_directory)
        monkeypatch.setitem(PHOTO_SETS, "frll", evolve(PHOTO_SETS["frll"], unhashed_files=unhashed_files))
        yield server


def read_photos(directory):
    paths = [*directory.rglob("*.jpg"), *directory.rglob("*.png")]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_fetch_downloads_listed_photos_with_one_request_per_repository(host, tmp_path, run_cli):
    result = run_cli("data", "fetch", "training", "frll", "--data", tmp_path)
    assert result.status == 0
    assert sorted(host.requested) == sorted(host.files)
    expected = {
        f"{PHOTO_SETS[name].directory}/{n}": content
        for name, photos in HASHED_PHOTOS.items()
        for n, content in photos.items()
    }
    london = PHOTO_SETS["frll"].directory
    expected |= {f"{london}/neutral/002_03.jpg": b"n2", f"{london}/smiling/002_08.jpg": b"s2"}
    actual = read_photos(tmp_path)
    assert Image.open(io.BytesIO(actual.pop("stylegan2-faces/0002.jpg"))).size == (512, 512)
    del expected["stylegan2-faces/0002.jpg"]
    assert actual == expected
    for photo_set in PHOTO_SETS.values():
        assert photo_set.terms in result.out
        assert (tmp_path / photo_set.directory / "CREDITS.txt").read_text() == photo_set.credits.to_text()

    fetch_photo_sets(["all"], tmp_path, Progress())
    assert len(host.requested) == len(host.files)


def test_fetch_retries_after_rate_limit_and_broken_connection(host, tmp_path):
    archive = host.files[get_archive_url_path("canada")]
    host.queued_responses += [
        (429, {"Retry-After": "77"}, b""),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 900)}, b""),
        (503, {}, b""),
        (200, {"Content-Length": str(len(archive))}, archive[:200_000]),
    ]
    fetch_photo_sets(["canada"], tmp_path, Progress())
    assert host.delays == [77, pytest.approx(900, abs=60), 60, 120]
    assert read_photos(tmp_path / "portraits/canada") == HASHED_PHOTOS["canada"]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([(429, {}, b"")] * 7, r"429.*save it as .*webmorphR\.stim-fa8b.*\.tar\.gz"),
        ([(404, {}, b"")], "404.*save it as"),
        ([(200, {}, b"<html>Log in</html>")], "not a complete .tar.gz"),
    ],
)
def test_fetch_continues_after_failed_repository(host, tmp_path, answers, message):
    host.queued_responses += answers
    with pytest.raises(GrlError, match=message):
        fetch_photo_sets(["canada", "congress-2024"], tmp_path, Progress())
    assert (len(host.delays), list(read_photos(tmp_path))) == (len(answers) - 1, ["congress/2024/B1.jpg"])


def test_fetch_rejects_changed_photo_and_reads_local_archive(host, tmp_path):
    host.files[get_archive_url_path("frll")] = build_archive(
        DEBRUINE | {"inst/neutral_front/001_03.jpg": b"other"}
    )
    with pytest.raises(GrlError, match=r"lacks 1 .*neutral/001_03\.jpg.*SHA-256"):
        fetch_photo_sets(["frll"], tmp_path, Progress())
    assert sorted(read_photos(tmp_path).values()) == [b"n2", b"s1", b"s2"]
    get_local_archive_path(PHOTO_SETS["frll"].repository, tmp_path).write_bytes(build_archive(DEBRUINE))
    fetch_photo_sets(["frll"], tmp_path, Progress())
    assert (len(read_photos(tmp_path)), len(host.requested)) == (4, 1)


@pytest.mark.parametrize("name", ["portraits/canada/1.jpg", "stylegan2-faces/0002.jpg"])
def test_fetch_keeps_modified_user_file(host, tmp_path, name):
    user_path = tmp_path / name
    user_path.parent.mkdir(parents=True)
    user_path.write_bytes(b"retouched")
    with pytest.raises(GrlError, match="is not the published photo"):
        fetch_photo_sets(["all"], tmp_path, Progress())
    assert (user_path.read_bytes(), host.requested) == (b"retouched", [])


def test_fetch_reports_invalid_arguments(host, tmp_path, run_cli):
    assert "did you mean 'portraits'" in run_cli("data", "fetch", "portrait", "--data", tmp_path).err
    (tmp_path / "file").touch()
    assert "Not a directory" in run_cli("data", "fetch", "canada", "--data", tmp_path / "file").err


def test_find_credits_reads_file_or_catalogue(tmp_path):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/CREDITS.txt").write_text("Staff photos:\n2024\nterms: internal use\n")
    names = ["ours/anna/1.jpg", "ours/2.jpg", "portraits/3dsk/female/a.jpg", "other/1.jpg"]
    assert find_credits(tmp_path / name for name in names) == [
        Credit("Staff photos: 2024", "internal use", ""),
        PHOTO_SETS["3dsk"].credits,
    ]


def test_find_credits_distinguishes_morphs_from_photos(tmp_path):
    names = ["raw/neutral/001_03.jpg", "morph_opencv/001_002.jpg", "morph_amsl/001_002.jpg"]
    photos, morphs = find_credits(tmp_path / "FRLL-Morphs/facelab_london" / name for name in names)
    assert photos == PHOTO_SETS["frll"].credits
    assert "Sarkar" in morphs.credit
    assert find_credits([tmp_path / "Congress-Morphs/bonafide/2015/A000001.jpg"])


def test_fetch_offline_reads_only_local_archives(host, tmp_path, monkeypatch):
    monkeypatch.setenv("GRL_OFFLINE", "1")
    get_local_archive_path(PHOTO_SETS["brazil"].repository, tmp_path).write_bytes(
        build_archive(REPOSITORY_FILES["brazil"])
    )
    with pytest.raises(GrlError, match=r"GRL_OFFLINE is set\. Save it as .*FaceFlow-61fa"):
        fetch_photo_sets(["ffhq", "brazil"], tmp_path, Progress())
    assert (host.requested, read_photos(tmp_path)) == ([], {"portraits/brazil/d29a.jpg": b"deputy"})


CSV_LISTED_SETS = ("brazil", "nigeria", "thailand", "ffhq")


def test_hash_lists_and_repositories_match_portrait_csv(shared_directory):
    with (shared_directory / "faces/more-portraits.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    expected = {(row["target"], row["repository"], row["commit"], row["sha256"]) for row in rows}
    actual = {
        (f"{PHOTO_SETS[name].directory}/{photo}", *astuple(PHOTO_SETS[name].repository), digest)
        for name in CSV_LISTED_SETS
        for photo, digest in read_hash_list(name).items()
    }
    assert actual == expected


@pytest.mark.parametrize("name", [name for name in PHOTO_SETS if name not in CSV_LISTED_SETS])
def test_hash_lists_match_published_photos(shared_directory, name):
    directory = shared_directory / "faces" / PHOTO_SETS[name].directory
    actual = {photo: compute_sha256(content) for photo, content in read_photos(directory).items()}
    if PHOTO_SETS[name].downscaled_size:
        lines = map(str.split, (directory / "originals.sha256").read_text().splitlines())
        originals = {path.partition("/")[2]: digest for digest, path in lines}
        actual = {photo: originals[photo] for photo in actual}
    assert read_hash_list(name) == actual


def test_training_sets_exclude_congress_morphs_subjects(shared_directory):
    photos = (shared_directory / "faces/Congress-Morphs").rglob("*.jpg")
    test_subjects = {subject_id for photo in photos for subject_id in photo.stem.split("_")}
    training_subjects = {
        photo.removesuffix(".jpg") for name in PHOTO_SET_GROUPS["congress"] for photo in read_hash_list(name)
    }
    assert (len(test_subjects), len(training_subjects), test_subjects & training_subjects) == (
        203,
        700,
        set(),
    )
