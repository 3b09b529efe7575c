"""`grl serve`."""

import json
import signal

import httpx

from tests.support.service import (
    CLOSING_BOUNDARY,
    TIMEOUT_SECONDS,
    build_part,
    read_metric,
    read_response,
    serve_in_subprocess,
    start_upload,
    wait_until,
)


def is_connection_refused(client):
    try:
        client.get("/health")
    except httpx.TransportError as error:
        return isinstance(error, httpx.ConnectError)
    return False


def test_serve_finishes_uploads_on_sigterm_and_writes_only_its_log(detector, photo, tmp_path, monkeypatch):
    for variable in ("TMPDIR", "GRL_CACHE", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)  # grl must set it
    body = build_part("photo", photo + bytes(2 * 2**20)) + CLOSING_BOUNDARY
    with serve_in_subprocess("grl_open", "--decision-log", "log.jsonl", cwd=tmp_path) as (process, client):
        assert client.base_url.host == "127.0.0.1"
        connection = start_upload(client, len(body))
        connection.sendall(body[:5000])
        wait_until(lambda: read_metric(client, "grl_queue_length") == 1)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: is_connection_refused(client))
        connection.sendall(body[5000:])
        _, response = read_response(connection)
        assert response["score"] == detector.score(photo).score
        assert process.wait(TIMEOUT_SECONDS) == 0
        assert all(line.startswith("threshold") for line in process.stdout)
    assert list(tmp_path.iterdir()) == [tmp_path / "log.jsonl"]
    assert json.loads((tmp_path / "log.jsonl").read_text())["request_id"] == response["request_id"]


def test_serve_reports_port_in_use(client, run_cli):
    result = run_cli("serve", "grl_open", "--port", client.base_url.port)
    assert result.status == 1
    assert f"cannot listen on 127.0.0.1, port {client.base_url.port}: Address already in use" in result.err
