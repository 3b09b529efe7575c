import csv
import os
import select
import shutil
import socket
import subprocess
import sys

import pytest

from grl_framework import Detector
from tests.support.manual import DOCS_DIRECTORY, read_code_blocks
from tests.support.release_0_1_0 import STORED_PHOTOS

# Even with usage statistics off, Ray's dashboard process asks cloud metadata services where it runs, and no
# setting keeps that process from starting. A reading task and an actor each take a CPU.
LOCAL_CLUSTER = """import ray, unittest.mock
with unittest.mock.patch("ray._private.node.Node.start_api_server"):
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8)
"""
LOOPBACK_ONLY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_ray_example_scores_a_directory(minimal_run, tmp_path):
    blocks = read_code_blocks(DOCS_DIRECTORY / "guides/screening.md", "python")
    (tmp_path / "sweep.py").write_text(LOCAL_CLUSTER + next(block for block in blocks if "ray.data" in block))
    input_directory = shutil.copytree(STORED_PHOTOS, tmp_path / "photos")
    command = [sys.executable, tmp_path / "sweep.py", minimal_run, input_directory, tmp_path / "out"]
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # takes any web request, and passes none on
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        environment = os.environ | LOOPBACK_ONLY | proxies
        process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert not select.select([proxy], [], [], 0)[0], "Ray tried to reach another host"
    assert process.returncode == 0, process.stderr
    rows = [
        row for part in (tmp_path / "out").iterdir() for row in csv.DictReader(part.read_text().splitlines())
    ]
    assert sorted(row["path"] for row in rows) == sorted(map(str, input_directory.iterdir()))
    assert {row["status"] for row in rows} >= {"ok", "not_an_image"}
    for row, result in zip(
        rows, Detector.load(minimal_run).score_many(row["path"] for row in rows), strict=True
    ):
        assert (row["status"], row["decision"]) == (result.status, result.decision or "")
        assert result.score is None or float(row["score"]) == pytest.approx(result.score)
