import pytest
import torch

from grl_framework import GrlError
from grl_framework.model.device import choose_device


@pytest.fixture
def set_gpu_count(monkeypatch):
    def set_count(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return set_count


@pytest.mark.parametrize(
    ("name", "gpu_count", "expected"),
    [
        ("auto", 0, "cpu"),
        ("auto", 2, "cuda:0"),
        ("cpu", 2, "cpu"),
        ("cuda", 2, "cuda:0"),
        ("cuda:1", 2, "cuda:1"),
    ],
)
def test_choose_device_resolves_names(set_gpu_count, name, gpu_count, expected):
    set_gpu_count(gpu_count)
    assert choose_device(name) == torch.device(expected)


@pytest.mark.parametrize(("name", "gpu_count"), [("cuda", 0), ("cuda:2", 2)])
def test_choose_device_refuses_a_missing_gpu(set_gpu_count, name, gpu_count):
    set_gpu_count(gpu_count)
    with pytest.raises(GrlError, match=f"no device cuda:{gpu_count}: torch sees {gpu_count} GPUs"):
        choose_device(name)


def test_choose_device_uses_the_local_rank_under_torchrun(set_gpu_count, monkeypatch):
    set_gpu_count(2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device("auto") == torch.device("cuda:1")
    with pytest.raises(GrlError, match="every process on one GPU"):
        choose_device("cuda:0")
