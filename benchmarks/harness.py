"""Timing for the benchmarks: contenders alternate within one run, and the best time counts."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import datakit
from datakit.runtime import markdown_table

DATAKIT = [sys.executable, "-m", "datakit"]

Command = Sequence[str | Path]
# Commands are run one after another, start-up included. A function runs in this process.
Contender = Sequence[Command] | Callable[[], object]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float | None


def data_folder() -> Path:
    if not os.environ.get("DATAKIT_DATA"):
        sys.exit("Set DATAKIT_DATA to the folder of real datasets.")
    return Path(os.environ["DATAKIT_DATA"]).resolve()


def _peak_bytes(command: Command) -> int:
    """Run a command, and return the most memory that it and its children held at once."""
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    # 1 is a verdict on the data, and a traceback shows on stderr.
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak


def measure(contender: Contender) -> Timing:
    started = time.perf_counter()
    if callable(contender):
        contender()
        return Timing(time.perf_counter() - started, None)
    peak = max(_peak_bytes(command) for command in contender)
    return Timing(time.perf_counter() - started, peak / 1e6)


def race(
    contenders: Mapping[str, Contender],
    *,
    rounds: int = 3,
    before_each: Callable[[], object] = lambda: None,
) -> dict[str, Timing]:
    """Each contender's best timing. `before_each` runs untimed, to clear outputs and caches."""
    # pip compiles the peers when it installs them, but not an editable install.
    compileall.compile_dir(Path(datakit.__file__).parent, quiet=1)
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            before_each()
            timings[name].append(measure(contender))
    return {name: min(runs, key=lambda run: run.seconds) for name, runs in timings.items()}


def report(work: str, timings: Mapping[str, Timing]) -> None:
    """Print a table, with each time as a multiple of the first contender's."""
    ours = next(iter(timings.values())).seconds
    rows = [
        [name, f"{t.seconds:.2f}", f"{t.peak_megabytes or 0:.0f}", f"{t.seconds / ours:.1f}×"]
        for name, t in timings.items()
    ]
    print(f"\n{work}\n\n{markdown_table(['', 'Seconds', 'Peak MB', 'Ratio'], rows)}", flush=True)
