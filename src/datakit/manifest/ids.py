"""Ids: how samples are named, when two ids mean the same, and the groups that they form."""

import hashlib
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

GROUP_KEYS = ("lineage_id", "source_id", "recording_id", "signer_id")

PLACEHOLDERS = (
    *("", "-", "--", "?", "-1", "-1.0", "unknown", "unk", "missing", "undefined", "unspecified"),
    *("none", "null", "nan", "na", "n/a", "#n/a", "<na>"),
    # What spreadsheets and database dumps leave.
    *("–", "—", "#ref!", "#value!", "#name?", "#null!", "\\n"),
)
_THOUSANDS = r"^([1-9]\d{0,2})" + r"(?:[,.'’](\d{3}))?" * 4 + r"[,.'’](\d{3})$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = "|".join(_MONTHS)
# What a spreadsheet makes of an id, and cannot be undone: 1.23457E+11, a long number that is cut
# to 15 digits, and the date 4-Mar for 3-4.
_DAMAGED = (
    r"(?i)^\s*(\d([.,]\d+e\+?|e\+)\d{1,2}|[1-9]\d{11}([1-9]\d\d|\d[1-9]\d|\d\d[1-9])0{3,}"
    rf"|\d\d?-({_MONTH})|({_MONTH})-\d\d?)\s*$"
)
# The ids that `link` makes have one spelling, and normalising them would take most of the time.
_INFERRED = r"^(lineage|similar|scene)-[0-9a-f]{16}$"
# Letters that come back as others from a change of case.
_FOLDED = {"ß": "ss", "ς": "σ", "i\u0307": "i"}


def sample_ids(paths: Iterable[str], rows: Iterable[int | None] | None = None) -> list[str]:
    """Make ids that stay the same when the dataset is moved, zipped or reordered."""
    ids = []
    for path, row in zip(paths, repeat(None) if rows is None else rows, strict=False):
        name = unicodedata.normalize("NFC", path).removesuffix(".gz")
        address = name if row is None else f"{name}\0{row}"
        ids.append(hashlib.sha256(address.encode()).hexdigest()[:16])
    return ids


def holds_ids(column: pl.Series) -> bool:
    """Whether a column's values can be read as text, and so name groups."""
    return not (column.dtype.is_nested() or column.dtype == pl.Binary)


def known_ids(key: str) -> pl.Expr:
    """The key's ids as text, and null where they are placeholders such as `unknown` or `-1`."""
    ids = pl.col(key).cast(pl.String)
    is_placeholder = ids.str.strip_chars().str.to_lowercase().is_in(PLACEHOLDERS)
    return pl.when(~is_placeholder).then(ids).alias(key)


def loose_ids(key: str) -> pl.Expr:
    """Normalise known ids, ignoring case, spaces, Unicode form and how a number is written.

    >>> ids = pl.DataFrame({"id": ["P 007", "p7.0", "01_02", "1.05", "0a01", "-1", "'07", "1,234"]})
    >>> ids.select(loose_ids("id"))["id"].to_list()
    ['p7', 'p7', '1_2', '1.05', '0a01', None, '7', '1234']
    """
    ids = (
        known_ids(key)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_many(_FOLDED)
        .str.replace_all(r"[\s\p{Cf}]+", "")
        # How people tell a spreadsheet that a cell is text.
        .str.replace(r"""^(?:['‘’](.+?)['’]?|="(.+)")$""", "$1$2")
        .str.replace(r"(\d)(\.0+|,00?)$", "$1")
        .str.replace(r"^(\d),(\d+e\+?\d+)$", "$1.$2")
        .str.replace(_THOUSANDS, "$1$2$3$4$5$6")
    )
    return (
        # Zeros further inside a hexadecimal number are digits of it, as are a fraction's.
        pl.when(ids.str.contains("^[0-9a-f]+$"))
        .then(ids.str.replace(r"^(\D*)0+(\d)", "$1$2"))
        .otherwise(ids.str.replace_all(r"((?:^|[^\d.])\.?)0+(\d)", "$1$2"))
    )


def group_ids(key: str, *, exact: bool) -> pl.Expr:
    """Name each row's group: by its id as written if `exact`, else by its loose form.

    A damaged id is one group with every id of its column that it may have been.

    >>> ids = pl.DataFrame({"id": ["123456789012", "1.23457E+11", "123459999999"]})
    >>> ids.select(group_ids("id", exact=False))["id"].to_list()
    ['1.23457e+11', '1.23457e+11', '123459999999']
    """
    return known_ids(key) if exact else loose_ids(key).map_batches(_join_damaged, pl.String)


