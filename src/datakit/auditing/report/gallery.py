"""The samples that the report shows: a bounded number, however large the dataset."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl
from PIL import Image

from datakit import media
from datakit.ingest.layouts.dicom import BURNED_IN
from datakit.manifest import Manifest
from datakit.manifest.ids import key_codes, known_ids
from datakit.media.decoding import shrink
from datakit.media.loading import map_images
from datakit.media.video.clip import is_clip

_MIN_PAIRS, _MAX_PAIRS = 6, 24
_MAX_GROUPS = 8
_MAX_MEMBERS = 10
_THUMBNAIL_SIDE = 192
# Too small to read a name that a scanner wrote into the picture.
_ILLEGIBLE_SIDE = 48
_MAX_LOSSLESS_SIDE = 64
_LABEL = pl.coalesce(pl.col("labels").list.sort().list.join(" + "), "label")


@dataclass
class Shown:
    """One sample. `picture` is a data URL, once `Gallery.decode` has run."""

    sample_id: str
    name: str
    label: str | None
    split: str | None
    picture: str | None = None


@dataclass
class Pair:
    first: Shown
    second: Shown
    score: float | None
    transform: str | None
    pose: list[float] | None
    basis: str
    difference: str | None = None


@dataclass(frozen=True)
class Group:
    name: str
    size: int
    splits: dict[str, int]
    labels: list[str]
    members: list[Shown]


@dataclass(frozen=True)
class Outside:
    """Another dataset. `images` gives its samples' pictures by id, up to some side."""

    manifest: Manifest
    images: Callable[[list[str], int], dict[str, Image.Image]]


