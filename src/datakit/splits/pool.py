"""The samples to be assigned, as arrays for the searches, and writing their splits back."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from datakit.ingest.tables.spans import shared_spans
from datakit.manifest.ids import connected_groups, family_codes, file_ids, join_groups, key_codes
from datakit.manifest.schema import DECIDED_PERSON, TRAIN, ordered_splits, split_sizes
from datakit.runtime.text import listed
from datakit.splits import reasons
from datakit.splits.keys import Keys, NoHonestSplit
from datakit.splits.search.annealing import FREE, Flags, Floats, Ints

COPIES = "exact copies"
CONTENT = ("sha256", "pixel_sha256", "blank")
PARENTS = "parent_id"
FILES = "path"
SPANS = "spans of one recording"

NOWHERE = FREE


@dataclass(frozen=True)
class Pool:
    """The usable samples, in the order of their ids, so that row order decides nothing.

    `rows` gives their places in `table`. `links` numbers the groups of each key, of exact copies
    and of parents with their derivatives.
    """

    table: pl.DataFrame
    rows: Ints
    keys: Keys
    links: dict[str, Ints]

    @classmethod
    def of(cls, table: pl.DataFrame, keys: Keys) -> Self:
        rows = id_order(table["sample_id"])
        rows = rows[table["excluded_reason"].is_null().to_numpy()[rows]]
        pool = cls(table, rows, keys, {})
        for key in keys.names:
            pool.links[key] = key_codes(pool.select(key), key, exact=key in keys.distinct)
        if "signer_id" in keys.names and DECIDED_PERSON in table:
            pool.links[DECIDED_PERSON] = key_codes(pool.select(DECIDED_PERSON), DECIDED_PERSON)
        if table["sha256"].count() or table["pixel_sha256"].count() or not keys.names:
            pool.links[COPIES] = connected_groups(pool.select(*CONTENT), [])
        # A split by no key is random on purpose, and separates derivatives as a publisher would.
        if keys.names and table[PARENTS].null_count() < table.height:
            pool.links[PARENTS] = family_codes(table)[rows]
        if FILES not in keys.names and table["path"].count() and table["sha256"].has_nulls():
            # Without hashes, a file that is listed twice is known by its name.
            files = pool.select("path", "row").select(file_ids())
            pool.links[FILES] = key_codes(files, "path", exact=True)
        if keys.names and (spans := shared_spans(table)) is not None:
            recording = pl.when(pl.col("video").is_not_null()).then(table["recording_id"])
            cut = spans.select("video", recording=recording)[rows]
            pool.links[SPANS] = connected_groups(cut, cut.columns, exact=["video"], copies=False)
        return pool

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, *columns: str) -> pl.DataFrame:
        return self.table.select(columns)[self.rows]

    def with_set_aside(self) -> Self:
        """The pool of every row of the table."""
        if len(self) == self.table.height:
            return self
        return self.of(self.table.with_columns(excluded_reason=None), self.keys)

    def subset(self, chosen: Flags) -> Self:
        links = {name: codes[chosen] for name, codes in self.links.items()}
        return replace(self, rows=self.rows[chosen], links=links)

    @property
    def groups(self) -> Ints:
        return np.column_stack(list(self.links.values()))

    @cached_property
    def units(self) -> Ints:
        """The connected components of all links: what no split may separate."""
        return join_groups(list(self.links.values()))

    @property
    def unit_count(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    @cached_property
    def labels(self) -> tuple[Ints, Ints, list[str]]:
        """Every label of every sample, as the samples, the labels' numbers, and their names."""
        pairs = label_pairs(self.table.select("label", "labels").with_row_index("row"))
        samples = np.full(self.table.height, -1)
        samples[self.rows] = np.arange(len(self))
        samples = samples[pairs["row"].to_numpy()]
        labels = pairs["label"].filter(samples >= 0)
        names = labels.unique().sort()
        numbers = labels.cast(pl.Enum(names)).to_physical().to_numpy()
        return samples[samples >= 0], numbers.astype(int), list(names)


def label_pairs(samples: pl.DataFrame) -> pl.DataFrame:
    """One row for each label that a sample has, in `label` or in `labels`."""
    if not samples["labels"].count():
        return samples.drop("labels").drop_nulls("label")
    several = pl.col("labels").list.len().fill_null(0) > 0
    exploded = samples.filter(several).drop("label").explode("labels").rename({"labels": "label"})
    single = samples.filter(~several).drop("labels")
    return pl.concat([single, exploded.select(single.columns)]).drop_nulls("label")


def id_order(ids: pl.Series) -> Ints:
    """Order the rows by id. Sorting eight bytes as a number is ten times faster than as text.

    >>> id_order(pl.Series(["clip-b", "clip-aaaaaaaaz", "clip-aaaaaaaab", "clip-"])).tolist()
    [3, 2, 1, 0]
    """
    if ids.is_sorted():
        return np.arange(len(ids))
    ids = ids.fill_null("")
    common = len(os.path.commonprefix([str(ids.min()), str(ids.max())]))  # noqa: RUF071
    heads = ids.str.slice(common, 8).str.pad_end(8, "\0").cast(pl.Binary).bin.head(8)
    numbers = heads.bin.reinterpret(dtype=pl.UInt64, endianness="big").to_numpy()
    order = np.argsort(numbers)
    equal = np.diff(numbers[order]) == 0
    tied = np.r_[equal, False] | np.r_[False, equal]
    rows = np.sort(order[tied])
    order[tied] = (
        ids[rows].to_frame("id").with_columns(row=rows).sort("id", "row")["row"].to_numpy()
    )
    return order


