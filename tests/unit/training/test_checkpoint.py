import errno
import os

import pytest
import torch

from grl_framework import GrlError
from grl_framework.training.checkpoint import load_checkpoint, save_checkpoint


def test_save_checkpoint_keeps_the_previous_file_on_a_full_disk(tmp_path, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "checkpoint.pt"
    save_checkpoint(path, {"step": 1})
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(GrlError, match="No space left"):
        save_checkpoint(path, {"step": 2})
    assert load_checkpoint(path) == {"step": 1}
    assert list(tmp_path.iterdir()) == [path]


def test_load_checkpoint_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    torch.save({"format_version": 1, "step": Payload()}, tmp_path / "checkpoint.pt")
    with pytest.raises(GrlError, match="not a grl checkpoint"):
        load_checkpoint(tmp_path / "checkpoint.pt")
    assert not (tmp_path / "executed").exists()


def test_load_checkpoint_rejects_a_newer_format(tmp_path):
    torch.save({"format_version": 2}, tmp_path / "checkpoint.pt")
    with pytest.raises(GrlError, match="format 2 needs a newer grl"):
        load_checkpoint(tmp_path / "checkpoint.pt")
