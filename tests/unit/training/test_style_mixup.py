import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from grl_framework.model.network import to_image_batch
from grl_framework.training.data.pair_planner import NO_STYLE
from grl_framework.training.style_mixup import StyleMixup, select_style_rows
from tests.support.memory_traffic import TrafficCounter
from tests.support.reference_weights import write_random_wct2
from tests.support.style_transfers import build_transfer, build_wct2, generate_images, generate_style_photos

CPU, META = torch.device("cpu"), torch.device("meta")
STYLE_INDICES = torch.tensor([NO_STYLE, 2, 0, NO_STYLE, 2])


class MeanColourTransfer:
    """Has only the two required methods, and styles that are not tensors."""

    def describe(self, styles):
        return [{"colour": style.mean(dim=(1, 2)).tolist()} for style in styles]

    def restyle(self, images, styles):
        return torch.tensor([style["colour"] for style in styles]).view(-1, 3, 1, 1).expand_as(images)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    return write_random_wct2(tmp_path_factory.mktemp("weights"))


@pytest.mark.parametrize("multiple", [None, 1, 4])
@pytest.mark.parametrize("name", ["wavelet", "wct2", "third_party"])
def test_style_mixup_changes_only_styled_rows_to_their_style(weights_directory, name, multiple):
    transfer = MeanColourTransfer() if name == "third_party" else build_transfer(name, weights_directory)
    photos, original = generate_style_photos(), generate_images(0, 5)
    mixup = StyleMixup(transfer, photos, CPU, bfloat16=False)
    assert mixup.is_stacked == (name != "third_party")
    images = original.contiguous(memory_format=torch.channels_last)
    row_indices = select_style_rows(STYLE_INDICES, multiple) if multiple else None
    assert mixup(images, STYLE_INDICES, row_indices) is images
    for actual, source, style_index in zip(images, original, STYLE_INDICES.tolist(), strict=True):
        if style_index == NO_STYLE:
            assert torch.equal(actual, source)
        else:
            styles = transfer.describe(to_image_batch(torch.tensor(photos[style_index][None]), CPU))
            torch.testing.assert_close(actual, transfer.restyle(source[None], styles)[0], atol=1e-3, rtol=0)
            assert (actual - source).abs().mean() > 0.01


@pytest.mark.parametrize("name", ["wavelet", "third_party"])
def test_style_mixup_keeps_batch_without_styles(name):
    transfer = MeanColourTransfer() if name == "third_party" else build_transfer(name, None)
    mixup = StyleMixup(transfer, generate_style_photos(), CPU, bfloat16=False)
    style_indices = torch.full((2,), NO_STYLE)
    for row_indices in (None, select_style_rows(style_indices, 8)):
        assert torch.equal(mixup(generate_images(0), style_indices, row_indices), generate_images(0))


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(NO_STYLE, 1), min_size=1, max_size=20), st.integers(1, 8))
def test_select_style_rows_covers_styled_rows_with_minimal_padding(style_indices, multiple):
    rows = select_style_rows(torch.tensor(style_indices), multiple).tolist()
    styled_rows = [row for row, index in enumerate(style_indices) if index != NO_STYLE]
    assert rows[: len(styled_rows)] == styled_rows
    assert len(set(rows)) == len(rows) < len(styled_rows) + multiple
    assert len(rows) % multiple == 0 or len(rows) == len(style_indices)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["wavelet", "wct2"])
def test_style_mixup_does_not_synchronise(weights_directory, name, bfloat16):
    # Reading a value raises on the meta device. Solvers read their status internally, so names are checked.
    mixup = StyleMixup(
        build_transfer(name, weights_directory, "meta"), generate_style_photos(1), META, bfloat16
    )
    images, style_indices = torch.empty(5, 3, 30, 21, device=META), STYLE_INDICES.to(META)
    with TrafficCounter() as counter:
        mixup(images, style_indices)
    assert counter.device_types == {"meta"}
    assert {name for name in counter.bytes_by_operation if "linalg" in name} == {"linalg_vector_norm"}


@pytest.mark.parametrize("name", ["wavelet", "wct2"])
def test_style_mixup_compiles_to_one_graph(weights_directory, name):
    mixup = StyleMixup(build_transfer(name, weights_directory), generate_style_photos(), CPU, bfloat16=False)
    compiled = torch.compile(mixup, fullgraph=True, dynamic=False, backend="eager")
    indices = STYLE_INDICES, select_style_rows(STYLE_INDICES, 4)
    torch.testing.assert_close(
        compiled(generate_images(0, 5), *indices), mixup(generate_images(0, 5), *indices), atol=1e-3, rtol=0
    )


def test_wct2_memory_traffic_is_at_most_half_of_version_0_2_0(weights_directory):
    baseline_bytes = 226.9e9  # version 0.2.0 with the same input, counter and autocast
    transfer = build_wct2(weights_directory, "meta")
    images = torch.empty(32, 3, 512, 512, device=META, memory_format=torch.channels_last)
    styles = torch.stack(transfer.describe(images[:1]) * 32)
    with torch.autocast("cpu", torch.bfloat16), TrafficCounter() as counter:
        transfer.restyle_stacked(images, styles)
    assert counter.total_bytes <= baseline_bytes / 2
