"""Runs the steps, with their events, validation, checkpoints and safe stops."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from attrs import Factory, define

from grl_framework.concurrency import get_cpu_count
from grl_framework.errors import GrlError
from grl_framework.fileio.atomic import replacing
from grl_framework.plugin.events import RunEvent, StepFinished, TrainingEnded, TrainingStarted, Validated
from grl_framework.progress import Progress
from grl_framework.recipe.schema import Recipe
from grl_framework.training.checkpoint import load_checkpoint, save_checkpoint
from grl_framework.training.data.loader import Batch, PairLoader
from grl_framework.training.distributed import STEP_TIMEOUT, DistributedContext
from grl_framework.training.metrics import StepMetrics
from grl_framework.training.optimizer import compute_learning_rate
from grl_framework.training.trainer import Trainer

CHECKPOINT_FILE = "checkpoint.pt"
TRAINING_LOG_FILE = "training.jsonl"
GPU_STEPS_PER_READ = 16  # a read of the metrics empties the GPU's queue
_MAX_WORKERS = 8  # for each GPU
_SIGNAL_TIMEOUT_SECONDS = 10  # under torchrun, for a late batch after a signal


class InterruptedRunError(GrlError):
    """A signal stopped the run, which has saved a checkpoint."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"stopped and saved at step {step}; the same command resumes")
        self.exit_status = 128 + signal_number


