"""An ordered map in worker processes. On small photos, threads contend for the GIL."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

import cv2

from grl_framework.concurrency import MAX_WORKER_COUNT, get_cpu_count, map_in_threads
from grl_framework.errors import GrlError

_MIN_ITEMS_PER_WORKER = 100  # fewer do not amortise a worker's imports and model loading
_CHUNK_SIZE = 4
_worker_function: Callable[[Any], Any]  # set in each worker process


def map_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order. `function` must be picklable and thread-safe.

    Processes are spawned, because forking a process that has thread pools can deadlock. Threads are used
    instead for a small job, and once CUDA is initialised.
    """
    worker_count = min(get_cpu_count(), MAX_WORKER_COUNT, len(items) // _MIN_ITEMS_PER_WORKER)
    torch = sys.modules.get("torch")
    if worker_count < 2 or (torch and torch.cuda.is_initialized()):
        yield from map_in_threads(function, items)
        return
    # `function` is passed as bytes, so that the workers unpickle it concurrently after they have started.
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _initialise_worker, (pickle.dumps(function),)
    )
    try:
        yield from pool.map(_call_worker_function, items, chunksize=_CHUNK_SIZE)
    except BrokenExecutor as error:
        raise GrlError("a worker process died, possibly out of memory; run the command again") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _initialise_worker(pickled_function: bytes) -> None:
    global _worker_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _worker_function = pickle.loads(pickled_function)
    cv2.setNumThreads(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
