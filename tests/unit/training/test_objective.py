"""Each loss against a float64 reference implementation of its equation."""

import math

import numpy as np
import pytest
import torch

from grl_framework.plugin import Context, Kind
from grl_framework.plugin.interfaces import Outputs
from grl_framework.training.trainer import build_objective
from tests.support.minimal_recipe import load_minimal_recipe

LEVEL_COUNT, WIDTH, PAIR_COUNT = 3, 5, 4


def build_loss(registries, name):
    torch.manual_seed(0)
    component = registries.get(Kind.CONSISTENCY_LOSS, name)
    return component.build(component.options(), Context(levels=LEVEL_COUNT, embedding_width=WIDTH))


def generate_outputs(seed, shift=0.0):
    torch.manual_seed(seed)
    return [
        Outputs(
            [3 * torch.randn(PAIR_COUNT, 2) for _ in range(LEVEL_COUNT + 1)],
            [(torch.randn(PAIR_COUNT, WIDTH) + offset).requires_grad_() for _ in range(LEVEL_COUNT)],
        )
        for offset in (0, shift)
    ]


def compute_softmax(row):
    powers = [math.exp(value) for value in row.tolist()]
    return np.array(powers) / sum(powers)


def compute_kl(p, q):
    return sum(a * math.log(a / b) for a, b in zip(p, q, strict=True))


def compute_jsd(p, q):
    return (compute_kl(p, (p + q) / 2) + compute_kl(q, (p + q) / 2)) / 2


def compute_mean_divergence(divergence, sources, targets):
    levels = zip(sources, targets, strict=True)
    return (
        sum(
            divergence(compute_softmax(source_level[row]), compute_softmax(target_level[row]))
            for source_level, target_level in levels
            for row in range(PAIR_COUNT)
        )
        / PAIR_COUNT
    )


@pytest.mark.parametrize("seed", range(3))
def test_kl_and_jsd_losses_match_their_equations(registries, seed):
    source, target = generate_outputs(seed)
    expected = {
        "kl": compute_mean_divergence(compute_kl, source.logits, target.logits),
        "jsd": compute_mean_divergence(compute_jsd, source.embeddings, target.embeddings),
    }
    for name, value in expected.items():
        loss = build_loss(registries, name)
        assert loss(source, target, 0.3).value.item() == pytest.approx(0.3 * value, rel=1e-5)
        assert loss(source, source, 1).value.item() == pytest.approx(0, abs=1e-6)


def test_adversarial_loss_matches_equation_9_and_reverses_the_gradient(registries):
    loss, (source, target) = build_loss(registries, "adversarial"), generate_outputs(0)
    equation_9 = 0
    for discriminator, source_level, target_level in zip(
        loss.discriminators, source.embeddings, target.embeddings, strict=True
    ):
        equation_9 += (
            discriminator(source_level).double().sigmoid().log()
            + (1 - discriminator(target_level).double().sigmoid()).log()
        ).mean()
    value = loss(source, target, 0.01).value
    assert value.item() == pytest.approx(-equation_9.item(), rel=1e-5)
    # The backbone descends Eq. 9, scaled by δ·η. The discriminators ascend it at full strength.
    for inputs, scale in (([*source.embeddings, *target.embeddings], 0.01), ([*loss.parameters()], -1)):
        actual, expected = (
            torch.autograd.grad(output, inputs, retain_graph=True) for output in (value, equation_9)
        )
        torch.testing.assert_close(actual, tuple(scale * part for part in expected), atol=1e-7, rtol=1e-4)


def test_adversarial_loss_trains_its_discriminators(registries):
    loss = build_loss(registries, "adversarial")
    optimizer = torch.optim.Adam(loss.parameters(), 0.01)
    for step in range(60):
        optimizer.zero_grad()
        loss(*generate_outputs(step, shift=2), 0.01).value.backward()
        optimizer.step()
    assert loss(*generate_outputs(99, shift=2), 0.01).shown["discriminator_accuracy"] > 0.9


def build_minimal_objective(registries, *overrides):
    recipe = load_minimal_recipe(*overrides)
    return build_objective(recipe, recipe.backbone.build(registries, Context()), registries, Context())


def test_objective_total_matches_equation_10(registries):
    objective = build_minimal_objective(
        registries, "objective.temperature=0.1", "losses.adversarial.enabled=false"
    )
    images, labels = torch.rand(2 * PAIR_COUNT, 3, 64, 64), torch.tensor([0, 1, 1, 0])
    logits, embeddings = objective.network(images)
    assert (len(logits), len(embeddings)) == (5, 4)
    tempered = [head / 0.1 for head in logits]
    rows = list(enumerate(labels.repeat(2)))
    classification = sum(
        -math.log(compute_softmax(head[row])[label]) for head in tempered for row, label in rows
    ) / len(rows)
    label_term, embedding_term = (
        compute_mean_divergence(
            divergence, [tensor[:PAIR_COUNT] for tensor in values], [tensor[PAIR_COUNT:] for tensor in values]
        )
        for divergence, values in ((compute_kl, tempered), (compute_jsd, embeddings))
    )
    assert objective(images, labels)[0].item() == pytest.approx(
        classification + 0.05 * label_term + 0.1 * embedding_term, rel=1e-4
    )


@pytest.mark.parametrize("heads", ["true", "false"])
@pytest.mark.parametrize("enabled_loss", [None, "kl", "jsd", "adversarial"])
def test_objective_gives_every_parameter_a_gradient_with_any_terms_disabled(registries, heads, enabled_loss):
    overrides = [
        f"losses.{name}.enabled=false" for name in ("kl", "jsd", "adversarial") if name != enabled_loss
    ]
    objective = build_minimal_objective(registries, f"objective.auxiliary_heads={heads}", *overrides)
    total, metrics = objective(torch.rand(4, 3, 64, 64), torch.tensor([0, 1]))
    total.backward()
    assert set(metrics) - {"discriminator_accuracy"} == {"total", "cls", enabled_loss} - {None}
    assert all(parameter.grad is not None for parameter in objective.parameters())
