"""The contract checks that need torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from grl_framework.plugin.components import Context
from grl_framework.plugin.contracts.assertions import assert_contract
from grl_framework.plugin.image_ops import stack_parameter, to_float_images
from grl_framework.plugin.interfaces import BatchedMorpher, Face, Outputs, Parameters

_RANGE_TOLERANCE = 1e-3


def check_backbone(backbone: Any, context: Context, size: int | None) -> None:
    assert_contract(isinstance(backbone, torch.nn.Module), "a backbone must be a torch.nn.Module")
    images = _create_random_images(2, size or 96, context)
    stages, logits = backbone.to(context.device)(images)
    assert_contract(logits.shape == (2, 2), f"the logits must be (batch, 2), not {tuple(logits.shape)}")
    assert_contract(
        all(stage.ndim == 4 for stage in stages), "each stage must be (batch, channels, height, width)"
    )
    channels = [stage.shape[1] for stage in stages]
    assert_contract(
        channels == list(backbone.channels), f"`channels` must be {channels}, not {list(backbone.channels)}"
    )
    (logits.sum() + sum(stage.sum() for stage in stages)).backward()
    _check_gradients(backbone)
    batch_logits, single_logits = backbone.eval()(images)[1][:1], backbone(images[:1])[1]
    assert_contract(
        torch.allclose(batch_logits, single_logits, atol=1e-3),
        "in eval mode, an image's logits must be independent of its batch",
    )


@torch.no_grad()
def check_style_transfer(transfer: Any, context: Context, _example: None) -> None:
    styles = list(transfer.describe(_create_random_images(3, 32, context)))
    assert_contract(len(styles) == 3, "`describe` must return one description per style")
    images = _create_random_images(2, 32, context)
    images[1] = 0.5
    original = images.clone()
    restyled = transfer.restyle(images, styles[:2])
    assert_contract(
        restyled.shape == images.shape and restyled.dtype == torch.float32,
        f"`restyle` must return float32 {tuple(images.shape)}, not {restyled.dtype} {tuple(restyled.shape)}",
    )
    assert_contract(
        ((restyled >= 0) & (restyled <= 1)).all(), "results must be in [0, 1], also for a constant image"
    )
    assert_contract(torch.equal(images, original), "the images must not be modified")
    assert_contract(
        torch.allclose(transfer.restyle(images[:1], styles[:1]), restyled[:1], atol=1e-2),
        "an image's result must be independent of its batch",
    )
    if hasattr(transfer, "restyle_stacked"):
        assert_contract(
            all(torch.is_tensor(style) and style.shape == styles[0].shape for style in styles),
            "with `restyle_stacked`, `describe` must return tensors of one shape",
        )
        assert_contract(
            torch.allclose(transfer.restyle_stacked(images, torch.stack(styles[:2])), restyled, atol=1e-2),
            "`restyle_stacked` must agree with `restyle`",
        )


def check_consistency_loss(loss: Any, context: Context, _example: None) -> None:
    assert_contract(isinstance(loss, torch.nn.Module), "a consistency loss must be a torch.nn.Module")
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, context.levels + 1, 4, 2, generator=generator)
    embeddings = torch.randn(2, context.levels, 4, context.embedding_width, generator=generator)
    logits, embeddings = (values.to(context.device).requires_grad_() for values in (logits, embeddings))

    def compute_loss(rows: slice, scale: float = 1) -> Any:
        views = (
            Outputs([*scale * logits[view, :, rows]], [*scale * embeddings[view, :, rows]]) for view in (0, 1)
        )
        return loss.to(context.device)(*views, 0.5)

    result = compute_loss(slice(4))
    assert_contract(
        all(value.ndim == 0 for value in [result.value, *result.shown.values()]),
        "`value` and the values of `shown` must be scalars",
    )
    accumulated = (compute_loss(slice(2)).value + compute_loss(slice(2, 4)).value) / 2
    assert_contract(
        torch.allclose(result.value, accumulated, atol=1e-5),
        "`value` must be a mean over pairs, for gradient accumulation",
    )
    assert_contract(
        compute_loss(slice(4), scale=1e3).value.isfinite(), "`value` must be finite for large inputs"
    )
    if result.value.requires_grad:
        result.value.backward()
    assert_contract(
        logits.grad is not None or embeddings.grad is not None,
        "a gradient must reach the logits or embeddings",
    )
    _check_gradients(loss)


@torch.no_grad()
def check_batched_morpher(morpher: BatchedMorpher, context: Context, first: Face, second: Face) -> None:
    def sample_parameters(parents: tuple[Face, Face], alpha: float) -> Parameters:
        landmarks = (parents[0].landmarks, parents[1].landmarks)
        return morpher.sample_parameters(*landmarks, len(first.image), alpha, np.random.default_rng(0))

    parameters, repeated = (sample_parameters((first, second), 0.3) for _ in range(2))
    for name, value in parameters.items():
        assert_contract(
            isinstance(value, int | float | np.floating | np.ndarray),
            f"the parameter {name!r} must be an int, a float or a NumPy array, not {type(value).__name__}",
        )
    assert_contract(
        parameters.keys() == repeated.keys()
        and all(np.array_equal(value, repeated[name]) for name, value in parameters.items()),
        "all randomness of `sample_parameters` must come from `rng`",
    )
    images = to_float_images(torch.tensor(np.stack([first.image, second.image]), device=context.device))
    morph = _apply_morpher(morpher, images[:1], images[1:], [parameters])
    assert_contract(
        morph.shape == images[:1].shape and morph.dtype == torch.float32,
        f"`apply` must return float32 {tuple(images[:1].shape)}, not {morph.dtype} {tuple(morph.shape)}",
    )
    assert_contract(
        ((morph - 0.5).abs() <= 0.5 + _RANGE_TOLERANCE).all(), "`apply` must return values in [0, 1]"
    )
    assert_contract(not torch.allclose(morph, images[:1], atol=1e-2), "`apply` must change the first parent")
    other_parameters = sample_parameters((second, first), 0.4)
    if _get_batch_key(other_parameters) != _get_batch_key(parameters):  # training would not batch these two
        other_parameters = parameters
    for name, value in parameters.items():
        assert_contract(
            np.shape(value) == np.shape(other_parameters[name]),
            f"the parameter {name!r} must have a fixed shape",
        )
    batch = _apply_morpher(morpher, images.flip(0), images, [other_parameters, parameters])
    assert_contract(
        (batch[1:] - morph).abs().mean() < 1e-3,
        "a morph from `apply` must be deterministic and independent of its batch",
    )


def _get_batch_key(parameters: Parameters) -> dict[str, int | None]:
    return {name: value if isinstance(value, int) else None for name, value in parameters.items()}


def _apply_morpher(
    morpher: BatchedMorpher, first: torch.Tensor, second: torch.Tensor, parameters: Sequence[Parameters]
) -> torch.Tensor:
    batch_parameters = {
        name: value
        if isinstance(value, int)
        else torch.from_numpy(stack_parameter([item[name] for item in parameters])).to(first.device)
        for name, value in parameters[0].items()
    }
    return morpher.apply(first.clone(), second.clone(), batch_parameters)


def _check_gradients(module: torch.nn.Module) -> None:
    unused = [name for name, value in module.named_parameters() if value.requires_grad and value.grad is None]
    assert_contract(not unused, f"DDP needs a gradient for each trained parameter; these have none: {unused}")


def _create_random_images(count: int, size: int, context: Context) -> torch.Tensor:
    return torch.rand(count, 3, size, size, generator=torch.Generator().manual_seed(count)).to(context.device)