@dataclass
class Gallery:
    """Chooses samples to show, then decodes them all in one pass."""

    manifest: Manifest
    _shown: dict[str, Shown] = field(default_factory=dict)
    _pairs: list[Pair] = field(default_factory=list)
    _outside: list[tuple[Outside, list[Pair]]] = field(default_factory=list)

    def pairs(self, links: pl.DataFrame, *, outside: Outside | None = None) -> list[Pair]:
        """The closest link of each family, the most doubtful first.

        Each link's `second` is a sample of the dataset `outside`, if one is given.
        """
        family = self.manifest.samples.select("lineage_id", first="sample_id")
        is_exact = pl.col("basis") == "exact"
        links = (
            links.join(family, "first")
            .sort(is_exact, "score", "first", "second", descending=True, nulls_last=True)
            .unique("lineage_id", keep="first", maintain_order=True)
            .sort(is_exact, "score", "first", "second", nulls_last=True)
        )
        links = links.head(np.clip(links.filter(~is_exact).height, _MIN_PAIRS, _MAX_PAIRS))
        firsts = self.samples(links["first"].to_list())
        seconds = (Gallery(outside.manifest) if outside else self).samples(
            links["second"].to_list()
        )
        facts = links.select("score", "transform", "pose", "basis").iter_rows()
        pairs = [Pair(a, b, *link) for a, b, link in zip(firsts, seconds, facts, strict=True)]
        if outside:
            for shown in seconds:
                shown.split = outside.manifest.info.name
            self._outside.append((outside, pairs))
        else:
            self._pairs += pairs
        return pairs

    def groups(self, key: str, *conditions: pl.Expr) -> list[Group]:
        """The largest groups of `key` for which every aggregate condition holds."""
        samples = self.manifest.samples
        rows = samples.with_columns(group=key_codes(samples, key)).filter(
            known_ids(key).is_not_null()
        )
        sizes = rows.group_by("group").agg(
            pl.len(), pl.col("sample_id").min(), wanted=pl.all_horizontal(pl.len() > 1, *conditions)
        )
        largest = sizes.filter("wanted").sort("len", "sample_id", descending=[True, False])
        return [
            self._group(key, rows.filter(pl.col("group") == code))
            for code in largest["group"].head(_MAX_GROUPS)
        ]

    def _group(self, key: str, rows: pl.DataFrame) -> Group:
        rows = rows.sort("sample_id")
        # Every split and label gets a turn before any gets a second.
        turn = pl.int_range(pl.len())
        kinds = ["split"] if rows["label"].n_unique() > _MAX_MEMBERS else ["split", "label"]
        members = rows.sort(turn.over(kinds), turn.over("split"), maintain_order=True)
        return Group(
            name=str(rows[key][0]),
            size=rows.height,
            splits=dict(rows["split"].drop_nulls().value_counts().sort("split").iter_rows()),
            labels=rows.select(_LABEL).to_series().drop_nulls().unique().sort().to_list(),
            members=self._show(members.head(_MAX_MEMBERS).sort("split", "label", "sample_id")),
        )

    def samples(self, ids: Sequence[str]) -> list[Shown]:
        """These samples, in this order."""
        self._show(self.manifest.samples.filter(pl.col("sample_id").is_in(ids)))
        return [self._shown[sample_id] for sample_id in ids]

    def _show(self, rows: pl.DataFrame) -> list[Shown]:
        name = pl.coalesce(pl.format("{}, row {}", "path", "row"), "path", "sample_id")
        chosen = rows.select("sample_id", name.alias("name"), _LABEL, "split")
        return [self._shown.setdefault(row[0], Shown(*row)) for row in chosen.iter_rows()]

    def decode(self) -> None:
        """Give every chosen sample its picture, and every pair its difference."""
        from datakit.lineage.clips.motion import same_moment
        from datakit.lineage.images.slices import closest_cut
        from datakit.lineage.images.verification import aligned_difference

        wanted = pl.col("sample_id").is_in(list(self._shown)) & pl.col("pixel_sha256").is_not_null()
        rows = self.manifest.samples.filter(wanted).sort("path", "row")
        if rows.is_empty():
            return
        shown, doing = self.manifest.with_samples(rows), "Reading the report's pictures"
        decoded = map_images(shown, list, description=doing, max_side=_THUMBNAIL_SIDE, threads=True)
        images = dict(zip(rows["sample_id"], chain.from_iterable(decoded), strict=True))
        captioned = rows.filter(BURNED_IN)["sample_id"] if BURNED_IN in rows else ()
        sides = dict.fromkeys(images, _THUMBNAIL_SIDE) | dict.fromkeys(captioned, _ILLEGIBLE_SIDE)
        for sample_id, image in images.items():
            self._shown[sample_id].picture = _data_url(shrink(image, sides[sample_id]))
        filmed = self.manifest.with_samples(rows.filter(is_clip()))
        clips = dict(zip(filmed.samples["sample_id"], media.read_clips(filmed), strict=True))
        for pair in self._pairs:
            first, second = (images.get(side.sample_id) for side in (pair.first, pair.second))
            if pair.pose and pair.first.sample_id in clips:
                # The middle frames of a clip and its trimmed copy show different moments.
                two = clips[pair.first.sample_id], clips[pair.second.sample_id]
                first, second = same_moment(*two, pair.pose, max_side=_THUMBNAIL_SIDE)
                pair.first = replace(pair.first, picture=_data_url(first))
                pair.second = replace(pair.second, picture=_data_url(second))
            elif pair.basis == "slice" and first and second:
                # A volume's own picture is its middle slice, which is seldom the one that was cut.
                scan = self.manifest.with_samples(rows.filter(sample_id=pair.first.sample_id))
                first = shrink(closest_cut(scan, second), sides[pair.first.sample_id])
                pair.first = replace(pair.first, picture=_data_url(first))
            if first and second:
                pair.difference = _data_url(aligned_difference(first, second, pair.pose))
        for outside, pairs in self._outside:
            _draw_outside(outside, pairs, images, sides)


def _draw_outside(
    outside: Outside, pairs: list[Pair], images: dict[str, Image.Image], sides: dict[str, int]
) -> None:
    """Give each pair its second picture and its difference. The rest describes the first ones."""
    from datakit.lineage.images.verification import aligned_difference

    others = outside.images([pair.second.sample_id for pair in pairs], _THUMBNAIL_SIDE)
    rows = outside.manifest.samples
    captioned = set(rows.filter(BURNED_IN)["sample_id"] if BURNED_IN in rows else ())
    for pair in pairs:
        ours, theirs = pair.first.sample_id, pair.second.sample_id
        if ours in images and theirs in others:
            side = _ILLEGIBLE_SIDE if theirs in captioned else sides[ours]
            pair.second.picture = _data_url(shrink(others[theirs], side))
            difference = aligned_difference(images[ours], others[theirs], pair.pose)
            pair.difference = _data_url(shrink(difference, side))


def _data_url(image: Image.Image) -> str:
    kind = "png" if max(image.size) <= _MAX_LOSSLESS_SIDE else "jpeg"
    file = io.BytesIO()
    # From the bare pixels, so that nothing of the original's metadata comes along.
    Image.fromarray(np.asarray(image)).save(file, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
