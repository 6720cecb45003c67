"""Rules on derivatives and on spans of a video: each stays with what it was made from."""

from collections.abc import Iterator

import polars as pl

from datakit.checks.rules.base import POSITION, Blame, Expect, Rule, Table, narrowed
from datakit.checks.subject import Subject, in_a_split, may_repeat
from datakit.ingest.tables.spans import shared_spans
from datakit.manifest.ids import family_codes, parent_ids
from datakit.manifest.schema import is_augmented


def parent_rules(subject: Subject) -> Iterator[Rule]:
    samples = subject.samples
    if subject.has("parent_id"):
        frozen = samples.filter(~is_augmented())
        frozen = frozen.with_columns(parent_ids(frozen))
        if frozen["parent_id"].is_not_null().any():
            yield _family_rule(frozen)
    if subject.placed.select(is_augmented().any()).item():
        yield from _derivative_rules(samples)


def _family_rule(samples: pl.DataFrame) -> Rule:
    """Check derivatives that came with the data. Their parent may be set aside, or not listed."""
    parent, family = pl.col("parent_id"), pl.col("family")
    ancestor = pl.coalesce(parent, "sample_id")
    has_listed_parent = parent.is_in(samples["sample_id"].implode()).fill_null(False)
    related = (
        samples.lazy()
        .with_columns(family=pl.Series(family_codes(samples)))
        .filter(parent.is_not_null().any().over(family))
        .with_columns(family=ancestor.sort_by(has_listed_parent, ancestor).first().over(family))
        .filter(in_a_split())
    )
    pairs = related.select("family", "split").unique(maintain_order=True).collect()
    cases = narrowed(pairs, may_repeat(pl.col("family")))
    return Rule(
        check="parents",
        key="parent_id",
        title="Samples that descend from one parent share a part",
        table=Table("families", cases, "Each first ancestor, with its family's parts."),
        expect=Expect.unique("family"),
        blame=Blame(related, ("family",), "family", "parent"),
        problem="With descendants in another part:",
        remedy="Split first and augment afterwards, or move each derivative to its parent.",
        leak=True,
    )


def _derivative_rules(samples: pl.DataFrame) -> Iterator[Rule]:
    """Check derivatives made after freezing, which not even a leaky split may separate."""
    labels = pl.col("labels").list.join("\n")
    samples = samples.with_columns(
        label=pl.concat_str("label", labels, separator="\n", ignore_nulls=True)
    )
    parents = (
        samples.filter(~is_augmented())
        .unique("sample_id", keep="first")
        .select(parent_id="sample_id", parent_split="split", parent_label="label")
    )
    derivatives = (
        samples.filter(is_augmented(), in_a_split())
        .drop("parent_split", "parent_label", strict=False)
        .join(parents, "parent_id", how="left", maintain_order="left")
    )
    for field, found, problem in (
        ("split", derivatives, "With a derivative elsewhere, or missing, or set aside:"),
        ("label", derivatives.drop_nulls("parent_split"), "With a derivative of another label:"),
    ):
        pair = (field, f"parent_{field}")
        notes = f"Each derivative's {field} beside its parent's, without repeats."
        yield Rule(
            check=f"derivative-{field}",
            title=f"Every derivative has its parent's {field}",
            table=Table(f"derivative-{field}s", found.select(pair).unique().sort(pair), notes),
            expect=Expect.equal(*pair),
            blame=Blame(found.lazy(), pair, "parent_id", "parent"),
            problem=problem,
            remedy="Run `datakit augment` again on the frozen version.",
        )


def span_rules(subject: Subject) -> Iterator[Rule]:
    """Check that no moment of a video is in two splits."""
    spans = shared_spans(subject.placed)
    if spans is None:
        return
    spans = spans.hstack(subject.placed.select("sample_id", "path", "split", POSITION))
    # Only a video that is in several splits can fail.
    spans = spans.drop_nulls("video").filter(pl.col("split").n_unique().over("video") > 1)
    spans = spans.sort("video", "start", "end", "sample_id")
    met = pl.sum_horizontal(0, *map(_meets, spans["split"].unique()))
    spans = spans.with_columns(other_splits=met, file=pl.coalesce("path", "video"))
    notes = "Each span of a video that is in several parts, with how many other parts it meets."
    yield Rule(
        check="spans",
        title="Spans of one video do not overlap across parts",
        table=Table("spans", spans.select("video", "start", "end", "split", "other_splits"), notes),
        expect=Expect.between("other_splits", 0, 0),
        blame=Blame(spans.lazy(), (), "file", "video"),
        problem="With the same frames in two parts:",
        remedy="Keep each recording in one part, as `datakit split` does.",
        leak=True,
    )


def _meets(split: str) -> pl.Expr:
    """Whether a span of another split overlaps one of `split`. Rows are in the order of starts."""
    start, end, is_theirs = pl.col("start"), pl.col("end"), pl.col("split") == split
    latest_end = pl.when(is_theirs).then(end).cum_max().forward_fill().over("video")
    next_start = pl.when(is_theirs).then(start).backward_fill().over("video")
    return (~is_theirs & ((latest_end > start) | (next_start < end))).fill_null(False)
