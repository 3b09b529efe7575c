import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from grl_framework.plugin import GrlError
from grl_plugins.style_transfers import Wct2Options, haar, matrix_functions, moments
from grl_plugins.style_transfers.padding import LazyClamp, concatenate_and_pad
from grl_plugins.style_transfers.wct2 import compute_chunk_pixels
from grl_plugins.style_transfers.wct2_checkpoints import ENCODER_WEIGHTS
from tests.support.reference_wct2 import ReferenceWct2
from tests.support.reference_weights import write_random_wct2, write_wct2_checkpoints
from tests.support.style_transfers import (
    build_transfer,
    build_wavelet,
    build_wct2,
    compute_relative_error,
    generate_images,
)

property_settings = settings(max_examples=20, deadline=None, derandomize=True, database=None)
seeds, sizes = st.integers(0, 1000), st.integers(1, 24)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    return write_random_wct2(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def reference_weights_directory(shared_directory, tmp_path_factory):
    return write_wct2_checkpoints(shared_directory, tmp_path_factory.mktemp("reference_weights"))


@pytest.fixture(scope="module")
def reference(shared_directory):
    return {
        name: torch.from_numpy(array)
        for name, array in np.load(shared_directory / "reference/wct2.npz").items()
    }


@pytest.fixture(scope="module", params=["wavelet", "wct2"])
def transfer(request, weights_directory):
    return build_transfer(request.param, weights_directory)


@pytest.fixture(params=["cpu_algorithms", "gpu_algorithms"])
def algorithms(request, monkeypatch):
    """Select the CPU's code path, or run the GPU's on the CPU with an emulation of `bmm`'s out_dtype."""
    if request.param == "gpu_algorithms":
        bmm = torch.bmm
        monkeypatch.setattr(
            torch, "bmm", lambda left, right, out_dtype=None: bmm(left.to(out_dtype), right.to(out_dtype))
        )
        monkeypatch.setattr(
            moments, "_has_mixed_precision_product", lambda rows: rows.dtype == torch.bfloat16
        )
        monkeypatch.setattr(matrix_functions, "_can_use_eigendecomposition", lambda covariances: False)


def compute_detail_energy(images):
    return sum(band.square().mean() for band in haar.compute_doubled_bands(images)[1:])


def restyle_unclamped(transfer, images, style_images):
    return transfer.restyle_unclamped(images, torch.stack(transfer.describe(style_images)))


@property_settings
@given(seeds, sizes, sizes)
def test_haar_bands_equal_twice_the_filter_responses(seed, height, width):
    images = generate_images(seed, 2, 2 * height, 2 * width)
    for band, taps in zip(haar.compute_doubled_bands(images), haar.build_filters(), strict=True):
        expected = functional.conv2d(images, 2 * taps.expand(3, 1, 2, 2), stride=2, groups=3)
        torch.testing.assert_close(band, expected)


@property_settings
@given(seeds, st.integers(1, 3), sizes, sizes, st.sampled_from(["reflect", "replicate"]))
def test_concatenate_and_pad_equals_separate_operations(seed, count, height, width, mode):
    features = generate_images(seed, count, height + 1, width + 1) - 0.5
    bound = torch.linspace(0.1, 0.3, count).view(-1, 1, 1, 1)
    expected = torch.cat([features, features.relu(), features.clamp(-bound, bound)], dim=1)
    parts = [LazyClamp(features), LazyClamp(features, 0.0), LazyClamp(features, -bound, bound)]
    actual = concatenate_and_pad(parts, mode)
    assert torch.equal(actual, functional.pad(expected, (1, 1, 1, 1), mode=mode))
    assert actual.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("pixel_count", [2, 4097, 3 * 4096])
def test_moments_match_float64(algorithms, dtype, pixel_count):
    rows = (generate_images(0, 2, pixel_count, 5)[:, 0] + 1).to(dtype)
    mean, covariance = moments.compute_moments(rows)
    assert (mean.dtype, covariance.dtype) == (torch.float32, torch.float32)
    assert compute_relative_error(mean, rows.double().mean(dim=1, keepdim=True)) < 1e-6
    assert compute_relative_error(covariance, torch.stack([image.T.cov() for image in rows.double()])) < 1e-3


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(("scale", "pixel_count"), [(0, 9), (1e-3, 500), (1, 500), (5, 4), (30, 500)])
def test_matrix_root_iteration_matches_eigendecomposition(inverse, scale, pixel_count):
    rows = scale * torch.randn(6, pixel_count, 48, generator=torch.Generator().manual_seed(0))
    rows = rows * torch.logspace(0, -4, 48) + rows[..., :1]
    rows[..., -8:] = 0  # constant channels
    arguments = moments.compute_moments(rows)[1], torch.ones(6, 1, 1), inverse
    expected = matrix_functions._solve_by_eigendecomposition(*arguments)
    assert compute_relative_error(matrix_functions._solve_by_iteration(*arguments, 1e-6), expected) < 1e-3


def test_matrix_root_iteration_is_bounded_when_rounding_exceeds_the_ridge():
    rows = 1e5 * torch.randn(2, 3, 64, generator=torch.Generator().manual_seed(0))
    _, covariances = moments.compute_moments(rows)
    assert torch.linalg.eigvalsh(covariances.double()).min() < -1
    assert matrix_functions._solve_by_iteration(covariances, torch.ones(2, 1, 1), True, 1e-6).abs().max() <= 1


@property_settings
@given(seeds, st.floats(1, 10), st.floats(0, 2.5))
def test_clamp_singular_values_matches_svd(seed, max_gain, decades):
    left, _, right = torch.linalg.svd(generate_images(seed, 8, 3, 3)[:, 0].double())
    gains = 10 ** (decades * (2 * generate_images(seed + 1, 8, 1, 3)[:, 0].double() - 1))
    gains[0], gains[1, 0, 0] = max_gain, 1 / max_gain  # exactly at the bounds
    actual = matrix_functions.clamp_singular_values(((left * gains) @ right).float(), 1 / max_gain, max_gain)
    assert compute_relative_error(actual, (left * gains.clamp(1 / max_gain, max_gain)) @ right) < 1e-3


@property_settings
@given(seeds, sizes, sizes, st.booleans())
def test_wavelet_is_identity_for_same_style_or_zero_strength(seed, height, width, details):
    images, styles = generate_images(seed, 2, height, width), generate_images(seed + 1)
    enabled, disabled = build_wavelet(details=details), build_wavelet(details=details, strength=0.0)
    torch.testing.assert_close(enabled.restyle(images, enabled.describe(images)), images, atol=1e-3, rtol=0)
    torch.testing.assert_close(disabled.restyle(images, disabled.describe(styles)), images)


def test_wavelet_transfers_each_band_statistics(algorithms):
    mixing = torch.tensor([[0.6, 0.1, 0.0], [0.1, 0.5, 0.1], [0.0, 0.2, 0.6]])
    images = generate_images(0, 2, 64, 64)
    styles = torch.einsum("oc,bchw->bohw", mixing, generate_images(1, 2, 64, 64)) + 0.2
    transfer = build_wavelet(max_gain=10.0)
    result = transfer.restyle(images, transfer.describe(styles))
    torch.testing.assert_close(result.mean(dim=(2, 3)), styles.mean(dim=(2, 3)), atol=1e-3, rtol=0)
    for bands in zip(haar.compute_doubled_bands(result), haar.compute_doubled_bands(styles), strict=True):
        actual, expected = (moments.compute_moments(band.flatten(2).mT)[1] for band in bands)
        assert compute_relative_error(actual, expected) < 0.12


@property_settings
@given(seeds, st.floats(1, 3), st.floats(0.002, 0.1), st.booleans())
def test_wavelet_limits_noise_gain_to_max_gain(seed, max_gain, amplitude, details):
    images = 0.5 + amplitude * generate_images(seed)
    transfer = build_wavelet(max_gain=max_gain, details=details)
    result = transfer.restyle(images, transfer.describe(generate_images(seed + 1)))
    assert compute_detail_energy(result) <= 1.001 * max_gain**2 * compute_detail_energy(images)


def test_wavelet_transfers_noise_level_only_with_details():
    images = 0.4 + 0.2 * generate_images(0, 1, 32, 32)
    low_pass = functional.interpolate(functional.avg_pool2d(images, 2), scale_factor=2)
    with_details, without_details = build_wavelet(details=True), build_wavelet(details=False)
    torch.testing.assert_close(without_details.restyle(images, without_details.describe(low_pass)), images)
    result = with_details.restyle(images, with_details.describe(low_pass))
    assert compute_detail_energy(result) < compute_detail_energy(images) / 2


@pytest.mark.parametrize("name", ["all", "encoder", "decoder"])
def test_wct2_matches_official_outputs(algorithms, reference_weights_directory, reference, name):
    stages = ("encoder", "skip", "decoder") if name == "all" else (name,)
    transfer = build_wct2(reference_weights_directory, transfer_at=stages)
    actual = restyle_unclamped(transfer, reference["content"], reference["style"])
    assert compute_relative_error(actual, reference[f"cat5_{name}"]) < 1e-4


@pytest.mark.parametrize("name", ["all", "encoder", "decoder"])
def test_wct2_oracle_matches_official_outputs(reference_weights_directory, reference, name):
    stages = ("encoder", "skip", "decoder") if name == "all" else (name,)
    actual = ReferenceWct2(reference_weights_directory, stages)(reference["content"], reference["style"])
    assert compute_relative_error(actual, reference[f"cat5_{name}"]) < 1e-4


def test_wct2_matches_oracle_across_chunks_at_partial_strength(weights_directory):
    images = generate_images(0, 3, 16, 24)
    styles = generate_images(1, 3, 24, 16) * torch.tensor([0.2, 0.6, 1]).view(3, 1, 1, 1)
    transfer = build_wct2(weights_directory, strength=0.6, chunk_megapixels=800e-6)  # chunks of 2 and 1
    expected = ReferenceWct2(weights_directory, alpha=0.6)(images, styles)
    assert compute_relative_error(restyle_unclamped(transfer, images, styles), expected) < 1e-4


@pytest.mark.parametrize("algorithms", ["gpu_algorithms"], indirect=True)
def test_wct2_uses_bfloat16_features_under_autocast(algorithms, reference_weights_directory, reference):
    transfer = build_wct2(reference_weights_directory)
    with torch.autocast("cpu", torch.bfloat16):
        styles = torch.stack(transfer.describe(reference["style"]))
        result = transfer.restyle_unclamped(reference["content"], styles)
    assert styles.dtype == torch.float32
    assert 1e-4 < compute_relative_error(result, reference["cat5_all"]) < 0.05


@pytest.mark.parametrize(
    ("free_gib", "dtype", "expected_image_count"),
    [(139, torch.bfloat16, 64), (78, torch.bfloat16, 64), (78, torch.float32, 32), (8, torch.bfloat16, 4)],
)
def test_compute_chunk_pixels_follows_free_gpu_memory(monkeypatch, free_gib, dtype, expected_image_count):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free_gib * 2**30, 140 * 2**30))
    assert compute_chunk_pixels(Wct2Options(), torch.device("cuda"), dtype) == expected_image_count * 512**2


