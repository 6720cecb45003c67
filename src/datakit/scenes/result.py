"""The scenes that were found, and what they say about a split and about recorded ids."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from datakit.manifest.ids import known_ids
from datakit.manifest.model import Record
from datakit.manifest.schema import TRAIN
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted

# The cache of clips' descriptors. It is named here so that `link` can open it without Numba.
CLIP_CACHE = "clip-scenes"
# Of the sure pairs that a random split would cut, a split that leaks cuts at least this share.
MIN_MIXING = 0.6
# A third as much is enough where mixed scenes hold this share of the held-out samples.
_MIN_SHARE_MIXED = 0.3
_MIN_SHARE_RECORDED = 0.1
_MIN_PAIRS = 4
_EXAMPLES = 6
# How much of a pair a split cuts. `side` is the held-out share of a family.
_CUT = pl.col("side") + pl.col("side_second") - 2 * pl.col("side") * pl.col("side_second")


class SceneRecord(Record):
    """How many scenes `link` found, which is 0 where nothing recurs, and from what evidence."""

    section: ClassVar[str] = "scenes"

    scenes: int
    largest_share: float
    bases: tuple[str, ...]

    @property
    def sentence(self) -> str:
        """The line that `link` prints."""
        if not self.scenes:
            return "No person or place was seen to recur, so scene_id is empty."
        return (
            f"{counted(self.scenes, 'scene')}, inferred from {' and '.join(self.bases)}. "
            f"The largest holds {self.largest_share:.0%} of the samples."
        )


class SharedScene(Settings):
    """A scene on both sides of a split. Its examples are sample ids, in pairs that look alike."""

    scene_id: str
    held_out: int
    others: int
    held_out_examples: tuple[str, ...]
    other_examples: tuple[str, ...]


class SceneCrossing(Settings):
    """Whether a held-out part shares scenes with train. `touched` of its `samples` are in one.

    `mixing` is near 1 for a random split, and near 0 for one that is disjoint by person.
    """

    split: str
    leaks: bool
    samples: int
    touched: int
    mixing: float = 0
    shared: tuple[SharedScene, ...] = ()


class SuspectId(Settings):
    """Two ids that look like one person, or one that looks like several people or sittings.

    `examples` has a row of sample ids for each id, or for each look.
    """

    kind: Literal["one person", "several people"]
    ids: tuple[str, ...]
    samples: int
    examples: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Scenes:
    """The scenes of a manifest, with the evidence that judges a split.

    `rows` has each sample's `sample_id`, `scene_id`, `family` and `recording`, and the group that
    a person `decided` on. `pairs` has the `first` and `second` family of the pairs that most surely
    share a scene. `steps` has those that follow one another, and whether a recording spans each.
    """

    rows: pl.DataFrame
    pairs: pl.DataFrame
    steps: pl.DataFrame
    record: SceneRecord

    @property
    def ids(self) -> pl.Series:
        """Each sample's `scene_id`."""
        return self.rows["scene_id"]

    def with_whole(self, groups: NDArray[np.int64]) -> Self:
        """Move each group of samples into the scene that holds most of it."""
        if not self.record.scenes:
            return self
        commonest = pl.col("scene_id").mode().min().over("group")
        rows = self.rows.with_columns(group=groups).with_columns(commonest).drop("group")
        sizes = rows["scene_id"].value_counts()["count"].to_numpy()
        figures = {"scenes": len(sizes), "largest_share": round(int(sizes.max()) / len(rows), 4)}
        return replace(self, rows=rows, record=self.record.model_copy(update=figures))

    def crossing(
        self, samples: pl.DataFrame, held_out: str, *, min_mixing: float = MIN_MIXING
    ) -> SceneCrossing:
        """Judge whether a held-out part shares scenes with the training data.

        A scene may hold several people, so it is not enough that its id is on both sides. The
        split must also cut the surest pairs nearly as often as a random split would.

        Args:
            samples: Any of the linked samples, with `sample_id` and `split`.
            held_out: The part to judge against train, or against all others if there is no train.
            min_mixing: The `mixing` from which the split leaks.

        Returns:
            The verdict, with the shared scenes, those with most held-out samples first.
        """
        rows = samples.select("sample_id", "split").drop_nulls()
        if held_out != TRAIN and (rows["split"] == TRAIN).any():
            rows = rows.filter(pl.col("split").is_in([TRAIN, held_out]))
        rows = rows.select("sample_id", side=pl.col("split") == held_out)
        rows = rows.join(self.rows, on="sample_id").sort("sample_id")
        total = int(rows["side"].sum())
        if not self.record.scenes or total in (0, rows.height):
            return SceneCrossing(split=held_out, leaks=False, samples=total, touched=0)
        families = rows.group_by("family").agg(pl.col("side").mean(), pl.col("scene_id").first())
        pairs = _among(self.pairs, families).with_columns(cut=_CUT)
        cut, share = pairs["cut"].sum(), families.select(pl.mean("side")).item()
        mixing = cut / max(2 * share * (1 - share) * pairs.height, 1)

        mixed = rows.filter(pl.col("scene_id").is_in(_mixed_scenes(families, pairs).implode()))
        is_partial = mixing >= min_mixing / 3 and mixed["side"].sum() >= _MIN_SHARE_MIXED * total
        if cut < _MIN_PAIRS or not (mixing >= min_mixing or is_partial):
            mixed = mixed.clear()
        elif mixing >= min_mixing:
            mixed = rows.filter(pl.col("side").n_unique().over("scene_id") > 1)
        recording = "decided" if self._follows_breaks(samples, held_out) else "recording"
        recorded = rows.filter(
            (pl.col("side").n_unique() > 1).over(recording),
            (pl.col("family").n_unique() > 1).over(recording),
        )
        if mixed.is_empty() and recorded["side"].sum() < _MIN_SHARE_RECORDED * total:
            recorded = recorded.clear()
        touched = pl.concat([mixed, recorded]).unique("sample_id").sort("sample_id")
        return SceneCrossing(
            split=held_out,
            leaks=not touched.is_empty(),
            samples=total,
            touched=int(touched["side"].sum()),
            mixing=round(mixing, 3),
            shared=_shared_scenes(touched, pairs),
        )

    def suspect_ids(self, samples: pl.DataFrame, key: str = "signer_id") -> tuple[SuspectId, ...]:
        """Test recorded ids against the pixels.

        Args:
            samples: Any of the linked samples, with `sample_id` and `key`.
            key: The column of people's ids.

        Returns:
            The ids that the scenes contradict, those with most samples first.
        """
        if not self.record.scenes:
            return ()
        rows = samples.select("sample_id", known_ids(key).alias("person")).drop_nulls()
        rows = rows.join(self.rows, on="sample_id").sort("sample_id")
        families = rows.unique("family", keep="first", maintain_order=True)
        pairs = _among(self.pairs, families.select("family", "person", "scene_id", "sample_id"))
        found = [*_ids_of_one_person(rows, pairs), *_ids_of_several_people(families, rows, pairs)]
        return tuple(sorted(found, key=lambda each: (-each.samples, each.ids)))

    def _follows_breaks(self, samples: pl.DataFrame, held_out: str) -> bool:
        """Whether the split mostly changes where the pictures do, as between people filmed in turn.

        Some runs join one person to the next by chance, and such a split cuts only those.
        """
        rows = samples.select("sample_id", "split").drop_nulls().join(self.rows, on="sample_id")
        families = rows.group_by("family").agg(side=(pl.col("split") == held_out).mean())
        steps, is_joined = _among(self.steps, families), pl.col("is_joined")
        if not steps.select(_CUT.sum()).item():
            return False
        at_cuts = _CUT.filter(is_joined).sum() / _CUT.sum()
        return bool(steps.select(at_cuts <= (0.75 * is_joined.mean()).clip(0, 0.5)).item())


