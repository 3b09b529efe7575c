import numpy as np
import pytest
import torch

from grl_framework.faces.cache import CachedFace
from grl_framework.training.data import frame_store
from grl_framework.training.data.frame_store import FrameStore
from tests.support.training_probes import build_minimal_session


@pytest.fixture(scope="module")
def faces(registries):
    return build_minimal_session(registries).data.pairs.faces


def build_store(faces, cache_directory):
    return FrameStore(faces, 162, torch.device("cpu"), cache_directory)


@pytest.mark.parametrize("is_resident", [True, False])
def test_frame_store_returns_the_frames_of_its_faces(faces, tmp_path, monkeypatch, is_resident):
    monkeypatch.setattr(frame_store, "_MAX_HOST_BYTES", 2**30 if is_resident else 0)
    monkeypatch.setattr(frame_store, "_FRAMES_PER_COPY", 4)
    indices = np.array([13, 0, 5, 5, 4])
    actual = build_store(faces, tmp_path).read_frames(indices)
    assert np.array_equal(actual, [faces[index].load_face().image for index in indices])
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.bin")] == (
        [] if is_resident else [0o600]
    )


def test_frame_store_reuses_its_file_only_for_the_same_faces(faces, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_store, "_MAX_HOST_BYTES", 0)
    indices = np.array([0])
    expected = build_store(faces, tmp_path).read_frames(indices)
    assert not torch.equal(build_store(faces[::-1], tmp_path).read_frames(indices), expected)
    monkeypatch.setattr(CachedFace, "load_face", lambda self: pytest.fail("a frame was read again"))
    assert torch.equal(build_store(faces, tmp_path).read_frames(indices), expected)
