"""A whole audit after 1% more files, beside the same audit from an empty cache.

python -m benchmarks.incremental [FOLDER]...

Each folder of images is copied, and timed in place of the usual datasets.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.drawn_images import write_images
from benchmarks.harness import (
    DATAKIT,
    Timing,
    data_folder,
    empty_cache,
    measure,
    print_table,
    sized,
)
from datakit import lineage

HEADER = ["Dataset", "Fresh, s", "After 1% more, s", "Share", "Share of CPU", "Same bytes"]


def audit(dataset: Path, out: Path) -> Timing:
    return measure([[*DATAKIT, "audit", dataset, "--out", out]])


def compare(name: str, write: Callable[[Path], object]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        dataset, again, fresh = (Path(scratch, part) for part in ("data", "again", "fresh"))
        write(dataset)
        files = sorted(f for f in dataset.rglob("*") if f.suffix in (".png", ".jpg"))
        later = {file: file.read_bytes() for file in files[-1::-100]}
        with empty_cache():
            for file in later:
                file.unlink()
            audit(dataset, again)
            for file, content in later.items():
                file.write_bytes(content)
            warm = audit(dataset, again)
        with empty_cache():
            cold = audit(dataset, fresh)
        results = [fresh / "summary.json", *fresh.glob("*.parquet")]
        is_same = all(file.read_bytes() == (again / file.name).read_bytes() for file in results)
    return [
        f"{len(files):,} {name}",
        *(f"{timing.seconds:.1f}" for timing in (cold, warm)),
        f"{warm.seconds / cold.seconds:.0%}",
        f"{warm.cpu_seconds / cold.cpu_seconds:.0%}",
        "yes" if is_same else "NO",
    ]


def copy_of(folder: Path) -> Callable[[Path], object]:
    return partial(shutil.copytree, folder, copy_function=shutil.copyfile)


def main(folders: list[Path]) -> None:
    lineage.warm_up()
    datasets = {f"images of {folder.name}": copy_of(folder) for folder in folders} or {
        "flower photos": copy_of(data_folder() / "roboflow-flowers"),
        "PNGs of 32 × 32": partial(write_images, numbers=range(sized(20_000))),
    }
    rows = [compare(name, write) for name, write in datasets.items()]
    print_table("An audit after 1% more files, start-up included", HEADER, rows)


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]])
