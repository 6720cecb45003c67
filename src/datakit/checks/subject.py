"""The table under check: what it promises, and how each key's groups lie across its splits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from datakit import ingest
from datakit.checks.report import COPIES, Overlap, SplitPair
from datakit.checks.rules.base import POSITION, Table
from datakit.checks.settings import CheckSettings
from datakit.errors import InputError
from datakit.ingest.record import Hint
from datakit.ingest.tables.fields import column_named
from datakit.manifest import Manifest
from datakit.manifest.ids import (
    GROUP_KEYS,
    connected_groups,
    copy_ids,
    group_ids,
    holds_ids,
    known_ids,
)
from datakit.manifest.schema import DECIDED_PERSON, TRAIN, conform, ordered_splits, split_sizes
from datakit.runtime.text import listed
from datakit.splits.versions.record import VersionRecord


def in_a_split() -> pl.Expr:
    return pl.col("split").is_not_null()


def may_repeat(values: pl.Expr) -> pl.Expr:
    """Mark every value that occurs twice, and almost no other. Hashes are quicker than text."""
    return values.hash().is_duplicated() & values.is_not_null()


@dataclass(frozen=True)
class Grouping:
    """The rows that are in a split, grouped by `key`."""

    samples: pl.DataFrame
    key: str

    @cached_property
    def ids(self) -> pl.Series:
        """Each row's id, as it is written."""
        if self.key == COPIES:
            return _copy_groups(self.samples)
        return self.samples[self.key].cast(pl.String)

    @cached_property
    def counts(self) -> pl.DataFrame:
        """Count the `rows` of each `id` in each `split`, with the id's `known` and `loose` forms.

        Only the lines marked `suspect` can belong to a group that crosses, in any spelling.
        """
        pairs = pl.DataFrame({"id": self.ids, "split": self.samples["split"]})
        if self.key == COPIES:
            # Nearly every hash is alone, so each row keeps a line of its own.
            counts = pairs.with_columns(rows=1, known="id", loose="id")
        else:
            counts = pairs.group_by("id", "split").len("rows")
            counts = counts.with_columns(known=known_ids("id"), loose=group_ids("id", exact=False))
        return counts.with_columns(suspect=may_repeat(pl.col("loose")))

    @property
    def has_values(self) -> bool:
        return self.counts["known"].count() > 0

    def overlap(self, *, exact: bool) -> Overlap:
        counts = self.counts.select("split", "rows", "suspect", group="known" if exact else "loose")
        suspects = counts.filter("suspect")
        shared = (
            suspects.group_by("group", "split")
            .agg(pl.col("rows").sum())
            .filter(pl.col("group").is_duplicated())
        )
        splits = ordered_splits(counts["split"].unique())
        held_out, leaked = pl.col("split") != TRAIN, shared
        if TRAIN in splits:
            leaked = shared.filter(held_out).join(shared.filter(~held_out), "group", how="semi")
        return Overlap(
            key=self.key,
            groups=counts["group"].count() - suspects.height + suspects["group"].n_unique(),
            shared_groups=shared["group"].n_unique(),
            rows=_rows(shared),
            unknown_rows=_rows(counts.filter(pl.col("group").is_null())),
            held_out_rows=_rows(counts.filter(held_out)),
            leaked_rows=_rows(leaked),
            pairs=_pairs(shared, splits),
        )


def overlap(samples: pl.DataFrame, key: str, *, exact: bool = False) -> Overlap:
    """Count the groups of one key that the parts share.

    Args:
        samples: A table with a `split` column and the key.
        key: The column of group ids, or `sha256` for exact copies.
        exact: Take ids as written. By default, look-alikes such as `07` and `7` are one group.

    Returns:
        The numbers of shared groups and affected rows, in all and for each pair of parts.

    Raises:
        InputError: If a standard column holds values of the wrong type.

    >>> samples = pl.DataFrame({"split": ["train", "test", "test"], "signer_id": ["7", "07", "8"]})
    >>> found = overlap(samples, "signer_id")
    >>> found.shared_groups, found.leaked_rows, found.held_out_rows
    (1, 1, 2)
    """
    return Grouping(conform(samples).filter(in_a_split()), key).overlap(exact=exact)


def _rows(counts: pl.DataFrame) -> int:
    return int(counts["rows"].sum())


def _copy_groups(samples: pl.DataFrame) -> pl.Series:
    """Name each set of exact copies after its smallest hash."""
    hashes = samples.select(
        pl.col("sha256", "pixel_sha256").str.to_lowercase(), "blank"
    ).with_columns(name=pl.coalesce("sha256", copy_ids()))
    repeated = may_repeat(pl.col("sha256")) | may_repeat(pl.col("pixel_sha256"))
    copies = hashes.with_row_index().filter(repeated, pl.col("name").is_not_null())
    if copies.is_empty():
        return hashes["name"]
    units = copies.with_columns(unit=connected_groups(copies, ()))
    names = units.select(pl.col("name").min().over("unit")).to_series()
    return hashes["name"].scatter(copies["index"], names)


# Pairs grow with the square of the splits, and leave-one-out may have thousands of those.
_MAX_PAIRED_SPLITS = 20


