import pytest

from grl_framework.faces.cache import FaceCache
from grl_framework.faces.cache_directories import use_temporary_cache
from grl_framework.plugin import Context


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def test_use_temporary_cache_is_private_and_deleted_on_error(
    pipeline, registries, synthetic_samples, tmp_path
):
    def prepare_and_interrupt():
        with use_temporary_cache(Context(cache=tmp_path)) as context:
            assert FaceCache(pipeline.faces, registries, context).prepare_face(synthetic_samples[0]).is_usable
            assert context.cache == tmp_path
            assert len(list_files(tmp_path)) == 1
            assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare_and_interrupt()
    assert list_files(tmp_path) == []


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRL_CACHE", str(tmp_path))
    for name in ("faces/ab/1", "faces/cd/2", "temporary/x/faces/3", "weights/model.dat", "thesis/draft.tex"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(bytes(100_000))
    return tmp_path


def test_cache_command_shows_usage(run_cli, cache):
    result = run_cli("cache")
    assert (result.status, result.out) == (0, run_cli("cache", "show").out)
    assert result.out.split()[:7] == ["Cache:", str(cache), "faces", "2", "files", "0.2", "MB"]


def test_cache_clear_keeps_weights_and_unrelated_files(run_cli, cache):
    assert run_cli("cache", "clear").status == 0
    assert list_files(cache) == ["thesis/draft.tex", "weights/model.dat"]
    assert run_cli("cache", "clear", "--weights").status == 0
    assert list_files(cache) == ["thesis/draft.tex"]


def test_cache_clear_does_not_follow_links_in_cache(run_cli, cache):
    (cache / "faces/link").symlink_to(cache / "thesis")
    assert run_cli("cache", "clear").status == 0
    assert (cache / "thesis/draft.tex").exists()
