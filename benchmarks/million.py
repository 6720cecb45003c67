"""A million images through ingest, link, split and check: time, memory and false links.

python -m benchmarks.million [--images N] [--work FOLDER]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.drawn_images import SIDE, source_of, write_images
from benchmarks.harness import DATAKIT, empty_cache, measure, print_table, sized


def judge_links(manifest: Path) -> str:
    samples = pl.read_parquet(manifest, columns=["sample_id", "path", "lineage_id"])
    numbers = samples["path"].str.extract(r"(\d+)\.png$").cast(pl.Int64).to_numpy()
    samples = samples.with_columns(truth=pl.Series(source_of(numbers)))
    links = pl.read_parquet(manifest.with_suffix(".links.parquet"), columns=["first", "second"])
    first, second = (
        links[end].replace_strict(samples["sample_id"], samples["truth"]) for end in links.columns
    )
    copies = len(samples) - samples["truth"].n_unique()
    found = len(samples) - samples.select("truth", "lineage_id").n_unique()
    mixed = samples.filter(pl.col("truth").n_unique().over("lineage_id") > 1)
    return (
        f"False links: {(first != second).sum():,} of {len(links):,}. Images in a family with a "
        f"stranger: {len(mixed):,} of {len(samples):,}. Copies found: {found:,} of {copies:,}."
    )


def run(count: int, work: Path) -> None:
    images, out = work / f"images-{count}", work / f"out-{count}"
    if not images.exists():
        write_images(work / "drawing", range(count)).rename(images)
    shutil.rmtree(out, ignore_errors=True)
    ingested, linked, split = out / "ingested.parquet", out / "linked.parquet", out / "split"
    commands = [
        ["ingest", images, "--out", ingested],
        ["link", ingested, "--out", linked],
        ["split", linked, "--by", "lineage_id", "--out", split],
        ["check", split],
    ]
    rows = []
    with empty_cache():
        for command in commands:
            timing = measure([[*DATAKIT, *command]])
            figures = timing.seconds, timing.cpu_seconds, timing.peak_megabytes
            rows.append([command[0], *(f"{figure:,.0f}" for figure in figures)])
            # After each command, as the next may take long.
            header = ["Command", "Seconds", "CPU seconds", "Peak MB"]
            print_table(f"{count:,} PNGs of {SIDE} × {SIDE}", header, rows)
    print(f"\n{judge_links(linked)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=sized(1_000_000))
    parser.add_argument("--work", type=Path, help="Keep the images here, for another run.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(arguments.images, arguments.work or Path(scratch))
