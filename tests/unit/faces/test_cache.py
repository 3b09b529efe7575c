import os
import shutil

import attrs
import numpy as np
import pytest
from PIL import Image, ImageFile

from grl_framework.data.audit.fingerprints import compute_fingerprints
from grl_framework.faces.cache import FaceCache
from grl_framework.faces.decoding.decoder import decode_photo
from grl_framework.plugin import Context, GrlError, Label, Sample
from grl_framework.progress import Progress


@pytest.fixture
def face_cache(pipeline, registries, tmp_path):
    return FaceCache(pipeline.faces, registries, Context(cache=tmp_path / "cache"))


@pytest.fixture
def sample(synthetic_samples, tmp_path):
    Image.open(synthetic_samples[0].path).save(tmp_path / "photo.bmp")
    return Sample(tmp_path / "photo.bmp", Label.BONA_FIDE)


def test_prepare_face_decodes_once(face_cache, sample, monkeypatch):
    expected = face_cache.prepare_face(sample)
    monkeypatch.setattr("grl_framework.faces.cache.decode_photo", None)
    assert face_cache.prepare_face(sample) == expected


def test_prepare_face_depends_on_frame_geometry(face_cache, sample, registries, tmp_path):
    faces = attrs.evolve(face_cache.faces, eye_distance=0.25)
    caches = face_cache, FaceCache(faces, registries, Context(cache=tmp_path / "cache"))
    assert not np.array_equal(*(cache.prepare_face(sample).load_face().image for cache in caches))


def test_prepare_face_replaces_truncated_entry(face_cache, sample):
    cached_face = face_cache.prepare_face(sample)
    expected = cached_face.load_face().image
    cached_face.cache_path.write_bytes(cached_face.cache_path.read_bytes()[:999])
    assert np.array_equal(face_cache.prepare_face(sample).load_face().image, expected)


def test_prepare_face_detects_change_with_equal_size_and_mtime(face_cache, sample, synthetic_samples):
    old_frame, old_status = face_cache.prepare_face(sample).load_face().image, sample.path.stat()
    Image.open(synthetic_samples[5].path).save(sample.path)
    os.utime(sample.path, ns=(old_status.st_atime_ns, old_status.st_mtime_ns))
    assert not np.array_equal(face_cache.prepare_face(sample).load_face().image, old_frame)


def test_prepare_face_accepts_photo_outside_quality_limits(face_cache, sample, synthetic_samples):
    Image.fromarray((decode_photo(sample.path) * 0.24).astype(np.uint8)).save(sample.path)
    dark_sample = attrs.evolve(synthetic_samples[0], path=sample.path)
    assert face_cache.prepare_scorable_face(dark_sample).status == "too_dark"
    assert face_cache.prepare_face(dark_sample).is_usable


def test_prepare_scorable_face_gives_training_frame(face_cache, sample):
    cached_faces = face_cache.prepare_scorable_face(sample), face_cache.prepare_face(sample)
    assert np.array_equal(*(cached_face.load_face().image for cached_face in cached_faces))


def test_face_cache_raises_and_stores_nothing_when_out_of_memory(face_cache, sample, monkeypatch):
    def fail_allocation(image):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(ImageFile.ImageFile, "load", fail_allocation)
        with pytest.raises(GrlError, match=r"^out_of_memory$"):
            decode_photo(sample.path)
        with pytest.raises(GrlError, match=r"photo\.bmp: out of memory"):
            face_cache.prepare_face(sample)
        with pytest.raises(GrlError, match=r"photo\.bmp: out of memory"):
            compute_fingerprints([sample], face_cache, Progress())
    assert face_cache.prepare_face(sample).is_usable


def test_load_face_reports_deleted_entry(face_cache, sample, tmp_path):
    cached_face = face_cache.prepare_face(sample)
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(GrlError, match="was deleted"):
        cached_face.load_face()
