"""Grow families of copies and near-identical frames, without letting one bad link chain them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from datakit.lineage.affine import chained
from datakit.lineage.arrays import Doubles, Flags, Integers
from datakit.lineage.groups import UnionFind
from datakit.lineage.images import overlaps, verification
from datakit.lineage.images.candidates import AS_IT_IS, VIEWS, alike_views, with_poses
from datakit.lineage.images.closeups import Closeups
from datakit.lineage.images.pictures import KEYPOINT_SIDE, MIN_SIDE, Pictures
from datakit.lineage.images.verifier import Verifier
from datakit.lineage.kernels.search import within_budget
from datakit.runtime.progress_bars import progress

_FEW = 2
# Pairs that hold their poses at one time.
_PAIRS_AT_ONCE = 1 << 18
# The most doubt in a link that may join two families with the help of another.
_LIKELY = 0.06
# A stray with more doubt is attached last, or finding its true family would chain the two.
_PROMPT = 0.04


class Families:
    """Grows families over `pictures`. `links` holds every related pair that was verified.

    A certain link joins two families at once. Any other only attaches a stray image or two: to
    join families it needs a second link between other images, so one bad link chains nothing.
    """

    def __init__(self, pictures: Pictures, closeups: Closeups | None = None) -> None:
        self.pictures = pictures
        self._verifier = Verifier(pictures, closeups)
        self.sharpness = self._verifier.sharpness
        self.forest = UnionFind(len(pictures))
        self.links = verification.verify(pictures, verification.NO_PAIRS)
        self._waiting: list[tuple[int, int]] = []
        self._doubtful: list[tuple[int, int]] = []
        self._illegible = [self.links]

    def grow(self) -> None:
        """Try each kind of candidate, the cheapest first. Dearer kinds see one image a family."""
        sides = self.pictures.shortest_sides
        rows = np.flatnonzero(sides >= MIN_SIDE)
        if len(rows) < 2:
            return
        with progress("Aligning look-alikes", total=3) as advance:
            alike = partial(alike_views, self.pictures, count=8)
            self._try(alike(rows, rows, views=AS_IT_IS), (1, 2, 4), AS_IT_IS)
            for links in self._verifier.reprints(self.forest.roots()):
                self._accept(links)
            advance(1)
            heads, roots = self._heads(rows), self.forest.roots()
            asking = np.union1d(heads, np.flatnonzero(sides >= KEYPOINT_SIDE))
            self._try(alike(asking, rows, views=VIEWS, groups=roots), (2, 4, 8), VIEWS)
            advance(1)
            self._try_keypoints(self._heads(np.flatnonzero(sides >= KEYPOINT_SIDE)))
            advance(1)
            self._corroborate()
        self._attach_strays(self._doubtful)
        roots = self.forest.roots()
        near_misses = self._verifier.colours.near_misses(roots, np.bincount(roots)[roots] <= _FEW)
        self._attach_strays(near_misses.select("child", "parent").rows())
        self.links = pl.concat([self.links, near_misses])
        self._attach_thumbnails()

    def _attach_strays(self, pairs: Iterable[tuple[int, int]]) -> None:
        for child, parent in pairs:
            if self._has_stray(child, parent):
                self.forest.join(child, parent)

    def _attach_thumbnails(self) -> None:
        """Give each thumbnail that may fit any of a crowd to its best match, and to no other."""
        areas, attached = self.pictures.bare.areas, set()
        links = pl.concat(self._illegible).sort("mismatch", "child", "parent")
        for ends in links.select("child", "parent").rows():
            thumbnail, original = sorted(ends, key=areas.__getitem__)
            if self.forest.root(thumbnail) not in attached:
                self.forest.join(thumbnail, original)
                attached.add(self.forest.root(thumbnail))

    def _try_keypoints(self, heads: Integers) -> None:
        if len(heads) < 2:
            return
        from datakit.lineage.images.keypoints import Keypoints

        pictures, verifier = self.pictures, self._verifier
        rows = np.union1d(heads, overlaps.tiles_among(pictures, self.links))
        keypoints = Keypoints(pictures, rows)
        candidates = keypoints.matches(rows, rows, self.forest.roots())
        self._try(candidates, (2, 4))
        self._join_tiles(verifier.seams(candidates.filter(~self._is_inner(candidates))))
        self._join_tiles(verifier.more_seams(self.links, self.forest.roots()))
        rest = candidates.filter(~self._is_inner(candidates))
        self._accept(verifier.in_perspective(rest, keypoints))

    def _join_tiles(self, seams: pl.DataFrame) -> None:
        self.links = pl.concat([self.links, seams])
        for child, parent in seams.select("child", "parent").rows():
            self.forest.join(child, parent)

    def inner_links(self) -> pl.DataFrame:
        """The links whose two ends are in one family."""
        return self.links.filter(self._is_inner(self.links))

    def _is_inner(self, pairs: pl.DataFrame) -> pl.Series:
        roots = pl.Series(self.forest.roots())
        return roots.gather(pairs["child"]) == roots.gather(pairs["parent"])

    def _heads(self, rows: Integers) -> Integers:
        """Choose the member with the most links from each family among `rows`."""
        ends = self.links.select("child", "parent").to_numpy().ravel()
        degree = np.bincount(ends, minlength=len(self.pictures))
        ranked = rows[np.lexsort((-self.sharpness[rows], -degree[rows]))]
        return np.sort(ranked[np.unique(self.forest.roots()[ranked], return_index=True)[1]])

    def _try(
        self, candidates: pl.DataFrame, rounds: tuple[int, ...], views: Doubles | None = None
    ) -> None:
        """Verify candidates in rounds, each with a budget for a family, and skip joined pairs.

        Candidates have a `pose`, or else the number of one of the `views`.
        """
        candidates = candidates.sort("distance", maintain_order=True).drop("distance")
        for budget in rounds:
            roots = self.forest.roots()
            first, second = (roots[candidates[end].to_numpy()] for end in ("child", "parent"))
            chosen = _likeliest(first, second, budget)
            pairs = candidates.filter(pl.Series(chosen))
            candidates = candidates.filter(pl.Series(~chosen & (first != second)))
            # By both ends, so that a pair and its reverse are in one part.
            parts = len(pairs) // _PAIRS_AT_ONCE + 1
            part = (pl.col("child") + pl.col("parent")) % parts
            some = (pairs.filter(part == n) for n in range(parts))
            posed = (each if views is None else with_poses(each, views) for each in some)
            self._accept(pl.concat(map(self._verifier.related, posed)))

    def note(self, verified: pl.DataFrame) -> pl.DataFrame:
        """Add the related pairs to `links`, and return them, best first."""
        links = verified.filter(verification.related()).sort(
            verification.doubt(), "child", "parent"
        )
        self.links = pl.concat([self.links, links])
        return links

    def _accept(self, verified: pl.DataFrame) -> None:
        links, forest = self.note(verified), self.forest
        is_illegible = self._verifier.second_look.are_illegible(links)
        self._illegible.append(links.filter(is_illegible))
        links = links.filter(~is_illegible)
        grades = {"certain": verification.certain(), "doubt": verification.doubt()}
        for child, parent, certain, doubt in links.select("child", "parent", **grades).rows():
            if certain or (doubt <= _PROMPT and self._has_stray(child, parent)):
                forest.join(child, parent)
                continue
            self._doubtful.append((child, parent))
            if doubt <= _LIKELY:
                self._waiting.append((child, parent))
        self._join_corroborated()

    def _has_stray(self, child: int, parent: int) -> bool:
        return min(self.forest.size(child), self.forest.size(parent)) <= _FEW

    def _join_corroborated(self) -> None:
        forest = self.forest
        support: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for link in self._waiting:
            first, second = sorted(link, key=forest.root)
            support[forest.root(first), forest.root(second)].append((first, second))
        for links in support.values():
            firsts, seconds = zip(*links, strict=True)
            if len(set(firsts)) > 1 and len(set(seconds)) > 1:
                forest.join(*links[0])
        self._waiting = [(a, b) for a, b in self._waiting if forest.root(a) != forest.root(b)]

    def _corroborate(self) -> None:
        """Seek a second link for each lone one, between the neighbours of its two ends."""
        if not self._waiting:
            return
        lone = self.links.filter(~self._is_inner(self.links))
        steps = self.inner_links()
        steps = pl.concat([verification.swapped(steps, False), verification.swapped(steps)])
        steps = steps.unique(["child", "parent"], keep="first", maintain_order=True)
        steps = steps.filter(pl.int_range(pl.len()).over("child") < 2)
        for _ in range(2):
            lone = verification.swapped(chained(lone, steps))
        self._try(lone.with_columns(distance=0), (4,))


def _likeliest(first: Integers, second: Integers, budget: int) -> Flags:
    """Choose a round's candidates: two for each pair of families, and `budget` for a family."""
    pairs = pl.Series(np.minimum(first, second) << 32 | np.maximum(first, second))
    eligible = pairs.is_first_distinct().to_numpy(writable=True)
    if budget > 1:
        later = np.flatnonzero(~eligible)
        eligible[later] = pairs[later].is_first_distinct().to_numpy()
    return within_budget(first, second, eligible & (first != second), budget)
