"""`link` beside DINOv2 and ResNet-50 neighbours, on flowers with AugLy's edits.

python -m benchmarks.lineage_embeddings [--photos N]
"""

import argparse
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import lineage_cases as cases
from benchmarks.harness import peer, print_table
from benchmarks.lineage_tracers import percent
from datakit import ingest, lineage
from datakit.lineage.calibration import pairs_sharing
from datakit.manifest.ids import components

NETWORKS = {"DINOv2-small": "vit_small_patch14_dinov2.lvd142m", "ResNet-50": "resnet50.a1_in1k"}


def _scores(groups: pl.Series, sources: pl.Series) -> tuple[float, float]:
    right = pairs_sharing(groups, sources)
    return right / pairs_sharing(sources), right / max(pairs_sharing(groups), 1)


def _best_groups(embeddings: np.ndarray, sources: pl.Series) -> pl.Series:
    """Chain neighbours at the cosine threshold that gives the best F1 on these very images."""

    def f1(groups: pl.Series) -> float:
        sensitivity, precision = _scores(groups, sources)
        return sensitivity * precision / (sensitivity + precision + 1e-9)

    cosines = embeddings @ embeddings.T
    joined = (np.nonzero(cosines >= least) for least in np.arange(0.3, 1, 0.005))
    return max((pl.Series(components(len(sources), *pairs)) for pairs in joined), key=f1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, help="by default, all")
    count = parser.parse_args().photos
    flowers = cases.flowers().filter(pl.col("source_id").is_first_distinct())
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos, _ = cases.write_folder(islice(cases.jpeg_files(flowers), count), scratch)
        (edited := scratch / "edited").mkdir()
        subprocess.run(peer("augly_edits", photos, edited), check=True)
        settings = lineage.LinkSettings(scenes=False)
        linked = lineage.link(ingest.read_dataset(edited), settings).manifest.samples.sort("path")
        truth = linked["path"].str.extract_groups(r"(?<source>\w+)\+(?<edit>\w+)").struct.unnest()
        groups = {"lineage_id": linked["lineage_id"]}
        for title, network in NETWORKS.items():
            subprocess.run(peer("embeddings", network, edited, scratch / "e.npy"), check=True)
            groups[title] = _best_groups(np.load(scratch / "e.npy"), truth["source"])
    rows = [[key, *map(percent, _scores(each, truth["source"]))] for key, each in groups.items()]
    print_table(f"{len(truth)} images", ["Rule", "Sensitivity", "Precision"], rows)
    edits = cases.with_original(groups, truth)
    rows = [[edit, *map(percent, shares)] for edit, *shares in edits.rows()]
    print_table("Copies in their original's group", edits.columns, rows)


if __name__ == "__main__":
    main()
