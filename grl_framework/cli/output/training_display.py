"""The training progress display."""

from collections.abc import Iterable
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from grl_framework.plugin import hookimpl
from grl_framework.plugin.events import RunEvent, StepFinished, TrainingEnded, TrainingStarted, Validated

_HIDDEN_METRICS = ("learning_rate", "gradient_norm")


class TrainingDisplay(Progress):
    """A bar with the time left, over a line with each smoothed loss. A log file gets a line per tenth."""

    def __init__(self, console: Console, step: int, total_steps: int) -> None:
        self._losses: dict[str, float] = {}
        columns = (TextColumn("Training"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        super().__init__(*columns, console=console, refresh_per_second=2)
        self._task = self.add_task("", total=total_steps, completed=step)
        self._total_steps = total_steps

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield Text(self._format_losses(), "dim")

    def _format_losses(self) -> str:
        return "  ".join(f"{name} {value:.3f}" for name, value in self._losses.items())

    def show_event(self, event: StepFinished | Validated) -> None:
        if isinstance(event, Validated):
            eer, worst, auc = (event.values[name] for name in ("eer", "worst_eer", "auc"))
            self.console.print(
                f"step {event.step}: validation D-EER {eer:.1%} (worst set {worst:.1%}), AUC {auc:.3f}"
            )
            return
        self._losses = {
            name: 0.9 * self._losses.get(name, value) + 0.1 * value
            for name, value in event.values.items()
            if name not in _HIDDEN_METRICS
        }
        self.update(self._task, completed=event.step)
        if not self.console.is_terminal and event.step % max(1, self._total_steps // 10) == 0:
            left = timedelta(seconds=self.tasks[0].time_remaining or 0)
            self.console.print(
                f"step {event.step}/{self._total_steps}, {left} left: {self._format_losses()}", soft_wrap=True
            )


class TrainingDisplayListener:
    """Shows a `TrainingDisplay` for each training. Pass it to `discover` as an event listener."""

    _display: TrainingDisplay

    def __init__(self, console: Console) -> None:
        self._console = console

    @hookimpl
    def grl_run_event(self, event: RunEvent) -> None:
        match event:
            case TrainingStarted():
                self._display = TrainingDisplay(self._console, event.step, event.total_steps)
                self._display.start()
            case TrainingEnded():
                self._display.stop()
            case _:
                self._display.show_event(event)
