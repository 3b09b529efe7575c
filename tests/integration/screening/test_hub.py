"""`grl export --hub` and hf:// references, with huggingface-hub's client and a loopback endpoint."""

import json
from functools import partial
from http.server import BaseHTTPRequestHandler

import huggingface_hub
import pytest
from attrs import evolve

from grl_framework import Detector, GrlError
from grl_framework.cli.output.hub_directory import format_hub_card
from grl_framework.screening.artifact.model_card import CardDataset, ModelCard
from grl_framework.screening.artifact.storage import find_detector
from tests.support.file_server import compute_sha256, serve_files


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.files`, by URL path, with the Hub's headers."""

    def do_HEAD(self):
        self.server.requested.append(self.path)
        content = self.server.files.get(self.path, b"")
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", compute_sha256(content)[:40])
        self.send_header("ETag", compute_sha256(content))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_files() as server:
        server.RequestHandlerClass = HubHandler
        monkeypatch.setenv("GRL_OFFLINE", "0")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10)
        download = partial(
            huggingface_hub.hf_hub_download, endpoint=server.url, cache_dir=tmp_path / "hub", token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        yield server


@pytest.fixture(scope="module")
def detector():
    return Detector.load("grl_open", "cpu")


def test_exported_directory_loads_by_hub_reference(hub, run_cli, detector, tmp_path):
    directory = tmp_path / "upload"
    assert run_cli("export", "grl_open", "--hub", "--out", directory).status == 0
    hub.files = {f"/lab/model/resolve/main/{path.name}": path.read_bytes() for path in directory.iterdir()}
    record = json.loads(run_cli("info", "hf://lab/model", "--json").out)
    assert (record["name"], record["sha256"]) == ("hf://lab/model", detector.sha256)
    assert Detector.load("hf://lab/model").threshold == detector.threshold

    card = huggingface_hub.ModelCard((directory / "README.md").read_text())
    assert card.data.library_name == "grl"
    for expected_text in (
        detector.sha256[:16],
        detector.threshold.describe(),
        "## Data",
        "| D-EER",
        "## Limits",
    ):
        assert expected_text in card.text


def test_export_preserves_existing_readme(run_cli, tmp_path):
    (tmp_path / "README.md").write_text("notes")
    assert "pass --overwrite" in run_cli("export", "grl_open", "--hub", "--out", tmp_path).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


def test_hub_card_escapes_stored_text(detector):
    text = "<b>x</b>\n# [link](y)"
    card = ModelCard(description=text, datasets=(CardDataset(text, "test", 1),), limitations=(text,))
    file = detector.to_file()
    markdown = format_hub_card(evolve(file, provenance=evolve(file.provenance, card=card)))
    assert markdown.count(r"\<b\>x\</b\>") == markdown.count(r"\# \[link\](y)") == 3
    assert "Not measured on this file" in markdown


@pytest.mark.parametrize(
    ("suffix", "url_revision"), [("", "main"), ("@v1.2", "v1.2"), ("@refs/pr/3", "refs%2Fpr%2F3")]
)
def test_find_detector_downloads_revision_and_reuses_it_offline(hub, monkeypatch, suffix, url_revision):
    hub.files = {f"/lab/model/resolve/{url_revision}/detector.onnx": b"content"}
    path = find_detector(f"hf://lab/model{suffix}")
    assert path.read_bytes() == b"content"
    monkeypatch.setenv("GRL_OFFLINE", "1")
    hub.requested.clear()
    assert find_detector(f"hf://lab/model{suffix}") == path
    with pytest.raises(GrlError, match="GRL_OFFLINE"):
        find_detector("hf://lab/other")
    assert not hub.requested


@pytest.mark.parametrize("reference", ["hf://model", "hf://lab/model/file.onnx", "hf://lab/model@"])
def test_find_detector_rejects_malformed_reference(hub, reference):
    with pytest.raises(GrlError, match=f"{reference}: expected hf://OWNER/REPO"):
        find_detector(reference)
    assert not hub.requested


def test_info_reports_missing_or_invalid_hub_file(hub, run_cli):
    hub.files = {"/lab/invalid/resolve/main/detector.onnx": b"not a detector"}
    assert "lab/absent/resolve/main/detector.onnx" in run_cli("info", "hf://lab/absent").err
    assert "not a grl detector" in run_cli("info", "hf://lab/invalid").err
