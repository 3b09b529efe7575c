"""The events of the `grl_run_event` hook. Only the main process emits them."""

from collections.abc import Mapping
from pathlib import Path

from attrs import frozen


@frozen
class TrainingStarted:
    """Emitted before the first step."""

    folder: Path  # the run directory
    step: int  # greater than 0 when resuming
    total_steps: int


@frozen
class StepFinished:
    """Emitted for each optimizer step."""

    step: int
    values: Mapping[str, float]  # each loss, discriminator_accuracy, gradient_norm and learning_rate


@frozen
class Validated:
    """Emitted after each validation."""

    step: int
    values: Mapping[str, float]  # eer, worst_eer and auc on the validation split


@frozen
class TrainingEnded:
    """Emitted when training finishes, is interrupted or fails."""

    step: int


RunEvent = TrainingStarted | StepFinished | Validated | TrainingEnded
