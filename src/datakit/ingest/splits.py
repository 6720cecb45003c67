"""Splits that a dataset declares, and the choice among several ways in which it is divided."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from datakit.ingest.paths.names import (
    grouped,
    split_names,
    split_of,
    without_split,
    without_suffix,
    words,
)
from datakit.ingest.samples import with_split_column
from datakit.ingest.tables.fields import is_export
from datakit.manifest.ids import GROUP_KEYS
from datakit.runtime.text import listed

# How YAML writes nothing, where its values are read as text.
YAML_NULLS = ("", "~", "null", "Null", "NULL")
_DECLARED = "\0declared"

_SHARD = re.compile(r"([-_](part[-_]?)?\d{4,5}([-_].*)?|/(part[-_]?)?\d+)$")


@dataclass(frozen=True)
class DeclaredSplits:
    """The splits that list each file. A file under two splits becomes two samples: a leak.

    Attributes:
        files: Each media file or table, with its splits.
        is_complete: Whether other files are in no split. If not, a folder named for a split that
            is not declared keeps that split.
    """

    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    is_complete: bool = False

    @classmethod
    def of(cls, listed: Iterable[tuple[str, str]], *, is_complete: bool) -> "DeclaredSplits":
        """Build from pairs of a file and a split."""
        return cls(grouped(dict.fromkeys(listed)), is_complete)

    @cached_property
    def names(self) -> set[str]:
        return {split for splits in self.files.values() for split in splits}

    def through(self, tables: Mapping[str, Sequence[str]]) -> "DeclaredSplits":
        """Replace each table by the files that it names, which are then all of its split."""
        rows = [(n, s) for t, named in tables.items() for s in self.files.get(t, ()) for n in named]
        tabled = {split for _, split in rows}
        own = [(n, s) for n, splits in self.files.items() for s in splits if s not in tabled]
        return replace(self, files=self.of([*own, *rows], is_complete=True).files)

    def assign(self, samples: pl.DataFrame, *, but: Iterable[str] = ()) -> pl.DataFrame:
        """Give each sample the splits of its `path`, except for the paths in `but`."""
        paths = samples["path"].drop_nulls().unique()
        usual = split_names(self.names)
        listed = {p: [*{usual[s]: 0 for s in self.files[p]}] for p in paths if p in self.files}
        if not listed:
            return samples
        samples = with_split_column(samples)
        schema = {"path": pl.String(), _DECLARED: pl.List(pl.String)}
        table = pl.DataFrame({"path": [*listed], _DECLARED: [*listed.values()]}, schema)
        rows = samples.join(table, on="path", how="left", maintain_order="left")
        own, declared = pl.col("split"), pl.col(_DECLARED)
        is_free = declared.is_null() & ~own.is_in([*usual.values()]) & (not self.is_complete)
        # datakit's exports list every split in their table, under the names that the user chose.
        is_own = own.is_not_null() & (declared.list.len() == 1) & is_export(samples)
        stays = is_free | is_own | pl.col("path").is_in(list(but))
        chosen = pl.when(stays).then(pl.concat_list(own)).otherwise(declared)
        rows = rows.with_columns(split=chosen).drop(_DECLARED).explode("split")
        # A file that two tables had already put in two splits is not doubled again.
        is_doubled = samples.group_by("path").agg(pl.col("split").n_unique() > 1).filter("split")
        said = (name for name in ("path", "split", "label", *GROUP_KEYS) if name in rows)
        is_repeat = ~pl.struct(said).is_first_distinct()
        return rows.filter(~(pl.col("path").is_in(is_doubled["path"].implode()) & is_repeat))

    def assign_table(self, name: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Repeat a table's rows for each split that lists the table.

        Its own column of splits stays in force where nothing else divides the dataset.
        """
        splits = self.files.get(name, ())
        if not splits:
            return rows
        if not is_export(rows):
            splits = tuple(dict.fromkeys(map(split_names(self.names).__getitem__, splits)))
        if "split" in rows:
            if len(self.names) == 1 or (len(splits) == 1 and is_export(rows)):
                return rows.with_columns(pl.col("split").fill_null(splits[0]))
            rows = rows.with_columns(table_split="split")
        return pl.concat([rows.with_columns(split=pl.lit(split)) for split in splits])


