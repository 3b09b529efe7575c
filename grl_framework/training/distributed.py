"""The processes of a run: one, or those that torchrun started."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from attrs import define
from torch import Tensor

STEP_TIMEOUT = timedelta(minutes=30)  # for one step, with its compilation, validation or checkpoint
PREPARATION_TIMEOUT = timedelta(hours=48)  # the other processes wait while one prepares the data
_default_group_indices = itertools.count()


@define
class DistributedContext:
    """Collectives that do nothing in a single process."""

    rank: int = 0
    world_size: int = 1
    is_local_main_process: bool = True
    _object_group: dist.ProcessGroup | None = None  # None is the default group, which DDP uses

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def shard_items[T](self, items: Sequence[T]) -> Sequence[T]:
        """Return this process's slice. The slices in rank order are `items`."""
        return items[
            len(items) * self.rank // self.world_size : len(items) * (self.rank + 1) // self.world_size
        ]

    def all_gather_items[T](self, local_items: Sequence[T]) -> list[T]:
        """Return every process's items, in rank order."""
        if self.world_size == 1:
            return list(local_items)
        shards: list[Any] = [None] * self.world_size
        dist.all_gather_object(shards, local_items, self._object_group)
        return [item for shard in shards for item in shard]

    def broadcast_object[T](self, value: T) -> T:
        """Return the main process's `value`. That process does not wait for the others."""
        objects = [value]
        if self.world_size > 1:
            dist.broadcast_object_list(objects, 0, self._object_group)
        return objects[0]

    def barrier(self) -> None:
        """Block until every process has called this."""
        self.all_gather_items([])

    def broadcast_tensors(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite `tensors` with the main process's."""
        for tensor in tensors if self.world_size > 1 else ():
            dist.broadcast(tensor, 0)

    def all_reduce_sum(self, values: Tensor) -> Tensor:
        """Sum `values` over the processes, in place."""
        if self.world_size > 1:
            dist.all_reduce(values)
        return values

    @contextmanager
    def use_step_timeout(self) -> Iterator[None]:
        """Run collectives on the default process group, which times out after STEP_TIMEOUT."""
        self.barrier()
        previous_group, self._object_group = self._object_group, None
        try:
            yield
        finally:
            self._object_group = previous_group

    @contextmanager
    def run_local_main_first(self) -> Iterator[None]:
        """One process on each machine runs the block and fills the cache, and then the others run it."""
        if not self.is_local_main_process:
            self.barrier()
        yield
        if self.is_local_main_process:
            self.barrier()


@contextmanager
def join_process_group(device: torch.device) -> Iterator[DistributedContext]:
    """Select `device`, and join torchrun's processes if WORLD_SIZE is above 1."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext()
        return
    owns_default_group = not dist.is_initialized()
    if owns_default_group:
        _init_default_group(device)
    object_group = cast(dist.ProcessGroup, dist.new_group(timeout=PREPARATION_TIMEOUT))
    is_local_main_process = os.environ.get("LOCAL_RANK", "0") == "0"
    distributed = DistributedContext(
        dist.get_rank(), dist.get_world_size(), is_local_main_process, object_group
    )
    # NCCL connects a group at its first use, and waits for that only as long as the default group does.
    distributed.barrier()
    yield distributed
    # Not after an error: NCCL could wait for the other processes before the cause is printed.
    distributed.barrier()
    dist.destroy_process_group(None if owns_default_group else object_group)


def _init_default_group(device: torch.device) -> None:
    store, rank, world_size = next(dist.rendezvous("env://", timeout=STEP_TIMEOUT))  # type: ignore[attr-defined]
    # torchrun's store outlives a group. Without a new prefix, the next group could read its stale addresses.
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        timeout=STEP_TIMEOUT,
        store=dist.PrefixStore(f"grl/{next(_default_group_indices)}", store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=world_size,
    )
