import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from grl_framework.plugin.image_ops import blur_images, to_float_images, to_pixels, upsample_field
from tests.support.images import generate_textured_image


def test_to_pixels_inverts_to_float_images():
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1).repeat(3, axis=3)
    assert np.array_equal(to_pixels(to_float_images(torch.from_numpy(pixels))), pixels)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("input_size", "size"), [(6, 48), (47, 94), (64, 150), (128, 72), (30, 30)])
def test_upsample_field_matches_torch_interpolate(input_size, size, interpolation):
    field = torch.rand(2, 3, input_size, input_size, generator=torch.Generator().manual_seed(0))
    expected = functional.interpolate(field, size, mode=interpolation)
    torch.testing.assert_close(upsample_field(field, size, interpolation), expected, atol=1e-4, rtol=0)


def test_blur_images_applies_the_sigma_of_each_image():
    pixels, sigmas = np.stack([generate_textured_image(32, seed) for seed in (0, 1)]), (0.5, 2.0)
    blurred = to_pixels(blur_images(to_float_images(torch.from_numpy(pixels)), torch.tensor(sigmas), 6))
    for actual, image, sigma in zip(blurred, pixels, sigmas, strict=True):
        expected = cv2.GaussianBlur(image, (13, 13), sigma, borderType=cv2.BORDER_REPLICATE)
        assert np.abs(actual.astype(int) - expected).max() <= 1