def is_damaged(key: str) -> pl.Expr:
    """Mark the ids that a spreadsheet has rewritten, so that each could have been several."""
    return pl.col(key).cast(pl.String).str.contains(_DAMAGED).fill_null(False)


def is_among(ids: pl.Series, wanted: pl.Series, *, exact: bool) -> pl.Series:
    """Which `ids` are one of `wanted`. Unless `exact`, in any spelling or by being damaged.

    >>> ids = pl.Series(["007", "1.23457E+11", "123456789013"])
    >>> is_among(ids, pl.Series(["7", "123456789012"]), exact=False).to_list()
    [True, True, False]
    """
    # Even an exact id looks the same in either Unicode form, and macOS types the other one.
    form = known_ids("id").str.normalize("NFC") if exact else loose_ids("id")
    ours, theirs = (each.unique().to_frame("id").with_columns(form=form) for each in (ids, wanted))
    found = ours["form"].is_in(theirs["form"].implode()).fill_null(False)
    if not exact and any(each.select(is_damaged("form").any()).item() for each in (ours, theirs)):
        numbers = _as_numbers(ours["form"])
        for value, slack in _as_numbers(theirs["form"]).drop_nulls("value").iter_rows():
            near = (pl.col("value") - value).abs() <= pl.max_horizontal("slack", pl.lit(slack))
            found |= numbers.select(near.fill_null(False)).to_series()
    return ids.is_in(ours["id"].filter(found).implode()).fill_null(False)


def _as_numbers(loose: pl.Series) -> pl.DataFrame:
    """Each id's `value` to a spreadsheet, and for a damaged one, the `slack` on either side."""
    ids = pl.col("id")
    number = pl.when(ids.str.contains(r"^\d[\d.e+]*$")).then(ids.cast(pl.Float64, strict=False))
    # Trailing zeros are not shown, so 1E+11 is more exact than it looks.
    digits = ids.str.extract(r"\.(\d+)").str.len_chars().fill_null(0).clip(2, 13)
    rounded = 0.5 * 10.0 ** (number.log10().floor() - digits)
    slack = pl.when(ids.str.contains("e")).then(rounded).otherwise(0) + number * 1e-14
    # A date is a negative number. Which of its parts is the month depends on the country.
    numeric = ids.str.replace_many([*_MONTHS], [str(n) for n in range(1, 13)])
    parts = [numeric.str.extract(r"^(\d\d?)[-/](\d\d?)$", n) for n in (1, 2)]
    parts = [part.cast(pl.Float64, strict=False) for part in parts]
    date = -100 * pl.min_horizontal(parts) - pl.max_horizontal(parts)
    return loose.to_frame("id").select(
        value=pl.coalesce(pl.when(number.is_finite()).then(number), date),
        slack=pl.when(is_damaged("id")).then(slack.fill_nan(None).fill_null(0)),
    )


def _join_damaged(loose: pl.Series) -> pl.Series:
    if not loose.str.contains(_DAMAGED).any():
        return loose
    distinct = loose.unique()
    numbers = _as_numbers(distinct).with_columns(id=distinct).drop_nulls("value").sort("value")
    value, slack, position = pl.col("value"), pl.col("slack"), pl.int_range(pl.len())
    reached_from_below = (value + slack).cum_max().forward_fill().shift() >= value
    reaches_down = (value - slack).cum_min(reverse=True).backward_fill() <= value.shift()
    starts = ~(reached_from_below | reaches_down).fill_null(False)
    groups = numbers.with_columns(group=pl.when(starts).then(position).forward_fill())
    return loose.replace(groups["id"], groups.select(pl.col("id").min().over("group"))["id"])


def file_ids() -> pl.Expr:
    """A key that rows share when they list one file, for tables without hashes."""
    row = ("#" + pl.col("row").cast(pl.String)).fill_null("")
    path = known_ids("path").str.strip_chars().str.normalize("NFC")
    # `./a//b.png` and `a\b.png` are `a/b.png`.
    return path.str.replace_all(r"[/\\](\.?[/\\])+|\\", "/").str.strip_prefix("./") + row