def _pairs(shared: pl.DataFrame, splits: list[str]) -> tuple[SplitPair, ...]:
    if shared.is_empty() or len(splits) > _MAX_PAIRED_SPLITS:
        return ()
    shared = shared.with_columns(second=pl.col("split").cast(pl.Enum(splits)))
    pairs = (
        shared.join(shared.select("group", first="second"), "group")
        .filter(pl.col("first") < pl.col("second"))
        .group_by("first", "second")
        .agg(groups=pl.len(), rows=pl.col("rows").sum())
        .sort("first", "second")
    )
    return tuple(SplitPair(**pair) for pair in pairs.iter_rows(named=True))


@dataclass(frozen=True)
class Subject:
    """A table under check, with the keys and settings that it is held to.

    `plain` marks a table from another tool, whose label map was inferred and not stored.
    `current` is the manifest that lies beside a frozen version, and may have newer ids.
    """

    manifest: Manifest
    name: str
    by: Sequence[str] = ()
    settings: CheckSettings = field(default_factory=CheckSettings)
    plain: bool = False
    current: Manifest | None = None

    @cached_property
    def version(self) -> "VersionRecord | None":
        """The frozen version that it is, or that it extends with derivatives."""
        from datakit.augment.derivatives import AugmentRecord

        augmented = self.manifest.record(AugmentRecord)
        return self.manifest.record(VersionRecord) or (augmented.version if augmented else None)

    @property
    def leaky(self) -> bool:
        return self.version is not None and self.version.leaky

    @cached_property
    def samples(self) -> pl.DataFrame:
        # In a folder of tables, a position would not say which table it is in.
        several = self.manifest.file is not None and self.manifest.file.is_dir()
        position = pl.lit(None, pl.Int64) if several else pl.int_range(1, pl.len() + 1)
        return self.manifest.samples.with_columns(position.alias(POSITION))

    @cached_property
    def placed(self) -> pl.DataFrame:
        """The rows that are in a split."""
        return self.samples.filter(in_a_split())

    @cached_property
    def split_sizes(self) -> dict[str, int]:
        return split_sizes(self.placed)

    def has(self, column: str) -> bool:
        return self.samples[column].null_count() < self.samples.height

    def digest(self, cases: pl.DataFrame) -> Table:
        """Wrap a few rows on which an expectation gives the same answer as on the whole table."""
        notes = "Runs on the table itself, one row for each sample."
        return Table("rows", cases, notes, self.manifest.samples.lazy())

    @cached_property
    def hints(self) -> tuple["Hint", ...]:
        """Columns and paths that looked like group keys at ingest."""
        record = self.manifest.record(ingest.IngestRecord)
        return record.hints if record else ()

    @cached_property
    def asked(self) -> tuple[str, ...]:
        """The keys that must be known for every row."""
        promised = self.version.keys if self.version else ()
        keys = tuple(dict.fromkeys([*promised, *map(self._column, self.by)]))
        if keys or self.version:
            return keys
        return tuple(key for key in GROUP_KEYS if self.groupings[key].has_values)

    @cached_property
    def groupings(self) -> dict[str, Grouping]:
        """The rows grouped by each key that is standard, promised, asked for or hinted at."""
        promised = (*self.version.keys, *self.version.partial_keys) if self.version else ()
        hinted = (hint.column for hint in self.hints if hint.column in self.samples.columns)
        keys = [*GROUP_KEYS, *promised, *map(self._column, self.by), *filter(None, hinted), COPIES]
        if DECIDED_PERSON in self.samples:
            keys.append(DECIDED_PERSON)
        # A promised column that is gone is unknown for every row.
        gone = (pl.lit(None, pl.String).alias(key) for key in promised if key not in self.samples)
        placed = self.placed.with_columns(gone)
        return {key: Grouping(placed, key) for key in keys}

    @cached_property
    def covered(self) -> tuple[str, ...]:
        """The keys whose groups must not cross."""
        where_known = [*(self.version.partial_keys if self.version else ()), COPIES]
        if self.leaky:
            # It is held to every key, so that the report says what leaks.
            where_known += GROUP_KEYS
        if "signer_id" in (*self.asked, *where_known):
            where_known.append(DECIDED_PERSON)
        return tuple(
            key
            for key, grouping in self.groupings.items()
            if key in self.asked or (key in where_known and grouping.has_values)
        )

    @cached_property
    def distinct(self) -> frozenset[str]:
        """The keys whose ids are taken as they are written."""
        declared = self.version.distinct if self.version else ()
        names = (column_named(self.samples, key) or key for key in self.settings.distinct)
        return frozenset([*declared, *names, COPIES])

    def _column(self, key: str) -> str:
        samples = self.manifest.samples
        column = column_named(samples, key)
        usable = [c.name for c in samples if holds_ids(c) and c.name != "split"]
        if column is None or column not in usable:
            choices = sorted(filter(self.has, usable), key=lambda name: name not in GROUP_KEYS)
            raise InputError(
                f"--by {key!r} names no column of group ids.",
                remedy=f"The columns with values are {listed(choices, most=30)}.",
                file=self.name,
            )
        return column
