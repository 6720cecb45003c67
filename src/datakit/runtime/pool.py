"""One process pool for the per-file work of every stage."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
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
    function: Callable[[Batch], Result], batches: Sequence[Batch], *, description: str
) -> Iterator[Result]:
    """Yield `function(batch)` for each batch, in order, showing progress.

    Batches run in this process until their pace shows that a pool would finish the rest sooner.
    """
    with progress(description, total=len(batches)) as advance:
        for result in _results(function, batches):
            advance(1)
            yield result


def _results(function: Callable[[Batch], Result], batches: Sequence[Batch]) -> Iterator[Result]:
    quickest = float("inf")
    for done, batch in enumerate(batches, start=1):
        started = time.process_time()
        result = function(batch)
        # The quickest, because the first batch also pays for imports.
        quickest = min(quickest, time.process_time() - started)
        yield result
        left = len(batches) - done
        if done > 1 and left > 1 and quickest * left > _SECONDS_WORTH_A_POOL and job_count() > 1:
            yield from _pooled(function, batches[done:])
            return


def _pooled(function: Callable[[Batch], Result], batches: Sequence[Batch]) -> Iterator[Result]:
    import joblib

    jobs = job_count()
    # joblib runs ahead of its consumer without limit, so bound the results held at once.
    window = 16 * jobs
    with joblib.Parallel(n_jobs=jobs, batch_size=1, max_nbytes=None) as pool:
        for start in range(0, len(batches), window):
            yield from pool(joblib.delayed(function)(b) for b in batches[start : start + window])