def _among(pairs: pl.DataFrame, families: pl.DataFrame) -> pl.DataFrame:
    """The pairs, with the columns of both families. The second's end in `_second`."""
    pairs = pairs.join(families, left_on="first", right_on="family")
    pairs = pairs.join(families, left_on="second", right_on="family", suffix="_second")
    return pairs.sort("first", "second")


def _mixed_scenes(families: pl.DataFrame, pairs: pl.DataFrame) -> pl.Series:
    """The scenes whose pairs are cut as if at random, by more than a few strays."""
    inside = pairs.filter(pl.col("scene_id") == pl.col("scene_id_second"))
    counts = inside.group_by("scene_id").agg(pl.col("cut").sum(), pairs=pl.len())
    scenes = families.group_by("scene_id").agg(pl.col("side").mean()).join(counts, on="scene_id")
    side, cut = pl.col("side"), pl.col("cut")
    is_mixed = cut >= 0.75 * 2 * side * (1 - side) * pl.col("pairs")
    return scenes.filter(is_mixed, cut >= _MIN_PAIRS, side.is_between(0.1, 0.8))["scene_id"]


def _shared_scenes(touched: pl.DataFrame, pairs: pl.DataFrame) -> tuple[SharedScene, ...]:
    """Each scene of these samples, with examples from the sure pairs that the split cuts."""
    cut = pairs.filter(pl.col("cut") > 0, pl.col("scene_id") == pl.col("scene_id_second"))
    turns = pl.concat(
        cut.select(family=end, turn=pl.int_range(pl.len())) for end in ("first", "second")
    )
    shown = touched.join(turns.group_by("family").min(), on="family", how="left")
    shown = shown.sort("turn", "recording", "sample_id", nulls_last=True)
    side, is_new = pl.col("side"), pl.struct("family", "side").is_first_distinct()
    scenes = shown.group_by("scene_id").agg(
        held_out=side.sum(),
        others=(~side).sum(),
        held_out_examples=pl.col("sample_id").filter(side & is_new).head(_EXAMPLES),
        other_examples=pl.col("sample_id").filter(~side & is_new).head(_EXAMPLES),
    )
    ordered = scenes.sort("held_out", "scene_id", descending=[True, False])
    return tuple(SharedScene(**row) for row in ordered.iter_rows(named=True))


