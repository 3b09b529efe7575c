"""Helpers for tests that inspect a training step."""

import attrs

from grl_framework.plugin.events import StepFinished
from tests.support.minimal_recipe import build_training_session, load_minimal_recipe

# Drop-path, the EMA and AdamW all have state that a resumed run must restore.
STATEFUL_OVERRIDES = ("training.epochs=2", "backbone.drop_path=0.3", "training.average_decay=0.9")


def build_minimal_session(registries, *overrides):
    """Return the `TrainingSession` of the minimal recipe: 14 training photos and 6 validation photos."""
    return build_training_session(load_minimal_recipe(*overrides), registries)[1]


def load_batch(session, step=0):
    """Return the batch of `step`, rendered in this process."""
    return next(session.loader.iterate_batches(range(step, step + 1), 0))


def call_at_step(registries, step, callback):
    """Return a copy of `registries` that calls `callback` on the `StepFinished` event of `step`."""

    def emit_event(event):
        if isinstance(event, StepFinished) and event.step == step:
            callback()

    return attrs.evolve(registries, emit_event=emit_event)


def get_gradients(trainer):
    parameters = trainer.objective.named_parameters()
    return {name: parameter.grad for name, parameter in parameters if parameter.requires_grad}


def get_momentum_buffers(checkpoint):
    """Return SGD's momentum buffers, which are weighted sums of every step's gradient."""
    return {index: state["momentum_buffer"] for index, state in checkpoint["optimizer"]["state"].items()}


def compute_max_relative_error(expected, actual):
    """Compare by tensor: ConvNeXt's layer scale starts at 1e-6, below any absolute tolerance."""
    assert expected.keys() == actual.keys()
    return max(
        ((actual[name] - values).norm() / values.norm().clamp(min=1e-20)).item()
        for name, values in expected.items()
    )
