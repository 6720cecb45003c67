"""Sources within families: tell copies of one photograph from the next frame of a burst.

No fixed limit does that, since a blurred copy differs from its original more than the next frame
does. So parents compete: an image goes with the one that explains it clearly best, and stays
alone when two explain it equally well. Where the original is missing, there is no such parent, so
in a burst only images between which nothing moved are joined.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from datakit.lineage.affine import IDENTITY, composed, inverted, pose_column, poses_of
from datakit.lineage.arrays import Doubles, Integers
from datakit.lineage.groups import UnionFind
from datakit.lineage.images import bursts, verification
from datakit.lineage.images.families import Families
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.kernels.descriptors import aligned_distances
from datakit.runtime.parallel import map_slices
from datakit.runtime.progress_bars import progress

# How many likely parents an image has been compared with, after each round.
_PARENTS = (2, 7)
# How much more a rival must leave unexplained, as a share of what is not noise.
_MARGIN, _MIN_SIGNAL = 0.5, 0.1
# An image with less than this share of its parent's sharpness is plainly the edited one.
_SOFTER = 0.7
# A smaller detail of a photograph is of its family, but too little to call a copy.
_MIN_OVERLAP = 0.15
# With this many cells of detail, a copy agrees better than the next frame does, on its own merits.
_AMPLE_DETAIL, _COPY = 600, 0.02
# How many times worse than a group's best link another may be, and still be of its kind.
_ALIKE = 2.5

# A larger family, such as the frames of a long video, is compared in stretches of this many.
_STRETCH = 256


class _Offer(NamedTuple):
    """A parent for a child. A rival must leave more than `lead` for this one to be clearly best."""

    child: int
    parent: int
    unfitness: float
    lead: float
    cost: float
    doubt: float
    is_softer: bool
    is_plain_copy: bool
    has_moved: bool


def find_sources(families: Families, apart: Iterable[tuple[int, int]] = ()) -> UnionFind:
    """Divide families into sources. Links that this verifies are added to `families`."""
    with progress("Telling copies from near-identical frames"):
        _compare_relatives(families)
    return _divided(families.inner_links(), families.forest.roots(), families.sharpness, apart)


def _divided(
    links: pl.DataFrame, families: Integers, sharpness: Doubles, apart: Iterable[tuple[int, int]]
) -> UnionFind:
    overlap = pl.min_horizontal("child_overlap", "parent_overlap")
    links = links.filter(verification.related(), overlap >= _MIN_OVERLAP)
    links = links.with_columns(in_burst=pl.Series(bursts.in_bursts(links, families)))
    forest = UnionFind(len(families), apart)
    contest = _Contest(_offers(links, sharpness), forest)
    contest.join_exact()
    bursts.join_still(links.filter("in_burst"), forest)
    contest.hold()
    return forest


def _compare_relatives(families: Families) -> None:
    """Verify each image against its likeliest parents, trying only one of any exact equals."""
    pictures, sharpness = families.pictures, families.sharpness
    relatives, exact = Relatives(pictures, families.inner_links()), UnionFind(len(pictures))
    by_sharpness = np.argsort(-sharpness, kind="stable")
    tried, new = families.links.select("child", "parent"), families.inner_links()
    for count in _PARENTS:
        new = new.filter(verification.unexplained() <= verification.EXACT)
        for child, parent in new.select("child", "parent").rows():
            exact.join(child, parent)
        heads = by_sharpness[np.unique(exact.roots()[by_sharpness], return_index=True)[1]]
        pairs = relatives.nearest(heads, sharpness, count=count)
        pairs = pairs.join(tried, on=["child", "parent"], how="anti", maintain_order="left")
        tried = pl.concat([tried, pairs.select("child", "parent")])
        new = families.note(verification.verify(pictures, pairs, close=True))


def _offers(links: pl.DataFrame, sharpness: Doubles) -> list[_Offer]:
    """The links as offers, cheapest first."""
    ours, theirs = (sharpness[links[end].to_numpy()] for end in ("child", "parent"))
    doubt, in_burst = verification.doubt(), pl.col("in_burst")
    signal = (1 - pl.col("noise") / pl.col("residual")).fill_nan(1).clip(_MIN_SIGNAL)
    offers = links.select(
        "child",
        "parent",
        unfitness=verification.unfitness(),
        lead=verification.unfitness() * (1 + _MARGIN * signal),
        cost=verification.unexplained(),
        doubt=doubt,
        is_softer=pl.Series(ours < _SOFTER * theirs),
        is_plain_copy=(pl.col("textured") >= _AMPLE_DETAIL) & (doubt <= _COPY) & ~in_burst,
        has_moved=in_burst & (pl.col("motion") > bursts.STILL),
    )
    return list(map(_Offer._make, offers.sort("cost", "child", "parent").rows()))


class _Contest:
    def __init__(self, offers: list[_Offer], forest: UnionFind) -> None:
        self._offers, self._forest = offers, forest
        self._parents: dict[int, list[_Offer]] = defaultdict(list)
        for offer in offers:
            self._parents[offer.child].append(offer)
        self._followers: dict[int, list[int]] = {}
        for child, own in self._parents.items():
            own.sort(key=lambda offer: offer.unfitness)
            self._followers.setdefault(own[0].parent, []).append(child)
        # Of each group, the cost and the doubt of its best links.
        self._tightest: dict[int, tuple[float, float]] = {}

    def join_exact(self) -> None:
        for offer in self._offers:
            if offer.cost <= verification.EXACT:
                self._join(offer)

    def hold(self) -> None:
        """Decide the contest: images with no copies first, then the rest."""
        forest = self._forest
        waiting = [child for child in self._parents if forest.size(child) == 1]
        leaves = [child for child in waiting if child not in self._followers]
        placed = {child for child in leaves if self._place(child)}
        for child in waiting:
            if child not in placed:
                self._place(child)
        for offer in self._offers:
            if offer.is_plain_copy and self._is_of_their_kind(offer):
                self._join(offer)
        for child in waiting:
            if forest.size(child) == 1:
                self._place(child)

    def _place(self, child: int) -> bool:
        """Join the clearly best parent's group, unless the child looks like an original itself."""
        root = self._forest.root
        own = root(child)
        offers = [offer for offer in self._parents[child] if root(offer.parent) != own]
        if not offers or offers[0].has_moved:
            return False
        best, home = offers[0], root(offers[0].parent)
        if any(rival.unfitness <= best.lead and root(rival.parent) != home for rival in offers):
            return False
        is_followed = any(root(other) != home for other in self._followers.get(child, ()))
        is_original = is_followed or self._forest.size(child) > 1
        return (best.is_softer or not is_original) and self._join(best)

    def _is_of_their_kind(self, offer: _Offer) -> bool:
        unknown, root = (math.inf, math.inf), self._forest.root
        ours, theirs = (self._tightest.get(root(end), unknown) for end in offer[:2])
        cost, doubt = map(max, ours, theirs)
        return offer.cost <= _ALIKE * cost and offer.doubt <= _ALIKE * doubt

    def _join(self, offer: _Offer) -> bool:
        roots = [self._forest.root(end) for end in offer[:2]]
        if not self._forest.join(*roots):
            return False
        own = (offer.cost, offer.doubt)
        cost, doubt = map(min, own, *(self._tightest.pop(root, own) for root in roots))
        self._tightest[self._forest.root(offer.child)] = (cost, doubt)
        return True


