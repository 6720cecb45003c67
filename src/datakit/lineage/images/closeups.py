"""A second look at pairs of plain pictures, such as documents, screens, scans and products.

A template or an outline is most of such a picture's detail, so two different ones align well. What
tells them apart is small or faint, and shows only in a close-up, patch by patch.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Self

import numpy as np
import polars as pl
from PIL import Image

from datakit.lineage.affine import poses_of
from datakit.lineage.arrays import Bytes, Doubles, Flags, Integers, keys_of, linking_cache, mapped
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import AS_IT_IS, look_alikes
from datakit.lineage.images.pictures import MIN_SIDE, SMALL_AREA, Pictures, grown
from datakit.lineage.kernels.grids import HIDDEN
from datakit.lineage.kernels.patches import patch_agreement
from datakit.manifest import Manifest
from datakit.media.extracts import content_keys
from datakit.media.loading import map_pictures
from datakit.runtime.parallel import map_slices, slices

CLOSE_SIDE = 384
# A picture is plain if this share of it is flat.
_FLAT = 0.35
# A picture is in a crowd if, of its nearest look-alikes, this many align within this mismatch.
_NEAREST, _CROWD, _ALIKE = 10, 5, 0.3
# A pair with less than this share of their usual mismatch is beyond doubt, if masking left
# this share of both, or if as a whole it has no wider gap than a resize or a JPEG leaves.
_OUTSTANDING, _SHOWN, _RINGING = 0.1, 0.8, 0.4
# How many of those witnesses are compared closely.
_HEARD = 7
# A patch contradicts a pair if its correlation falls this far short of 1. Beside a template's bold
# line, other text shows less, so a slight gap counts too if it is many times the pair's usual one.
CONTRARY, SLIGHT, _UNUSUAL = 0.1, 0.03, 10
# A single contrary patch, or a single witness, is chance.
_FEW = 2
# Two pictures are different if one lacks this share of the other's own content.
_LACKING = 0.3
# Places are counted on a grid of this side over each image.
_GRID = 12
# A thumbnail has less than this share of the pixels that are stored of its partner.
_THUMBNAIL = 0.75
_BLACK = 16
_PAIRS_AT_ONCE = 4096

_Reader = Callable[[Integers], Iterable[tuple[int, Bytes]]]
_LOOK = pl.Schema(
    {"compared": pl.Int64, "contrary": pl.Int64, "worst": pl.Float64, "patches": pl.Binary}
)


@dataclass(frozen=True)
class Closeups:
    """Whole images, read only when they are needed. `keys` digests each.

    `read` gives rows with their images in grey, and `colours` in YCbCr.
    """

    keys: Callable[[], Integers]
    read: _Reader
    colours: _Reader | None = None

    @classmethod
    def of_manifest(cls, images: Manifest, places: Integers) -> Self:
        """Read the picture in each row from the row of `images` at its place."""

        def read(mode: str, rows: Integers) -> Iterable[tuple[int, Bytes]]:
            rows = rows[places[rows].argsort()]
            batches = map_pictures(
                images.taken(places[rows]),
                partial(_converted, mode),
                description="Looking closer",
                max_side=CLOSE_SIDE,
            )
            return zip(rows.tolist(), chain.from_iterable(batches), strict=True)

        return cls(
            lambda: content_keys(images.samples).to_numpy().view(np.int64)[places],
            partial(read, "L"),
            partial(read, "YCbCr"),
        )

    @classmethod
    def of_pictures(cls, pictures: Pictures) -> Self:
        """Make do with the stored pictures, where the images cannot be read again."""
        bare = pictures.bare
        return cls(lambda: bare.keys, lambda rows: ((row, bare[row]) for row in rows.tolist()))

    def taken(self, rows: Integers) -> "Closeups":
        """Those of some `rows`, in rising order."""

        def reader(read: _Reader) -> _Reader:
            return lambda some: ((int(rows.searchsorted(n)), each) for n, each in read(rows[some]))

        colours = self.colours and reader(self.colours)
        return Closeups(lambda: self.keys()[rows], reader(self.read), colours)

    def followed_by(self, more: "Closeups", count: int) -> "Closeups":
        """These, which are `count` in number, and then `more`."""

        def read(first: _Reader, second: _Reader, rows: Integers) -> Iterator[tuple[int, Bytes]]:
            for start, reader, some in ((0, first, rows < count), (count, second, rows >= count)):
                if some.any():
                    yield from ((start + row, image) for row, image in reader(rows[some] - start))

        return Closeups(
            lambda: np.concatenate([self.keys(), more.keys()]),
            partial(read, self.read, more.read),
            self.colours and more.colours and partial(read, self.colours, more.colours),
        )


def _converted(mode: str, images: list[Image.Image | Bytes]) -> list[Bytes]:
    opened = (Image.fromarray(each) if isinstance(each, np.ndarray) else each for each in images)
    return [np.asarray(image.convert(mode)) for image in opened]


def is_plain(picture: Bytes, slope: int = 2) -> bool:
    """Whether much of the picture is flat, which is no steeper than `slope`."""
    levels = picture.astype(np.int16)
    slopes = np.abs(levels[2:, 2:] - levels[:-2, :-2]) + np.abs(levels[2:, :-2] - levels[:-2, 2:])
    return bool(np.count_nonzero(slopes <= slope) >= _FLAT * slopes.size)


class SecondLook:
    """Refuses the links that rest on what many plain pictures share.

    A picture's look-alikes are its witnesses: where they agree with it is template, and where
    most of them differ is its own content. A copy has that content too.
    """

    def __init__(self, pictures: Pictures, closeups: Closeups) -> None:
        self._pictures, self._closeups = pictures, closeups
        self._read: dict[int, Bytes] = {}
        self._witnesses = verification.NO_PAIRS.with_columns(mismatch=pl.lit(0.0))
        self._asked = np.zeros(len(pictures), np.bool_)
        # For each picture, the places at which each witness differs from it.
        self._differences: dict[int, dict[int, frozenset[int]]] = {}

    @cached_property
    def _look_alikes(self) -> pl.DataFrame:
        """Each plain picture that has more to show, as the child, with those most like it."""
        bare = self._pictures.bare
        large = np.flatnonzero((bare.areas > SMALL_AREA) & (bare.shortest_sides >= MIN_SIDE))
        plain = large[np.array([is_plain(bare[row]) for row in large.tolist()], np.bool_)]
        if len(plain) <= _CROWD:
            return verification.NO_PAIRS
        return verification.swapped(look_alikes(bare, plain, plain, views=AS_IT_IS, count=_NEAREST))

    def screened(self, links: pl.DataFrame) -> pl.DataFrame:
        """The verified links that need no second look, or that pass it."""
        if links.is_empty():
            return links
        ends = links.select("child", "parent").to_numpy()
        are_due = self._in_crowds(ends)
        are_clear = are_due & self._stand_out(links)
        are_clear[are_clear] = [all(map(self._is_shown, pair)) for pair in ends[are_clear].tolist()]
        due = np.flatnonzero(are_due & ~are_clear)
        if not len(due):
            return links
        between = links[due].rename({"child": "first", "parent": "second"})
        pairs = links[due].with_columns(self._pictures.between_images(between))
        looks = self.look(pairs)
        doubted = np.flatnonzero(looks["contrary"].to_numpy() >= _FEW)
        doubted = doubted[~self.are_resaved(pairs[doubted], looks[doubted])]
        self._hear_witnesses(np.unique(ends[due[doubted]]))
        poses, passes = poses_of(pairs), np.ones(len(links), np.bool_)
        for at in doubted.tolist():
            (child, parent), pose = ends[due[at]].tolist(), poses[at]
            ours = _patches(looks["patches"][at])
            theirs = ours.copy()
            theirs[:, :2] = (pose[:, :2] * ours[:, None, :2]).sum(axis=2) + pose[:, 2]
            sides = ((child, parent, ours), (parent, child, theirs))
            lacking = [self._lacking(*side) for side in sides if side[0] in self._differences]
            # A caption is its picture's own content, but then the original lacks none of its own.
            passes[due[at]] = min(lacking) == 0 or max(lacking) < _LACKING
        return links.filter(pl.Series(passes))

    def are_illegible(self, links: pl.DataFrame) -> pl.Series:
        """Whether each link is in a crowd, and to a thumbnail, which may fit any of the crowd."""
        ends = links.select("child", "parent").to_numpy()
        areas = self._pictures.bare.areas[ends]
        found = areas.min(axis=1) < _THUMBNAIL * areas.max(axis=1)
        if found.any():
            found[found] = self._in_crowds(ends[found])
        return pl.Series(found)

    def _in_crowds(self, ends: Integers) -> Flags:
        """Whether each pair is of plain pictures, one of which aligns with many others."""
        asking = self._look_alikes["child"].to_numpy()
        are_plain = np.isin(ends, asking).all(axis=1)
        rows = np.unique(ends[are_plain])
        if len(new := rows[~self._asked[rows]]):
            self._asked[new] = True
            pairs = self._look_alikes.filter(pl.Series(np.isin(asking, new)))
            alike = self._aligned(pairs).filter(pl.col("mismatch") <= _ALIKE)
            alike = alike.filter(pl.len().over("child") >= _CROWD)
            self._witnesses = pl.concat([self._witnesses, alike])
        return np.asarray(are_plain & np.isin(ends, self._witnesses["child"]).any(axis=1))

    def _aligned(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Align whole images. The mismatch is that of the masked pictures, where it is lower.

        A dark panel may be taken for paint with the text on it, and only the template is left.
        """
        pictures, columns = self._pictures, self._witnesses.columns
        # In place first. A coarse fit would stretch one block of text onto another.
        lying = verification.verify(pictures.bare, pairs, close=True)
        lying = lying.filter(pl.col("mismatch") <= _ALIKE)
        pairs = pairs.join(lying, ["child", "parent"], "anti", maintain_order="left")
        ends = pairs.select("child", "parent").to_numpy()
        are_masked = (pictures.layout[ends, 0] != pictures.bare.layout[ends, 0]).any(axis=1)
        masked = verification.verify(pictures, pictures.framed(pairs.filter(are_masked)))
        between = masked.rename({"child": "first", "parent": "second"})
        masked = masked.with_columns(pictures.between_images(between))
        every = pl.concat([lying, verification.verify(pictures.bare, pairs), masked])
        best = every.select(columns).group_by("child", "parent", maintain_order=True)
        return best.agg(pl.col("pose").first(), pl.col("mismatch").min())

    def _stand_out(self, links: pl.DataFrame) -> Flags:
        """Whether each pair agrees so much better than the crowd that a JPEG explains the rest."""
        usual = np.full(len(self._pictures), np.inf)
        rows, medians = self._witnesses.group_by("child").agg(pl.col("mismatch").median())
        usual[rows.to_numpy()] = medians.to_numpy()
        ends = links.select("child", "parent").to_numpy()
        return np.asarray(links["mismatch"].to_numpy() < _OUTSTANDING * usual[ends].min(axis=1))

    def are_resaved(self, pairs: pl.DataFrame, looks: pl.DataFrame) -> Flags:
        """Whether each pair of whole images stands out from a crowd, and looks nearly the same."""
        ends = pairs.select("child", "parent").to_numpy()
        are_due = self._in_crowds(ends) & (looks["worst"] <= _RINGING).to_numpy()
        whole = verification.verify(self._pictures.bare, pairs.filter(are_due), close=True)
        agreeing = set(whole.filter(self._stand_out(whole)).select("child", "parent").rows())
        agree = np.array([tuple(pair) in agreeing for pair in ends.tolist()], np.bool_)
        return np.asarray(are_due & agree)

    def _is_shown(self, row: int) -> bool:
        shown = np.count_nonzero(self._pictures[row] != HIDDEN)
        return bool(shown >= _SHOWN * self._pictures.bare[row].size)

    def _hear_witnesses(self, rows: Integers) -> None:
        rows = np.intersect1d(rows, self._witnesses["child"])
        new = [row for row in rows.tolist() if row not in self._differences]
        self._differences |= {row: {} for row in new}
        pairs = self._witnesses.filter(pl.col("child").is_in(new))
        pairs = pairs.filter(pl.int_range(pl.len()).over("child") < _HEARD)
        looks = self.look(pairs).with_columns(pairs.select("child", "parent"))
        differing = looks.filter(pl.col("contrary") >= _FEW).select("child", "parent", "patches")
        for row, witness, packed in differing.rows():
            self._differences[row][witness] = _contrary_cells(_patches(packed))

    def _lacking(self, picture: int, partner: int, patches: Doubles) -> float:
        """The share of a picture's own content that these patches contradict, where they lie."""
        heard = [cells for row, cells in self._differences[picture].items() if row != partner]
        needed = max(_FEW, len(heard) / 2)
        own = {cell for cell, count in Counter(chain(*heard)).items() if count >= needed}
        # The partner may be a witness too, and have shown more from a pose that fits it less.
        contrary = _contrary_cells(patches).union(self._differences[picture].get(partner, ()))
        return len(own & contrary) / max(len(own & _cells(patches)), 1)

    def look(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Compare pairs whose poses are between whole images.

        Gives how many patches were `compared`, how many are `contrary`, how far the `worst`
        falls short of agreeing, and the packed `patches`.
        """
        ends, poses = pairs.select("child", "parent").to_numpy(), poses_of(pairs)

        def compare(some: Integers, part: slice) -> pl.DataFrame:
            looks = [
                _compared(self._read[child], self._read[parent], pose)
                for (child, parent), pose in zip(ends[some[part]], poses[some[part]], strict=True)
            ]
            return pl.DataFrame(looks, _LOOK, orient="row")

        def compute(positions: Integers) -> Iterator[pl.DataFrame]:
            self._load(np.unique(ends[positions]))
            for part in slices(len(positions), _PAIRS_AT_ONCE):
                some = positions[part]
                yield pl.concat(map_slices(partial(compare, some), len(some), size=16))

        if pairs.is_empty():
            return _LOOK.to_frame()
        keys = keys_of(self._closeups.keys()[ends], poses.reshape(-1, 6))
        return linking_cache("closeups").table(keys, compute)

    def _load(self, rows: Integers) -> None:
        """Read the close-ups that are new into a temporary file."""
        new, start, places = np.setdiff1d(rows, list(self._read)).astype(np.int64), 0, {}
        if not len(new):
            return
        with tempfile.TemporaryFile() as file:
            for row, grey in self._closeups.read(new):
                places[row] = (start, grey.shape)
                start += file.write(_without_cut_outs(grey, self._pictures, row).tobytes())
            pixels = mapped(file)
        for row, (start, (height, width)) in places.items():
            self._read[row] = pixels[start : start + height * width].reshape(height, width)


def _without_cut_outs(grey: Bytes, pictures: Pictures, row: int) -> Bytes:
    """Hide black paint. What else was masked may be the paper between a form's entries."""
    shown, picture, whole = np.maximum(grey, HIDDEN + 1), pictures[row], pictures.bare[row]
    if picture.min() != HIDDEN or np.median(whole) <= 2 * _BLACK:
        return shown
    (across, _, x), (_, down, y) = pictures.windows[row].tolist()
    top, left = round((y - down + 1) / 2 * len(whole)), round((x - across + 1) / 2 * whole.shape[1])
    hidden = np.zeros(whole.shape, np.bool_)
    hidden[top : top + len(picture), left : left + picture.shape[1]] = picture == HIDDEN
    # Only where there is a black square of 3×3, which no stroke of a letter holds.
    paint = grown(~grown(~hidden | (whole > _BLACK), 1), 2)
    enlarged = Image.fromarray(paint).resize(grey.shape[::-1], Image.Resampling.NEAREST)
    return np.where(np.asarray(enlarged), np.uint8(HIDDEN), shown)


def _compared(child: Bytes, parent: Bytes, pose: Doubles) -> tuple[int, int, float, bytes]:
    agreement = patch_agreement(child, parent, pose)
    shown = np.isfinite(agreement)
    places = (2 * np.argwhere(shown) + 1) / agreement.shape - 1
    gaps = 1 - agreement[shown].astype(np.float64)
    usual = np.median(gaps) if len(gaps) else 0
    is_contrary = gaps > np.clip(_UNUSUAL * usual, SLIGHT, CONTRARY)
    patches = np.column_stack([places[:, ::-1], is_contrary]).astype(np.float16)
    return len(patches), int(is_contrary.sum()), float(gaps.max(initial=0)), patches.tobytes()


def _patches(packed: bytes) -> Doubles:
    """Unpack each patch's x and y in the child's frame, and a 1 if it is contrary."""
    return np.frombuffer(packed, np.float16).reshape(-1, 3).astype(np.float64)


def _cells(patches: Doubles) -> frozenset[int]:
    columns, rows = ((patches[:, :2] + 1) / 2 * _GRID).astype(np.int64).clip(0, _GRID - 1).T
    return frozenset((rows * _GRID + columns).tolist())


def _contrary_cells(patches: Doubles) -> frozenset[int]:
    return _cells(patches[patches[:, 2] > 0])
