"""`grl morph` and `grl data morph` on real photos."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grl_framework.data.audit.source_digests import get_source_digest
from grl_framework.data.index import list_labelled_samples
from grl_framework.data.splits import IdentityGroups
from grl_framework.fileio.hashing import compute_file_digest
from grl_framework.morphing import workers
from grl_framework.morphing.source_faces import FaceExtractor
from grl_framework.plugin import Context
from grl_framework.plugin.geometry import five_points
from tests.support.dlib_reference import find_dlib_models


@pytest.fixture(autouse=True)
def dlib_weights(monkeypatch):
    monkeypatch.setenv("GRL_WEIGHTS", str(find_dlib_models()))


@pytest.fixture(scope="module")
def photo_paths(shared_directory):
    return sorted((shared_directory / "faces/congress/2024").glob("*.jpg"))[:4]


@pytest.fixture(scope="module")
def photo_directory(photo_paths, tmp_path_factory):
    """Four subjects in several formats, one of them under two names, and an empty file."""
    directory = tmp_path_factory.mktemp("photos") / "people"
    directory.mkdir()
    shutil.copy(photo_paths[0], directory / "ann.jpg")
    Image.open(photo_paths[0]).resize((300, 367)).save(directory / "alias.png")
    Image.open(photo_paths[1]).save(directory / "=bo, b.jpg", quality=60, comment="private")
    Image.open(photo_paths[2]).convert("L").save(directory / "grey.jpg")
    exif = Image.Exif()
    exif[274] = 6
    Image.open(photo_paths[3]).rotate(90, expand=True).save(directory / "phone.jpg", exif=exif)
    (directory / "empty.jpg").touch()
    return directory


def read_manifest_rows(directory):
    with (directory / "manifest.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_morph_writes_a_detectable_face_and_requires_overwrite(run_cli, registries, photo_paths, tmp_path):
    first, second = (shutil.copy(path, tmp_path) for path in photo_paths[:2])
    output_path = tmp_path / "morph.jpg"
    assert run_cli("morph", first, second, "--out", output_path).status == 0
    expected, actual = map(FaceExtractor(registries, Context()).extract_portrait, [Path(first), output_path])
    error = np.abs(five_points(actual.landmarks) - five_points(expected.landmarks)).max()
    assert error < 0.1 * np.ptp(expected.landmarks, axis=0).max()
    files = read_files(tmp_path)
    assert "pass --overwrite" in run_cli("morph", first, second, "--out", output_path, "--alpha", 0.2).err
    assert "would replace the input" in run_cli("morph", first, second, "--out", second, "--overwrite").err
    assert read_files(tmp_path) == files
    assert run_cli("morph", first, second, "--out", output_path, "--alpha", 0.2, "--overwrite").status == 0
    assert read_files(tmp_path) != files


def test_morphing_package_imports_no_torch():
    code = "import sys, grl_framework.morphing.morph_set; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_data_morph_records_parents_and_encodes_morphs_like_them(
    run_cli, photo_directory, registries, tmp_path
):
    result = run_cli(
        "data", "morph", photo_directory, "--out", tmp_path, "--with", "opencv", "--with", "facemorpher"
    )
    assert "5 bona fide photos and 10 morphs" in result.out
    assert "empty.jpg: empty_file" in result.err
    samples = list_labelled_samples(tmp_path / "manifest.csv", registries, Context())
    by_path, groups = {sample.path: sample for sample in samples}, IdentityGroups(samples)
    assert len(set().union(*map(groups.get_groups, samples))) == 4
    for sample in (sample for sample in samples if sample.label):
        first, second = (by_path[tmp_path / dict(sample.extras)[key]] for key in ("parent", "parent2"))
        assert sample.subject_ids == (first.subject, second.subject)
        assert len(groups.get_groups(sample)) == 2  # ann.jpg is never paired with alias.png
        morph, parent = Image.open(sample.path), Image.open(first.path)
        for name in ("size", "format", "mode", "info", "quantization", "layer", "applist"):
            assert getattr(morph, name, None) == getattr(parent, name, None)
        assert morph.width < morph.height and not {"comment", "exif"} & set(morph.info)
        assert (np.ptp(np.asarray(morph), axis=2).max() == 0) == (first.subject == "people/grey")
    assert "people/=bo, b" in {sample.subject for sample in samples}


def test_data_morph_resumes_extends_and_overwrites_a_set(run_cli, photo_directory, tmp_path):
    command = ("data", "morph", photo_directory, "--out", tmp_path, "--pairs", "random", "--count")
    assert run_cli(*command, 4).status == 0
    deleted, truncated, *intact = (
        tmp_path / row["path"] for row in read_manifest_rows(tmp_path) if row["attack"]
    )
    contents = [deleted.read_bytes(), truncated.read_bytes()]
    modification_times = [path.stat().st_mtime_ns for path in intact]
    deleted.unlink()
    truncated.write_bytes(b"")
    (tmp_path / "manifest.csv").unlink()
    assert "6 morphs (2 already existed)" in run_cli(*command, 6).out
    assert [deleted.read_bytes(), truncated.read_bytes()] == contents
    assert [path.stat().st_mtime_ns for path in intact] == modification_times
    assert "differs in its alpha" in run_cli(*command, 6, "--alpha", 0.3).err
    assert run_cli(*command, 2, "--alpha", 0.3, "--overwrite").out.endswith(" 2 morphs\n")
    assert {tmp_path / row["path"] for row in read_manifest_rows(tmp_path)} == set(tmp_path.rglob("*.??g"))


@pytest.mark.slow
def test_data_morph_writes_the_same_set_in_worker_processes(run_cli, photo_directory, tmp_path, monkeypatch):
    assert run_cli("data", "morph", photo_directory, "--out", tmp_path / "threads").status == 0
    monkeypatch.setattr(workers, "get_cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "_MIN_ITEMS_PER_WORKER", 1)
    monkeypatch.setattr(workers, "map_in_threads", None)
    assert run_cli("data", "morph", photo_directory, "--out", tmp_path / "processes").status == 0
    expected = read_files(tmp_path / "threads")
    assert len(expected) == 12
    assert read_files(tmp_path / "processes") == expected
    with pytest.raises(FileNotFoundError):
        list(workers.map_in_processes(os.stat, [tmp_path / "missing"] * 2))


def test_data_morph_rejects_invalid_requests_without_writing(run_cli, photo_directory, tmp_path):
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(f"path,label\n{photo_directory}/ann.jpg,0\n{photo_directory}/alias.png,0\n")
    assert "already contains manifest.csv" in run_cli("data", "morph", photo_directory, "--out", tmp_path).err
    assert (
        "would replace the input" in run_cli("data", "morph", manifest, "--out", tmp_path, "--overwrite").err
    )
    assert "is inside" in run_cli("data", "morph", photo_directory, "--out", photo_directory / "set").err
    command = ("data", "morph", manifest, "--out", tmp_path / "set")
    assert "above 0 and below 1" in run_cli(*command, "--alpha", "nan").err
    assert "to one subject" in run_cli(*command).err
    assert "only 2 pairs" in run_cli(*command, "--allow-matches", "--count", 3).err
    assert list(tmp_path.iterdir()) == [manifest]
    assert "2 morphs" in run_cli(*command, "--allow-matches").out


def test_data_morph_keeps_source_digests_and_caches_no_faces(
    run_cli, photo_directory, registries, tmp_path, monkeypatch
):
    monkeypatch.setenv("GRL_CACHE", str(tmp_path / "cache"))
    for source, name in [(photo_directory, "first"), (tmp_path / "first", "second")]:
        assert run_cli("data", "morph", source, "--out", tmp_path / name, "--count", 1).status == 0
    samples = list_labelled_samples(tmp_path / "second", registries, Context())
    digest = compute_file_digest(photo_directory / "ann.jpg")
    assert [sample.subject for sample in samples if get_source_digest(sample) == digest] == ["people/ann"]
    assert not list(tmp_path.rglob("faces"))
