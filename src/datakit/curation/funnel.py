"""A manifest on its way through the rules, with the count after each."""

from collections.abc import Collection

import polars as pl

from datakit.curation.settings import CurateRecord, Step
from datakit.manifest import Manifest

_IS_KEPT = pl.col("excluded_reason").is_null()


def because(condition: pl.Expr, reason: str, *values: pl.Expr | str) -> pl.Expr:
    """The reason where `condition` holds. What follows its colon is about one clip alone."""
    return pl.when(condition).then(pl.format(reason, *values) if values else pl.lit(reason))


class Funnel:
    """`preferred` are the ids to keep wherever a rule chooses among clips."""

    def __init__(self, manifest: Manifest, preferred: Collection[str]) -> None:
        self.manifest = manifest
        self.preferred = pl.Series(list(preferred), dtype=pl.String).implode()
        self.steps: list[Step] = []
        self.notes: list[str] = []
        if earlier := manifest.record(CurateRecord):
            self.steps, self.notes = [*earlier.steps], [*earlier.notes]
        else:
            self.steps.append(Step(rule="collected", title="Collected", left=len(manifest)))
        if aside := max(self.steps[-1].left - self.kept.height, 0):
            self.count("earlier", "Not set aside before", rejected={"set aside": aside})

    @property
    def kept(self) -> pl.DataFrame:
        return self.manifest.samples.filter(_IS_KEPT)

    def beside(self, facts: pl.DataFrame) -> pl.DataFrame:
        """`facts` about some samples, as a row for each clip that is kept."""
        return self.kept.select("sample_id").join(
            facts, on="sample_id", how="left", maintain_order="left"
        )

    def update(self, facts: pl.DataFrame) -> None:
        """Overwrite the columns of `facts` in the samples that it names."""
        samples = pl.concat([self.manifest.samples, facts.clear()], how="diagonal_relaxed")
        samples = samples.update(facts, on="sample_id", include_nulls=True)
        self.manifest = self.manifest.with_samples(samples)

    def reject(self, rule: str, title: str, reasons: pl.Expr | pl.Series) -> None:
        """Set aside each kept clip that has a reason."""
        failed = self.kept.select("sample_id", excluded_reason=reasons).drop_nulls()
        self.update(failed.cast(pl.String).with_columns(split=pl.lit(None, pl.String)))
        kinds = failed["excluded_reason"].cast(pl.String).str.split(": ").list.first()
        self.count(rule, title, rejected=dict(sorted(kinds.value_counts().iter_rows())))

    def count(
        self, rule: str, title: str, *, rejected: dict[str, int] | None = None, added: int = 0
    ) -> None:
        left = self.kept.height
        step = Step(rule=rule, title=title, rejected=rejected or {}, added=added, left=left)
        self.steps.append(step)

    def first_choice(self, group: pl.Expr, *, known: pl.Series | None = None) -> pl.Expr:
        """The clip to keep in each group: a preferred one, else one of `known`, else the first."""
        ids = pl.col("sample_id")
        order = [~ids.is_in(self.preferred)]
        order += [] if known is None else [~ids.is_in(known.implode())]
        order += [pl.col("merged_from").is_not_null()] if "merged_from" in self.kept else []
        return ids.sort_by(*order, "path", "span_start", ids).first().over(group)
