"""Runs the service on a free loopback port, for tests and benchmarks."""

import json
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.client import HTTPResponse
from types import SimpleNamespace

import httpx
import uvicorn
from attrs import evolve
from prometheus_client.parser import text_string_to_metric_families

from grl_framework import Detector
from grl_framework.screening.service import create_app
from tests.support.release_0_1_0 import STORED_PHOTOS

TORCHLESS_CLI_SCRIPT = "import sys; sys.modules['torch'] = None; from grl_framework.cli import main; main()"
MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=b"}
CLOSING_BOUNDARY = b"--b--\r\n"
TIMEOUT_SECONDS = 120


@cache
def load_service_fixture():
    """Return the bundled `detector`, with a threshold between the scores of `bona_fide` and `morph`.

    Both are the contents of drawn photos of two subjects.
    """
    detector = Detector.load("grl_open", "cpu")
    photos = [(STORED_PHOTOS / name).read_bytes() for name in ("tilted.jpg", "inverted.jpg")]
    (low_score, bona_fide), (high_score, morph) = sorted(
        (detector.score(photo).score, photo) for photo in photos
    )
    threshold = evolve(detector.threshold, value=(low_score + high_score) / 2)
    return SimpleNamespace(detector=detector.replace_threshold(threshold), bona_fide=bona_fide, morph=morph)


def replace_logits(detector, compute_logits):
    return evolve(detector, scorer=SimpleNamespace(batch_size=1, compute_logits=compute_logits))


def replace_impostor_distance(detector, distance):
    """Return a detector that decides `different_person` from the embedding distance `distance`."""
    stage = detector.pair_stage
    distances = evolve(stage.settings.distances, min_impostor=distance, min_morph_impostor=distance)
    return evolve(detector, pair_stage=evolve(stage, settings=evolve(stage.settings, distances=distances)))


def build_part(field_name, content):
    disposition = f'Content-Disposition: form-data; name="{field_name}"; filename="Jane Doe.png"'
    return f"--b\r\n{disposition}\r\n\r\n".encode() + content + b"\r\n"


def create_client(address):
    return httpx.Client(base_url=address, trust_env=False, timeout=TIMEOUT_SECONDS)


def post_photo(client, content, **parameters):
    return client.post("/score", files={"photo": content}, params=parameters)


def start_upload(client, content_length, *headers):
    """Return a socket that has sent the headers of a request to /score, and no body."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), TIMEOUT_SECONDS)
    lines = ["POST /score HTTP/1.1", "Host: x", f"Content-Type: {MULTIPART_HEADERS['Content-Type']}"]
    connection.sendall("\r\n".join([*lines, *headers, f"Content-Length: {content_length}", "", ""]).encode())
    return connection


def read_response(connection):
    """Return (status code, JSON body), and close `connection`."""
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def read_metric(client, name, **labels):
    """Return the sum of the samples of the metric `name` that have `labels`."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serve_in_thread(detector, port=0, **options):
    """Yield a client of `create_app(detector, **options)`."""
    server = uvicorn.Server(uvicorn.Config(create_app(detector, **options), port=port, log_level="critical"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started)
        with create_client(f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}") as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def serve_in_subprocess(model, *options, program=(sys.executable, "-c", TORCHLESS_CLI_SCRIPT), cwd=None):
    """Yield (process, client) for `grl serve`. The default `program` cannot import torch."""
    command = [*program, "serve", model, "--port", "0", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=cwd
    ) as process:
        try:
            line = process.stdout.readline()
            address = re.search(r"http://\S+", line)
            assert address, line + process.stdout.read()
            with create_client(address[0]) as client:
                yield process, client
        finally:
            process.kill()
