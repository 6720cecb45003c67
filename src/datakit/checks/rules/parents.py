"""Rules on derivatives: each sits with what it was made from."""

from collections.abc import Iterator

import polars as pl

from datakit.checks import expectations as expect
from datakit.checks.overlaps import in_a_split, may_repeat
from datakit.checks.rules.rule import Blame, Rule, Table, narrowed
from datakit.checks.subject import Subject
from datakit.manifest import family_codes, is_augmented, parent_ids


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
    """For derivatives that came with the data. Their parent may be set aside, or not listed."""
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
        title="Samples that descend from one parent share a split",
        table=Table("families", cases, "Each first ancestor, with its family's splits."),
        expect=expect.unique("family"),
        blame=Blame(related, ("family",), "family", "parent"),
        problem="With descendants in another split:",
        remedy="Split first and augment afterwards, or move each derivative to its parent.",
        leak=True,
    )


def _derivative_rules(samples: pl.DataFrame) -> Iterator[Rule]:
    """For derivatives made after freezing, which not even a leaky split may separate."""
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
            expect=expect.equal(*pair),
            blame=Blame(found.lazy(), pair, "parent_id", "parent"),
            problem=problem,
            remedy="Run `datakit augment` again on the frozen version.",
        )
