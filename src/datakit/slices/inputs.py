"""Reading the rows to slice: finding and typing their columns, and joining side tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import get_args

import polars as pl

from datakit.errors import InputError, concerning
from datakit.manifest import Manifest
from datakit.manifest.ids import known_ids
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import is_augmented
from datakit.manifest.storage import is_manifest
from datakit.runtime.text import listed
from datakit.slices.reports import JoinReport, Unmatched
from datakit.slices.settings import FieldName, Join
from datakit.splits.versions.opening import open_table
from datakit.tables.columns import find_column, grouped_digits, parse_numbers
from datakit.tables.headers import find_field
from datakit.tables.ids import match_ids, mismatch_causes, spelling_difference
from datakit.tables.reading import read_table

# The entries of `HEADERS` under which each of the rows' fields is sought.
_FIELDS = {
    **{field: (field,) for field in get_args(FieldName)},
    "signer_id": ("signer_id", "person"),
    "label": ("true_label",),
}
# As an id these mean unknown, but as a property they are answers: no movement, one below zero.
_REAL_VALUES = ("none", "-1", "-1.0")
_THOUSANDS = r"^[+-]?\d{1,3}([\s,.']\d{3})+([.,]\d+)?$"
_KEYS = ("sample_id", "signer_id", "label")
_EXAMPLES = 5


def read_rows(path: Path) -> pl.DataFrame:
    """Read any table, a results folder's predictions, or a manifest's usable, original samples."""
    if (path / "predictions.parquet").is_file():
        path /= "predictions.parquet"
    if path.name == "predictions.parquet":
        return read_table(path)
    if not (path.is_dir() or is_manifest(path)):
        table = read_table(path)
        # Records within records, as in WLASL's JSON, are for ingest to unfold.
        if not any(isinstance(t, pl.List) and t.inner == pl.Struct for t in table.dtypes):
            return table
    return original_rows(open_table(path))


def original_rows(manifest: Manifest) -> pl.DataFrame:
    samples = manifest.usable().samples.filter(~is_augmented())
    return pl.DataFrame([column for column in samples if column.count()])


def field_column(table: pl.DataFrame, name: str) -> str | None:
    """Find the column of this name, or for a field, of a name that other tools give it."""
    return find_field(table, *_FIELDS[name]) if name in _FIELDS else find_column(table, name)


def with_fields(table: pl.DataFrame, columns: Mapping[FieldName, str]) -> pl.DataFrame:
    """Add each field that the table has, as text under its usual name."""
    headers = {field: field_column(table, field) for field in _FIELDS}
    headers |= {field: find_column(table, header) for field, header in columns.items()}
    return table.with_columns(
        as_text(table[header]).alias(field)
        for field, header in headers.items()
        if header and not table[header].dtype.is_nested()
    )


def require_column(table: pl.DataFrame, name: str) -> pl.Series:
    header = find_column(table, name)
    if header is None:
        near = get_close_matches(name, table.columns)
        hint = (
            f"Did you mean {listed(near)}?" if near else f"It has {listed(table.columns, most=20)}."
        )
        remedy = f"{hint} --join adds the columns of another table."
        raise InputError(f"It has no column {name!r}.", remedy=remedy)
    if table[header].dtype.is_nested() or table[header].dtype == pl.Binary:
        cause = f"The column {header!r} holds {table[header].dtype}."
        raise InputError(cause, remedy="Choose a column with one text or number in each row.")
    return table[header]


def as_text(column: pl.Series) -> pl.Series:
    """Cast to text, without outer spaces or the `.0` that pandas adds. Empty becomes null.

    >>> as_text(pl.Series([" a", "3.0", "3.05", ""])).to_list()
    ['a', '3', '3.05', None]
    """
    column = column.fill_nan(None) if column.dtype.is_float() else column
    text = column.cast(pl.String)
    values = text.unique().drop_nulls().rename("")
    tidy = values.str.strip_chars().str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "$1")
    return text.replace(values, tidy).replace("", None)


def folded(text: pl.Series) -> pl.Series:
    """Reduce text to what all spellings of one category share.

    >>> folded(pl.Series(["Left.", "\uff4ceft"])).to_list()
    ['left', 'left']
    """
    return text.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\pL)\.$", "$1")


def as_categories(column: pl.Series, notes: list[str]) -> pl.Series:
    """Cast to text, with each category in its commonest spelling."""
    text = as_text(column)
    typed = (
        text.rename("typed").drop_nulls().value_counts().sort(-pl.col("count").cast(int), "typed")
    )
    spellings = typed.select("typed", usual=pl.first("typed").over(folded(typed["typed"])))
    if len(merged := spellings.filter(pl.col("typed") != pl.col("usual"))["typed"]):
        notes.append(f"In {column.name}, spelling was ignored for {listed(merged.sort())}.")
    return text.replace(spellings["typed"], spellings["usual"])


def is_unknown(text: pl.Series) -> pl.Series:
    """Mark the values that are missing, or are placeholders such as `NA` or `unknown`."""
    real = pl.col("text").str.to_lowercase().is_in(_REAL_VALUES).fill_null(False)
    return text.to_frame("text").select(known_ids("text").is_null() & ~real).to_series()


def _parsed(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Parse finite floats, with nulls for the rest, and list the words that are not numbers."""
    numbers, words = column, pl.Series(dtype=pl.String)
    if not column.dtype.is_numeric():
        text = as_text(column)
        plain = text.str.normalize("NFKC").str.to_lowercase().replace({"true": "1", "false": "0"})
        # 1,200 could be thousands or a fraction.
        unclear = grouped_digits(plain) & plain.str.contains(",").fill_null(False)
        numbers = parse_numbers(plain.set(unclear, None))
        words = text.filter(numbers.is_null()).unique(maintain_order=True)
        words = words.filter(~is_unknown(words))
    numbers = numbers.cast(pl.Float64)
    return numbers.set(~numbers.is_finite().fill_null(True), None), words


