import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from grl_framework.data.audit import fingerprints
from grl_framework.data.audit.fingerprints import (
    build_photo_set,
    compute_fingerprints,
    find_duplicate_photos,
    find_known_photos,
)
from grl_framework.faces.cache import FaceCache
from grl_framework.plugin import Context
from grl_framework.progress import Progress
from tests.support.minimal_recipe import load_minimal_recipe


@pytest.fixture
def face_cache(registries, tmp_path):
    return FaceCache(load_minimal_recipe().faces, registries, Context(cache=tmp_path / "cache"))


def test_compute_fingerprints_opens_only_changed_files(face_cache, synthetic_samples, tmp_path, monkeypatch):
    paths = [shutil.copy(synthetic_samples[index].path, tmp_path / f"{index}.png") for index in range(2)]
    old_digest = compute_fingerprints(paths, face_cache, Progress())[paths[1]].identity.digest
    opened_paths, open_photo = [], fingerprints.open_photo
    monkeypatch.setattr(
        fingerprints, "open_photo", lambda path: opened_paths.append(path) or open_photo(path)
    )
    shutil.copy(synthetic_samples[5].path, paths[1])
    assert compute_fingerprints(paths, face_cache, Progress())[paths[1]].identity.digest != old_digest
    assert opened_paths == [paths[1]]


def test_leak_checks_find_mirrored_copy_and_faceless_file(face_cache, synthetic_samples, tmp_path):
    original, other_subject = synthetic_samples[0].path, synthetic_samples[4].path
    copy, blank, blank_copy = (tmp_path / name for name in ("copy.jpg", "blank.png", "blank_copy.png"))
    ImageOps.mirror(Image.open(original)).save(copy, quality=85)
    Image.new("RGB", (64, 64)).save(blank)
    shutil.copy(blank, blank_copy)
    first_paths, second_paths = [original, blank], [copy, other_subject, blank_copy, tmp_path / "missing.jpg"]
    by_path = compute_fingerprints(first_paths + second_paths, face_cache, Progress())
    duplicates = list(find_duplicate_photos(by_path, first_paths, second_paths))
    assert duplicates == [(original, copy), (blank, blank_copy)]
    assert find_known_photos(by_path, build_photo_set(by_path, first_paths), second_paths) == [
        copy,
        blank_copy,
    ]
    assert by_path[copy].jpeg_step > by_path[original].jpeg_step == 0


def test_leak_check_finds_photo_on_sheet_of_copies(face_cache, synthetic_samples, tmp_path):
    original, sheet = synthetic_samples[0].path, tmp_path / "sheet.png"
    Image.fromarray(np.tile(Image.open(original), (1, 2, 1))).save(sheet)
    by_path = compute_fingerprints([original, sheet], face_cache, Progress())
    assert find_known_photos(by_path, build_photo_set(by_path, [original]), [sheet]) == [sheet]
