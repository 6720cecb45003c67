"""What a leak is worth: quick baselines under the published split and under a clean protocol."""

from contextlib import suppress

import polars as pl

from datakit import evaluation, splits
from datakit.auditing.leakage import group_keys
from datakit.auditing.mending import Mended
from datakit.auditing.summary import Baselines, Leakage, Worth
from datakit.manifest import Manifest, connected_groups, split_sizes

_MOST_TRAINING_ROWS = 30_000
# The SVM fits a machine for each pair of labels.
_MOST_LABELS_FOR_AN_SVM = 50
_FOLDS = 5


def measure_worth(published: Manifest, mended: Mended, leakage: Leakage, *, seed: int) -> Baselines:
    """Raises `evaluation.NotScorable` where no classifier applies."""
    decoded = pl.col("pixel_sha256").is_not_null()
    published = published.filter(decoded)
    test = _scored_split(published)
    sides = [(published, test)]
    protocol = None
    if mended.summary.method != "unchanged":
        clean, protocol = _clean_protocol(mended, leakage, test, seed=seed)
        sides.append((clean.filter(decoded), _scored_split(clean)))
    rows = min(_MOST_TRAINING_ROWS, *(_training_rows(manifest) for manifest, _ in sides))
    few_labels = len(published.label_map.names) <= _MOST_LABELS_FOR_AN_SVM
    models = ("knn", "hog-svm") if few_labels else ("knn",)
    first, *second = (
        evaluation.evaluate(
            manifest,
            evaluation.EvaluateSettings(
                models=models, test=name, max_train=max(rows, 2), seed=seed
            ),
        )
        for manifest, name in sides
    )
    worths = (
        Worth(
            model=model,
            published=first.scores[model].interval,
            clean=second[0].scores[model].interval if second else None,
            drop=evaluation.compare(first, second[0], model=model) if second else None,
        )
        for model in models
    )
    return Baselines(clean_protocol=protocol, train_rows=rows, models=tuple(worths))


def _scored_split(manifest: Manifest) -> str | None:
    """The test split, or the validation split where the test labels are withheld. None: folds."""
    labelled = split_sizes(manifest.samples.filter(pl.col("label").is_not_null()))
    held_out = [name for name in labelled if name != "train"]
    if "train" not in labelled or not held_out:
        return None
    return "test" if "test" in held_out else held_out[0]


def _training_rows(manifest: Manifest) -> int:
    sizes = split_sizes(manifest.samples)
    return sizes.get("train") or sum(sizes.values()) - max(sizes.values(), default=0)


def _clean_protocol(
    mended: Mended, leakage: Leakage, test: str | None, *, seed: int
) -> tuple[Manifest, str]:
    """The same test rows where they were kept. Else folds: one signer in test gives no interval."""
    usable, keys = mended.manifest.usable(), group_keys(leakage.keys)
    if mended.summary.method == "test kept" and test == leakage.exposures[0].split:
        return usable, f"the same {test} samples, without their relatives in training"
    units = int(connected_groups(usable.samples, keys).max()) + 1
    with suppress(splits.NoHonestSplit):
        folds = min(_FOLDS, max(units, 2))
        settings = splits.SplitSettings(by=keys, folds=folds, unknown="independent", seed=seed)
        return splits.assign(usable, settings), f"{folds} folds that keep every checked key apart"
    return usable, "the repaired split"
