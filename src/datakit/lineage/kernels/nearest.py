"""The running best of a search for nearest neighbours."""

from datakit.lineage.arrays import Floats, Integers
from datakit.lineage.kernels.compiling import kernel


@kernel
def keep_nearest(
    products: Floats,
    norms: Floats,
    rows: Integers,
    queries: Integers,
    gaps: Floats,
    nearest: Integers,
) -> None:
    """Merge some `rows` into the `nearest` of some `queries`, given each pair's dot product.

    A gap is a squared distance less the query's own norm. Equal gaps are kept in order of row.
    """
    last = gaps.shape[1] - 1
    for i in range(len(queries)):
        query, line = queries[i], products[i]
        worst = gaps[query, last]
        for j in range(len(rows)):
            gap = norms[j] - line[j] - line[j]
            if gap >= worst:
                continue
            at = last
            while at and (
                gap < gaps[query, at - 1]
                or (gap == gaps[query, at - 1] and rows[j] < nearest[query, at - 1])
            ):
                gaps[query, at], nearest[query, at] = gaps[query, at - 1], nearest[query, at - 1]
                at -= 1
            gaps[query, at], nearest[query, at] = gap, rows[j]
            worst = gaps[query, last]
