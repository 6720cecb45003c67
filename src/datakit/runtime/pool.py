"""The per-file work of every stage, in this process, in a pool of them or on a cluster."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import TypeVar

from datakit.runtime.cluster import on_cluster
from datakit.runtime.cores import job_count, limit_cores, scheduler_address
from datakit.runtime.progress_bars import progress

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Workers take about half a second to start and import, so shorter work is faster without them.
_SECONDS_WORTH_A_POOL = 1.5


def map_batches(
    function: Callable[[Batch], Result],
    batches: Iterable[Batch],
    *,
    description: str,
    total: int | None = None,
) -> Iterator[Result]:
    """Yield `function(batch)` for each batch, in order, showing progress.

    Batches run in this process until their pace shows that a pool would finish the rest sooner.
    With a Dask scheduler they all run on its workers. A stream may give its length as `total`.
    """
    total = len(batches) if isinstance(batches, Sized) else total
    with progress(description, total=total) as advance:
        for result in _results(function, iter(batches), total):
            advance(1)
            yield result


def _results(
    function: Callable[[Batch], Result], batches: Iterator[Batch], total: int | None
) -> Iterator[Result]:
    if address := scheduler_address():
        yield from on_cluster(address, function, batches)
    quickest = float("inf")
    for done, batch in enumerate(batches, start=1):
        started = time.process_time()
        result = function(batch)
        # The quickest, because the first batch also pays for imports.
        quickest = min(quickest, time.process_time() - started)
        yield result
        # A stream of unknown length is taken to be half done.
        left = done if total is None else total - done
        if done > 1 and left > 1 and quickest * left > _SECONDS_WORTH_A_POOL and job_count() > 1:
            yield from _pooled(function, batches)


def _pooled(function: Callable[[Batch], Result], batches: Iterator[Batch]) -> Iterator[Result]:
    import joblib

    jobs = job_count()
    # Each worker is one of the jobs, so it gets one thread in every library.
    alone = joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=limit_cores, initargs=(1,)
    )
    with alone:
        pool = joblib.Parallel(n_jobs=jobs, batch_size=1, max_nbytes=None)
    with pool:
        # joblib runs ahead of its consumer without limit, so bound the results held at once.
        while window := list(islice(batches, 16 * jobs)):
            yield from pool(joblib.delayed(function)(batch) for batch in window)
