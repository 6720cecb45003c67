"""Accuracy and macro F1 by group, with 1,000 resamples of 30,000 rows, against Fairlearn."""

import argparse
from functools import partial

import numpy as np
import polars as pl
from fairlearn.metrics import MetricFrame
from sklearn.metrics import accuracy_score, f1_score

from benchmarks.harness import race, report, sized
from datakit.slices import SliceSettings, slice_rows

SIGNERS, LABELS = 11, 100


def predictions(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    signer, label = random.integers(SIGNERS, size=rows), random.integers(LABELS, size=rows)
    right = random.random(rows) < random.normal(0.6, 0.08, SIGNERS)[signer]
    prediction = np.where(right, label, random.integers(LABELS, size=rows))
    return pl.DataFrame(
        {"signer_id": signer, "group": signer % 2, "label": label, "prediction": prediction}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=sized(30_000))
    parser.add_argument("--peer-resamples", type=int, default=sized(1000))
    options = parser.parse_args()
    rows, found = predictions(options.rows), {}
    peer = partial(
        MetricFrame,
        metrics={"score": accuracy_score, "macro_f1": partial(f1_score, average="macro")},
        y_true=rows["label"].to_numpy(),
        y_pred=rows["prediction"].to_numpy(),
        sensitive_features=rows["group"].to_numpy(),
        n_boot=options.peer_resamples,
        ci_quantiles=[0.025, 0.975],
        random_state=0,
    )
    contenders = {
        "datakit, 1,000 resamples": lambda: found.update(
            ours=slice_rows(rows, SliceSettings(by=("group",)))
        ),
        f"Fairlearn, {options.peer_resamples:,}": lambda: found.update(peer=peer()),
    }
    report(f"Slices of {len(rows):,} rows", race(contenders, rounds=1))
    ours = [[each.score.estimate, each.macro_f1.estimate] for each in found["ours"].slices]
    print(f"\nLargest difference: {np.abs(ours - found['peer'].by_group.to_numpy()).max():.1e}")


if __name__ == "__main__":
    main()
