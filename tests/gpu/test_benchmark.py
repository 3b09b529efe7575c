"""The GPU benchmark's code, at a reduced size on the CPU."""

import pytest

from tests.benchmarks.gpu import __main__ as benchmark


@pytest.mark.slow
def test_benchmark_reports_every_measurement(capsys):
    assert benchmark.main(["--device", "cpu"]) == 0
    output = capsys.readouterr().out
    assert output.count("done in") == 8
    assert output.count("| target: ") == 5


def test_benchmark_continues_after_failed_measurement(monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "report_projection", lambda *_: 1 / 0)
    assert benchmark.main(["--device", "cpu", "projection", "compile-backbone"]) == 1
    output = capsys.readouterr().out
    assert "[projection: FAILED" in output
    assert "[compile-backbone: done" in output
