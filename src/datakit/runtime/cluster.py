"""Batches on the workers of a Dask scheduler."""

import atexit
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from datakit.errors import InputError, Unreachable
from datakit.runtime.libraries import code_version, require_extra
from datakit.runtime.parallel import as_a_worker

if TYPE_CHECKING:
    from distributed import Client, Future

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_SECONDS_FOR_A_WORKER = 120
# Enough batches in flight that no worker waits for this process.
_AHEAD = 4
# Decoders differ between releases, and with them the pixels' hashes. So do keypoints.
_MUST_MATCH = ("datakit", "PIL", "av", "cv2")


@cache
def _client(address: str) -> "Client":
    require_extra("distributed", extra="cluster", needed_by="A Dask scheduler")
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Start it with `dask scheduler`, and give the address that it prints."
        raise Unreachable(f"No Dask scheduler answers: {error}", remedy=remedy) from error
    atexit.register(client.close)
    return client


def _task(function: Callable[[Batch], Result], batch: Batch) -> Callable[[], Result]:
    """Wrap a batch in a closure, or Dask would search every list in it for tasks."""
    version = code_version(*_MUST_MATCH)

    def datakit_batch() -> Result:
        if code_version(*_MUST_MATCH) != version:
            raise Unreachable(
                "A Dask worker has another version of datakit, Pillow, PyAV or OpenCV.",
                remedy="Install the same on every machine, and restart the workers.",
            )
        with as_a_worker():
            return function(batch)

    return datakit_batch


def _require_a_worker(client: "Client") -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError as error:
        raise Unreachable(
            f"The Dask scheduler has had no worker for {_SECONDS_FOR_A_WORKER} seconds.",
            remedy="Start one with `dask worker ADDRESS`, and run the command again.",
        ) from error


def _result(client: "Client", future: "Future[Any]") -> Any:
    while True:
        try:
            return future.result(timeout=10)
        except TimeoutError:
            if future.status == "error":
                raise
            _require_a_worker(client)


def on_cluster(
    address: str, function: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Iterator[Result]:
    """Run `function` on each batch with Dask, in order. A lost worker's batches are repeated."""
    client = _client(address)
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    running: deque[Future[Result]] = deque()
    ahead = 0
    try:
        for number, batch in enumerate(batches):
            # Asked now and then, because workers may join later.
            if number % 64 == 0:
                ahead = _AHEAD * max(sum(client.nthreads().values()), 1)
            running.append(client.submit(_task(function, batch), pure=False))
            while len(running) > ahead:
                yield _result(client, running.popleft())
        while running:
            yield _result(client, running.popleft())
    except KilledWorker as error:
        raise InputError(
            "One batch of work stopped every Dask worker that tried it.",
            remedy="See the workers' logs, and give them more memory with --memory-limit.",
        ) from error
    except FutureCancelledError as error:
        _client.cache_clear()
        remedy = "Start it again, and run the command again: it resumes."
        raise Unreachable("The Dask scheduler was lost.", remedy=remedy) from error