def _not_numbers(column: pl.Series, words: pl.Series) -> InputError:
    cause = f"The column {column.name!r} holds {listed(map(repr, words), most=3)}."
    return InputError(cause, remedy="Give plain numbers such as 1200.5, or leave the cell empty.")


def as_numbers(column: pl.Series, *, max_codes: int) -> pl.Series | None:
    """Parse floats, with nulls for the unknown, or return None for a column of categories.

    Categories may have `max_codes` numbers among their words. Beyond that, a rare word is a slip.
    """
    numbers, words = _parsed(column)
    count = numbers.drop_nulls().n_unique()
    is_grouped = words.str.contains(_THOUSANDS).all() and count + len(words) > max_codes
    if len(words) and (is_grouped or count > max(max_codes, 3 * len(words))):
        raise _not_numbers(column, words)
    return None if len(words) else numbers


def require_numbers(table: pl.DataFrame, name: str) -> pl.Series:
    column = require_column(table, name)
    numbers, words = _parsed(column)
    if len(words):
        raise _not_numbers(column, words)
    return numbers


def join_tables(
    rows: pl.DataFrame, joins: Sequence[Join], *, columns: Mapping[FieldName, str] = {}
) -> tuple[pl.DataFrame, list[JoinReport]]:
    """Name the rows' fields and add each side table's columns, keeping the rows' order."""
    rows, reports = with_fields(rows, columns), []
    for join in joins:
        side = read_rows(join.table)
        with concerning(join.table):
            joined, report = _joined(rows, side, join)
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
        ours = field_column(rows, key)
        theirs = find_column(side, join.theirs) if join.theirs else field_column(side, key)
        if ours and theirs and rows[ours].count():
            return ours, theirs
    raise InputError(
        f"It shares no key with the rows. It has {listed(side.columns)}, and they have "
        f"{listed(rows.columns, most=10)}.",
        remedy=f"Name both columns, as in --join {join.table.name}:signer_id={side.columns[0]}",
    )


def _joined(rows: pl.DataFrame, side: pl.DataFrame, join: Join) -> tuple[pl.DataFrame, JoinReport]:
    if side.is_empty():
        raise InputError("It has no rows.", remedy="Fill it in, or leave it out.")
    ours, theirs = _key_columns(rows, side, join)
    keys = as_text(require_column(rows, ours))
    side = side.with_columns(as_text(require_column(side, theirs))).drop_nulls(theirs)
    wanted, offered = set(keys.drop_nulls()), set(side[theirs])
    respelled = match_ids(wanted, offered)
    matched = keys.replace(respelled) if respelled else keys
    causes = mismatch_causes(wanted - offered - set(respelled), offered)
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
        respelled=_by_cause(keys, {k: spelling_difference(k, to) for k, to in respelled.items()}),
        unmatched=_by_cause(keys, causes),
    )


def _free_name(rows: pl.DataFrame, name: str, stem: str) -> str:
    ours = find_column(rows, name)
    return f"{stem}.{name}" if ours and rows[ours].count() else ours or name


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
