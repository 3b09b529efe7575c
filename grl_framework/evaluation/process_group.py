"""The collective operations with which the evaluation pipeline shards scoring."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class ProcessGroup(Protocol):
    """Implemented by `training.distributed.DistributedContext`, which documents the methods."""

    @property
    def is_main_process(self) -> bool: ...

    def run_local_main_first(self) -> AbstractContextManager[None]: ...

    def shard_items[T](self, items: Sequence[T], /) -> Sequence[T]: ...

    def all_gather_items[T](self, local_items: Sequence[T], /) -> list[T]: ...

    def broadcast_object[T](self, value: T, /) -> T: ...


class SingleProcess:
    """A `ProcessGroup` of one process, which does not need torch."""

    is_main_process = True

    def run_local_main_first(self) -> AbstractContextManager[None]:
        return nullcontext()

    def shard_items[T](self, items: Sequence[T], /) -> Sequence[T]:
        return items

    def all_gather_items[T](self, local_items: Sequence[T], /) -> list[T]:
        return list(local_items)

    def broadcast_object[T](self, value: T, /) -> T:
        return value
