"""`grl serve` against `grl score`: python -m tests.benchmarks.service [MODEL [PHOTOS [REQUESTS]]]."""

import csv
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.benchmarks.timing import list_london_photos, print_speedup
from tests.support.service import read_metric, serve_in_subprocess

CLIENT_COUNT = 16


def score_by_command(model, photos, output_path):
    """Return the wall seconds of `grl score`, and its scores."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "grl_framework", "score", model, *photos, "--out", output_path]
    process = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert process.returncode in (0, 3), process.stderr
    with output_path.open() as file:
        scores = [float(row["score"]) if row["score"] else None for row in csv.DictReader(file)]
    output_path.unlink()
    return seconds, scores


def score_by_service(address, photos):
    """Return the wall seconds and the scores. http.client takes the least CPU time from the service."""
    scores, jobs = [None] * len(photos), iter(enumerate(photos))
    part_header = b'--grl-part\r\nContent-Disposition: form-data; name="photo"; filename="photo"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=grl-part"}

    def send_photos(_):
        with closing(HTTPConnection(address.host, address.port)) as connection:
            for index, photo in jobs:
                connection.request(
                    "POST", "/score", part_header + photo.read_bytes() + b"\r\n--grl-part--", headers
                )
                scores[index] = json.load(connection.getresponse())["score"]

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        list(pool.map(send_photos, range(CLIENT_COUNT)))
    return time.perf_counter() - start, scores


def benchmark_service(work_directory, model="grl_open", count=500, request_count=5000):
    count, request_count = int(count), int(request_count)
    photos = [work_directory / f"{index:04}.jpg" for index in range(count)]
    for link, photo in zip(photos, itertools.cycle(list_london_photos())):
        link.symlink_to(photo)
    output_path, command_times, service_times, megabytes = work_directory / "scores.csv", [], [], []
    with serve_in_subprocess(model) as (_, client):
        for round_index in range(max(1, request_count // count)):
            if round_index < 3:  # interleaved, and excluding the command's startup time
                total_seconds, expected = score_by_command(model, photos, output_path)
                command_times.append(
                    (total_seconds - score_by_command(model, photos[:1], output_path)[0]) / (count - 1)
                )
            seconds, scores = score_by_service(client.base_url, photos)
            assert scores == expected, "the service's scores are not the command's"
            service_times.append(seconds / count)
            megabytes.append(read_metric(client, "process_resident_memory_bytes") / 2**20)
    times = statistics.median(command_times), statistics.median(service_times[:3])
    print_speedup(f"Service, {CLIENT_COUNT} clients, against grl score", *times, 0.8)
    print(f"All {count * len(megabytes)} scores equal the command's.")
    half = len(megabytes) // 2
    growth = max(megabytes[half:]) / max(megabytes[: half or 1]) - 1
    print(f"Resident MB after each {count} requests: {' '.join(f'{size:.0f}' for size in megabytes)}")
    print(f"Peak, second half over first: {growth:+.1%} (target 5%, {'MISSED' if growth > 0.05 else 'met'})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_service(Path(temporary_directory), *sys.argv[1:])
