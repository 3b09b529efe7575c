import shutil

import pytest
import torch

from grl_framework import GrlError
from grl_framework.training.compilation import compile_network, find_compiler_error, should_compile
from tests.support.minimal_recipe import run_minimal_recipe
from tests.support.training_probes import (
    build_minimal_session,
    compute_max_relative_error,
    get_gradients,
    load_batch,
)


@pytest.fixture(autouse=True)
def reset_compiler():
    yield
    find_compiler_error.cache_clear()
    torch.compiler.reset()


def raise_missing_header(graph, inputs, **options):
    raise RuntimeError("Python.h: No such file or directory")


def test_should_compile_handles_a_gpu_whose_compiler_fails(monkeypatch):
    create_ones, device = torch.ones, torch.device("cuda", 0)
    monkeypatch.setattr(torch, "ones", lambda size, device: create_ones(size))  # the trial runs on the CPU
    with torch.compiler.set_stance(force_backend=raise_missing_header):
        assert not should_compile("auto", device)
        with pytest.raises(GrlError, match=r"Python\.h.*It needs Triton, a C compiler, Python's headers"):
            should_compile("on", device)


def test_run_reports_a_missing_compiler_before_it_prepares_photos(tmp_path, monkeypatch):
    monkeypatch.setattr("grl_framework.runs.run.audit_data", lambda *_: pytest.fail("the audit has started"))
    with (
        torch.compiler.set_stance(force_backend=raise_missing_header),
        pytest.raises(GrlError, match=r"Python\.h"),
    ):
        run_minimal_recipe(tmp_path / "run", "runtime.compile=on")


def test_compile_network_falls_back_to_eager_execution(caplog):
    network = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Sigmoid())
    compile_network(network, fall_back=True)
    with torch.compiler.set_stance(force_backend=raise_missing_header):
        assert [network(torch.zeros(1)).item() for _ in range(2)] == [0.5, 0.5]
    assert caplog.text.count("Training uncompiled") == 1


@pytest.mark.slow
def test_compiled_step_is_one_graph_with_the_eager_gradients(registries):
    """Only the trial function is compiled to machine code. The network is traced, forward and backward."""
    if find_compiler_error(torch.device("cpu")) and not shutil.which("g++"):
        pytest.skip("needs a C++ compiler")
    graphs, gradients = [], []

    def trace_graph(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    for setting in ("off", "on"):
        session = build_minimal_session(registries, f"runtime.compile={setting}")
        trainer, batch = session.build_trainer(), load_batch(session)
        with torch.compiler.set_stance(force_backend=trace_graph):
            trainer.train_step(batch)
        gradients.append(get_gradients(trainer))
    assert len(graphs) == 1
    assert compute_max_relative_error(*gradients) < 1e-3
