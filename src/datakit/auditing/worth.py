"""What a leak is worth: quick baselines under the published split and under a clean protocol."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from datakit import evaluation, splits
from datakit.auditing.groups import slice_baseline
from datakit.auditing.leakage import crossing_rows, group_keys, people_keys, unknown_rows
from datakit.auditing.mending import LEAST_SHARE_KEPT
from datakit.auditing.summary import Baselines, Leakage, Worth
from datakit.manifest import GROUP_KEYS, TRAIN, Manifest, connected_groups, split_sizes

_MOST_TRAINING_ROWS = 30_000
# The SVM fits a machine for each pair of labels.
_MOST_LABELS_FOR_AN_SVM = 50
_FOLDS = 5
_DECODED = pl.col("pixel_sha256").is_not_null()
_IN_TRAIN = pl.col("split") == TRAIN


class _Protocols(NamedTuple):
    """The published side and, where it leaks, the clean one, each with the split to score."""

    sides: list[tuple[Manifest, str | None]]
    clean: str | None = None


def measure_worth(
    published: Manifest, repaired: Manifest, leakage: Leakage, *, seed: int
) -> Baselines:
    """Raises `evaluation.NotScorable` where no classifier applies."""
    published = published.filter(_DECODED)
    test = _scored_split(published, leakage)
    protocols = _Protocols([(published, test)])
    if leakage.leaking:
        same_test = _with_and_without_relatives(published, leakage, test, seed=seed)
        protocols = same_test or _against_folds(published, repaired, leakage, test, seed=seed)
    rows = min(_MOST_TRAINING_ROWS, *(_training_rows(side) for side, _ in protocols.sides))
    few_labels = len(published.label_map.names) <= _MOST_LABELS_FOR_AN_SVM
    models = ("knn", "hog-svm") if few_labels else ("knn",)
    first, *second = (
        evaluation.evaluate(
            _with_people_as_signers(side, leakage),
            evaluation.EvaluateSettings(
                models=models, test=name, max_train=max(rows, 2), seed=seed
            ),
        )
        for side, name in protocols.sides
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
    honest = _with_people_as_signers(protocols.sides[-1][0], leakage).samples
    sliced = slice_baseline([first, *second][-1], honest, people_keys(leakage.keys), seed=seed)
    return Baselines(
        split=test,
        clean_protocol=protocols.clean,
        train_rows=rows,
        models=tuple(worths),
        slices=sliced,
    )


def _scored_split(manifest: Manifest, leakage: Leakage) -> str | None:
    """The first labelled held-out split that leaks, or else the first. None: folds."""
    labelled = split_sizes(manifest.samples.drop_nulls("label"))
    held_out = [each for each in leakage.exposures if each.split in labelled]
    if TRAIN not in labelled or not held_out:
        return None
    return min(held_out, key=lambda each: not each.touched).split


def _training_rows(manifest: Manifest) -> int:
    sizes = split_sizes(manifest.samples.drop_nulls("label"))
    return sizes.get(TRAIN) or sum(sizes.values()) - max(sizes.values(), default=0)


def _with_and_without_relatives(
    published: Manifest, leakage: Leakage, test: str | None, *, seed: int
) -> _Protocols | None:
    """One test set for both sides, where enough can be learned without its relatives."""
    if test is None:
        return None
    rows = published.samples.filter(pl.col("split").is_in([TRAIN, test])).drop_nulls("label")
    rows = rows.sort("sample_id")
    tested, related = rows.filter(~_IN_TRAIN), crossing_rows(rows, leakage.keys)
    relatives, others = rows.filter(_IN_TRAIN, related), rows.filter(_IN_TRAIN, ~related)
    if others.height < LEAST_SHARE_KEPT * (others.height + relatives.height):
        return None
    if set(relatives["label"]) & set(tested["label"]) - set(others["label"]):
        return None
    others = _in_turns(others, seed=seed).head(_MOST_TRAINING_ROWS)
    # Thinning the published side at random would thin its leak too.
    leaky = pl.concat([_in_turns(relatives, seed=seed), others]).head(others.height)
    sides = (published.with_samples(pl.concat([train, tested])) for train in (leaky, others))
    clean = f"the same {test} samples, with their relatives in training replaced by other samples"
    return _Protocols([(side, test) for side in sides], clean)


def _in_turns(rows: pl.DataFrame, *, seed: int) -> pl.DataFrame:
    """Shuffled, so that any head holds the labels in proportion."""
    shuffled = rows[np.random.default_rng(seed).permutation(rows.height)]
    return shuffled.sort((pl.int_range(pl.len()) / pl.len()).over("label"), maintain_order=True)


def _against_folds(
    published: Manifest, repaired: Manifest, leakage: Leakage, test: str | None, *, seed: int
) -> _Protocols:
    """Folds, because a test set of one or two people gives no interval."""
    clean = repaired.usable().filter(_DECODED, pl.col("label").is_not_null())
    keys = group_keys(leakage.keys)
    with suppress(splits.NoHonestSplit):
        folds = int(np.clip(len(np.unique(connected_groups(clean.samples, keys))), 2, _FOLDS))
        settings = splits.SplitSettings(by=keys, folds=folds, unknown="independent", seed=seed)
        sides = [(published, test), (splits.assign(clean, settings), None)]
        return _Protocols(sides, f"{folds} folds that keep every checked key apart")
    scored = test if test in split_sizes(clean.samples) else None
    return _Protocols([(published, test), (clean, scored)], "the repaired split")


def _with_people_as_signers(manifest: Manifest, leakage: Leakage) -> Manifest:
    """Intervals resample the manifest's own keys, so a key from `--by` takes the signer's place."""
    keys = people_keys(leakage.keys)
    if set(keys) <= set(GROUP_KEYS):
        return manifest
    groups = pl.Series(connected_groups(manifest.samples, keys, copies=False)).cast(pl.String)
    known = ~pl.all_horizontal(map(unknown_rows, keys))
    return manifest.with_samples(
        manifest.samples.with_columns(signer_id=pl.when(known).then(groups))
    )
