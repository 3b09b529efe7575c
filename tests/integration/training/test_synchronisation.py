"""A whole step with its data, on the `meta` device, where reading a tensor's values raises an error."""

import sys

import attrs
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from grl_framework.training.metrics import StepMetrics
from tests.support.minimal_recipe import build_training_session
from tests.support.offline_recipes import load_offline_recipe
from tests.support.reference_weights import write_random_wct2

META = torch.device("meta")


class BlockingCopyRecorder(TorchDispatchMode):
    """Records the operations that mix host and device tensors, other than asynchronous copies and scalars."""

    def __init__(self):
        super().__init__()
        self.operation_names, self.blocking_names = set(), set()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        outputs = operation(*arguments, **keywords)
        tensors = [leaf for leaf in tree_leaves((arguments, keywords, outputs)) if torch.is_tensor(leaf)]
        name = operation.overloadpacket.__name__
        is_copy = name in ("_to_copy", "copy_")
        if any(tensor.is_meta for tensor in tensors):
            self.operation_names.add(name)
            uses_host_data = any(tensor.is_cpu and (is_copy or tensor.ndim) for tensor in tensors)
            if uses_host_data and not keywords.get("non_blocking"):
                self.blocking_names.add(name)
        return outputs


def test_blocking_copy_recorder_finds_synchronisations():
    values = torch.ones(4, device=META)
    with BlockingCopyRecorder() as recorder:
        torch.ones(4).to(META, non_blocking=True) * 2
        assert not recorder.blocking_names
        torch.ones(4).to(META)
        values[torch.tensor([1])]
    assert recorder.blocking_names == {"_to_copy", "index"}
    with pytest.raises(RuntimeError, match="meta"):
        values.sum().item()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["method", "grl_twins", "grl_open"])
def test_training_step_with_its_data_does_not_synchronise(registries, tmp_path, monkeypatch, name):
    # The fused optimiser runs on `meta`, which is only missing from this list.
    optimizer_module = sys.modules[torch.optim.Optimizer.__module__]
    monkeypatch.setattr(optimizer_module, "_get_fused_kernels_supported_devices", lambda: ["meta"])
    overrides = ("training.batch_size=12", "runtime.micro_batch_size=6", "style.probability=0.8")
    recipe = load_offline_recipe(name, "cpu", write_random_wct2(tmp_path), *overrides)
    _, session = build_training_session(recipe, registries)
    session = attrs.evolve(session, context=attrs.evolve(session.context, device="meta", weights=tmp_path))
    trainer, metrics = session.build_trainer(), StepMetrics(session.distributed)
    batches = session.loader.iterate_batches(range(2), 0)
    with BlockingCopyRecorder() as recorder:
        for batch in batches:
            metrics.add_step(trainer.train_step(batch))
    assert trainer.step == 2
    assert recorder.operation_names >= {"grid_sampler_2d", "convolution_backward", "where"}
    assert recorder.blocking_names == set()
