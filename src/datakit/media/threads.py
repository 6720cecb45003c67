"""Threads, for decoding and hashing: both release the interpreter's lock, and start at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from datakit.runtime import job_count, map_batches, progress, scheduler_address

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Beyond this many, threads queue for the lock, and processes repay their start-up.
MAX_THREADS = 4


def map_in_threads(
    function: Callable[[Batch], Result],
    batches: Iterable[Batch],
    *,
    description: str,
    total: int | None = None,
) -> Iterator[Result]:
    """`map_batches`, with threads in place of this machine's pool."""
    if scheduler_address():
        yield from map_batches(function, batches, description=description, total=total)
        return
    with progress(description, total=total) as advance, threadpool_limits(1, "blas"):
        for result in _results(function, batches, min(job_count(), MAX_THREADS)):
            advance(1)
            yield result


def _results(
    function: Callable[[Batch], Result], batches: Iterable[Batch], threads: int
) -> Iterator[Result]:
    if threads == 1:
        yield from map(function, batches)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            running.append(pool.submit(function, batch))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