@pytest.mark.parametrize(
    ("height", "width", "dtype"), [(1, 1, None), (21, 35, torch.bfloat16), (17, 8, torch.float16)]
)
def test_restyle_returns_valid_images_at_any_size_and_precision(transfer, height, width, dtype):
    images = torch.cat([torch.zeros(1, 3, height, width), generate_images(0, 1, height, width)])
    original = images.clone()
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        result = transfer.restyle(images, transfer.describe(1 - images.flip(0)))
    assert (result.shape, result.dtype) == (images.shape, torch.float32)
    assert ((result >= 0) & (result <= 1)).all()
    assert torch.equal(images, original)


def test_transfer_accepts_empty_batch(transfer):
    assert transfer.describe(generate_images(0, 0)) == []
    assert transfer.restyle(generate_images(0, 0), []).shape == (0, 3, 16, 16)


def test_transfer_rejects_invalid_batches(transfer):
    with pytest.raises(GrlError, match="one style per image"):
        transfer.restyle(generate_images(0), [])
    with pytest.raises(GrlError, match="uint8"):
        transfer.describe(generate_images(0).byte())


@pytest.mark.parametrize("defect", ["code", "truncated", "other network"])
def test_wct2_rejects_invalid_checkpoint_without_executing_it(weights_directory, tmp_path, defect):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    path = shutil.copytree(weights_directory, tmp_path / "weights") / ENCODER_WEIGHTS.name
    if defect == "truncated":
        path.write_bytes(path.read_bytes()[:5000])
    else:
        torch.save({"conv0.weight": Payload() if defect == "code" else torch.zeros(1)}, path)
    with pytest.raises(GrlError, match=ENCODER_WEIGHTS.name):
        build_wct2(path.parent)
    assert not (tmp_path / "executed").exists()
