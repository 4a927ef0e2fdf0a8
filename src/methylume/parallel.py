"""Work spread over threads, with results in order and bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from methylume.errors import UsageError


class Compute(NamedTuple):
    threads: int = 1
    device: str | None = None


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}.")
    return threads


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our own threads fill the cores. BLAS's would fight them, and make the last digits depend on the machine."""
    with threadpool_limits(1, "blas"):
        yield


def process_rank() -> tuple[int, int]:
    """This process's number under torchrun, and how many there are."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def share_threads(threads: int, jobs: int) -> tuple[int, int]:
    """How many jobs to run at once, and how many threads each gets."""
    at_once = max(1, min(threads, jobs))
    return at_once, threads // at_once


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, a few items ahead of the consumer. A worker's exception is raised here."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
