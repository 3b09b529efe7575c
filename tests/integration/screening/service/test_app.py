"""The responses of /score, /health, /metrics and /openapi.json."""

import base64
import csv
import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from attrs import evolve
from PIL import ExifTags, Image

from grl_framework import GrlError
from grl_framework.screening.service import create_app
from tests.support.service import (
    post_photo,
    read_metric,
    replace_impostor_distance,
    replace_logits,
    serve_in_thread,
)


def decode_data_url(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), int)


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def test_score_matches_score_command_with_concurrent_clients(
    client, run_cli, detector, photo, morph, tmp_path
):
    blank = encode_image(Image.new("RGB", (200, 200), "grey"), "PNG")
    contents = [photo, morph, photo[:2000], b"", b"text", blank]
    paths = [tmp_path / f"{index}.jpg" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    detector.save(tmp_path / "detector.onnx")
    run_cli("score", tmp_path / "detector.onnx", *paths, "--out", tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert {row["status"] for row in rows} == {"ok", "truncated", "empty_file", "not_an_image", "no_face"}
    with ThreadPoolExecutor(len(contents)) as pool:
        responses = list(pool.map(lambda content: post_photo(client, content).json(), contents))
    for row, response in zip(rows, responses, strict=True):
        for column in ("score", "decision", "status", "detector_sha256", "threshold"):
            assert ("" if response[column] is None else str(response[column])) == row[column]
        assert ("neither cleared nor flagged" in response["meaning"]) == (row["status"] != "ok")


def test_score_returns_images_only_on_request(client, detector, morph):
    plain_body = post_photo(client, morph).json()
    assert [plain_body[key] for key in ("face", "heat_map", "preview")] == [None] * 3
    response, result = post_photo(client, morph, face=True, heat_map=True), detector.score(morph)
    assert response.headers["Cache-Control"] == "no-store"
    assert np.array_equal(decode_data_url(response.json()["face"]), result.face)
    assert np.abs(decode_data_url(response.json()["heat_map"]) - detector.render_heat_map(result)).mean() < 3
    assert response.json()["face_box"] == list(result.face_box)


def test_score_preview_is_upright_and_downscaled(client):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    rotated = encode_image(Image.new("RGB", (1280, 320)), "JPEG", exif=exif)
    body = post_photo(client, rotated, preview=True, heat_map=True).json()
    assert (body["status"], body["heat_map"]) == ("no_face", None)
    assert decode_data_url(body["preview"]).shape == (640, 160, 3)
    assert post_photo(client, b"text", preview=True).json()["preview"] is None


def test_score_gives_multi_page_file_no_decision(client, photo, morph):
    first_page, second_page = (Image.open(io.BytesIO(content)) for content in (photo, morph))
    body = post_photo(
        client, encode_image(first_page, "TIFF", save_all=True, append_images=[second_page])
    ).json()
    assert (body["score"], body["decision"], body["status"]) == (None, None, "several_pages")
    assert [page["decision"] for page in body["pages"]] == ["bona_fide", "morph"]


def test_score_pair_reports_document_decision_and_pair_hash(detector, photo, morph):
    detector = replace_impostor_distance(detector, 0.0)
    with serve_in_thread(detector) as client:
        body = client.post("/score?face=true", files={"photo": morph, "reference": photo}).json()
        assert read_metric(client, "grl_score_count", kind="pair") == 1
    expected = detector.score_pair(morph, photo)
    assert (body["score"], body["distance"]) == (expected.score, expected.distance)
    assert (body["decision"], body["network_decision"]) == ("different_person", "morph")
    assert body["detector_sha256"] == detector.pair_sha256
    assert body["threshold"] == detector.pair_stage.threshold.value
    assert body["network_threshold"] == detector.threshold.value
    assert np.array_equal(decode_data_url(body["reference_face"]), expected.reference_face)


@pytest.mark.parametrize(
    ("is_copy", "expected_status"), [(True, "same_photo"), (False, "reference_empty_file")]
)
def test_score_pair_gives_no_decision_for_unusable_reference(client, photo, is_copy, expected_status):
    body = client.post("/score", files={"photo": photo, "reference": photo if is_copy else b""}).json()
    assert (body["score"], body["decision"], body["status"]) == (None, None, expected_status)


def test_score_rejects_reference_without_pair_stage(detector, photo):
    with serve_in_thread(evolve(detector, pair_stage=None)) as client:
        response = client.post("/score", files={"photo": photo, "reference": photo})
    assert (response.status_code, "single photos only" in response.json()["detail"]) == (422, True)


def test_score_gives_no_decision_without_threshold(detector, photo):
    with serve_in_thread(detector.replace_threshold(None)) as client:
        body = post_photo(client, photo).json()
        assert client.get("/health").json()["threshold"] is None
    assert (body["decision"], body["threshold"], "grl calibrate" in body["meaning"]) == (None, None, True)


def test_score_returns_500_and_recovers_after_detector_failure(detector, photo):
    with serve_in_thread(replace_logits(detector, lambda _: np.full((1, 2), np.nan))) as client:
        response = post_photo(client, photo)
        assert (response.status_code, "not finite" in response.json()["detail"]) == (500, True)
        assert post_photo(client, b"").json()["status"] == "empty_file"
        assert read_metric(client, "grl_requests_total", code="500") == 1


def test_score_responses_have_unique_request_ids(client):
    responses = [post_photo(client, b""), post_photo(client, b""), client.post("/score")]
    request_ids = [response.json()["request_id"] for response in responses]
    assert request_ids == [response.headers["X-Request-ID"] for response in responses]
    assert len(set(request_ids)) == 3


def test_decision_log_records_response_or_request_fails(detector, photo, morph, tmp_path):
    path = tmp_path / "decisions.jsonl"
    with serve_in_thread(detector, decision_log=path) as client:
        files = {"photo": morph, "reference": photo}
        body = client.post("/score?face=true&preview=true", files=files).json()
        record = json.loads(path.read_text())
        for name, content in files.items():
            assert record.pop(f"{name}_sha256") == hashlib.sha256(content).hexdigest()
        assert record.items() <= body.items()
        assert {"request_id", "decision", "network_score"} <= record.keys()
        assert "data:" not in path.read_text()
        path.unlink()
        path.mkdir()
        response = post_photo(client, photo)
    assert (response.status_code, "decision log" in response.json()["detail"]) == (500, True)


def test_metrics_report_score_histogram_and_detector(detector, photo):
    with serve_in_thread(replace_logits(detector, lambda _: np.array([[0.0, 1.0]]))) as client:
        score = post_photo(client, photo).json()["score"]
        post_photo(client, b"")
        assert 0.7 < score < 0.8
        assert [read_metric(client, "grl_score_bucket", le=bound) for bound in ("0.7", "0.8")] == [0, 1]
        assert read_metric(client, "grl_score_sum", kind="photo") == score
        assert read_metric(client, "grl_photos_total", status="empty_file", decision="none") == 1
        assert read_metric(client, "grl_detector_info", sha256=detector.sha256) == 1
        assert read_metric(client, "grl_threshold", kind="photo") == detector.threshold.value


def test_health_describes_detector(client, detector):
    expected = {
        "detector": "grl_open",
        "detector_sha256": detector.sha256,
        "threshold": detector.threshold.value,
        "pair_sha256": detector.pair_sha256,
        "pair_threshold": detector.pair_stage.threshold.value,
        "max_upload_mb": 3,
    }
    assert client.get("/health").json().items() >= expected.items()


def test_openapi_describes_request_and_response(client):
    schema = client.get("/openapi.json").json()
    operation = schema["paths"]["/score"]["post"]
    assert operation["requestBody"]["content"]["multipart/form-data"]["schema"]["required"] == ["photo"]
    assert [parameter["name"] for parameter in operation["parameters"]] == ["face", "heat_map", "preview"]
    assert operation["responses"].keys() >= {"200", "413", "503"}
    properties = schema["components"]["schemas"]["ScoreResponse"]["properties"]
    assert properties.keys() == post_photo(client, b"").json().keys()


def test_page_routes_serve_only_page_files(client):
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    assert client.get("/page/scripts/main.js").headers["Content-Type"].startswith("text/javascript")
    assert client.get("/page/absent.js").status_code == 404


def test_create_app_rejects_negative_limit(detector):
    with pytest.raises(GrlError, match="queue must be at least 0, not -1"):
        create_app(detector, queue=-1)
