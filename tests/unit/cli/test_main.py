"""How `main` converts exceptions to messages."""

import pytest
import torch

from grl_framework import GrlError, cli


def patch_app_to_raise(monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    monkeypatch.setattr(cli, "app", raise_error)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (GrlError("bad \x1b input"), "error: bad \\x1b input"),
        (PermissionError(13, "Permission denied", "a.csv"), "error: a.csv: Permission denied"),
        (ModuleNotFoundError(name="timm"), "error: this needs timm"),
        (MemoryError(), "error: out of memory"),
        (torch.OutOfMemoryError("any text"), "error: out of memory"),
    ],
)
def test_main_prints_expected_errors_on_one_line(run_cli, monkeypatch, error, message):
    patch_app_to_raise(monkeypatch, error)
    result = run_cli()
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert result.err.startswith(message)


def test_main_reraises_other_runtime_errors(monkeypatch):
    patch_app_to_raise(monkeypatch, RuntimeError("out of memory"))
    with pytest.raises(RuntimeError):
        cli.main([])
