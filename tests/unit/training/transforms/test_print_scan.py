import numpy as np
import pytest

from grl_framework.training.transforms.print_scan import RandomPrintScan
from tests.support.images import apply_transform


@pytest.mark.parametrize("seed", range(4))
def test_random_print_scan_narrows_the_range_blurs_edges_and_adds_grain(seed):
    image = np.repeat(np.array([0, 128, 255], np.uint8), 32)[None, :, None].repeat(96, 0).repeat(3, 2)
    actual = apply_transform(RandomPrintScan(1), image, seed)[..., 1].astype(float)
    black, grey, white = actual[:, :24], actual[:, 40:56], actual[:, 72:]
    assert 0 < black.mean() < grey.mean() < white.mean() < 255
    assert grey.std() > max(0.5, black.std(), white.std())
    assert (actual[:, 32] - actual[:, 31]).mean() < 0.9 * (grey.mean() - black.mean())