@define(kw_only=True)
class TrainingLoop:
    """All processes handle signals, divergence and checkpoints together, when they read the metrics."""

    recipe: Recipe
    trainer: Trainer
    loader: PairLoader
    validate: Callable[[], dict[str, float]] | None
    run_directory: Path
    distributed: DistributedContext
    progress: Progress
    emit_event: Callable[[RunEvent], object]
    _log: list[dict[str, float]] = Factory(list)
    _metrics: StepMetrics = Factory(lambda self: StepMetrics(self.distributed), takes_self=True)
    _last_read_step: int = 0

    def run_steps(self) -> None:
        """Train to the last step, from the run directory's checkpoint if there is one."""
        self._load_checkpoint()
        trainer = self.trainer
        if (
            trainer.device.type == "cuda"
            and self.recipe.runtime.compile == "auto"
            and not trainer.is_compiled
        ):
            self.progress.log_info("Training uncompiled; runtime.compile=on reports the missing requirement.")
        self._emit_on_main(TrainingStarted(self.run_directory, trainer.step, trainer.total_steps))
        try:
            with _defer_signals() as signals:
                self._run_remaining_steps(signals)
        finally:
            self._emit_on_main(TrainingEnded(trainer.step))

    def _run_remaining_steps(self, signals: list[int]) -> None:
        trainer, validation_count = self.trainer, self.recipe.training.validations
        batches = self.loader.iterate_batches(range(trainer.step, trainer.total_steps), self._count_workers())
        validation_steps = {
            trainer.total_steps * (index + 1) // validation_count for index in range(validation_count)
        }
        steps_per_read = _get_steps_per_read(trainer.device)
        saved_time = time.monotonic()
        with closing(batches), self.distributed.use_step_timeout():
            while trainer.step < trainer.total_steps:
                self._metrics.add_step(trainer.train_step(self._wait_for_batch(batches, signals)))
                is_last, is_validation_step = (
                    trainer.step == trainer.total_steps,
                    trainer.step in validation_steps,
                )
                should_stop = bool(signals) and self.distributed.world_size == 1
                if trainer.step % steps_per_read and not (is_last or is_validation_step or should_stop):
                    continue
                signal_number = self._read_metrics(signals)
                if is_validation_step and self.validate:
                    self._record_event(Validated(trainer.step, self.validate()), "validation_")
                if self.distributed.world_size == 1:  # an event's handler or validation may have received one
                    signal_number = max(signals, default=0)
                if signal_number:
                    self._save_checkpoint()
                    self.distributed.barrier()  # torchrun kills the other processes once one has exited
                    raise InterruptedRunError(trainer.step, signal_number)
                if is_last or time.monotonic() - saved_time >= self.recipe.runtime.checkpoint_seconds:
                    self._save_checkpoint()
                    saved_time = time.monotonic()

    def _count_workers(self) -> int:
        if self.recipe.runtime.workers >= 0:
            return self.recipe.runtime.workers
        if self.trainer.device.type == "cpu":
            return 0
        local_process_count = min(self.distributed.world_size, max(1, torch.cuda.device_count()))
        return min(_MAX_WORKERS, max(1, get_cpu_count() // local_process_count - 1))

    def _wait_for_batch(self, batches: Iterator[Batch | None], signals: list[int]) -> Batch:
        """Return the next batch. A single process saves a checkpoint before it raises `GrlError`."""
        try:
            return self._poll_batches(batches, signals)
        except GrlError:
            if self.distributed.world_size > 1:  # the others are in the next step, so no state is consistent
                raise
            if self.trainer.step > self._last_read_step:
                self._read_metrics([])
            self._save_checkpoint()
            if signals:
                raise InterruptedRunError(self.trainer.step, signals[0]) from None
            raise

    def _poll_batches(self, batches: Iterator[Batch | None], signals: list[int]) -> Batch:
        start_time = time.monotonic()
        signal_timeout = _SIGNAL_TIMEOUT_SECONDS if self.distributed.world_size > 1 else 0
        while (batch := next(batches)) is None:
            elapsed_seconds = time.monotonic() - start_time
            if elapsed_seconds >= (signal_timeout if signals else STEP_TIMEOUT.total_seconds()):
                raise GrlError(
                    f"the data workers made no batch for step {self.trainer.step + 1} in "
                    f"{elapsed_seconds:.0f} s. Resume with runtime.workers=0 to see where they stall"
                )
        return batch

    def _read_metrics(self, signals: list[int]) -> int:
        """Log the steps since the last read. Return a signal that any process has received, or 0."""
        trainer = self.trainer
        by_step, signal_number = self._metrics.read_steps(trainer.step, max(signals, default=0))
        self._last_read_step = trainer.step
        for step, metrics in by_step.items():
            learning_rate = compute_learning_rate(self.recipe.training, step - 1, trainer.total_steps)
            self._record_event(StepFinished(step, metrics | {"learning_rate": learning_rate}))
        return signal_number

    def _record_event(self, event: StepFinished | Validated, prefix: str = "") -> None:
        self._log.append(
            {"step": event.step} | {prefix + name: value for name, value in event.values.items()}
        )
        self._emit_on_main(event)

    def _emit_on_main(self, event: RunEvent) -> None:
        if self.distributed.is_main_process:
            self.emit_event(event)

    def _load_checkpoint(self) -> None:
        path, distributed = self.run_directory / CHECKPOINT_FILE, self.distributed
        state = distributed.broadcast_object(load_checkpoint(path) if distributed.is_main_process else None)
        if state is None:
            return
        self.trainer.load_state_dict(state)
        self._log, self._last_read_step = json.loads(state["log"]), self.trainer.step
        self.progress.log_info(f"Resuming at step {self.trainer.step} of {self.trainer.total_steps}")

    def _save_checkpoint(self) -> None:
        if not self.distributed.is_main_process:
            return
        # The log is written first, so that it is never behind the checkpoint.
        with replacing(self.run_directory / TRAINING_LOG_FILE) as temporary_path:
            temporary_path.write_text("".join(json.dumps(row) + "\n" for row in self._log))
        save_checkpoint(
            self.run_directory / CHECKPOINT_FILE, self.trainer.state_dict() | {"log": json.dumps(self._log)}
        )


def _get_steps_per_read(device: torch.device) -> int:
    return 1 if device.type == "cpu" else GPU_STEPS_PER_READ


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM in the yielded list, so that the current step is finished and saved."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda received_number, _: received.append(received_number)
        )
        for signal_number in ((signal.SIGINT, signal.SIGTERM) if is_main_thread else ())
    }
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