def scheme_of(name: str) -> tuple[str, ...]:
    """Return the words that the files of one division of the data have in common.

    >>> scheme_of("fold1/train-00000-of-00002.parquet") == scheme_of("fold1/test.parquet")
    True
    >>> scheme_of("fold1/train.csv") == scheme_of("fold2/test.csv")
    False
    """
    parts = _SHARD.sub("", without_suffix(name)).split("/")
    return tuple(word for part in parts for word in without_split(part) if word != "fold")


def complete_schemes(splits: Mapping[str, set[str]]) -> list[list[str]]:
    """Group the files into divisions of the data, each with two splits or more."""
    folds = {n for n, held in splits.items() if len(held) == 1 and min(held).startswith("fold")}
    schemes = grouped((("folds",) if n in folds else scheme_of(n), n) for n in splits if splits[n])
    # `trainval.txt` beside `train.txt` and `val.txt` is their sum, not a split that overlaps.
    parts = [[n for n in names if not _is_sum(n, names, splits)] for names in schemes.values()]
    return [names for names in parts if len(set().union(*(splits[n] for n in names))) > 1]


def divisions(tables: Mapping[str, pl.DataFrame]) -> list[list[str]]:
    """Group tables of `path` and `split` into divisions of the data, the largest first.

    Tables that list different files, such as those of each class, are parts of one division.
    """
    schemes = complete_schemes({n: set(rows["split"].drop_nulls()) for n, rows in tables.items()})
    in_schemes = {name for scheme in schemes for name in scheme}
    strays = [[n] for n, rows in tables.items() if n not in in_schemes and rows["split"].count()]
    found: list[tuple[set[str], list[str]]] = []
    for names in (*schemes, *strays):
        paths = {path for name in names for path in tables[name]["path"]}
        apart = (d for d in found if 2 * len(d[0] & paths) < min(len(d[0]), len(paths)))
        if (division := next(apart, None)) is None and names[0] in in_schemes:
            found.append(division := (set(), []))
        # A further held-out list may name training files, which is a leak. One of all is not.
        is_held_out = "train" not in set(tables[names[0]]["split"])
        if division is None and len(found) == 1 and is_held_out and not paths >= found[0][0]:
            division = found[0]
        if division:
            division[0].update(paths)
            division[1].extend(names)
    return [names for paths, names in sorted(found, key=lambda division: -len(division[0]))]


def as_folds(ways: Sequence[pl.DataFrame]) -> list[dict[str, str]] | None:
    """Tell whether divisions, each of `path` and `split`, are the rounds of a cross-validation.

    If so, return for each the new name of the splits to keep: its held-out split becomes a fold,
    and a test set that all rounds share is kept once.
    """
    if len(ways) < 2 or any(map(_leaks, ways)):
        return None
    rounds = [{s: {*rows["path"]} for (s,), rows in way.group_by("split") if s} for way in ways]
    for held in sorted(set.intersection(*map(set, rounds)), key=lambda s: split_of(s) != "test"):
        folds = [each[held] for each in rounds]
        fixed = [s for s in rounds[0] if all(each.get(s) == rounds[0][s] for each in rounds)]
        everything = set().union(
            *(paths for each in rounds for s, paths in each.items() if s not in fixed)
        )
        is_partition = sum(map(len, folds)) == len(set().union(*folds)) == len(everything)
        if is_partition and split_of(held) != "train":
            names = [{held: f"fold{number}"} for number in range(len(rounds))]
            return [names[0] | {split: split for split in fixed}, *names[1:]]
    return None


def renamed(rows: pl.DataFrame, names: Mapping[str, str]) -> pl.DataFrame:
    """Keep the rows of the splits that `as_folds` names, under those names."""
    rows = rows.with_columns(pl.col("split").replace_strict(names, default=None))
    return rows.drop_nulls("split")


def first_way(ways: Sequence[pl.DataFrame]) -> int:
    """Choose among divisions: one that lists a file in two splits must not be passed over."""
    return next((at for at, way in enumerate(ways) if _leaks(way)), 0)


def _leaks(way: pl.DataFrame) -> bool:
    return way.select("path", "split").drop_nulls().unique()["path"].is_duplicated().any()


def which_scheme(count: int, chosen: list[str]) -> str:
    return (
        f"Its tables divide it in {count} ways. The parts are those of {listed(chosen)};"
        " --table chooses others."
    )


def _is_sum(name: str, names: list[str], splits: Mapping[str, set[str]]) -> bool:
    spelled = set(words(name.rpartition("/")[2]))
    return ("trainval" in spelled or {"train", "val"} <= spelled) and any(
        splits[other] == {"val"} for other in names
    )
