"""Identifiers: how samples are named, and when two group ids mean the same."""

import hashlib
import unicodedata
from collections.abc import Iterable
from itertools import repeat

import polars as pl

GROUP_KEYS = ("lineage_id", "source_id", "recording_id", "signer_id")

PLACEHOLDERS = (
    *("", "-", "--", "?", "-1", "-1.0", "unknown", "unk", "missing", "undefined", "unspecified"),
    *("none", "null", "nan", "na", "n/a", "#n/a", "<na>"),
)


def sample_ids(paths: Iterable[str], rows: Iterable[int | None] | None = None) -> list[str]:
    """Ids that stay the same when the dataset is moved, zipped or reordered."""
    ids = []
    for path, row in zip(paths, repeat(None) if rows is None else rows, strict=False):
        name = unicodedata.normalize("NFC", path).removesuffix(".gz")
        address = name if row is None else f"{name}\0{row}"
        ids.append(hashlib.sha256(address.encode()).hexdigest()[:16])
    return ids


def known_ids(key: str) -> pl.Expr:
    """The key's ids as text, and null where they are placeholders such as `unknown` or `-1`."""
    ids = pl.col(key).cast(pl.String)
    is_placeholder = ids.str.strip_chars().str.to_lowercase().is_in(PLACEHOLDERS)
    return pl.when(~is_placeholder).then(ids).alias(key)


def loose_ids(key: str) -> pl.Expr:
    """`known_ids`, ignoring case, spaces, Unicode form, leading zeros and a trailing `.0`.

    >>> pl.DataFrame({"id": ["P 007", "p7.0", "0", "-1"]}).select(loose_ids("id"))["id"].to_list()
    ['p7', 'p7', '0', None]
    """
    return (
        known_ids(key)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"\s+", "")
        .str.replace(r"(\d)\.0+$", "$1")
        # Only in the first number: zeros further inside a hash or a UUID are part of the id.
        .str.replace(r"^(\D*)0+(\d)", "$1$2")
    )


def copy_ids() -> pl.Expr:
    """A key that exact copies share. Null for blank images, which are copies of nothing."""
    # Equal bytes imply equal pixels only on one decoder, so `connected_groups` also joins sha256.
    content = pl.coalesce("pixel_sha256", "sha256")
    return pl.when(~pl.col("blank").fill_null(False)).then(content).alias("copy_id")


def keys_with_values(samples: pl.DataFrame) -> tuple[str, ...]:
    """The group keys that are known for at least one sample."""
    return tuple(
        key
        for key in GROUP_KEYS
        if samples.select(pl.col(key).unique()).select(known_ids(key).is_not_null().any()).item()
    )
