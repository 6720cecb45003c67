"""One label or several for each sample, and the map that numbers them."""

from collections.abc import Mapping

import polars as pl

from datakit.ingest.layers import with_label_columns
from datakit.manifest import TRAIN, LabelMap
from datakit.runtime import listed

_WITHHELD = ("-1", "-1.0", "?")


def settle_labels(samples: pl.DataFrame) -> pl.DataFrame:
    """Fill `label` or, if any sample has several, `labels`: never some of each."""
    samples = with_label_columns(samples)
    if not samples["labels"].count():
        if "label_index" in samples and not samples["label"].count():
            # Classes that have numbers and no names.
            index = pl.col("label_index")
            return samples.with_columns(label=pl.when(index >= 0).then(index).cast(pl.String))
        return samples
    single = pl.when(pl.col("label").is_not_null()).then(pl.concat_list("label"))
    lists = samples.select(pl.coalesce("labels", single)).to_series()
    lists = lists.list.eval(pl.element().filter(pl.element() != "")).list.unique().list.sort()
    if (lists.list.len() > 1).any():
        return samples.with_columns(label=pl.lit(None, pl.String), labels=lists)
    return samples.with_columns(label=lists.list.first(), labels=pl.lit(None, lists.dtype))


def with_labels_matched(samples: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Read held-out labels as train's: `Cat` is its `cat`, and `-1` throughout is no label."""
    uses = samples.select("split", "label").unique().drop_nulls().sort(pl.all())
    trained = set(uses.filter(pl.col("split") == TRAIN)["label"])
    spellings = {label.casefold(): label for label in trained}
    for (split,), own in uses.group_by("split", maintain_order=True):
        labels, renamed = set(own["label"]), dict[str, str | None]()
        if not trained or labels <= trained:
            continue
        if len(labels) == 1 and own["label"][0] in _WITHHELD:
            renamed = dict.fromkeys(labels)
            notes.append(f"Every label in {split} is {own['label'][0]}, which is read as withheld.")
        # Where either side has both spellings, case tells classes apart.
        elif len(spellings) == len(trained) and len(set(map(str.casefold, labels))) == len(labels):
            unseen = sorted(labels - trained)
            renamed = {n: spellings[n.casefold()] for n in unseen if n.casefold() in spellings}
            if renamed:
                notes.append(f"Labels in {split} are spelt as in train: {listed(renamed)}.")
        label = pl.col("label")
        matched = pl.when(pl.col("split") == split).then(label.replace(renamed)).otherwise(label)
        samples = samples.with_columns(matched) if renamed else samples
    return samples


def given_map(labels: tuple[str, ...] | Mapping[str, str]) -> LabelMap:
    """
    >>> given_map({"0": "cat", "1": "dog", "2": "dog"}).names
    ('cat', 'dog')
    """
    if isinstance(labels, Mapping):
        return LabelMap(names=tuple(dict.fromkeys(labels.values())), aliases=dict(labels))
    return LabelMap(names=labels)


def as_words(samples: pl.DataFrame) -> pl.DataFrame:
    """A list of letters as one word, before `settle_labels` takes it for a set of classes."""
    samples = with_label_columns(samples)
    words = pl.coalesce("label", pl.col("labels").list.join(""))
    return samples.with_columns(label=words).drop("labels", "label_index", strict=False)


def alphabet(labels: LabelMap, *, is_given: bool) -> LabelMap:
    """The letters of the words in `labels`, or in their order the letters that the user listed."""
    letters = LabelMap(sequences=True)
    if not is_given:
        return letters.extended(labels.names)
    for letter in labels.names:
        letters = letters.extended([letter])
    # Whoever lists an alphabet does not think of the space between two words.
    return (
        letters.extended([f"{letters.names[0]} {letters.names[0]}"]) if letters.names else letters
    )


def found_map(samples: pl.DataFrame, declared: LabelMap) -> LabelMap:
    """The publisher's classes in the publisher's order, then any others in natural order."""
    labels = {*samples["label"].unique(), *samples["labels"].drop_nulls().explode().unique()}
    if declared.aliases:
        # A table of codes is closed: a code beyond it is an error.
        return declared
    if labels.isdisjoint(declared.names):
        declared = LabelMap()
    if not declared.names and "label_index" in samples:
        numbered = samples.select("label_index", "label").unique().drop_nulls()
        ordered = numbered.sort(pl.all())["label"].unique(maintain_order=True)
        declared = LabelMap(names=tuple(ordered))
    return declared.extended(labels)


def with_aliases_translated(samples: pl.DataFrame, label_map: LabelMap) -> pl.DataFrame:
    """`LabelMap.apply` translates `label`. This does the same in `labels`."""
    translated = pl.col("labels").list.eval(pl.element().replace(label_map.aliases))
    return samples.with_columns(translated.list.unique().list.sort())
