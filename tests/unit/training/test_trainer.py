import attrs
import pytest
import torch

from grl_framework import GrlError
from grl_framework.training.distributed import DistributedContext
from tests.support.training_probes import (
    build_minimal_session,
    compute_max_relative_error,
    get_gradients,
    load_batch,
)


@pytest.fixture(scope="module")
def batch(registries):
    return load_batch(build_minimal_session(registries))


@pytest.fixture
def build_trainer(registries):
    return lambda *overrides: build_minimal_session(registries, *overrides).build_trainer()


def copy_weights(backbone):
    return {name: parameter.detach().clone() for name, parameter in backbone.named_parameters()}


@pytest.mark.parametrize(
    ("override", "image_counts"),
    [("runtime.micro_batch_size=4", [8, 4]), ("runtime.grad_checkpointing=true", [12])],
)
def test_trainer_gradients_do_not_depend_on_memory_settings(build_trainer, batch, override, image_counts):
    common = ("runtime.micro_batch_size=0", "training.clip_gradient=0")  # clipping would hide a wrong scale
    gradients, forward_sizes = [], []
    for trainer in (build_trainer(*common), build_trainer(*common, override)):
        trainer.objective.register_forward_pre_hook(lambda _, inputs: forward_sizes.append(len(inputs[0])))
        trainer.train_step(batch)
        gradients.append(get_gradients(trainer))
    assert forward_sizes == [12, *image_counts]
    assert compute_max_relative_error(*gradients) < 1e-3


def test_trainer_clips_gradients_and_reports_the_norm_before_clipping(build_trainer, batch):
    norms = []
    for limit in (0, 0.01):
        trainer = build_trainer(f"training.clip_gradient={limit}")
        reported_norm = trainer.train_step(batch)["gradient_norm"]
        norms += [reported_norm, torch.nn.utils.get_total_norm(get_gradients(trainer).values())]
    assert torch.stack(norms).tolist() == pytest.approx([norms[1].item()] * 3 + [0.01], rel=1e-3)


def test_trainer_ema_ramps_up_to_average_decay(build_trainer, batch):
    trainer = build_trainer("training.average_decay=0.2", "training.learning_rate=0.01")
    backbone = trainer.objective.network.backbone
    expected = copy_weights(backbone)
    for decay in (1 / 10, 2 / 11, 0.2):
        trainer.train_step(batch)
        latest = copy_weights(backbone)
        expected = {name: decay * expected[name] + (1 - decay) * latest[name] for name in expected}
    torch.testing.assert_close(copy_weights(trainer.get_deployed_backbone()), expected, atol=1e-6, rtol=0)
    assert compute_max_relative_error(expected, latest) > 0.01


def test_trainer_deploys_the_trained_backbone_without_an_ema_and_resumes_training_mode(build_trainer, batch):
    trainer = build_trainer("training.average_decay=0")
    backbone = trainer.get_deployed_backbone()
    assert backbone is trainer.objective.network.backbone
    assert not backbone.training
    trainer.train_step(batch)
    assert backbone.training


def test_trainer_bfloat16_step_on_a_cpu_is_close_to_float32(build_trainer, batch):
    losses, dtypes = [], []
    for precision in ("fp32", "bf16"):
        trainer = build_trainer(f"runtime.precision={precision}")
        trainer.objective.network.register_forward_hook(
            lambda _, __, output: dtypes.append(output[0][0].dtype)
        )
        losses.append(trainer.train_step(batch)["total"].item())
        assert {gradient.dtype for gradient in get_gradients(trainer).values()} == {torch.float32}
    assert dtypes == [torch.float32, torch.bfloat16]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize(("max_steps", "expected"), [(2, 2), (99, 5)])
def test_build_trainer_limits_the_steps_to_max_steps(build_trainer, max_steps, expected):
    assert build_trainer(f"training.max_steps={max_steps}").total_steps == expected


def test_build_trainer_rejects_more_processes_than_pairs(registries):
    session = attrs.evolve(build_minimal_session(registries), distributed=DistributedContext(0, 7))
    with pytest.raises(GrlError, match=r"training\.batch_size \(6\) is less than the 7 processes"):
        session.build_trainer()
