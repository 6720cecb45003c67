"""Units that no split may separate: the connected components of several keys."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.manifest.keys import copy_ids, known_ids, loose_ids

Codes = NDArray[np.int64]


def _first_rows(ids: pl.Series) -> Codes:
    """For each row, the first row with its id. A null id is shared with no other row."""
    row = pl.col("row")
    first = pl.when(pl.col("id").is_null()).then(row).otherwise(row.min().over("id"))
    rows = ids.to_frame("id").with_row_index("row")
    return rows.select(first.cast(pl.Int64)).to_series().to_numpy()


def key_codes(samples: pl.DataFrame, key: str, *, exact: bool = False) -> Codes:
    """For each row, the first row of its group. Look-alike ids are one group unless `exact`."""
    codes = _first_rows(samples[key])
    # Text is normalised once for each distinct id, not once for each row.
    firsts = np.flatnonzero(codes == np.arange(len(codes)))
    ids = samples.select(key)[firsts].select(known_ids(key) if exact else loose_ids(key))[key]
    merged = np.full(len(codes), -1)
    merged[firsts] = np.where(ids.is_null().to_numpy(), -1, firsts[_first_rows(ids)])
    codes = merged[codes]
    return np.where(codes < 0, np.arange(len(codes)), codes)


def components(count: int, left: NDArray[np.integer], right: NDArray[np.integer]) -> Codes:
    """Number the connected components of `count` nodes, in the order of their first nodes."""
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(count, count))
    return np.asarray(csgraph.connected_components(edges, directed=False)[1], dtype=np.int64)


def connected_groups(
    samples: pl.DataFrame, keys: Sequence[str], *, exact: Collection[str] = (), copies: bool = True
) -> Codes:
    """Number the rows' units from 0: rows linked through any key, or as exact copies, share one.

    An unknown id links nothing. Ids that only look alike (`07`, `7`) are linked, except in the
    keys named in `exact`.
    """
    rows = np.arange(samples.height)
    links = [key_codes(samples, key, exact=key in exact) for key in keys]
    if copies:
        content = samples.select(copy_ids(), pl.when(copy_ids().is_not_null()).then("sha256"))
        links += [_first_rows(ids) for ids in content if ids.null_count() < len(ids)]
    links = list({firsts.tobytes(): firsts for firsts in links if (firsts != rows).any()}.values())
    if len(links) > 1:
        return components(len(rows), np.tile(rows, len(links)), np.concatenate(links))
    firsts = links[0] if links else rows
    return (np.cumsum(firsts == rows, dtype=np.int64) - 1)[firsts]
