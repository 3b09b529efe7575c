"""GRL_OFFLINE and hub downloads, with the real huggingface-hub client and a loopback endpoint."""

from functools import partial
from http.server import BaseHTTPRequestHandler

import huggingface_hub
import pytest
import timm
from attrs import evolve
from safetensors.torch import save

from grl_framework.plugin import Context, GrlError
from grl_framework.plugin.weights import Weights, fetch_weights
from grl_plugins.backbones import TimmOptions
from grl_plugins.backbones.timm_backbones import TimmBackbone
from tests.support.file_server import compute_sha256, serve_files

COMMIT = "0123456789" * 4


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.content` for every file."""

    def do_HEAD(self):
        self.server.requested.append(self.path)
        self.send_response(200 if "/resolve/" in self.path else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", compute_sha256(self.server.content))
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_files() as server:
        server.RequestHandlerClass, server.content = HubHandler, b"weights"
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)  # whatever the environment
        download = partial(
            huggingface_hub.hf_hub_download, endpoint=server.url, cache_dir=tmp_path / "hub", token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(timm.models._hub, "hf_hub_download", partial(call_without_cache_dir, download))
        yield server


def call_without_cache_dir(download, *arguments, cache_dir=None, **options):
    return download(*arguments, **options)


@pytest.mark.parametrize(
    ("value", "expected"),
    [("1", True), ("True", True), ("yes", True), ("0", False), ("", False), (" FALSE ", False)],
)
def test_context_parses_grl_offline(monkeypatch, value, expected):
    monkeypatch.setenv("GRL_OFFLINE", value)
    assert Context().offline is expected


def test_fetch_weights_uses_hub_client_and_its_cache(hub, tmp_path):
    url_path = f"/owner/model/resolve/{COMMIT}/vae/model.safetensors"
    weights = Weights(
        "vae.safetensors", f"https://huggingface.co{url_path}", compute_sha256(hub.content), "MIT"
    )
    offline_context = Context(cache=tmp_path, offline=True)
    with pytest.raises(GrlError, match=r"GRL_OFFLINE.*put it at"):
        fetch_weights(weights, offline_context)
    assert hub.requested == []

    path = fetch_weights(weights, evolve(offline_context, offline=False))
    assert (path.read_bytes(), path.is_relative_to(tmp_path / "hub")) == (hub.content, True)
    assert url_path in hub.requested
    hub.requested.clear()
    assert (fetch_weights(weights, offline_context), hub.requested) == (path, [])
    with pytest.raises(GrlError, match="does not have the SHA-256"):
        fetch_weights(evolve(weights, sha256="0" * 64), offline_context)


@pytest.mark.parametrize("model", ["convnext_atto.d2_in1k", "test_convnext.r160_in1k", "test_convnext"])
def test_timm_backbone_offline_sends_no_request(hub, model):
    with pytest.raises(GrlError, match=r"GRL_OFFLINE.*save it as"):
        TimmBackbone(TimmOptions(model=model), Context(offline=True))
    assert hub.requested == []


def test_unpinned_timm_backbone_loads_offline_after_download(hub):
    state = timm.create_model("test_convnext").state_dict()
    hub.content = save(state)
    TimmBackbone(TimmOptions(model="test_convnext"), Context(offline=False))
    hub.requested.clear()
    backbone = TimmBackbone(TimmOptions(model="test_convnext"), Context(offline=True))
    assert backbone.model.state_dict()["stem.0.weight"].equal(state["stem.0.weight"])
    assert hub.requested == []
