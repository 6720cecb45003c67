"""Side tables by sample, signer or label, with the likely cause for each key that finds no row."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from datakit.errors import InputError
from datakit.manifest import loose_ids, natural_order
from datakit.runtime import listed
from datakit.slices.fields import as_text, find_field, require_column, with_fields
from datakit.slices.reading import read_rows
from datakit.slices.reports import JoinReport, Unmatched
from datakit.slices.settings import FieldName, Join
from datakit.tables import find_column

_KEYS = ("sample_id", "signer_id", "label")
_EXAMPLES = 5


def join_tables(
    rows: pl.DataFrame, joins: Sequence[Join], *, columns: Mapping[FieldName, str] = {}
) -> tuple[pl.DataFrame, list[JoinReport]]:
    """The same rows in the same order, with their fields named and each table's columns added."""
    rows, reports = with_fields(rows, columns), []
    for join in joins:
        side = read_rows(join.table)
        try:
            joined, report = _joined(rows, side, join)
        except InputError as error:
            raise InputError(error.cause, remedy=error.remedy, file=join.table) from error
        added = joined.drop(c for c in rows.columns if rows[c].count())
        # A field that the rows already have stays theirs, whatever a side table calls its own.
        named = with_fields(added, columns).drop(
            set(joined.columns) - set(added.columns), strict=False
        )
        rows = joined.with_columns(named)
        reports.append(report)
    for header in columns.values():
        require_column(rows, header)
    return rows, reports


def _key_columns(rows: pl.DataFrame, side: pl.DataFrame, join: Join) -> tuple[str, str]:
    for key in [join.key] if join.key else _KEYS:
        ours = find_field(rows, key)
        theirs = find_column(side, join.theirs) if join.theirs else find_field(side, key)
        if ours and theirs and rows[ours].count():
            return ours, theirs
    raise InputError(
        f"It shares no key with the rows. It has {listed(side.columns)}, and they have "
        f"{listed(rows.columns, most=10)}.",
        remedy=f"Name both columns, as in --join {join.table.name}:signer_id={side.columns[0]}",
    )


def _joined(rows: pl.DataFrame, side: pl.DataFrame, join: Join) -> tuple[pl.DataFrame, JoinReport]:
    ours, theirs = _key_columns(rows, side, join)
    keys = as_text(require_column(rows, ours))
    side = side.with_columns(as_text(require_column(side, theirs))).drop_nulls(theirs)
    wanted, offered = set(keys.drop_nulls()), set(side[theirs])
    respelled = _respelled(wanted, offered)
    matched = keys.replace(respelled) if respelled else keys
    causes = _causes(wanted - offered - set(respelled), offered)
    side = side.filter(side[theirs].is_in(matched.implode())).unique(maintain_order=True)
    if side.is_empty():
        raise InputError(
            f"None of its {theirs} ({listed(natural_order(offered), most=3)}) is among the rows' "
            f"{ours} ({listed(natural_order(wanted), most=3)}).",
            remedy="Spell the keys alike, or name other columns with --join TABLE:OURS=THEIRS.",
        )
    if len(twice := side[theirs].filter(side[theirs].is_duplicated()).unique(maintain_order=True)):
        cause = f"It has rows that differ for one {theirs}: {listed(twice)}."
        raise InputError(cause, remedy="Keep one row for each.")
    at = matched.replace_strict(side[theirs], pl.Series(range(len(side))), default=None)
    stem = join.table.name.partition(".")[0]
    added = [
        column.gather(at).alias(_free_name(rows, column.name, stem)) for column in side.drop(theirs)
    ]
    return rows.with_columns(added), JoinReport(
        table=join.table.name,
        key=ours,
        theirs=theirs,
        rows=len(rows),
        matched_rows=at.count(),
        respelled=_by_cause(keys, {k: _spelling(k, to) for k, to in respelled.items()}),
        unmatched=_by_cause(keys, causes),
    )


def _free_name(rows: pl.DataFrame, name: str, stem: str) -> str:
    ours = find_column(rows, name)
    return f"{stem}.{name}" if ours and rows[ours].count() else ours or name


def _loose(keys: Iterable[str]) -> dict[str, list[str]]:
    """The keys that each loose spelling stands for."""
    given = pl.DataFrame({"key": sorted(keys)}, schema={"key": pl.String})
    loose = given.select(pl.col("key").str.replace_all(r"(\S)[_-]", "$1")).select(loose_ids("key"))
    found: dict[str, list[str]] = defaultdict(list)
    for key, spelling in zip(given["key"], loose["key"], strict=True):
        found[spelling or key].append(key)
    return found


def _respelled(wanted: set[str], offered: set[str]) -> dict[str, str]:
    """Only where one key on each side has the spelling: `7` and `007` may be two people."""
    if wanted <= offered:
        return {}
    theirs = _loose(offered)
    return {
        ours[0]: theirs[spelling][0]
        for spelling, ours in _loose(wanted).items()
        if len(ours) == 1 and len(theirs.get(spelling, ())) == 1 and ours[0] not in offered
    }


def _spelling(ours: str, theirs: str) -> str:
    if ours.lstrip("0") == theirs.lstrip("0"):
        return "leading zeros"
    return "case" if ours.casefold() == theirs.casefold() else "spacing, case or zeros"


def _without_variant(key: str) -> str:
    return re.sub(r"(?<=[^\W\d])[ _-]?\d{1,2}$", "", key)


def _without_prefix(key: str) -> str:
    return re.sub(r"^\D+(?=\d+$)", "", key)


def _without_path(key: str) -> str:
    return re.sub(r"^.*[/\\]|\.[A-Za-z]\w{1,3}$", "", key)


_NEAR_MISSES: dict[str, Callable[[str], str]] = {
    "several keys differ only in case, spacing or zeros": str,
    "a folder or file extension on one side": _without_path,
    "a prefix before the number on one side": _without_prefix,
    "numbered variants, of which none can be chosen": _without_variant,
}


def _causes(missing: set[str], offered: set[str]) -> dict[str, str]:
    causes: dict[str, str] = {}
    for cause, bare in _NEAR_MISSES.items() if missing else ():
        known = _loose(set(map(bare, offered)))
        ours = _loose(set(map(bare, missing)))
        near = {key for spelling in ours.keys() & known.keys() for key in ours[spelling]}
        # P7 and P8 are two people, and no variants of P: one side must be without the addition.
        plain = {key for spelling in ours.keys() & _loose(offered).keys() for key in ours[spelling]}
        found = (key for key in missing if bare(key) in (near if bare(key) == key else plain))
        causes = dict.fromkeys(found, cause) | causes
    return dict.fromkeys(missing, "not in the table") | causes


def _by_cause(keys: pl.Series, causes: Mapping[str, str]) -> tuple[Unmatched, ...]:
    grouped: dict[str, list[str]] = defaultdict(list)
    for key in natural_order(causes):
        grouped[causes[key]].append(key)
    return tuple(
        Unmatched(
            cause=cause,
            keys=len(found),
            rows=int(keys.is_in(found).sum()),
            examples=tuple(found[:_EXAMPLES]),
        )
        for cause, found in sorted(grouped.items())
    )