@dataclass(frozen=True)
class Scheme:
    """The splits, numbered by their place in `names`, with the share that each should hold."""

    names: tuple[str, ...]
    ratios: Floats

    @classmethod
    def of(cls, sizes: Mapping[str, float]) -> Self:
        names = tuple(ordered_splits(sizes))
        ratios = np.array([sizes[name] for name in names], dtype=float)
        return cls(names, ratios / ratios.sum())

    @classmethod
    def like(cls, samples: pl.DataFrame) -> Self:
        return cls.of(split_sizes(samples))

    def numbers(self, splits: pl.Series) -> Ints:
        """Each name's number, or `FREE` for a null or a name that is not in the scheme."""
        known = splits.cast(pl.Enum(self.names), strict=False).to_physical().cast(pl.Int64)
        return known.fill_null(FREE).to_numpy(writable=True)

    def mask(self, names: Iterable[str]) -> Flags:
        return np.isin(self.names, list(names))


def claims_by_group(codes: Ints, splits: Ints) -> tuple[Ints, Ints]:
    """Give each row the lowest and highest split in its group, or `FREE` if it has none."""
    placed = splits != FREE
    highest = np.full(codes.max(initial=-1) + 1, FREE)
    np.maximum.at(highest, codes[placed], splits[placed])
    lowest = highest.copy()
    np.minimum.at(lowest, codes[placed], splits[placed])
    return lowest[codes], highest[codes]


def touches(pool: Pool, rows: Flags) -> Flags:
    """Whether each sample shares a group with one of `rows`."""
    shares = [np.isin(codes, codes[rows]) for codes in pool.links.values()]
    return np.asarray(np.any(shares, axis=0))


def write_places(
    pool: Pool, scheme: Scheme, places: Ints, *, had: Ints | None = None, unseen: Sequence[str] = ()
) -> pl.DataFrame:
    """Fill the table's `split`, and give a reason for each sample that goes `NOWHERE`.

    `had` gives the splits that samples lost. A label that train lacks is set aside everywhere,
    unless it is among those that are meant to be `unseen`.
    """
    numbers = np.full(pool.table.height, len(scheme.names))
    numbers[pool.rows[places != NOWHERE]] = places[places != NOWHERE]
    table = pool.table.with_columns(split=pl.Series([*scheme.names, None]).gather(numbers))
    if (dropped := places == NOWHERE).any():
        why = _why_dropped(pool, scheme, places, np.full(len(pool), FREE) if had is None else had)
        texts = table["excluded_reason"].clone().scatter(pool.rows[dropped], why)
        table = table.with_columns(texts)
    return _without_untrained(table, unseen) if TRAIN in scheme.names else table


def _why_dropped(pool: Pool, scheme: Scheme, places: Ints, had: Ints) -> pl.Series:
    dropped = places == NOWHERE
    texts, why = [reasons.BRIDGE], np.zeros(dropped.sum(), dtype=int)
    for key, codes in pool.links.items():
        theirs = claims_by_group(codes, places)[1][dropped]
        clashes = (why == 0) & (had[dropped] != FREE) & (theirs != FREE) & (theirs != had[dropped])
        why[clashes] = len(texts) + theirs[clashes]
        texts += [reasons.shared(key, name) for name in scheme.names]
    return pl.Series(texts).gather(why)


def _without_untrained(table: pl.DataFrame, unseen: Sequence[str]) -> pl.DataFrame:
    pairs = label_pairs(table.select("split", "label", "labels").with_row_index("sample"))
    trained = pairs.filter(pl.col("split") == TRAIN)["label"].unique().implode()
    is_allowed = pl.col("label").is_in(trained) | pl.col("label").is_in(list(unseen))
    untrained = pairs.filter(pl.col("split").is_not_null(), ~is_allowed)
    if untrained.is_empty():
        return table
    rows = pl.int_range(pl.len()).is_in(untrained["sample"].cast(pl.Int64).implode())
    return reasons.set_aside(table, rows, reasons.UNTRAINED)


def require_filled(table: pl.DataFrame, names: Iterable[str], *, remedy: str) -> None:
    filled = set(table["split"].unique())
    if empty := [name for name in names if name not in filled]:
        why = table["excluded_reason"].drop_nulls().value_counts().sort("count", "excluded_reason")
        aside = listed(f"{count:,} ({reason})" for reason, count in why.reverse().iter_rows())
        raise NoHonestSplit(
            f"No sample is left for {listed(empty)}." + (f" Set aside: {aside}." if aside else ""),
            remedy=remedy,
        )
