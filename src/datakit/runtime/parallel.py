"""Running work side by side: on threads, in a pool of processes, or on a Dask cluster."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from multiprocessing import current_process
from typing import TypeVar

from datakit.errors import InputError
from datakit.runtime.progress_bars import progress

JOBS_VARIABLE = "DATAKIT_JOBS"
SCHEDULER_VARIABLE = "DATAKIT_SCHEDULER"
# Each library sizes its thread pool once, from one of these. Arrow and torch heed OpenMP's.
_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
)

_is_worker = ContextVar("is_worker", default=False)
Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Workers take about half a second to start and import, so shorter work is faster without them.
_SECONDS_WORTH_A_POOL = 1.5
# The batches that wait for each worker, and the results that may wait for each job.
_QUEUE, _MAX_AHEAD = 3, 8
# Beyond this many, threads queue for the lock, and processes repay their start-up.
MAX_THREADS = 4


def job_count() -> int:
    """How many cores to use: `--jobs` or DATAKIT_JOBS, else all that this process may run on."""
    if _is_worker.get():
        return 1
    if jobs := _jobs_asked_for():
        return jobs
    import joblib

    return int(joblib.cpu_count())


def _jobs_asked_for() -> int | None:
    if not (given := os.environ.get(JOBS_VARIABLE, "").strip()):
        return None
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"{JOBS_VARIABLE} is {given!r}.", remedy="Set it to 1 or more.")
    return int(given)


def run_on(*, jobs: int | None, scheduler: str | None) -> None:
    """Apply `--jobs` and `--scheduler` before any library loads. Variables fill what is None."""
    if scheduler:
        os.environ[SCHEDULER_VARIABLE] = scheduler
    if jobs := jobs or _jobs_asked_for():
        limit_cores(jobs)


def limit_cores(jobs: int) -> None:
    """Hold datakit, and the libraries that have yet to load, to so many cores.

    Args:
        jobs: The number of cores, 1 or more.
    """
    os.environ.update(dict.fromkeys((JOBS_VARIABLE, *_THREAD_VARIABLES), str(jobs)))


def scheduler_address() -> str | None:
    """The Dask scheduler that `--scheduler` or DATAKIT_SCHEDULER names."""
    return None if _is_worker.get() else os.environ.get(SCHEDULER_VARIABLE) or None


@contextmanager
def as_a_worker() -> Iterator[None]:
    """Run the block as one job: it starts no threads, pool or cluster tasks of its own."""
    token = _is_worker.set(True)
    try:
        yield
    finally:
        _is_worker.reset(token)


def map_batches(
    function: Callable[[Batch], Result],
    batches: Iterable[Batch],
    *,
    description: str,
    total: int | None = None,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `function(batch)` for each batch, in order, showing progress.

    Batches run in this process until their pace shows that a pool would finish the rest sooner.
    `threads` suits work that releases the interpreter's lock, as threads start at once. With a Dask
    scheduler all batches run on its workers. A stream may give its length as `total`.
    """
    total = len(batches) if isinstance(batches, Sized) else total
    if address := scheduler_address():
        from datakit.runtime.cluster import on_cluster

        results = on_cluster(address, function, batches)
    elif threads:
        results = _threaded(function, batches)
    else:
        results = _paced(function, iter(batches), total)
    with progress(description, total=total) as advance:
        for result in results:
            advance(1)
            yield result


def _threaded(function: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield from in_threads(function, batches, threads=min(job_count(), MAX_THREADS))


def _paced(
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
        is_long = done > 1 and left > 1 and quickest * left > _SECONDS_WORTH_A_POOL
        # A daemon, such as a worker of torch's DataLoader, may start no process.
        if is_long and job_count() > 1 and not current_process().daemon:
            yield from _pooled(function, batches, None if total is None else left)


def _pooled(
    function: Callable[[Batch], Result], batches: Iterator[Batch], total: int | None
) -> Iterator[Result]:
    """This process is one of the jobs. That spares a worker's memory and start-up."""
    from joblib.externals.loky import ProcessPoolExecutor

    workers = job_count() - 1
    # Each worker gets one thread in every library. The timeout ends an orphaned one.
    alone = dict.fromkeys((JOBS_VARIABLE, *_THREAD_VARIABLES), "1")
    pool = ProcessPoolExecutor(workers, timeout=300, env=alone)
    ahead: deque[Future[Result]] = deque()
    try:
        for done, batch in enumerate(batches):
            # Shorter queues near the end, so that all jobs finish together.
            queue = _QUEUE if total is None else min(_QUEUE, total - done)
            has_room = sum(not each.done() for each in ahead) < queue * workers
            ahead.append(pool.submit(function, batch) if has_room else _run_here(function, batch))
            while ahead and (ahead[0].done() or len(ahead) > _MAX_AHEAD * (workers + 1)):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown(wait=False)


def _run_here(function: Callable[[Batch], Result], batch: Batch) -> Future[Result]:
    """An error waits its turn as a result does, so that the earliest batch's is the one raised."""
    outcome: Future[Result] = Future()
    try:
        with as_a_worker():
            outcome.set_result(function(batch))
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def in_own_process(function: Callable[[Batch], Result], argument: Batch) -> Result:
    """Call a function that may crash the interpreter. If it does, `BrokenExecutor` is raised."""
    from joblib.externals.loky import ProcessPoolExecutor

    # The variable keeps a dump of the crash off the terminal. The timeout ends an orphaned worker.
    with ProcessPoolExecutor(1, timeout=30, env={"PYTHONFAULTHANDLER": ""}) as pool:
        result: Result = pool.submit(function, argument).result()
    return result


def in_threads(
    function: Callable[[Batch], Result], items: Iterable[Batch], *, threads: int
) -> Iterator[Result]:
    """Map a function on several threads, running only a little ahead of the reader.

    >>> list(in_threads(abs, range(-6, 0), threads=2))
    [6, 5, 4, 3, 2, 1]
    """
    if threads == 1:
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run the first task here, and the others on a second thread or here, whichever is free.

    An interrupt waits for the second thread's task, so only the first task may be a long one.

    >>> side_by_side([int, str, list])
    [0, '', []]
    """
    if job_count() == 1:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(1)
    try:
        queued = [(pool.submit(copy_context().run, task), task) for task in tasks[1:]]
        first = tasks[0]()
        others = [task() if each.cancel() else each.result() for each, task in reversed(queued)]
        return [first, *reversed(others)]
    finally:
        pool.shutdown(cancel_futures=True)


def slices(count: int, size: int) -> list[slice]:
    """Cut `count` items into consecutive slices of `size`.

    >>> [list(range(5)[part]) for part in slices(5, 2)]
    [[0, 1], [2, 3], [4]]
    """
    return [slice(start, start + size) for start in range(0, count, size)]


def map_slices(work: Callable[[slice], Result], count: int, *, size: int = 256) -> list[Result]:
    """Run `work` on slices of `count` items in parallel. With none it runs once, for a shape."""
    parts = slices(max(count, 1), size)
    return list(in_threads(work, parts, threads=min(len(parts), job_count())))
