"""Invalid requests, and the limits on size, time and concurrency."""

import tempfile
import threading

import numpy as np
import pytest

from grl_framework.screening.service import uploads
from grl_framework.screening.service.uploads import MEGABYTE
from tests.support.service import (
    CLOSING_BOUNDARY,
    MULTIPART_HEADERS,
    TIMEOUT_SECONDS,
    build_part,
    post_photo,
    read_metric,
    read_response,
    replace_logits,
    serve_in_thread,
    start_upload,
    wait_until,
)


@pytest.mark.parametrize(
    ("request_options", "expected_code", "expected_detail"),
    [
        ({"content": b"x"}, 415, "multipart/form-data"),
        ({"json": {"photo": "face.jpg"}}, 415, "multipart/form-data"),
        ({"files": {"photo": (None, "face.jpg")}}, 422, "photo must be a file"),
        ({"files": {"photo": b"x", "other": bytes(2 * MEGABYTE)}}, 422, "unknown field 'other'"),
        ({"files": {"reference": b"x"}}, 422, "photo is missing"),
        ({"files": {"photo": b"x"}, "params": {"face": "maybe"}}, 422, "face: "),
        ({"content": b"x", "headers": MULTIPART_HEADERS}, 400, "malformed"),
    ],
)
def test_score_rejects_invalid_request(client, request_options, expected_code, expected_detail):
    response = client.post("/score", **request_options)
    assert response.status_code == expected_code
    assert expected_detail in response.json()["detail"]
    assert read_metric(client, "grl_queue_length") == 0


def test_score_rejects_body_that_ends_inside_reference(client, photo, morph):
    body = build_part("photo", photo) + build_part("reference", morph)
    response = client.post("/score", content=body, headers=MULTIPART_HEADERS)
    assert (response.status_code, "closing boundary" in response.json()["detail"]) == (400, True)


def test_score_rejects_oversized_content_length_before_body(client):
    status_code, body = read_response(start_upload(client, 3 * MEGABYTE + 1))
    assert (status_code, "limit of 3 MB" in body["detail"]) == (413, True)


def test_score_rejects_oversized_chunked_body(client):
    chunks = iter([build_part("photo", bytes(4 * MEGABYTE)), CLOSING_BOUNDARY])
    assert client.post("/score", content=chunks, headers=MULTIPART_HEADERS).status_code == 413


def test_score_keeps_large_upload_in_memory(client, photo, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("written to disk"))
    assert post_photo(client, photo + bytes(2 * MEGABYTE)).json()["status"] == "ok"


def test_score_releases_slot_after_upload_timeout(client, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_TIMEOUT_SECONDS", 0.05)
    assert read_response(start_upload(client, 1000))[0] == 408
    assert read_metric(client, "grl_queue_length") == 0


def test_queue_returns_503_when_full_and_skips_disconnected_clients(detector, photo):
    release_event, scored_batches = threading.Event(), []

    def compute_logits(batch):
        release_event.wait(TIMEOUT_SECONDS)
        scored_batches.append(batch)
        return np.zeros((1, 2))

    body = build_part("photo", photo) + CLOSING_BOUNDARY
    with serve_in_thread(replace_logits(detector, compute_logits), threads=1, queue=2) as client:
        connections = []
        try:
            for _ in range(3):
                connections.append(start_upload(client, len(body)))
                connections[-1].sendall(body)
                wait_until(lambda: read_metric(client, "grl_queue_length") == len(connections))
            response = post_photo(client, photo)
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            with start_upload(client, 8 * MEGABYTE, "Connection: close") as connection:  # as urllib sends it
                connection.sendall(bytes(8 * MEGABYTE))
                assert read_response(connection)[0] == 503
            connections.pop().close()
            assert client.get("/health").json()["status"] == "ok"
        finally:
            release_event.set()
        assert [read_response(connection)[1]["score"] for connection in connections] == [0.5, 0.5]
        wait_until(lambda: read_metric(client, "grl_queue_length") == 0)
        assert len(scored_batches) == 2
        counts = {
            code: read_metric(client, "grl_requests_total", code=code) for code in ("200", "499", "503")
        }
        assert counts == {"200": 2, "499": 1, "503": 2}
        assert post_photo(client, photo).status_code == 200
