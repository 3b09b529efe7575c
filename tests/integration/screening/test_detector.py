"""`Detector` inside another program, with ONNX Runtime and with torch."""

import io
import multiprocessing
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from attrs import evolve
from PIL import Image, ImageOps

from grl_framework import Detector, GrlError
from grl_framework.model.torch_scorer import TorchScorer
from grl_framework.plugin.geometry import resize_image
from tests.support.release_0_1_0 import STORED_PHOTOS, STORED_RUN, STORED_SCORES

PHOTO_PATHS = sorted(STORED_PHOTOS.glob("*.jpg"))


@pytest.fixture(scope="module", params=["onnxruntime", "torch"])
def any_detector(request, detector):
    return Detector.load(STORED_RUN, "cpu") if request.param == "torch" else detector


def get_scores(results):
    return [result.score for result in results]


def test_detector_scores_every_input_type_alike(any_detector):
    path = PHOTO_PATHS[0]
    content, array = path.read_bytes(), np.array(Image.open(path))
    files = [str(path), content, io.BytesIO(content), Image.open(path)]
    arrays = [array, array / 255, array.astype(np.uint16) * 257]
    tensors = [torch.tensor(array), torch.tensor(array).permute(2, 0, 1) / 255]
    results = list(any_detector.score_many([b"<html>", *files, *arrays, *tensors]))
    assert results[0].status == "not_an_image"
    assert get_scores(results[1:]) == pytest.approx([any_detector.score(path).score] * 9, abs=1e-6)


@pytest.mark.parametrize("photo", [None, 3, [PHOTO_PATHS[0]], io.StringIO("text"), np.full((9, 9, 3), 2.0)])
def test_score_refuses_other_types(detector, photo):
    with pytest.raises(GrlError, match="must be"):
        detector.score(photo)


@pytest.mark.parametrize("photos", [PHOTO_PATHS[0], "a.jpg", b"bytes", np.zeros((9, 9, 3), np.uint8), None])
def test_score_many_refuses_a_single_photo(detector, photos):
    with pytest.raises(GrlError, match="list of photos"):
        detector.score_many(photos)


def test_load_refuses_invalid_arguments():
    with pytest.raises(GrlError, match="from a path or a name"):
        Detector.load(None)
    with pytest.raises(GrlError, match="unknown device"):
        Detector.load(STORED_RUN, "gpu")


def test_load_names_a_missing_plugin_and_needs_no_backbone_for_a_graph(minimal_run, detector, registries):
    def remove_kind(kind):
        components = tuple(component for component in registries.components if component.kind != kind)
        return evolve(registries, components=components)

    with pytest.raises(GrlError, match="'mtcnn' among the aligners; install the package grl"):
        Detector.load(minimal_run, registries=remove_kind("aligners"))
    with pytest.raises(GrlError, match="'convnext' among the backbones; install the package grl"):
        TorchScorer.load(detector.network, "cpu", remove_kind("backbones"))
    without_backbones = Detector.load(minimal_run, registries=remove_kind("backbones"))
    assert without_backbones.score(PHOTO_PATHS[0]) == detector.score(PHOTO_PATHS[0])


def test_load_opens_no_socket(minimal_run, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    assert Detector.load(minimal_run).score(PHOTO_PATHS[0]).status == "ok"


def test_score_flags_only_scores_above_the_threshold(detector):
    score = detector.score(PHOTO_PATHS[0]).score
    thresholds = [evolve(detector.threshold, value=value) for value in (score, np.nextafter(score, 0))]
    decisions = [
        detector.replace_threshold(threshold).score(PHOTO_PATHS[0]).decision
        for threshold in [*thresholds, None]
    ]
    assert decisions == ["bona_fide", "morph", None]


def test_face_box_follows_the_face(detector, portrait):
    left, top, right, bottom = detector.score(portrait).face_box
    assert 0 < left < 0.5 < right < 1 and 0 < top < 0.5 < bottom < 1
    shifted = ImageOps.expand(portrait, (portrait.width, 0, 0, 0), "grey")
    expected = ((1 + left) / 2, top, (1 + right) / 2, bottom)
    assert detector.score(shifted).face_box == pytest.approx(expected, abs=0.04)


def test_render_heat_map_colours_only_flagged_photos(bundled_detector, faults_directory):
    for name, is_flagged in (("morph.jpg", True), ("genuine.jpg", False)):
        result = bundled_detector.score(faults_directory / name)
        changed = bundled_detector.render_heat_map(result) != resize_image(result.face, 384)
        assert (result.decision == "morph", changed.any()) == (is_flagged, is_flagged)
    with pytest.raises(GrlError, match="'empty_file' has no face"):
        bundled_detector.render_heat_map(bundled_detector.score(b""))


def test_detector_gives_the_same_scores_in_threads_and_after_pickling(any_detector):
    paths = PHOTO_PATHS * 3
    expected = pytest.approx(get_scores(map(any_detector.score, paths)), abs=1e-6)
    with ThreadPoolExecutor(6) as executor:
        assert get_scores(executor.map(any_detector.score, paths)) == expected
    unpickled = pickle.loads(pickle.dumps(any_detector))
    assert get_scores(unpickled.score_many(paths)) == expected
    assert (unpickled.threshold, unpickled.sha256) == (any_detector.threshold, any_detector.sha256)


def test_detector_can_be_pickled_after_a_heat_map(detector):
    flagging = detector.replace_threshold(evolve(detector.threshold, value=0.0))
    result = flagging.score(PHOTO_PATHS[0])
    expected = flagging.render_heat_map(result)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(flagging)).render_heat_map(result), expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_detector_scores_in_a_forked_child(any_detector):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)  # with one thread, torch has no pool that a fork could break
    try:
        torch.rand(2**18).exp()
        expected, context = (
            get_scores(any_detector.score_many(PHOTO_PATHS)),
            multiprocessing.get_context("fork"),
        )
        receiver, sender = context.Pipe()
        child = context.Process(target=lambda: sender.send(get_scores(any_detector.score_many(PHOTO_PATHS))))
        child.start()
        has_response = receiver.poll(60)
        child.kill()
    finally:
        torch.set_num_threads(thread_count)
    assert has_response
    assert receiver.recv() == pytest.approx(expected, abs=1e-6)


def test_detector_neither_changes_nor_uses_the_callers_torch_settings():
    def get_settings():
        flags = torch.backends.cudnn.enabled, torch.backends.cudnn.allow_tf32, torch.is_grad_enabled()
        return *flags, torch.get_num_threads(), torch.get_rng_state().tolist()

    expected_settings = get_settings()
    with torch.autocast("cpu"):
        score = Detector.load(STORED_RUN, "cpu").score(STORED_PHOTOS / "upright.jpg").score
    assert get_settings() == expected_settings
    assert score == pytest.approx(STORED_SCORES["upright.jpg"], abs=1e-4)
