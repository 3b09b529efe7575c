from functools import partial

import torch

from grl_framework.model.torch_scorer import disable_tf32


def test_disable_tf32_covers_matrix_products_and_convolutions_and_restores_them(request):
    backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    for backend in backends:
        request.addfinalizer(partial(setattr, backend, "fp32_precision", backend.fp32_precision))
        backend.fp32_precision = "tf32"
    with disable_tf32():
        assert [backend.fp32_precision for backend in backends] == ["ieee", "ieee"]
    assert [backend.fp32_precision for backend in backends] == ["tf32", "tf32"]
