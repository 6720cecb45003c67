"""Run the speed benchmarks, or those named, and print their tables in Markdown."""

import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version

from benchmarks.harness import SMOKE, sized

# Each module, with the arguments that keep the whole run under an hour.
BENCHMARKS: dict[str, tuple[str, ...]] = {
    "audit": ("--first-run",),
    "commands": (),
    "ingest": (),
    "lineage_speed": (),
    "splits": ("speed",),
    "two_keys": (),
    "checks": (),
    "export": (),
    "incremental": (),
    "growth": (),
    "video": (),
    "hog": (),
    "ladder": ("--folds", "5"),
    "slices": ("--peer-resamples", str(sized(100))),
    "fingerspelling": (),
    "tsm": (),
}
ONLY_BY_NAME = ("million", "practice", "review", "scenes", "scene_cost")


def main(names: list[str]) -> None:
    if unknown := set(names) - {*BENCHMARKS, *ONLY_BY_NAME}:
        known = " ".join([*BENCHMARKS, *ONLY_BY_NAME])
        sys.exit(f"There is no benchmark called {min(unknown)}. Choose from: {known}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("pillow", "numpy", "polars"))
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    print(f"{machine}, {libraries}.{' A smoke test: the figures mean nothing.' if SMOKE else ''}")
    failed = []
    for name in names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        started = time.perf_counter()
        # A process each, so that none finds another's imports loaded or its memory in use.
        command = [sys.executable, "-m", f"benchmarks.{name}", *BENCHMARKS.get(name, ())]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
        print(f"({name} took {time.perf_counter() - started:.0f} s)", file=sys.stderr, flush=True)
    if failed:
        sys.exit(f"Failed: {' '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
