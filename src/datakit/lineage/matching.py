"""Match pictures to the known originals that explain them best."""

import numpy as np
import polars as pl

from datakit.lineage import verification
from datakit.lineage.arrays import Doubles, Integers
from datakit.lineage.candidates import AS_IT_IS, SHIFTS, VIEWS, look_alikes
from datakit.lineage.pictures import KEYPOINT_SIDE, SMALLEST_SIDE, Pictures
from datakit.lineage.poses import chained
from datakit.runtime import progress

_SIBLINGS = 12


def match_originals(pictures: Pictures, queries: Integers, originals: Integers) -> pl.DataFrame:
    """Every verified pair of a query (the child) and a related original, best first."""
    sides = pictures.shortest_sides
    queries, originals = (rows[sides[rows] >= SMALLEST_SIDE] for rows in (queries, originals))
    matcher = _Matcher(pictures, queries)
    if len(queries) and len(originals):
        with progress("Tracing to originals"):
            matcher.search(originals)
            for views in (SHIFTS, AS_IT_IS):
                matcher.try_siblings(originals, views)
    return matcher.matches()


class _Matcher:
    def __init__(self, pictures: Pictures, queries: Integers) -> None:
        self._pictures, self._queries = pictures, queries
        self._verified = verification.verify(pictures, verification.NO_PAIRS)

    def matches(self) -> pl.DataFrame:
        matches = self._verified.filter(verification.related())
        matches = matches.sort("child", verification.unfitness(), "parent")
        return matches.unique(["child", "parent"], keep="first", maintain_order=True)

    def search(self, originals: Integers) -> None:
        """The cheapest candidates first, and dearer ones for the queries that are still open."""
        pictures = self._pictures
        near = look_alikes(pictures, self._queries, originals, views=AS_IT_IS, count=8)
        self._try_in_turn(verification.swapped(near), (1, 3, 8))
        if len(rest := self._open()):
            turned = look_alikes(pictures, rest, originals, views=VIEWS, count=12)
            self._try_in_turn(verification.swapped(turned), (3, 12))
        if len(rest := self._open()):
            cropped = look_alikes(pictures, originals, rest, views=VIEWS, count=6)
            self._try_in_turn(cropped.sort("distance", maintain_order=True), (3, 12))
        large = pictures.shortest_sides >= KEYPOINT_SIDE
        rest, originals = (rows[large[rows]] for rows in (self._open(), originals))
        if len(rest) and len(originals):
            from datakit.lineage.keypoints import keypoint_matches

            self._try_in_turn(keypoint_matches(pictures, rest, originals), (4,))

    def try_siblings(self, originals: Integers, views: Doubles) -> None:
        """The original that was found may be a near-identical frame of the true one."""
        best = self.matches().unique("child", keep="first", maintain_order=True)
        best = best.filter(verification.unexplained() > verification.EXACT)
        found = best["parent"].unique().sort().to_numpy(writable=True)
        if not len(found):
            return
        near = look_alikes(self._pictures, found, originals, views=views, count=_SIBLINGS)
        siblings = verification.verify(self._pictures, verification.swapped(near))
        siblings = siblings.filter(pl.col("mismatch") < 4 * verification.RELATED)
        pairs = chained(best, siblings).join(
            self._verified, on=["child", "parent"], how="anti", maintain_order="left"
        )
        self._verified.extend(verification.verify(self._pictures, pairs, close=True))

    def _open(self) -> Integers:
        settled = self._verified.filter(verification.related(verification.CERTAIN))
        return np.setdiff1d(self._queries, settled["child"].to_numpy())

    def _try_in_turn(self, pairs: pl.DataFrame, ranks: tuple[int, ...]) -> None:
        """Verify each open query's candidates, down to each of `ranks` in turn."""
        pairs = pairs.with_columns(rank=pl.int_range(pl.len()).over("child"))
        for start, stop in zip((0, *ranks), ranks, strict=False):
            due = pl.col("rank").is_between(start, stop, closed="left")
            chosen = pairs.filter(due & pl.col("child").is_in(self._open().tolist()))
            self._verified.extend(verification.verify(self._pictures, chosen))
