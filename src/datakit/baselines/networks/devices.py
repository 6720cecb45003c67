"""Where networks run, and in what precision."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from threading import Event, Lock
from typing import TypeVar

import torch

from datakit.errors import InputError
from datakit.runtime import job_count

Job = TypeVar("Job")
Result = TypeVar("Result")

_GLOBAL_GENERATOR = Lock()


def choose_device(wanted: str) -> torch.device:
    if wanted == "cpu":
        return torch.device("cpu")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "The device is set to cuda, but torch finds no CUDA GPU.",
            remedy="Set the device to auto or cpu, or install a CUDA build of torch.",
        )
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def training_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Borrow the process-wide generators, from which torch's own layers draw."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def allowed_cores() -> Iterator[None]:
    """Keep torch's own threads within `job_count`."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, job_count()))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def side_by_side(
    function: Callable[[Job], Result], jobs: Sequence[Job], *, stop: Event | None = None
) -> list[Result]:
    """Run each job on one core, which keeps results the same on any number of cores.

    `stop` is set on the way out, so that Ctrl-C or one failure can end the jobs still running.
    """
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(job_count(), initializer=_use_one_core)
    try:
        return list(pool.map(function, jobs))
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_one_core() -> None:
    # A thread's first call copies the process-wide count, which must not happen later.
    torch.get_num_threads()
    torch.set_num_threads(1)
