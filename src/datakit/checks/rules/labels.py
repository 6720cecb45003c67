"""Rules on labels: the map, their spelling, and whether each can be learned."""

from collections.abc import Iterator

import polars as pl

from datakit.checks.rules.base import Blame, Expect, Rule, Table
from datakit.checks.subject import Subject, in_a_split
from datakit.manifest.labels import label_form
from datakit.manifest.schema import TRAIN
from datakit.runtime.text import listed

# Great Expectations copies an expectation's arguments about a hundred times as it runs.
_MAX_LISTED = 2000


def label_rules(subject: Subject) -> Iterator[Rule]:
    samples = _one_row_per_label(subject)
    uses = samples.group_by("label", "split").len().collect()
    if subject.plain:
        yield from _own_index_rules(subject)
    elif not uses.is_empty() or subject.has("label_index"):
        yield from _map_rules(subject, samples, uses)
    samples, uses = samples.filter(in_a_split()), uses.filter(in_a_split())
    if not uses.is_empty():
        yield from _spelling_rules(samples, uses)
        if len(subject.split_sizes) > 1:
            yield _training_rule(subject, samples, uses)


def _one_row_per_label(subject: Subject) -> pl.LazyFrame:
    samples = subject.samples.lazy()
    if subject.has("labels"):
        labels = pl.col("labels").fill_null([])
        # The classes of a word are its letters.
        if not subject.manifest.label_map.sequences:
            labels = pl.concat_list("label", labels)
        samples = samples.with_columns(label=labels.list.unique(maintain_order=True))
        samples = samples.explode("label")
    return samples.drop_nulls("label")


def _map_rules(subject: Subject, samples: pl.LazyFrame, uses: pl.DataFrame) -> Iterator[Rule]:
    """Check the rows against the stored label map."""
    names = subject.manifest.label_map.names
    label_map = pl.DataFrame({"label": names}, {"label": pl.String}).with_row_index("mapped")
    labels = uses.select("label").unique().sort("label")
    table, is_mapped = subject.digest(labels), Expect.one_of("label", names)
    if subject.has("labels") or len(names) > _MAX_LISTED:
        indices = labels.join(label_map, "label", how="left", maintain_order="left")
        table = Table("labels", indices, "Each label that occurs, with its index in the map.")
        is_mapped = Expect.not_null("mapped")
    yield Rule(
        check="labels-mapped",
        title="Every label is in the label map",
        table=table,
        expect=is_mapped,
        blame=Blame(samples, ("label",), "label", "label"),
        problem="Not in the map:",
        remedy="Add each to the label map and ingest again, or correct the data.",
    )
    yield from _index_rules(subject, label_map, labels["label"])


def _index_rules(subject: Subject, label_map: pl.DataFrame, labels: pl.Series) -> Iterator[Rule]:
    pairs = _index_pairs(subject).join(label_map, "label", how="left", maintain_order="left")
    pairs = pairs.filter(pl.col("label").is_null() | pl.col("mapped").is_not_null())
    pairs = pairs.with_columns(pl.col("mapped").cast(pl.Int32))
    yield Rule(
        check="label-index",
        title="label_index follows the label map",
        table=Table("label-indices", pairs, "Each label and index, with the map's own index."),
        expect=Expect.equal("label_index", "mapped"),
        blame=Blame(subject.samples.lazy(), ("label", "label_index"), "label", "label"),
        problem=f"{_describe_shift(pairs)}:",
        remedy="Fill label_index through the stored map, as `datakit ingest` does.",
    )
    classes = label_map.with_columns(used=pl.col("label").is_in(labels.implode()))
    unused = classes.filter(~pl.col("used"))["label"]
    yield Rule(
        check="classes-used",
        title="Every class of the label map has samples",
        table=Table("classes", classes.cast({"used": pl.Int8}), "The label map's classes."),
        expect=Expect.between("used", 1),
        problem=f"These leave gaps among the indices: {listed(map(repr, unused))}.",
        remedy="A model will have an output for each that it never learns.",
        warning=True,
    )


def _index_pairs(subject: Subject) -> pl.DataFrame:
    label = pl.when(not subject.manifest.label_map.sequences).then("label")
    return subject.samples.select(label, "label_index").unique().sort("label_index", "label")


