"""Bounds the number of active requests, and runs their jobs in a thread pool."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from starlette.requests import ClientDisconnect, Request


class ScoringQueue:
    """Only the event loop uses it, so `active_count` needs no lock."""

    def __init__(self, thread_count: int, max_waiting_count: int) -> None:
        self.capacity = thread_count + max_waiting_count
        self.active_count = 0
        self._pool = ThreadPoolExecutor(thread_count, "grl-score")
        self._semaphore = asyncio.Semaphore(2 * thread_count)  # one running and one submitted job per thread

    @property
    def is_full(self) -> bool:
        return self.active_count >= self.capacity

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Count a request as active. Enter it before the upload, so that `capacity` also bounds memory."""
        self.active_count += 1
        try:
            yield
        finally:
            self.active_count -= 1

    async def run_job[Result](self, request: Request, job: Callable[[], Result]) -> Result:
        """Run `job` in the pool. Raises `ClientDisconnect` if the client disconnected while it was queued."""
        async with self._semaphore:
            if await request.is_disconnected():
                raise ClientDisconnect
            return await asyncio.wrap_future(self._pool.submit(job))
