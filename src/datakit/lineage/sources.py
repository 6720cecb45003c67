"""Sources within families: tell copies of one photograph from the next frame of a burst.

No fixed limit does that, since a blurred copy differs from its original more than the next frame
does. So links compete. Each image goes with the parent that explains it best, and two groups
merge only through a link that is about as good as those already inside them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from datakit.lineage import verification
from datakit.lineage.families import Families
from datakit.lineage.forest import Forest
from datakit.lineage.relatives import Relatives
from datakit.runtime import progress

# The most mismatch that a copy may have.
_COPY = 0.04
# How many times worse than a group's best link another may be, and still be of its kind.
_ALIKE = 4.0
# How much better than any rival group a parent must explain an image.
_MARGIN = 0.2
_PARENTS = 5
_GAMMA = 2


def find_sources(families: Families, apart: Iterable[tuple[int, int]] = ()) -> Forest:
    """The sources. The links that this verifies are added to those of `families`."""
    pictures, sharpness, links = families.pictures, families.sharpness, families.inner_links()
    with progress("Telling copies from near-identical frames"):
        exact = Forest(len(pictures))
        for child, parent in (
            links.filter(verification.unexplained() <= verification.EXACT)
            .select("child", "parent")
            .rows()
        ):
            exact.join(child, parent)
        by_sharpness = np.argsort(-sharpness, kind="stable")
        heads = by_sharpness[np.unique(exact.roots()[by_sharpness], return_index=True)[1]]
        pairs = Relatives(pictures, links).nearest(heads, sharpness, count=_PARENTS)
        pairs = pairs.join(links, on=["child", "parent"], how="anti", maintain_order="left")
        families.note(verification.verify(pictures, pairs, close=True))
    links = families.inner_links().filter(verification.related(_COPY))
    softer = sharpness[links["child"].to_numpy()] / sharpness[links["parent"].to_numpy()]
    links = links.with_columns(
        cost=verification.unexplained(), rank=pl.col("residual") * softer**_GAMMA
    )
    links = links.sort("cost", "child", "parent")
    forest = Forest(len(pictures), apart)
    _compete(links, forest)
    return forest


def _compete(links: pl.DataFrame, forest: Forest) -> pl.Series:
    """Join along `links`, which come cheapest first, and say which of them did."""
    rows = links.select("child", "parent", "cost", "rank", "noise", "residual").rows()
    offers: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for child, parent, _, rank, _, _ in rows:
        offers[child].append((rank, parent))
    tightest: dict[int, float] = {}

    def is_clear_choice(child: int, home: int, cost: float, rank: float, margin: float) -> bool:
        for rival_rank, rival in offers[child]:
            group = forest.root(rival)
            if group == home or rival_rank > rank * (1 + margin):
                continue
            if rival_rank < rank or cost > _ALIKE * tightest.get(group, math.inf):
                return False
        return True

    joined = []
    for child, parent, cost, rank, noise, residual in rows:
        own, home = forest.root(child), forest.root(parent)
        if own == home or cost <= verification.EXACT:
            fits = True
        elif own not in tightest:
            margin = _MARGIN * max(1 - noise / residual, 0.1)
            fits = is_clear_choice(child, home, cost, rank, margin)
        else:
            fits = cost <= _ALIKE * max(tightest[own], tightest.get(home, 0))
        joined.append(fits and forest.join(child, parent))
        if joined[-1]:
            best = min(tightest.pop(own, cost), tightest.pop(home, cost))
            tightest[forest.root(child)] = best
    return pl.Series(joined, dtype=pl.Boolean)
