"""Batches of pairs. A batch depends on its step alone, not on the workers or on earlier steps."""

import itertools
import multiprocessing
import pickle
import signal
import traceback
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import cv2
import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from grl_framework.errors import GrlError
from grl_framework.plugin.image_ops import copy_to_device
from grl_framework.training.data.pair_planner import NO_STYLE, PairPlan, PairPlanner
from grl_framework.training.data.renderer import PairRenderer
from grl_framework.training.style_mixup import StyleMixup, select_style_rows

_POLL_SECONDS = 1
_GPU_STYLE_MULTIPLE = 8  # of the restyled rows, so that cuDNN sees few batch sizes


class Batch(NamedTuple):
    """This process's pairs of one step, on the training device."""

    sources: Tensor  # float32 RGB in [0, 1], (pairs, 3, size, size)
    targets: Tensor
    labels: Tensor  # int64 (pairs,)


@frozen
class _Schedule:
    """The positions that this process renders, in plans of `steps_per_plan` steps."""

    steps: range
    steps_per_plan: int
    batch_size: int
    batch_offsets: Sequence[int]

    def count_plans(self) -> int:
        return len(self.steps[:: self.steps_per_plan])

    def list_positions(self, plan_index: int) -> list[int]:
        steps = self.steps[plan_index * self.steps_per_plan :][: self.steps_per_plan]
        return [step * self.batch_size + offset for step in steps for offset in self.batch_offsets]


@frozen
class PairLoader:
    """`batch_offsets` are this process's positions within each batch of `batch_size` pairs."""

    renderer: PairRenderer
    style_mixup: StyleMixup | None
    batch_size: int
    batch_offsets: Sequence[int]

    def iterate_batches(self, steps: range, worker_count: int) -> Generator[Batch | None]:
        """Yield the batches of `steps`, and None for each second spent waiting for a worker."""
        local_size, planner = len(self.batch_offsets), self.renderer.planner
        steps_per_plan = self.renderer.get_steps_per_plan(local_size)
        # A kernel's rounding can depend on its batch, so a resumed run must render the same plans.
        skip_count = steps.start % steps_per_plan if steps else 0
        planned_steps = range(steps.start - skip_count, steps.stop)
        schedule = _Schedule(planned_steps, steps_per_plan, self.batch_size, self.batch_offsets)
        plans: Generator[PairPlan | None] = (
            _receive_plans(planner, schedule, min(worker_count, schedule.count_plans()))
            if worker_count
            else (
                planner.plan_pairs(schedule.list_positions(index)) for index in range(schedule.count_plans())
            )
        )
        with closing(plans):
            for plan in plans:
                if plan is None:
                    yield None
                else:
                    yield from itertools.islice(self.render_batches(plan, local_size), skip_count, None)
                    skip_count = 0

    def render_batches(self, plan: PairPlan, pair_count: int) -> Iterator[Batch]:
        """Render `plan`, and yield it in batches of `pair_count` pairs, without synchronising."""
        device = self.renderer.device
        sources, targets = (
            self.renderer.render_plan(plan).contiguous(memory_format=torch.channels_last).chunk(2)
        )
        labels = copy_to_device(plan.labels, device)
        for start in range(0, len(labels), pair_count):
            rows = slice(start, start + pair_count)
            yield Batch(
                sources[rows], self._restyle_targets(targets[rows], plan.style_indices[rows]), labels[rows]
            )

    def _restyle_targets(self, images: Tensor, style_indices: np.ndarray) -> Tensor:
        if self.style_mixup is None or (style_indices == NO_STYLE).all():
            return images
        device = images.device
        rows = select_style_rows(
            torch.from_numpy(style_indices), 1 if device.type == "cpu" else _GPU_STYLE_MULTIPLE
        )
        return self.style_mixup(
            images, copy_to_device(style_indices, device), copy_to_device(rows.numpy(), device)
        )


def _receive_plans(
    planner: PairPlanner, schedule: _Schedule, worker_count: int
) -> Generator[PairPlan | None]:
    """Worker k makes plans k, k + worker_count and so on. Plans are small, so they are sent through pipes."""
    # A forked worker would inherit OpenCV's threads, and hold the run directory's lock after a kill.
    context = multiprocessing.get_context("spawn")
    connections, workers = [], []
    try:
        for _ in range(worker_count):
            connection, worker_connection = context.Pipe()
            workers.append(context.Process(target=_run_worker, args=(worker_connection,), daemon=True))
            workers[-1].start()
            worker_connection.close()
            connections.append(connection)
        payload = pickle.dumps((planner, schedule))
        for first_index, connection in enumerate(connections):
            connection.send((payload, range(first_index, schedule.count_plans(), worker_count)))
        for plan_index in range(schedule.count_plans()):
            connection = connections[plan_index % worker_count]
            while not connection.poll(_POLL_SECONDS):
                yield None
            if isinstance(plan := connection.recv(), Exception):
                raise plan
            yield plan
    except (EOFError, ConnectionError) as error:
        raise GrlError(
            "a data worker exited, possibly out of memory. Resume with runtime.workers=0 to see the cause"
        ) from error
    finally:
        for worker in workers:
            worker.kill()  # it ignores SIGTERM
            worker.join()


def _run_worker(connection: Connection) -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    # A signal to the whole process group must not end the workers before the trainer has saved.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):  # the trainer has exited
        payload, plan_indices = connection.recv()
        planner, schedule = pickle.loads(payload)
        for plan_index in plan_indices:
            connection.send(_try_plan_pairs(planner, schedule.list_positions(plan_index)))


def _try_plan_pairs(planner: PairPlanner, positions: Sequence[int]) -> PairPlan | Exception:
    try:
        return planner.plan_pairs(positions)
    except GrlError as error:
        return error
    except Exception:  # a plugin's exception may not be picklable
        return RuntimeError(f"in a data worker:\n{traceback.format_exc()}")
