"""Writes a run's losses and validation results to `tensorboard/` in the run directory."""

from typing import Any

from grl_framework.plugin import hookimpl
from grl_framework.plugin.events import RunEvent, StepFinished, TrainingEnded, TrainingStarted, Validated


class TensorBoardLogger:
    _writer: Any

    @hookimpl
    def grl_run_event(self, event: RunEvent) -> None:
        match event:
            case TrainingStarted(run_directory, step):
                from torch.utils.tensorboard import SummaryWriter

                # Steps after the checkpoint will be repeated, so their old values are purged.
                self._writer = SummaryWriter(run_directory / "tensorboard", purge_step=step + 1)
            case StepFinished(step, values) | Validated(step, values):
                group = "validation" if isinstance(event, Validated) else "training"
                for name, value in values.items():
                    self._writer.add_scalar(f"{group}/{name}", value, step)
            case TrainingEnded():
                self._writer.close()


plugin = TensorBoardLogger()
