"""Ingest and link after 1% more files, beside the same commands from an empty cache."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.drawn_images import write_images
from benchmarks.harness import DATAKIT, data_folder, empty_cache, measure, print_table, sized
from benchmarks.ingest import write_phone_jpegs


def run(dataset: Path, out: Path) -> list[float]:
    ingest = [*DATAKIT, "ingest", dataset, "--out", out / "ingested.parquet"]
    link = [*DATAKIT, "link", out / "ingested.parquet", "--out", out / "linked.parquet"]
    return [measure([command]).seconds for command in (ingest, link)]


def compare(name: str, write: Callable[[Path], object]) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        dataset, again, fresh = (Path(scratch, part) for part in ("data", "again", "fresh"))
        write(dataset)
        files = sorted(f for f in dataset.rglob("*") if f.suffix in (".png", ".jpg"))
        later = {file: file.read_bytes() for file in files[-1::-100]}
        with empty_cache():
            for file in later:
                file.unlink()
            run(dataset, again)
            for file, content in later.items():
                file.write_bytes(content)
            warm = run(dataset, again)
        with empty_cache():
            cold = run(dataset, fresh)
        is_same = all(
            file.read_bytes() == (again / file.name).read_bytes()
            for file in fresh.glob("*.parquet")
        )
    steps = zip(("ingest", "link", "both"), (*cold, sum(cold)), (*warm, sum(warm)), strict=True)
    title, same = f"{len(files):,} {name}", "yes" if is_same else "NO"
    return [[title, step, f"{a:.2f}", f"{b:.2f}", f"{b / a:.0%}", same] for step, a, b in steps]


def main() -> None:
    sources = sorted((data_folder() / "sign-mnist-sources").rglob("*.jpg"))
    flowers = data_folder() / "roboflow-flowers"
    datasets = {
        "JPEGs of 12 megapixels": partial(write_phone_jpegs, sources=sources[::8][: sized(200)]),
        "flower photos": partial(shutil.copytree, flowers, copy_function=shutil.copyfile),
        "PNGs of 32 × 32": partial(write_images, numbers=range(sized(20_000))),
    }
    rows = [row for name, write in datasets.items() for row in compare(name, write)]
    header = ["Dataset", "Command", "From scratch, s", "After 1% more, s", "Share", "Same bytes"]
    print_table("After 1% more files, start-up included", header, rows)


if __name__ == "__main__":
    main()
