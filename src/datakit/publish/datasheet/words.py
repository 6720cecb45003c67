"""For letter sequences: how many of the tested words were also trained on."""

from collections.abc import Sequence

import polars as pl

from datakit.manifest import TRAIN, ordered_splits, spelled
from datakit.publish.datasheet.evidence import SplitEvidence
from datakit.publish.datasheet.page import Page


def describe_words(page: Page, splits: Sequence[SplitEvidence]) -> None:
    rows = []
    for split in (each for each in splits if each.manifest.label_map.sequences):
        words = split.placed.select("split", word=spelled(pl.col("label"))).drop_nulls()
        parts = ordered_splits(words["split"])
        for part in (name for name in parts if name != TRAIN):
            is_trained = pl.col("split") == TRAIN if TRAIN in parts else pl.col("split") != part
            trained, own = words.filter(is_trained)["word"], words.filter(split=part)["word"]
            seen = (tested.is_in(trained.implode()) for tested in (own.unique(), own))
            shares = (f"{s.sum() / len(s):.1%} ({s.sum():,} of {len(s):,})" for s in seen)
            rows.append([split.name, part, *shares])
    if rows:
        page.heading(3, "Test words seen in train")
        page.say(
            "A model can recall a word that it was trained on without reading its letters. "
            "A fold is compared with the other folds."
        )
        page.table(["Split", "Part", "Distinct words seen", "Samples with a seen word"], rows)
