"""Both containers of a detector's file: round trips, and errors for damaged or foreign files."""

import json

import numpy as np
import pytest
from attrs import evolve
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from grl_framework import GrlError
from grl_framework.faces.duplicates import SIGNATURE_BYTES, PhotoSet
from grl_framework.screening.artifact import storage
from grl_framework.screening.artifact.contents import Provenance
from grl_framework.screening.artifact.model_card import CardGroupErrorRate, CardPlugin, ModelCard
from grl_framework.screening.artifact.onnx_model import append_metadata, keep_logits_output
from tests.support.onnx_networks import RED_AND_GREEN_WEIGHTS, write_linear_network
from tests.support.release_0_1_0 import STORED_PHOTOS, STORED_RUN

FORMAT_1_PATH = STORED_RUN / "detector.safetensors"
FILE_NAMES = ["model.onnx", "model.safetensors"]


@pytest.fixture
def detector_file(registries, tmp_path):
    file, rng = storage.read_detector(FORMAT_1_PATH, registries), np.random.default_rng(0)
    graph = write_linear_network(tmp_path / "linear.onnx", RED_AND_GREEN_WEIGHTS).read_bytes()
    trained_on, calibrated_on = (
        PhotoSet.from_bytes(rng.bytes(8 * count), rng.bytes(SIGNATURE_BYTES * count)) for count in (3, 2)
    )
    card = ModelCard(
        skin_tone_error_rates=(CardGroupErrorRate("", "dark", 10, 0, 0.1, None),),
        plugins=(CardPlugin("morphers", "blend", "grl-blend", "1.0", "ab" * 32),),
        weights={"backbone.safetensors": "cd" * 32},
    )
    return evolve(
        file,
        network=evolve(file.network, graph=keep_logits_output(graph)),
        provenance=Provenance(trained_on=trained_on, calibrated_on=calibrated_on, card=card),
    )


@pytest.mark.parametrize("name", FILE_NAMES)
def test_storage_round_trip_keeps_the_contents(detector_file, registries, tmp_path, name):
    storage.write_detector(tmp_path / name, detector_file)
    actual = storage.read_detector(tmp_path / name, registries)
    assert actual.provenance == detector_file.provenance
    assert actual.describe() == detector_file.describe()
    assert bool(actual.network.weights) == name.endswith(".safetensors")


@pytest.mark.parametrize("name", FILE_NAMES)
def test_read_detector_refuses_any_changed_byte(detector_file, registries, tmp_path, name):
    storage.write_detector(path := tmp_path / name, detector_file)
    original, rng = path.read_bytes(), np.random.default_rng(0)
    header_offsets = original.index(b"format_version") + np.arange(0, 1200, 60)
    for offset in [0, 9, len(original) - 1, *header_offsets, *rng.integers(len(original), size=20)]:
        damaged = bytearray(original)
        damaged[offset] ^= 3
        path.write_bytes(damaged)
        with pytest.raises(GrlError, match=name):
            storage.read_detector(path, registries)


@pytest.mark.parametrize(
    ("header_changes", "tensor_changes", "message"),
    [
        ({"format_version": 3}, {}, "needs a newer grl"),
        ({"format_version": 2}, {}, "checksum"),
        ({"threshold": {"value": "high"}}, {}, "threshold"),
        ({"threshold": 3}, {}, "must be a table"),
        ({"card": {"unknown_key": 1}}, {}, "damaged"),
        ({}, {"mean": np.full((3, 1, 1), np.nan)}, "not finite"),
        ({}, {"grl/signatures/trained_on": np.zeros(7, np.uint8)}, "damaged"),
    ],
)
def test_read_detector_names_an_invalid_field(registries, tmp_path, header_changes, tensor_changes, message):
    with safe_open(FORMAT_1_PATH, "np") as file:
        header = json.loads(file.metadata()["grl"]) | header_changes
    save_file(load_file(FORMAT_1_PATH) | tensor_changes, tmp_path / "model", {"grl": json.dumps(header)})
    with pytest.raises(GrlError, match=message):
        storage.read_detector(tmp_path / "model", registries)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        FORMAT_1_PATH.read_bytes()[:-9],
        (STORED_PHOTOS / "upright.jpg").read_bytes(),
        (STORED_RUN / "checkpoint.pt").read_bytes(),
        append_metadata(b"\x08\x08", {"author": b"another team"}),
    ],
    ids=["empty", "truncated", "photo", "checkpoint", "foreign_onnx"],
)
def test_read_detector_refuses_other_files(registries, tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(GrlError, match="not a grl detector"):
        storage.read_detector(tmp_path / "model", registries)


def test_find_detector_prefers_a_path_to_a_bundled_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert storage.find_detector("grl_open").parent == storage.BUNDLED_DIRECTORY
    with pytest.raises(GrlError, match="no such file; bundled detectors: grl_open"):
        storage.find_detector("grl_opne")
    (tmp_path / "grl_open").touch()
    assert storage.find_detector("grl_open").samefile(tmp_path / "grl_open")
