"""What CIFAR-10's copies are worth to classifiers on a pretrained network's features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from datakit.evaluation.statistics.intervals import WeightedMean, bootstrap_difference
from datakit.runtime.pretrained import load_pretrained

_NETWORK, _SIDE, _BATCH = "resnet18.a1_in1k", 96, 64
# Images of each class, beside the flagged ones and their copies.
_TRAIN, _TEST = 500, 100
_PROBES = {
    "linear": lambda: LogisticRegression(C=0.01, max_iter=500),
    "nearest_neighbour": lambda: KNeighborsClassifier(1, metric="cosine"),
}


def _embedded(paths: Sequence[Path]) -> np.ndarray:
    network = timm.create_model(_NETWORK, num_classes=0).eval()
    load_pretrained(network, _NETWORK, True)
    mean, spread = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    parts = []
    with torch.inference_mode():
        for start in range(0, len(paths), _BATCH):
            images = [Image.open(p).resize((_SIDE, _SIDE)) for p in paths[start : start + _BATCH]]
            scaled = (torch.from_numpy(np.stack(images)) / 255 - mean) / spread
            parts.append(network(scaled.permute(0, 3, 1, 2)))
    return torch.cat(parts).numpy()


def _with_roles(rows: pl.DataFrame) -> pl.DataFrame:
    """Draw the subset. Each `copy` has a `stand_in` of its class, so both arms are of one size."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    is_test, crosses = pl.col("split") == "test", pl.col("crosses")
    rows = rows.with_columns(crosses=pl.col("split").n_unique().over("lineage_id") > 1)
    rank = pl.int_range(pl.len()).over("split", "target", "crosses")
    copies = (crosses & ~is_test).sum().over("target")
    role = (
        pl.when(crosses)
        .then(pl.when(is_test).then(pl.lit("flagged")).otherwise(pl.lit("copy")))
        .when(is_test)
        .then(pl.when(rank < _TEST).then(pl.lit("other")))
        .when(rank < _TRAIN)
        .then(pl.lit("train"))
        .when(rank < _TRAIN + copies)
        .then(pl.lit("stand_in"))
    )
    return rows.with_columns(role=role).drop_nulls("role")


def probe(images: Path, rows: pl.DataFrame) -> dict[str, object]:
    """Score each probe with the copies in train and without. Intervals resample families."""
    rows = _with_roles(rows)
    features = _embedded([images / path for path in rows["path"]])
    roles, labels = rows["role"].to_numpy(), rows["target"].to_numpy()
    figures: dict[str, object] = {"images": dict(rows["role"].value_counts().sort("role").rows())}
    for name, make in _PROBES.items():
        arms = [np.isin(roles, ["train", extra]) for extra in ("copy", "stand_in")]
        models = [make_pipeline(StandardScaler(), make()).fit(features[a], labels[a]) for a in arms]
        for role in ("flagged", "other"):
            asked = roles == role
            families = np.unique(rows["lineage_id"].filter(asked), return_inverse=True)[1]
            right = [1.0 * (model.predict(features[asked]) == labels[asked]) for model in models]
            scores = (WeightedMean(each, np.ones(len(each)), families) for each in right)
            figures[f"{name}, {role}"] = {
                "with_copies": round(100 * right[0].mean(), 2),
                "without": round(100 * right[1].mean(), 2),
                "difference": bootstrap_difference(*scores).as_points(),
            }
    return figures
