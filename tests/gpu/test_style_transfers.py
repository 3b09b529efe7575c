"""The style transfers on a CUDA device, with random weights."""

import pytest
import torch

from grl_framework.training.data.pair_planner import NO_STYLE
from grl_framework.training.style_mixup import StyleMixup
from grl_plugins.style_transfers.moments import BFLOAT16_RELATIVE_ERROR, compute_moments
from grl_plugins.style_transfers.wct2 import _PEAK_ELEMENTS_PER_PIXEL
from tests.support.reference_weights import write_random_wct2
from tests.support.style_transfers import (
    build_transfer,
    build_wct2,
    compute_relative_error,
    generate_images,
    generate_style_photos,
)
from tests.support.synchronisation import forbid_synchronisation

pytestmark = pytest.mark.gpu
each_transfer = pytest.mark.parametrize("name", ["wavelet", "wct2"])


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    return write_random_wct2(tmp_path_factory.mktemp("weights"))


def set_float32_precision(monkeypatch, precision):
    for backend in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):
        monkeypatch.setattr(backend, "fp32_precision", precision)


def build_mixup(name, weights_directory, device, bfloat16):
    transfer = build_transfer(name, weights_directory, device)
    return StyleMixup(transfer, generate_style_photos(size=64), torch.device(device), bfloat16)


def generate_batch(seed, device):
    """Return images, style indices and row indices. Image 1 is constant, and row 3 is padding."""
    images = generate_images(seed, 4, 96, 128).contiguous(memory_format=torch.channels_last)
    images[1] = 0.9
    style_indices = torch.tensor([NO_STYLE, seed % 3, 2, NO_STYLE])
    return images.to(device), style_indices.to(device), torch.tensor([1, 2, 3], device=device)


@each_transfer
@pytest.mark.parametrize(
    ("precision", "bfloat16", "tolerance"),
    [("ieee", False, 1e-3), ("tf32", False, 0.05), ("tf32", True, 0.1)],
)
def test_style_mixup_matches_cpu(monkeypatch, weights_directory, name, precision, bfloat16, tolerance):
    set_float32_precision(monkeypatch, precision)
    expected = build_mixup(name, weights_directory, "cpu", False)(*generate_batch(0, "cpu"))
    actual = build_mixup(name, weights_directory, "cuda", bfloat16)(*generate_batch(0, "cuda")).cpu()
    assert compute_relative_error(actual, expected) < tolerance
    assert (actual - expected).abs().mean() < tolerance / 10
    assert torch.equal(actual[[0, 3]], expected[[0, 3]])


@pytest.mark.parametrize(("pixel_count", "channel_count"), [(512**2, 64), (64**2, 512)])
@pytest.mark.parametrize("std", [0, 1])
def test_bfloat16_covariance_error_is_within_bound(pixel_count, channel_count, std):
    generator = torch.Generator("cuda").manual_seed(0)
    noise = torch.randn(1, pixel_count, channel_count, device="cuda", generator=generator)
    rows = (10 * noise[:, :1].abs() + std * noise).bfloat16()
    mean, covariance = compute_moments(rows)
    error = torch.linalg.matrix_norm((covariance[0] - rows[0].double().T.cov()).cpu(), ord=2)
    assert error < BFLOAT16_RELATIVE_ERROR * mean.square().sum().cpu()


@each_transfer
@pytest.mark.parametrize("bfloat16", [False, True])
def test_style_mixup_does_not_synchronise(weights_directory, name, bfloat16):
    mixup = build_mixup(name, weights_directory, "cuda", bfloat16)
    expected = mixup(*generate_batch(0, "cuda"))
    batch = generate_batch(0, "cuda")
    with forbid_synchronisation():
        actual = mixup(*batch)
    assert compute_relative_error(actual, expected) < 0.05


@each_transfer
def test_style_mixup_replays_in_cuda_graph(weights_directory, name):
    mixup = build_mixup(name, weights_directory, "cuda", bfloat16=True)
    static_batch, graph, stream = generate_batch(0, "cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        mixup(*static_batch)  # initialises cuBLAS and cuDNN before the capture
    with torch.cuda.graph(graph, stream=stream):
        mixup(*static_batch)
    for static_tensor, tensor in zip(static_batch, generate_batch(1, "cuda"), strict=True):
        static_tensor.copy_(tensor)
    graph.replay()
    assert compute_relative_error(static_batch[0], mixup(*generate_batch(1, "cuda"))) < 0.05


def test_wct2_peak_memory_fits_chunk_estimate(monkeypatch, weights_directory):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)  # its trial workspaces would be counted
    transfer, images = build_wct2(weights_directory, "cuda"), generate_images(0, 8, 512, 512).cuda()
    styles = torch.stack(transfer.describe(images[:1]) * len(images))
    torch.cuda.reset_peak_memory_stats()
    initial_bytes = torch.cuda.memory_allocated()
    with torch.autocast("cuda", torch.bfloat16):
        assert transfer.restyle_stacked(images, styles).isfinite().all()
    estimated_bytes = len(images) * 512**2 * _PEAK_ELEMENTS_PER_PIXEL * torch.bfloat16.itemsize
    assert torch.cuda.max_memory_allocated() - initial_bytes < 1.5 * estimated_bytes