class Relatives:
    """A spanning tree of each family, along which poses compose."""

    def __init__(self, pictures: Pictures, links: pl.DataFrame) -> None:
        self._pictures = pictures
        ends = links.select("child", "parent").to_numpy()
        self._order, above, steps = _depth_first(len(pictures), ends)
        poses = poses_of(links)
        # From each picture's parent in the tree to the picture; then, by doubling, from its root.
        from_root = np.concatenate([poses, inverted(poses), IDENTITY[None]])[steps]
        while (above[above] != above).any():
            from_root, above = composed(from_root, from_root[above]), above[above]
        self._from_root, self.roots = from_root, above

    def poses(self, first: Integers, second: Integers) -> Doubles:
        """Give the pose from each of `first` to its relative in `second`."""
        return composed(self._from_root[second], inverted(self._from_root[first]))

    def nearest(self, rows: Integers, sharpness: Doubles, *, count: int) -> pl.DataFrame:
        """Choose, for each of `rows`, the `count` relatives most likely to be its parent."""
        rows = self._order[np.isin(self._order, rows)]
        families = np.split(rows, np.flatnonzero(np.diff(self.roots[rows])) + 1)
        stretches = [
            family[start : start + _STRETCH]
            for family in families
            for start in range(0, len(family) - 1, _STRETCH * 3 // 4)
        ]

        def choose(part: slice) -> list[Integers]:
            return [self._likely_parents(each, sharpness, count) for each in stretches[part]]

        chosen = [each for part in map_slices(choose, len(stretches), size=64) for each in part]
        children, parents = np.concatenate([np.empty((2, 0), np.int64), *chosen], axis=1)
        poses = pose_column(self.poses(children, parents))
        return pl.DataFrame({"child": children, "parent": parents, "pose": poses})

    def _likely_parents(self, rows: Integers, sharpness: Doubles, count: int) -> Integers:
        views = self.poses(rows[:1], rows)
        apart = aligned_distances(self._pictures.pixels, self._pictures.layout, rows, views)
        # Two blurred images resemble each other, yet the parent of either is a sharp one.
        distances = apart * (sharpness[rows, None] / sharpness[rows]) ** 4
        np.fill_diagonal(distances, np.inf)
        best = distances.argsort(axis=1, kind="stable")[:, : min(count, len(rows) - 1)]
        return np.stack([rows.repeat(best.shape[1]), rows[best.ravel()]])


def _depth_first(count: int, ends: Integers) -> tuple[Integers, Integers, Integers]:
    """Walk the links depth first, and give the order, each node's parent and its link."""
    adjacent = defaultdict(list)
    for link, (first, second) in enumerate(ends.tolist()):
        adjacent[first].append((second, link))
        adjacent[second].append((first, link + len(ends)))
    order, above, steps = [], list(range(count)), [-1] * count
    seen = set()
    for root in sorted(adjacent, key=lambda node: (-len(adjacent[node]), node)):
        stack = [] if root in seen else [root]
        seen.add(root)
        while stack:
            order.append(node := stack.pop())
            for other, link in adjacent[node]:
                if other not in seen:
                    seen.add(other)
                    above[other], steps[other] = node, link
                    stack.append(other)
    return np.array(order, np.int64), np.array(above, np.int64), np.array(steps, np.int64)
