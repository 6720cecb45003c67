"""Each command beside itself on ten times the input, start-up included.

python -m benchmarks.growth [PART]...

The parts are `commands`, which is the default, `link` on 10,000 and 100,000 images, and `search`
among up to a million descriptors.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.drawn_images import write_images
from benchmarks.harness import DATAKIT, Timing, empty_cache, measure, print_table, sized
from datakit import lineage
from datakit.lineage.images.candidates import VIEWS
from datakit.lineage.neighbours import Neighbours

# In order, as each reads what the earlier ones wrote.
ON_IMAGES = (
    "ingest images --out m.parquet",
    "link m.parquet --out linked.parquet",
    "trace m.parquet --sources linked.parquet --out traced.parquet",
    "calibrate m.parquet --images 100",
    "split linked.parquet --by lineage_id --out split",
    "augment split --copies 1 --out augmented.parquet",
    "evaluate split --model knn --save-models --out scores",
    "predict scores/models/knn.safetensors m.parquet --out predicted.parquet",
    "shift split",
    "export split --out exported",
    "audit images --out audited",
)
ON_ROWS = (
    "split clean.parquet --by signer_id --out split",
    "check split",
    "repair leaky.parquet --by signer_id --out repaired.parquet",
    "diff leaky.parquet repaired.parquet",
    "slices predictions.parquet --by group",
    "withdraw split --signer 7 --dry-run",
)


def write_tables(rows: int) -> None:
    """Fifty rows to a signer, a hundred labels, and a split that 1% of the rows leak across."""
    random = np.random.default_rng(0)
    signers, labels = random.integers(rows // 50, size=rows), random.integers(100, size=rows)
    clean = pl.DataFrame({"sample_id": np.arange(rows), "signer_id": signers, "label": labels})
    is_test = (signers % 5 == 0) ^ (random.random(rows) < 0.01)
    said = np.where(random.random(rows) < 0.7, labels, 0)
    clean.write_parquet("clean.parquet")
    split = pl.Series(["train", "test"]).gather(is_test.astype(int))
    clean.with_columns(split=split).write_parquet("leaky.parquet")
    clean.with_columns(prediction=said, group=signers % 3).write_parquet("predictions.parquet")


def timings(commands: tuple[str, ...], write: Callable[[int], object], size: int) -> list[Timing]:
    found = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write(size)
        for command in commands:
            with empty_cache():
                found.append(measure([[*DATAKIT, *command.split()]]))
    return found


def compare(
    unit: str, commands: tuple[str, ...], write: Callable[[int], object], size: int
) -> None:
    small, large = (timings(commands, write, count) for count in (size, 10 * size))
    rows = [
        [
            command.split()[0],
            *(f"{timing.seconds:.2f}" for timing in (a, b)),
            f"{b.seconds / a.seconds:.1f}×",
            f"{b.cpu_seconds / a.cpu_seconds:.1f}× of {a.cpu_seconds:.1f}",
            f"{b.peak_megabytes:.0f}",
        ]
        for command, a, b in zip(commands, small, large, strict=True)
    ]
    header = ["Command", f"{size:,}, s", f"{10 * size:,}, s", "Ratio", "CPU s", "Peak MB"]
    print_table(f"Ten times the {unit}", header, rows)


def write_drawn(count: int) -> None:
    write_images(Path("images"), range(count))


def commands() -> None:
    compare("images", ON_IMAGES, write_drawn, max(sized(2_000), 100))
    compare("rows", ON_ROWS, write_tables, sized(100_000))


def link() -> None:
    lineage.warm_up()
    compare("images", ON_IMAGES[:2], write_drawn, sized(10_000))


def search() -> None:
    """Index descriptors that vary in 24 ways. A sample of noisy copies stands for their views."""
    random, asked, rows, before = np.random.default_rng(0), sized(200_000), [], None
    axes = random.standard_normal((24, 128), np.float32) * np.linspace(6, 1, 24, dtype="f")[:, None]

    def described(points: np.ndarray) -> np.ndarray:
        return (points @ axes + 64).clip(0, 255).astype(np.uint8)

    Neighbours(np.zeros((1, 128), np.uint8)).nearest(np.zeros((1, 128), np.uint8), 3)
    for count in map(sized, (10_000, 100_000, 1_000_000)):
        points, originals = random.standard_normal((count, 24), "f"), np.arange(asked) % count
        known = described(points)
        copies = described(points[originals] + 0.3 * random.standard_normal((asked, 24), "f"))
        started = time.process_time()
        index, built = Neighbours(known), time.process_time()
        is_found = (index.nearest(copies, 3)[1] == originals[:, None]).any(axis=1)
        each = (time.process_time() - built) / asked
        whole = built - started + each * len(VIEWS) * count
        ratio, before = f"{whole / before:.1f}×" if before else "", whole
        rows.append(
            [f"{count:,}", f"{each * 1e6:.1f}", f"{whole:.1f}", ratio, f"{is_found.mean():.1%}"]
        )
    header = ["Descriptors", "µs a query", "All views, s, extrapolated", "Ratio", "Copies found"]
    print_table("The search alone, in processor time", header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (commands, link, search)}
    for name in sys.argv[1:] or ["commands"]:
        parts[name]()