def _ids_of_one_person(rows: pl.DataFrame, pairs: pl.DataFrame) -> list[SuspectId]:
    """Two ids whose samples pair with each other nearly as readily as with their own."""
    ends = {"person": "person_second", "sample_id": "sample_id_second"}
    both = pl.concat([pairs, pairs.rename(ends | {b: a for a, b in ends.items()})], how="diagonal")
    person, other = pl.col("person"), pl.col("person_second")
    links = both.group_by("person", "person_second").agg("sample_id", "sample_id_second")
    links = links.with_columns(count=pl.col("sample_id").list.len())
    links = links.with_columns(
        own=pl.col("count").filter(person == other).sum().over("person"),
    )
    links = links.join(
        links.select(person_second="person", other_own="own").unique(), on="person_second"
    )
    count = pl.col("count")
    expected = (pl.col("own") + count) * (pl.col("other_own") + count)
    expected /= pl.col("own") + pl.col("other_own") + 2 * count
    sizes = dict(rows["person"].value_counts().iter_rows())
    return [
        SuspectId(
            kind="one person",
            ids=(row["person"], row["person_second"]),
            samples=sizes[row["person"]] + sizes[row["person_second"]],
            examples=tuple(
                tuple(dict.fromkeys(row[end]))[:_EXAMPLES]
                for end in ("sample_id", "sample_id_second")
            ),
        )
        for row in links.filter(
            person < other, count > _MIN_PAIRS, count >= 0.4 * expected
        ).iter_rows(named=True)
    ]


def _ids_of_several_people(
    families: pl.DataFrame, rows: pl.DataFrame, pairs: pl.DataFrame
) -> list[SuspectId]:
    """An id with much of itself in each of several scenes, and no sure pair between them."""
    own = pairs.filter(pl.col("person") == pl.col("person_second"))
    is_inside = pl.col("scene_id") == pl.col("scene_id_second")
    firm = own.filter(is_inside).group_by("person", "scene_id").len().filter(pl.col("len") >= 8)
    looks = families.group_by("person", "scene_id").agg("sample_id", size=pl.len())
    looks = looks.filter(5 * pl.col("size") >= pl.col("size").sum().over("person"))
    looks = looks.join(firm, on=["person", "scene_id"], how="semi")
    bridged = own.group_by("person").agg(share=(~is_inside).mean()).filter(pl.col("share") > 0.02)
    looks = looks.join(bridged, on="person", how="anti").filter(pl.len().over("person") > 1)
    looks = looks.sort("size", "scene_id", descending=[True, False])
    people = looks.group_by("person").agg(pl.col("sample_id").list.head(_EXAMPLES))
    sizes = dict(rows["person"].value_counts().iter_rows())
    return [
        SuspectId(kind="several people", ids=(person,), samples=sizes[person], examples=examples)
        for person, examples in people.iter_rows()
    ]
