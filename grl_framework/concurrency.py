"""The usable CPU count, thread limits, and an ordered thread map with bounded memory."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

MAX_WORKER_COUNT = 16
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS = Path("/proc/self/cgroup")


def get_cpu_count() -> int:
    """Return the size of the CPU affinity mask, capped by the cgroup CPU quota, rounded up.

    `docker --cpus` and Kubernetes limits set the quota and leave the affinity mask unchanged.
    """
    return min([_get_affinity_count(), *_read_cpu_quotas()])


def limit_library_threads() -> None:
    """Cap the thread pools of torch and BLAS at the cgroup CPU quota, unless OMP_NUM_THREADS is set."""
    cpu_count = get_cpu_count()
    if cpu_count < _get_affinity_count() and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(cpu_count)  # for libraries that load later, and child processes
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(min(cpu_count, torch.get_num_threads()))


def _get_affinity_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _read_cpu_quotas() -> Iterator[int]:
    """Yield the quota, in CPUs, of each of this process's cgroups and their ancestors that has one."""
    try:
        lines = _PROCESS_CGROUPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for _, controllers, cgroup_path in (line.split(":", 2) for line in lines):
        if not controllers:  # cgroup v2
            mount, file_names = _CGROUP_ROOT, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, file_names = _CGROUP_ROOT / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        cgroup = Path(cgroup_path.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            # Without a quota, the file is absent, or its first field is "max" (v2) or -1 (v1).
            with suppress(OSError, ValueError):
                text = " ".join((mount / directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order. Unlike `Executor.map`, it reads ahead only two items per thread."""
    thread_count = min(get_cpu_count(), MAX_WORKER_COUNT)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
