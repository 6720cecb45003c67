"""Threads, for decoding and hashing: both release the interpreter's lock, and start at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from datakit.runtime import job_count, progress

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
) -> list[Result]:
    """`function(batch)` for each batch, in order. Only a few batches are drawn ahead."""
    with progress(description, total=total) as advance, threadpool_limits(1, "blas"):
        results = []
        for result in _results(function, batches, min(job_count(), MAX_THREADS)):
            results.append(result)
            advance(1)
        return results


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
