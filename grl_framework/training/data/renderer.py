"""Renders planned pairs on the training device."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from grl_framework.training.data.frame_store import FrameStore
from grl_framework.training.data.pair_planner import PairPlan, PairPlanner

_FRAMES_PER_PAIR = 14  # the peak memory of rendering a pair, in float32 frames
_GPU_MEMORY_FRACTION = 0.15
_MAX_GPU_PAIRS, _CPU_PAIRS = 512, 16


class PairRenderer:
    """Holds the frames of `planner` on `device`."""

    def __init__(
        self, planner: PairPlanner, frame_size: int, device: torch.device, cache_directory: Path
    ) -> None:
        self.planner, self.device = planner, device
        self._store = FrameStore(planner.faces, frame_size, device, cache_directory)
        # A plan costs thousands of kernel launches whatever its size, so a GPU renders several steps at once.
        self.pairs_per_plan = _CPU_PAIRS
        if device.type == "cuda":
            budget = _GPU_MEMORY_FRACTION * torch.cuda.get_device_properties(device).total_memory
            pair_bytes = _FRAMES_PER_PAIR * 3 * 4 * frame_size**2
            self.pairs_per_plan = max(1, min(_MAX_GPU_PAIRS, int(budget / pair_bytes)))

    def get_steps_per_plan(self, pairs_per_step: int) -> int:
        """Return how many training steps to render at once."""
        return 1 if self.device.type == "cpu" else max(1, self.pairs_per_plan // pairs_per_step)

    def render_plan(self, plan: PairPlan) -> Tensor:
        """Return the source views and then any target views, float32 (count, 3, size, size) in [0, 1]."""
        return plan.images.render(self.planner.operations, self._store.read_frames, self.device)

    def iterate_source_views(
        self, positions: Sequence[int], planner: PairPlanner | None = None
    ) -> Iterator[tuple[Tensor, PairPlan]]:
        """Yield the source views at `positions` in batches. `planner` may be a reweighted one."""
        for batch in itertools.batched(positions, self.pairs_per_plan):
            plan = (planner or self.planner).plan_pairs(batch, include_targets=False)
            yield self.render_plan(plan), plan
