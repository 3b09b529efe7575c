import bz2

import pytest
from attrs import evolve

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.weights import Weights, fetch_weights
from tests.support.file_server import compute_sha256, serve_files

CONTENT = b"the weights" * 100


@pytest.fixture
def server():
    with serve_files() as server:
        yield server


@pytest.fixture
def context(tmp_path):
    return Context(cache=tmp_path / "cache", offline=False)


def create_weights(server, name):
    return Weights("net.dat", f"{server.url}/{name}", compute_sha256(CONTENT), "research only")


def list_cached_files(context):
    return [path.name for path in context.cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("name", "pack"), [("net.dat", bytes), ("net.dat.bz2", bz2.compress)])
def test_fetch_weights_downloads_once(name, pack, server, context):
    server.files[name] = pack(CONTENT)
    for _ in range(2):
        assert fetch_weights(create_weights(server, name), context).read_bytes() == CONTENT
    assert server.requested == [name]
    assert list_cached_files(context) == ["net.dat"]


def test_fetch_weights_repairs_a_corrupt_cache(server, context):
    server.files["net.dat"] = CONTENT
    fetch_weights(create_weights(server, "net.dat"), context).write_bytes(CONTENT[:10])
    assert fetch_weights(create_weights(server, "net.dat"), context).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "served", "message"),
    [
        ("net.dat", b"other weights", "SHA-256"),
        ("net.dat.bz2", bz2.compress(b"other weights"), "SHA-256.*unpack it"),
        ("net.dat.bz2", bz2.compress(CONTENT)[:-8], "could not download"),
        ("net.dat.bz2", b"<html>Log in</html>", "could not download"),
    ],
    ids=["other file", "other archive", "truncated archive", "no archive"],
)
def test_fetch_weights_rejects_a_wrong_download_and_deletes_it(name, served, message, server, context):
    server.files[name] = served
    with pytest.raises(GrlError, match=message):
        fetch_weights(create_weights(server, name), context)
    assert list_cached_files(context) == []


@pytest.mark.parametrize("has_weights_directory", [False, True])
def test_fetch_weights_names_the_manual_destination_on_failure(
    has_weights_directory, server, context, tmp_path
):
    weights = create_weights(server, "gone.dat")
    context = evolve(context, weights=tmp_path / "user" if has_weights_directory else None)
    destination = (context.weights or context.cache / "weights") / "net.dat"
    with pytest.raises(GrlError) as error:
        fetch_weights(weights, context)
    assert all(part in str(error.value) for part in (weights.url, weights.terms, str(destination)))
    destination.parent.mkdir(exist_ok=True)
    destination.write_bytes(CONTENT)
    assert fetch_weights(weights, context) == destination


def test_fetch_weights_does_not_verify_the_users_file(server, context, tmp_path):
    (tmp_path / "net.dat").write_bytes(b"retrained")
    path = fetch_weights(create_weights(server, "net.dat"), evolve(context, weights=tmp_path))
    assert (path.read_bytes(), server.requested) == (b"retrained", [])


@pytest.mark.parametrize(
    ("installed", "requested"), [(CONTENT, []), (b"older", ["net.dat"])], ids=["same", "old"]
)
def test_fetch_weights_uses_a_system_copy_only_if_its_hash_matches(
    installed, requested, server, context, tmp_path
):
    server.files["net.dat"] = CONTENT
    (tmp_path / "net.dat").write_bytes(installed)
    path = fetch_weights(evolve(create_weights(server, "net.dat"), system_directories=(tmp_path,)), context)
    assert (path.read_bytes(), server.requested) == (CONTENT, requested)


def test_fetch_weights_reads_only_the_cache_when_offline(server, context):
    server.files["net.dat"] = CONTENT
    weights, offline = create_weights(server, "net.dat"), evolve(context, offline=True)
    with pytest.raises(GrlError, match=r"GRL_OFFLINE.*put it at"):
        fetch_weights(weights, offline)
    assert server.requested == []
    assert fetch_weights(weights, context) == fetch_weights(weights, offline)
