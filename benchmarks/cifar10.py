"""Link CIFAR-10, compare with ciFAIR's duplicates, measure the leak, and write studies/cifar10.

python -m benchmarks.cifar10 FOLDER

The study's README says what FOLDER holds. The manifests are kept there: delete them to link again.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.cifar10_probe import probe
from benchmarks.harness import DATAKIT
from datakit import open_manifest

STUDY = Path(__file__).parent.parent / "studies" / "cifar10"
_CLASSES = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
_VERY_SIMILAR, _SAMPLE = 2, 60


def _linked(folder: Path) -> pl.DataFrame:
    """Each image's `lineage_id` and original `index`. A file's number is its rank in its class."""
    ingested, linked = folder / "ingested.parquet", folder / "linked.parquet"
    if not linked.exists():
        subprocess.run([*DATAKIT, "ingest", folder / "images", "--out", ingested], check=True)
        subprocess.run([*DATAKIT, "link", ingested, "--out", linked, "--no-scenes"], check=True)
    rows = pl.concat(
        pl.DataFrame({"target": np.load(folder / f"{split}_labels.npy").astype(np.int64)})
        .with_row_index()
        .with_columns(split=pl.lit(split))
        for split in ("train", "test")
    )
    rank = pl.int_range(pl.len()).over("split", "target").cast(pl.String).str.zfill(4)
    name = pl.col("target").replace_strict(dict(enumerate(_CLASSES)))
    rows = rows.with_columns(path=pl.format("{}/{}/{}.jpg", "split", name, rank))
    families = open_manifest(linked).samples.select("path", "sample_id", "lineage_id")
    return rows.join(families, on="path", maintain_order="left")


def _pairs(folder: Path, rows: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """Each test image whose family is in train, with its best-linked training image."""
    links = pl.read_parquet(folder / "linked.links.parquet")
    links = pl.concat(
        links.select("score", sample_id=ours, sample_id_right=theirs)
        for ours, theirs in (("first", "second"), ("second", "first"))
    )
    test, train = (rows.filter(split=split) for split in ("test", "train"))
    pairs = test.join(train, on="lineage_id").join(links, ["sample_id", "sample_id_right"], "left")
    pairs = pairs.sort("index", -pl.col("score"), "index_right", nulls_last=True)
    pairs = pairs.unique("index", keep="first", maintain_order=True)
    pairs = pairs.rename({"index": "test", "index_right": "train"})
    return pairs.with_columns(in_cifair=pl.col("test").is_in(listed["TestID"].to_list()))


def _draw(folder: Path, pairs: pl.DataFrame) -> None:
    """Draw the sample, six pairs to a row, for whoever checks its labels."""
    sheet = Image.new("RGB", (6 * 272, _SAMPLE // 6 * 136), "white")
    for number, paths in enumerate(pairs.select("path", "path_right").rows()):
        for side, path in enumerate(paths):
            image = Image.open(folder / "images" / path).resize((128, 128))
            sheet.paste(image, (number % 6 * 272 + side * 128, number // 6 * 136))
    sheet.save(folder / "sample.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    rows, listed = _linked(folder), pl.read_csv(folder / "duplicates_cifar10.csv")
    pairs = _pairs(folder, rows, listed)
    pairs.select("test", "train", "score", "in_cifair").write_csv(STUDY / "pairs.csv")
    further = pairs.filter(~pl.col("in_cifair"))
    sample = further[np.random.default_rng(0).permutation(len(further))[:_SAMPLE]]
    _draw(folder, sample)
    sample.select("test", "train").write_csv(folder / "sample.csv")
    test, train = (rows.filter(split=split)["lineage_id"] for split in ("test", "train"))
    is_joined = test.gather(listed["TestID"]) == train.gather(listed["TrainID"])
    is_near = listed["Judgment"] < _VERY_SIMILAR
    figures = {
        "flagged": len(pairs),
        "not_in_cifair": len(further),
        "near_duplicates": {"listed": is_near.sum(), "joined": (is_joined & is_near).sum()},
        "very_similar": {"listed": (~is_near).sum(), "joined": (is_joined & ~is_near).sum()},
        "largest_family": rows["lineage_id"].unique_counts().max(),
        "probe": probe(folder / "images", rows),
    }
    (STUDY / "figures.json").write_text(json.dumps(figures, indent=2) + "\n")
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
