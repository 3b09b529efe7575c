"""The metrics of training steps and of validation. They accumulate on the device, and are read rarely."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torchmetrics import CatMetric

from grl_framework.errors import GrlError
from grl_framework.metrics.detection import compute_metrics
from grl_framework.plugin import Label
from grl_framework.plugin.image_ops import copy_to_device, to_float_images, to_pixels
from grl_framework.plugin.interfaces import Backbone
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.distributed import DistributedContext

_VALIDATION_BATCH_SIZE = 32


def _create_accumulator() -> CatMetric:
    # Its check for NaN would synchronise. The callers combine the processes' values themselves.
    return CatMetric(nan_strategy="disable", sync_on_compute=False)


class StepMetrics:
    """Every step's losses since the last read."""

    def __init__(self, distributed: DistributedContext) -> None:
        self._distributed = distributed
        self._accumulator = _create_accumulator()
        self._names: list[str] = []

    def add_step(self, metrics: Mapping[str, Tensor]) -> None:
        """Record the result of `Trainer.train_step`, without synchronising."""
        self._names = list(metrics)
        self._accumulator.update(torch.stack(list(metrics.values())))

    def read_steps(self, last_step: int, signal_number: int) -> tuple[dict[int, dict[str, float]], int]:
        """Return the recorded metrics by step, and a signal that any process has received, or 0.

        This is the only collective of the training loop besides the gradients'. Raises `GrlError` if a step
        has diverged.
        """
        local_values = self._accumulator.compute()
        self._accumulator.reset()
        signal_numbers = np.zeros(self._distributed.world_size, np.float32)
        signal_numbers[self._distributed.rank] = signal_number
        message = torch.cat([local_values, copy_to_device(signal_numbers, local_values.device)])
        values, signals = (
            self._distributed.all_reduce_sum(message).cpu().split([len(local_values), len(signal_numbers)])
        )
        rows = values.view(-1, len(self._names)).tolist()
        by_step = {
            step: dict(zip(self._names, row, strict=True))
            for step, row in enumerate(rows, last_step - len(rows) + 1)
        }
        for step, metrics in by_step.items():
            if names := [name for name, value in metrics.items() if not math.isfinite(value)]:
                raise GrlError(
                    f"training diverged at step {step}: not finite: {', '.join(names)}. The last finite "
                    "checkpoint is kept; try a lower training.learning_rate with another --out"
                )
        return by_step, int(signals.max())


class Validator:
    """Renders this process's shard of the validation views once, and scores them on request."""

    def __init__(self, renderer: PairRenderer, distributed: DistributedContext) -> None:
        planner = renderer.planner
        positions = range(len(planner.items))
        self._device, self._distributed = renderer.device, distributed
        self._items = [planner.get_item(position) for position in positions]
        self._batches = [
            to_pixels(batch)
            for views, _ in renderer.iterate_source_views(distributed.shard_items(positions))
            for batch in views.split(_VALIDATION_BATCH_SIZE)
        ]

    @torch.no_grad()
    def compute_error_rates(self, backbone: Backbone, mirror_average: bool) -> dict[str, float]:
        """Return the pooled `eer` and `auc`, and the `worst_eer` of any set. All processes must call it."""
        accumulator = _create_accumulator()
        for pixels in self._batches:
            images = to_float_images(copy_to_device(pixels, self._device)).contiguous(
                memory_format=torch.channels_last
            )
            logits = backbone(images)[1] + (backbone(images.flip(3))[1] if mirror_average else 0)
            accumulator.update(logits[:, 1] - logits[:, 0])
        local_scores = accumulator.compute().tolist() if self._batches else []
        # torchmetrics' own EER does not interpolate, and its sigmoid saturates in float32.
        scores = np.array(self._distributed.all_gather_items(local_scores))
        is_morph = np.array([item.label == Label.MORPH for item in self._items])
        set_names = np.array([item.set_name for item in self._items])
        pooled = compute_metrics(scores[~is_morph], scores[is_morph])
        set_rates = [
            compute_metrics(
                scores[(set_names == name) & ~is_morph], scores[(set_names == name) & is_morph]
            ).eer
            for name in set(set_names[is_morph]) & set(set_names[~is_morph])
        ]
        return {"eer": pooled.eer, "auc": pooled.auc, "worst_eer": max(set_rates, default=pooled.eer)}
