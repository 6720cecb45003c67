"""The order of sample ids, which stands in for the order of rows wherever that could matter."""

import os

import numpy as np
import polars as pl

from datakit.splits.search.annealing import Ints


def id_order(ids: pl.Series) -> Ints:
    """The rows in the order of their ids. Sorting eight bytes as a number is ten times faster.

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
