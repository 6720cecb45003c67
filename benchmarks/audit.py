"""Whole audits beside cleanvision's default `find_issues()` with two jobs, in time and memory.

    python -m benchmarks.audit [NAME...] [--first-run]

Each NAME is a folder in DATAKIT_DATA, or a path. `--first-run` also times an audit of the first
one with nothing compiled, as after an install.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks.harness import DATAKIT, Command, data_folder, peer, print_table, race
from datakit import lineage
from datakit.media.kinds import is_image

# docs/benchmarks.md says where each one comes from.
DATASETS = (
    *("roboflow-flowers", "brain-mri", "cifar10-images", "sign-mnist"),
    *("caliterra", "clothing", "neu-det"),
)
# A larger dataset is timed once, since a second's noise no longer matters.
_REPEATED_BYTES = 20e6
_HEADER = ("Dataset", "Images", "audit, s", "MB", "cleanvision, s", "MB", "Ratio")


def _audit(dataset: Path, out: Path) -> list[Command]:
    return [[*DATAKIT, "audit", dataset, "--out", out]]


def compare(dataset: Path, out: Path) -> list[str]:
    """One row of the table. cleanvision reads only image files, so a pixel table has no peer."""
    files = [file for file in dataset.rglob("*") if file.is_file()]
    # Read once, so that neither contender waits for the disk.
    size = sum(len(file.read_bytes()) for file in files)
    images = sum(is_image(file.name) for file in files)
    contenders = {"audit": _audit(dataset, out)}
    if images:
        contenders["cleanvision"] = [peer("issues", dataset)]
    timings = race(
        contenders,
        rounds=2 if size < _REPEATED_BYTES else 1,
        before_each=lambda: shutil.rmtree(out, ignore_errors=True),
    )
    cells = [f for t in timings.values() for f in (f"{t.seconds:.1f}", f"{t.peak_megabytes:,.0f}")]
    if not images:
        return ["", *cells, "", "", ""]
    return [
        f"{images:,}",
        *cells,
        f"{timings['cleanvision'].seconds / timings['audit'].seconds:.1f}",
    ]


def first_run(dataset: Path, scratch: Path) -> None:
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "compiled")):
        runs = {name: _audit(dataset, scratch / name) for name in ("First", "Second")}
        rows = [[name, f"{t.seconds:.1f}"] for name, t in race(runs, rounds=1).items()]
    print_table(f"Audits of {dataset.name} after an install", ["Audit", "Seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--first-run", action="store_true")
    arguments = parser.parse_args()
    names = arguments.names or [name for name in DATASETS if (data_folder() / name).is_dir()]
    datasets = [Path(name) if Path(name).is_dir() else data_folder() / name for name in names]
    if absent := [str(dataset) for dataset in datasets if not dataset.is_dir()]:
        sys.exit(f"There is no folder {absent[0]}.")
    lineage.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for dataset in datasets:
            rows.append([dataset.name, *compare(dataset.resolve(), Path(scratch, "out"))])
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
        print_table("Whole audits", _HEADER, rows)
        if arguments.first_run:
            first_run(datasets[0].resolve(), Path(scratch))


if __name__ == "__main__":
    main()