def copy_ids() -> pl.Expr:
    """A key that exact copies of a picture share. Null for blank images, which show nothing.

    Equal bytes leak even when they are blank, so `connected_groups` also joins by `sha256`.
    """
    content = pl.coalesce("pixel_sha256", "sha256")
    return pl.when(~pl.col("blank").fill_null(False)).then(content).alias("copy_id")


def keys_with_values(samples: pl.DataFrame) -> tuple[str, ...]:
    """The group keys that are known for at least one sample."""
    return tuple(
        key
        for key in GROUP_KEYS
        if samples.select(pl.col(key).unique()).select(known_ids(key).is_not_null().any()).item()
    )


Codes = NDArray[np.int64]


def _first_rows(ids: pl.Series) -> Codes:
    """Give each row the first row with its id. A null id is shared with no other row."""
    row = pl.col("row")
    first = pl.when(pl.col("id").is_null()).then(row).otherwise(row.min().over("id"))
    rows = ids.to_frame("id").with_row_index("row")
    return rows.select(first.cast(pl.Int64)).to_series().to_numpy()


def key_codes(samples: pl.DataFrame, key: str, *, exact: bool = False) -> Codes:
    """Give each row the first row of its group. Look-alike ids are one group unless `exact`."""
    codes = _first_rows(samples[key])
    if samples[key].dtype == pl.String and samples[key].str.contains(_INFERRED).all():
        return codes
    # Text is normalised once for each distinct id, not once for each row.
    firsts = np.flatnonzero(codes == np.arange(len(codes)))
    ids = samples.select(key)[firsts].select(group_ids(key, exact=exact))[key]
    merged = np.full(len(codes), -1)
    merged[firsts] = np.where(ids.is_null().to_numpy(), -1, firsts[_first_rows(ids)])
    codes = merged[codes]
    return np.where(codes < 0, np.arange(len(codes)), codes)


def components(count: int, left: NDArray[np.integer], right: NDArray[np.integer]) -> Codes:
    """Number the connected components of `count` nodes, in the order of their first nodes."""
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(count, count))
    return np.asarray(csgraph.connected_components(edges, directed=False)[1], dtype=np.int64)


def first_rows(codes: Codes) -> Codes:
    """Give each row the first row with its code."""
    firsts = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return firsts[codes]


def join_groups(links: Sequence[Codes]) -> Codes:
    """Number the connected components of several groupings, in the order of their first rows."""
    rows = np.arange(len(links[0]))
    joining = {each.tobytes(): each for each in map(first_rows, links) if (each != rows).any()}
    firsts = list(joining.values()) or [rows]
    if len(firsts) > 1:
        return components(len(rows), np.tile(rows, len(firsts)), np.concatenate(firsts))
    return (np.cumsum(firsts[0] == rows, dtype=np.int64) - 1)[firsts[0]]


def connected_groups(
    samples: pl.DataFrame, keys: Sequence[str], *, exact: Collection[str] = (), copies: bool = True
) -> Codes:
    """Number the rows' units from 0: rows linked through any key, or as exact copies, share one.

    An unknown id links nothing. Ids that only look alike (`07`, `7`) are linked, except in the
    keys named in `exact`.
    """
    links = [key_codes(samples, key, exact=key in exact) for key in keys]
    if copies:
        content = samples.select(copy_ids(), "sha256")
        links += [_first_rows(ids.str.to_lowercase()) for ids in content if ids.count()]
    return join_groups(links or [np.arange(samples.height)])


def parent_ids(samples: pl.DataFrame) -> pl.Series:
    """Each row's `parent_id`, spelt as that sample's id is: pandas writes the parent 7 as `7.0`."""
    parents = samples.select(known_ids("parent_id")).to_series()
    if not parents.count():
        return parents
    unlisted = parents.filter(~parents.is_in(samples["sample_id"].implode())).unique().sort()
    if unlisted.is_empty():
        return parents
    ids = pl.concat([samples["sample_id"].sort(), unlisted]).to_frame("id")
    return parents.replace(unlisted, ids["id"].gather(key_codes(ids, "id")[samples.height :]))


def family_codes(samples: pl.DataFrame) -> Codes:
    """Number the rows that descend from one another, or from one parent that is not listed."""
    count = samples.height
    firsts = _first_rows(pl.concat([samples["sample_id"], parent_ids(samples)]))
    return components(count * 2, np.tile(np.arange(count), 2), firsts)[:count]
