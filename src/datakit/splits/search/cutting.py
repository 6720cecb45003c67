"""Drop as few rows as possible, so that no group has rows in two splits."""

from functools import partial

import numpy as np
import polars as pl
from scipy import sparse

from datakit.splits.search import cut_kernels as kernels
from datakit.splits.search.annealing import FREE, Floats, Ints, Landscape, anneal

_BOOST = 0.02
_MOST_BOOSTS = 200


def cut(groups: Ints, homes: Ints, guess: Ints, shares: Floats, *, seed: int) -> Ints:
    """Each row's split, or -1 for a dropped row.

    `groups` has a row for each row and a column for each key. A row with a home is kept there or
    dropped, and a `FREE` one may go anywhere; the search starts from the splits in `guess`. Each
    split should hold at least its share of the kept rows.
    """
    bundles, graph = _graph(groups, homes, shares)
    is_in = (graph.groups >= 0)[bundles]
    guesses = np.repeat(guess, is_in.sum(axis=1))
    votes = _votes(graph.groups[bundles][is_in], guesses, len(graph.member_starts) - 1, len(shares))
    rng = np.random.default_rng(seed)
    # Less than one vote of noise, so that equal groups do not all change sides at once.
    start = _by_vote(graph, votes + rng.random(votes.shape) * (votes > 0))
    landscape = Landscape(
        cost=partial(kernels.total_cost, graph),
        sweep=partial(kernels.sweep, graph),
        floor=0.0,
        barrier=np.inf,
    )
    step_work = 20 + 4 * graph.groups.shape[1] * len(graph.members) / max(len(start), 1)
    splits = anneal(landscape, start, rng, choices=len(start), step_work=step_work)
    places: Ints = kernels.settle(graph, splits, np.argsort(-graph.weights, kind="stable"))
    return places[bundles]


def commonest(groups: Ints, splits: Ints, group_count: int) -> Ints:
    """The split that most of each group's rows have, or `FREE` if none has one."""
    votes = _votes(groups, splits, group_count, int(splits.max(initial=0)) + 1)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), FREE)


def _votes(groups: Ints, splits: Ints, group_count: int, split_count: int) -> Floats:
    cells = (groups * split_count + splits)[splits != FREE]
    counts = np.bincount(cells, minlength=group_count * split_count)
    return counts.reshape(group_count, split_count).astype(float)


def _by_vote(graph: kernels.Graph, votes: Floats) -> Ints:
    """Each group's favourite split, where short splits count for more until they are full."""
    best = splits = votes.argmax(axis=1)
    least = kernels.total_cost(graph, best)
    for _ in range(_MOST_BOOSTS):
        held = kernels.tally(graph, splits)[1][:-1]
        if not (is_short := held < graph.shares * held.sum()).any():
            break
        votes[:, is_short] *= 1 + _BOOST
        splits = votes.argmax(axis=1)
        if (cost := kernels.total_cost(graph, splits)) < least:
            best, least = splits, cost
    return np.asarray(best, dtype=np.int64)


def _bundles(groups: Ints, homes: Ints) -> tuple[Ints, Ints, Ints]:
    """Merge rows with equal groups and homes, and forget groups that then constrain nothing.

    Returns each row's bundle, and each bundle's groups and home.
    """
    bundles = np.arange(len(homes))
    while True:
        # Shifted by one, so that "no group" can be counted too.
        is_shared = [np.bincount(column + 1)[column + 1] > 1 for column in groups.T]
        groups = np.where(np.transpose(is_shared), groups, -1)
        # Without a group or a home, a bundle is a choice of its own.
        alone = np.where((groups < 0).all(axis=1) & (homes == FREE), np.arange(len(homes)), -1)
        rows = pl.DataFrame(np.column_stack([groups, homes, alone]), orient="row")
        merged = rows.select(pl.struct(pl.all()).rank("dense").cast(pl.Int64) - 1).to_numpy()[:, 0]
        if merged.max() + 1 == len(homes):
            return bundles, np.column_stack([groups, alone]), homes
        firsts = np.unique(merged, return_index=True)[1]
        bundles, groups, homes = merged[bundles], groups[firsts], homes[firsts]


def _graph(groups: Ints, homes: Ints, shares: Floats) -> tuple[Ints, kernels.Graph]:
    bundles, groups, homes = _bundles(groups, homes)
    weights = np.bincount(bundles).astype(float)
    owners, keys = np.nonzero(groups >= 0)
    names, numbers = np.unique(groups[owners, keys] * groups.shape[1] + keys, return_inverse=True)
    groups[owners, keys] = numbers
    members = sparse.csr_array((weights[owners], (numbers, owners)), (len(names), len(homes)))
    followers = _followers(members)
    return bundles, kernels.Graph(
        groups=np.ascontiguousarray(groups[:, (groups >= 0).any(axis=0)]),
        homes=np.array(homes),
        weights=weights,
        member_starts=members.indptr.astype(np.int64),
        members=members.indices.astype(np.int64),
        follower_starts=followers.indptr.astype(np.int64),
        followers=followers.indices.astype(np.int64),
        shares=shares,
        # Enough that emptying a split costs more than dropping every row.
        penalty=1.2 / shares.min() if shares.all() else 0.0,
    )


def _followers(members: sparse.csr_array) -> sparse.csr_array:
    sizes = members.sum(axis=1)
    shared = (members @ members.sign().T).tocoo()
    leader, follower = shared.coords
    follows = (leader != follower) & (sizes[follower] <= sizes[leader])
    follows &= 2 * shared.data >= sizes[follower]
    return sparse.csr_array((follows[follows], (leader[follows], follower[follows])), shared.shape)