def _describe_shift(pairs: pl.DataFrame) -> str:
    wrong = pairs.filter(pl.col("label_index").ne_missing(pl.col("mapped")))
    offsets = (wrong["label_index"] - wrong["mapped"]).unique()
    if wrong.height > 1 and len(offsets) == 1 and offsets[0] is not None:
        return f"Shifted by {offsets[0]:+} from {wrong['label'][0]!r} on"
    return "With another index than the map gives"


def _own_index_rules(subject: Subject) -> Iterator[Rule]:
    """Check that a plain table's labels and indices pair one to one, without gaps."""
    if not subject.has("label_index"):
        return
    samples = subject.samples.lazy()
    pairs = _index_pairs(subject).drop_nulls()
    table = Table("label-indices", pairs, 'df[["label", "label_index"]].dropna().drop_duplicates()')
    for column, other, noun in (
        ("label", "label_index", "label"),
        ("label_index", "label", "value"),
    ):
        yield Rule(
            check="label-index",
            title=f"Each {column} has one {other}",
            table=table,
            expect=Expect.unique(column),
            blame=Blame(samples, (column,), column, noun),
            problem=f"With more than one {other}, as when one part's indices are shifted:",
            remedy="Number the labels once, for all parts.",
        )
    index = pl.col("label_index")
    steps = subject.samples.select(index.drop_nulls().unique().sort().cast(pl.Int64))
    steps = steps.with_columns(step=index - index.shift(fill_value=-1))
    after = steps.filter(pl.col("step") != 1)["label_index"]
    yield Rule(
        check="label-gaps",
        title="label_index counts from 0 without gaps",
        table=Table("index-steps", steps, "Each index, and how far it is from the one before."),
        expect=Expect.between("step", 1, 1),
        problem=f"It jumps to {listed(after)}.",
        remedy="Number the classes from 0, or read the codes as labels: --column label=HEADER.",
    )


def _spelling_rules(samples: pl.LazyFrame, uses: pl.DataFrame) -> Iterator[Rule]:
    form = label_form(pl.col("label"))
    folded = form.str.to_lowercase().str.replace_all(r"\s+", "")
    samples = samples.with_columns(form=form, folded=folded)
    labels = uses.select("label").unique().sort("label").with_columns(form=form, folded=folded)
    yield Rule(
        check="label-form",
        title="Labels differ in more than Unicode form or outer spaces",
        table=Table("label-forms", labels, "Each label, in NFC and without outer spaces."),
        expect=Expect.unique("form"),
        blame=Blame(samples, ("form",), "label", "spelling"),
        problem="One class is counted as several:",
        remedy="Write each label one way.",
    )
    forms = labels.select("form", "folded").unique(maintain_order=True)
    yield Rule(
        check="label-case",
        title="Labels differ in more than case or inner spacing",
        table=Table("label-cases", forms, "Each label, in lower case and without spaces."),
        expect=Expect.unique("folded"),
        blame=Blame(samples, ("folded",), "form", "label"),
        problem="Kept as separate classes:",
        remedy="If they mean the same, write them one way.",
        warning=True,
    )


def _training_rule(subject: Subject, samples: pl.LazyFrame, uses: pl.DataFrame) -> Rule:
    holdout = TRAIN in subject.split_sizes
    # A publisher may hold labels out on purpose, as an anomaly dataset does its defects.
    is_adopted = subject.version is not None and subject.version.settings.adopt
    # Without a train split, each is held out in turn and all the others are trained on.
    trained = (pl.col("split") == TRAIN).sum() if holdout else pl.len() - 1
    cases = uses.group_by("label").agg(training_splits=trained).sort("label")
    return Rule(
        check="labels-in-train",
        title="Every label is in train" if holdout else "Every label is in two parts or more",
        table=Table("label-training", cases, "How many training parts hold each label."),
        expect=Expect.between("training_splits", 1),
        blame=Blame(samples, ("label",), "label", "label"),
        problem="Scored but never trained on:",
        remedy="Add samples of each to train or, for a zero-shot task, give --unseen-labels."
        if holdout
        else "Such a label needs samples from more groups.",
        # A label with one group cannot be in two folds, however they are assigned.
        warning=subject.settings.unseen_labels or is_adopted or not holdout,
    )
