"""The perceptual-hash rules: same-label images whose hashes differ in a few bits at most."""

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.lineage.arrays import Integers
from datakit.lineage.settings import HashRule, hash_rule
from datakit.manifest import components

_BANDS = 4
_QUERIES = 4096
_LINK = pl.Schema({"first": pl.Int64, "second": pl.Int64, "bits": pl.Int64})


def hash_links(samples: pl.DataFrame, rule: HashRule) -> pl.DataFrame:
    """Rows `first` and `second` whose hashes are `bits` apart: enough to connect each group."""
    if len(samples) and samples[rule.column].null_count() == len(samples):
        raise InputError(
            f"The column {rule.column!r} is empty, so there are no hashes to compare.",
            remedy="Ingest the dataset with its images.",
        )
    rows = samples.select("label", "blank", hash=rule.column, row=pl.int_range(pl.len()))
    rows = rows.filter(pl.col("hash").is_not_null() & ~pl.col("blank").fill_null(False))
    rows = rows.with_columns(first=pl.col("row").min().over("label", "hash"))
    is_first = pl.col("row") == pl.col("first")
    links = [rows.filter(~is_first).select("first", second="row", bits=0).cast(_LINK)]
    if rule.bits:
        classes = rows.filter(is_first).partition_by("label")
        links += [_near_links(hashes, rule.bits) for hashes in classes]
    return pl.concat(links)


def _near_links(hashes: pl.DataFrame, bits: int) -> pl.DataFrame:
    import faiss

    codes = np.frombuffer(bytes.fromhex("".join(hashes["hash"])), np.uint8).reshape(-1, 8)
    # Two hashes within `bits` differ by at most a quarter of that in one of their quarters.
    index = faiss.IndexBinaryMultiHash(64, _BANDS, 64 // _BANDS)
    index.nflip = bits // _BANDS
    index.add(codes)
    rows, found = hashes["row"].to_numpy(), []
    for start in range(0, len(codes), _QUERIES):
        limits, distances, nearby = index.range_search(codes[start : start + _QUERIES], bits + 1)
        first = rows[start : start + _QUERIES].repeat(np.diff(limits).astype(np.int64))
        near = pl.DataFrame({"first": first, "second": rows[nearby], "bits": distances})
        found.append(near.cast(_LINK).filter(pl.col("first") < pl.col("second")))
    return pl.concat(found).sort("bits", "first", "second")


def hash_groups(samples: pl.DataFrame, rule: str) -> Integers:
    """Number the groups that a rule such as `dct:0` makes. A blank image stays alone."""
    links = hash_links(samples, hash_rule(rule))
    return components(len(samples), links["first"].to_numpy(), links["second"].to_numpy())
