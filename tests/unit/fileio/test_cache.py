import numpy as np
import pytest

from grl_framework.fileio.cache import CacheEntry


def test_cache_entry_round_trips_arrays_and_metadata(tmp_path):
    entry, array = CacheEntry.from_key(tmp_path, "key"), np.arange(12).reshape(3, 4).T
    assert (entry.read_arrays(), entry.read_metadata()) == (None, None)
    entry.write({"array": array}, {"status": "ok"})
    np.testing.assert_array_equal(entry.read_arrays()["array"], array)
    assert entry.read_metadata() == {"status": "ok"}
    entry.write({})
    assert (entry.read_arrays(), entry.read_metadata()) == ({}, {})


def test_cache_key_depends_on_array_content_shape_and_dtype(tmp_path):
    array, modified = np.zeros(10_000, np.int32), np.zeros(10_000, np.int32)
    modified[5_000] = 1
    keys = [array, array.copy(), modified, array.reshape(100, 100), array.view(np.float32)]
    assert len({CacheEntry.from_key(tmp_path, key).path for key in keys}) == 4


@pytest.mark.parametrize("length", [0, 4, 20, -1])
def test_load_or_compute_recomputes_only_a_truncated_entry(tmp_path, length):
    entry = CacheEntry.from_key(tmp_path, "key")
    entry.load_or_compute(lambda: {"value": np.array([1])})
    assert entry.load_or_compute(lambda: {"value": np.array([2])})["value"] == 1
    entry.path.write_bytes(entry.path.read_bytes()[:length])
    assert entry.read_metadata() is None
    assert entry.load_or_compute(lambda: {"value": np.array([3])})["value"] == 3


def test_cache_entry_is_readable_only_by_its_owner(tmp_path):
    entry = CacheEntry.from_key(tmp_path / "cache" / "faces", "key")
    entry.write({})
    entry.directory.chmod(0o755)
    entry.write({})
    modes = [path.stat().st_mode & 0o777 for path in [entry.path, *entry.path.parents[:3]]]
    assert modes == [0o600, 0o700, 0o700, 0o700]
