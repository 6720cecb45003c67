"""One process pool for the per-file work of every stage."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import TypeVar

from datakit.errors import InputError
from datakit.runtime.progress_bars import progress

Batch = TypeVar("Batch")
Result = TypeVar("Result")

JOBS_VARIABLE = "DATAKIT_JOBS"
# Workers take about half a second to start and import, so shorter work is faster without them.
_SECONDS_WORTH_A_POOL = 1.5


def job_count() -> int:
    """How many cores to use: `--jobs` or DATAKIT_JOBS, else all that this process may run on."""
    given = os.environ.get(JOBS_VARIABLE)
    if not given:
        import joblib

        return int(joblib.cpu_count())
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"{JOBS_VARIABLE} is {given!r}.", remedy="Set it to 1 or more.")
    return int(given)


def map_batches(
    function: Callable[[Batch], Result],
    batches: Iterable[Batch],
    *,
    description: str,
    total: int | None = None,
) -> Iterator[Result]:
    """Yield `function(batch)` for each batch, in order, showing progress.

    Batches run in this process until their pace shows that a pool would finish the rest sooner.
    A stream of batches may give its length as `total`.
    """
    total = len(batches) if isinstance(batches, Sized) else total
    with progress(description, total=total) as advance:
        for result in _results(function, iter(batches), total):
            advance(1)
            yield result


def _results(
    function: Callable[[Batch], Result], batches: Iterator[Batch], total: int | None
) -> Iterator[Result]:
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
    with joblib.Parallel(n_jobs=jobs, batch_size=1, max_nbytes=None) as pool:
        # joblib runs ahead of its consumer without limit, so bound the results held at once.
        while window := list(islice(batches, 16 * jobs)):
            yield from pool(joblib.delayed(function)(batch) for batch in window)
