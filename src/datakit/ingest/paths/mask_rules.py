"""Find masks that no usual word marks, from what they hold and how their paths follow images'.

A few files of each kind are decoded. For one that looks like a mask, each file with a similar path
suggests a rule that leads from masks to images. A rule counts if it pairs nearly all the files that
it applies to, and a sample of those pairs are masks beside pictures of their shape.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from heapq import nsmallest
from os.path import commonprefix
from typing import Self, TypeVar

import numpy as np
import polars as pl

from datakit.ingest.paths.names import (
    COMPANION_WORDS,
    folder_of,
    grouped,
    is_container,
    name_of,
    split_of,
    without_split,
    without_suffix,
    words,
)
from datakit.media.decoding import decoding_many
from datakit.media.describing import IMAGE_CODE
from datakit.media.masks import COLOUR, Mask, decode_mask
from datakit.media.members import UnreadableMedia
from datakit.media.stores import Store
from datakit.runtime.cache import open_cache

Item = TypeVar("Item")

_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
# Words that suggest a mask, and are too short or common to pair files without a look at them.
_HINTS = COMPANION_WORDS | {
    *("ann", "anns", "anno", "lbl", "lab", "msk", "manual", "target", "targets", "semantic"),
    *("instance", "instances", "panoptic", "parts", "outline", "outlines", "roi", "alpha"),
}
_KINDS_PROBED, _PIXELS_PROBED, _PROBES, _RULES_TRIED, _PAIRS_COMPARED = 200, 10e6, 2, 8, 8
_NEARLY_ALL = 0.8
# A picture whose levels are all below this is black to the eye, so they are class numbers.
_DARK = 40
_SKETCH_SIDE = 96
# What rounding does to the shape of a resized mask.
_STRETCH = 1.01


@dataclass(frozen=True)
class Rule:
    """How a mask's path leads to its image's, which has any extension.

    `folders` replaces some folders, above the last `depth`. `heads` and `tails` replace the start
    and the end of the name. In each pair the mask's part comes first.

    >>> rule = Rule.between("gtFine/ulm/1_gtFine_color.png", "left/ulm/1_left.jpg")
    >>> rule.image_of("gtFine/bonn/27_gtFine_color.png"), rule.image_of("left/ulm/1_left.jpg")
    ('left/bonn/27_left', None)
    """

    folders: tuple[tuple[str, ...], tuple[str, ...]]
    depth: int
    heads: tuple[str, str]
    tails: tuple[str, str]

    @classmethod
    def between(cls, mask: str, image: str) -> Self:
        ours, theirs = (tuple(path.split("/")[:-1]) for path in (mask, image))
        above = len(commonprefix([ours, theirs]))  # noqa: RUF071
        ours, theirs = ours[above:], theirs[above:]
        depth = len(commonprefix([ours[::-1], theirs[::-1]]))  # noqa: RUF071
        folders = ours[: len(ours) - depth], theirs[: len(theirs) - depth]
        own, other = (_TOKEN.findall(name_of(without_suffix(path))) for path in (mask, image))
        at, to, size = SequenceMatcher(None, own, other, autojunk=False).find_longest_match()
        heads = "".join(own[:at]), "".join(other[:to])
        tail = "".join(own[at + size :]) + mask.removeprefix(without_suffix(mask))
        return cls(folders, depth, heads, (tail, "".join(other[to + size :])))

    def image_of(self, mask: str) -> str | None:
        """Return the image's path without its extension, or None if the rule does not apply."""
        if not mask.endswith(self.tails[0]):
            return None
        *parts, name = mask.removesuffix(self.tails[0]).split("/")
        end = len(parts) - self.depth
        start = end - len(self.folders[0])
        is_placed = start >= 0 and tuple(parts[start:end]) == self.folders[0]
        if not (is_placed and name.startswith(self.heads[0])):
            return None
        name = self.heads[1] + name.removeprefix(self.heads[0]) + self.tails[1]
        return "/".join([*parts[:start], *self.folders[1], *parts[end:], name])

    @property
    def length(self) -> int:
        """How much of the paths it changes. Of two rules, the shorter is the likelier."""
        return sum(map(len, (*self.folders[0], *self.folders[1], *self.heads, *self.tails)))

    @property
    def changes_identity(self) -> bool:
        """Whether it leads to another number or split, as from a mask whose image is absent."""
        ours, theirs = (
            " ".join([*self.folders[side], self.heads[side], self.tails[side]]) for side in (0, 1)
        )
        own, other = ({word for word in words(text) if word.isdigit()} for text in (ours, theirs))
        splits = {split_of(ours), split_of(theirs)} - {None}
        return not (own <= other or other <= own) or len(splits) > 1

    @property
    def names_roles(self) -> bool:
        """Whether the paths differ as a mask's and an image's do, and not as two classes' do."""
        ours, theirs = self.folders
        spelled = words(" ".join([*ours, self.heads[0], self.tails[0]]))
        if not _HINTS.isdisjoint(spelled):
            return True
        if theirs:
            return all(is_container(folder) or not without_split(folder) for folder in theirs)
        return not (self.heads[1] or self.tails[1])


class _Search:
    """A dataset's files, with what has been decoded and indexed of them so far."""

    def __init__(self, store: Store, files: Sequence[str]) -> None:
        self._store, self._files = store, files
        self._looks: dict[str, _Look | None] = {}

    def look(self, name: str) -> "_Look | None":
        if name not in self._looks:
            self._looks[name] = None
            with suppress(UnreadableMedia):
                self._looks[name] = self._read(name)
        return self._looks[name]

    def _read(self, name: str) -> "_Look":
        """Decode a file, unless it is a remote object that an earlier run has seen."""

        def compute(_: object) -> Iterator[pl.DataFrame]:
            look = _Look.of(decode_mask(self._store.read(name)))
            yield pl.DataFrame([vars(look) | {"edges": look.edges.tolist()}])

        key = pl.Series([self._store.find(name).tag], dtype=pl.String)
        cache = open_cache("looks", depends_on=(*IMAGE_CODE, "datakit.ingest"))
        shape, richness, highest, edges = cache.table(key, compute).row(0)
        return _Look(tuple(shape), richness, highest, np.array(edges))

    def _size(self, name: str) -> int:
        # A file that cannot be read is listed when the samples are measured.
        with suppress(OSError, UnreadableMedia):
            return self._store.find(name).size
        return 0

    def suspects(self, kinds: Sequence[Sequence[str]]) -> list[list[str]]:
        """Probe each kind of file for masks, the smallest first, as masks compress well."""
        richness, wasted = {}, 0
        for names in sorted(kinds, key=lambda names: self._size(names[0])):
            for name in names:
                if wasted < _PIXELS_PROBED and (look := self.look(name)):
                    richness[name] = look.richness
                    wasted += math.prod(look.shape) * (look.richness == _Look.PICTURE)
        # Where all are flat, as drawn characters are, none is another's mask.
        richest = max(richness.values(), default=0)
        return [
            [name for name in names if richness.get(name, richest) < richest] for names in kinds
        ]

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        return grouped((token, name) for name in self._files for token in _tokens(name))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return grouped((without_suffix(name), name) for name in self._files)

    def rules(self, mask: str) -> Iterator[Rule]:
        """Suggest rules from the pictures of this mask's shape whose paths are most alike."""
        own, look = _tokens(mask), self.look(mask)
        # A rare token, such as an id, says more than a common one.
        weights = {token: 1 / len(self._holders[token]) for token in own}
        rare = nsmallest(2, (t for t in own if weights[t] < 1), key=lambda t: (-weights[t], t))
        others = {name for token in rare for name in self._holders[token][:5000]} - {mask}

        def distance(name: str) -> tuple[float, int, str]:
            theirs = _tokens(name)
            return -sum(weights[token] for token in sorted(own & theirs)), len(theirs - own), name

        for image in nsmallest(_RULES_TRIED, others, key=distance):
            rule = Rule.between(mask, image)
            if look and not rule.changes_identity and look.suits(self.look(image)):
                yield rule

    def pairs(self, rule: Rule) -> dict[str, str]:
        """Apply a rule in the folders where it pairs nearly all. An absent image is empty."""
        folders: dict[str, dict[str, str]] = defaultdict(dict)
        for name in self._files:
            if (stem := rule.image_of(name)) is not None:
                images = (image for image in self._by_stem.get(stem, ()) if image != name)
                folders[folder_of(name)][name] = next(images, "")
        found: dict[str, str] = {}
        for pairs in folders.values():
            paired = {mask: image for mask, image in pairs.items() if image}
            if len(paired) >= _NEARLY_ALL * len(pairs):
                # Among the images, a file without a partner may well be one of them.
                found |= pairs if rule.folders[0] else paired
        return found

    def confirms(self, rule: Rule, pairs: dict[str, str]) -> bool:
        """Tell whether a sample of the pairs are masks with their images, and not two classes."""
        compared = _spread([pair for pair in pairs.items() if pair[1]], _PAIRS_COMPARED)
        looks = [(self.look(mask), self.look(image)) for mask, image in compared]
        readable = [(mask, image) for mask, image in looks if mask and image]
        fitting = [(mask, image) for mask, image in readable if mask.suits(image)]
        if not fitting or len(fitting) < _NEARLY_ALL * len(readable):
            return False
        # Flat drawings numbered like the photographs beside them pass so far.
        return rule.names_roles or (
            len(fitting) > 2
            and (
                0 < max(mask.highest for mask, _ in fitting) < _DARK
                or len({round(mask.shape[-1] / mask.shape[-2], 1) for mask, _ in fitting}) > 2
                or _outlines_agree(fitting)
            )
        )


@dataclass(frozen=True)
class _Look:
    """What is kept of a decoded file. `edges` is a small map of where its pixels change."""

    MASK, SOFT_MASK, PICTURE = range(3)

    shape: tuple[int, ...]
    richness: int
    highest: int
    edges: np.ndarray

    @classmethod
    def of(cls, mask: Mask) -> Self:
        pixels = mask.pixels
        richness = cls.SOFT_MASK if mask.is_soft else cls.MASK
        richness = richness if mask.is_plausible else cls.PICTURE
        plane = pixels[(len(pixels) // 2,) * (pixels.ndim - 2)]
        rows, columns = (np.linspace(0, n - 1, _SKETCH_SIDE).astype(int) for n in plane.shape)
        small = plane[np.ix_(rows, columns)]
        levels = np.where(small >= COLOUR, small >> 8 & 255, small)
        edges = np.hypot(*np.gradient(levels.astype(float))).ravel()
        return cls(pixels.shape, richness, int(pixels.max()), edges)

    def suits(self, image: "_Look | None") -> bool:
        """Tell whether this could be the mask of that image. Tools often save one resized."""
        if image is None or self.richness >= image.richness or len(image.shape) != len(self.shape):
            return False
        scales = np.divide(self.shape, image.shape)
        return bool(scales.max() <= _STRETCH * scales.min())


def _outlines_agree(pairs: Sequence[tuple[_Look, _Look]]) -> bool:
    """Tell whether nearly every mask's outlines follow its own image's edges best."""
    outlines = np.array([mask.edges > 0 for mask, _ in pairs], dtype=float)
    edges = np.array([image.edges / (image.edges.mean() or 1) for _, image in pairs])
    is_drawn = outlines.any(axis=1)
    is_own = (outlines @ edges.T).argmax(axis=1) == np.arange(len(pairs))
    return bool(is_own[is_drawn].sum() >= max(4, 0.7 * is_drawn.sum()))


def _tokens(path: str) -> set[str]:
    return set(filter(str.isalnum, _TOKEN.findall(without_suffix(path))))


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """Choose up to so many, evenly spaced.

    >>> _spread(range(10), 2), _spread("ab", 3)
    ([2, 7], ['a', 'b'])
    """
    count = min(count, len(items))
    return [items[(2 * at + 1) * len(items) // (2 * count)] for at in range(count)]


def _kinds(files: Sequence[str]) -> list[list[str]]:
    """Group the files by their folder and the ends of their name. Return a few of each kind."""
    path = pl.col("path")
    name = path.str.extract(r"([^/]*)$")
    ends = name.str.extract(r"^(\p{L}*)"), name.str.extract(r"(\p{L}*\d?\.[^.]*(?:\.gz)?)$")
    folder = path.str.strip_suffix(name).str.replace_all(r"\d+", "0")
    kinds = pl.DataFrame({"path": files}).select(
        path, folder=folder, head=ends[0], tail=ends[1].str.replace(r"^\d", "")
    )
    # An end that few files have is part of their id.
    common = (
        pl.when(10 * pl.len().over("folder", end) > pl.len().over("folder")).then(end)
        for end in ("head", "tail")
    )
    quartiles = ((pl.len() * (2 * at + 1)) // (2 * _PROBES) for at in range(_PROBES))
    groups = kinds.with_columns(common).group_by("folder", "head", "tail")
    probes = groups.agg(pl.len(), files=pl.concat_list(path.sort().get(at) for at in quartiles))
    # JPEG comes last, since masks are seldom saved so.
    is_jpeg = pl.col("tail").str.contains(r"(?i)\.jpe?g$").fill_null(False)
    probes = probes.sort(is_jpeg, -pl.col("len").cast(pl.Int64), pl.col("files").list.first())
    return list(probes["files"].head(_KINDS_PROBED).to_list())


def pair_by_content(store: Store, files: Sequence[str]) -> dict[str, str]:
    """Pair each mask with its image, or with an empty name where that is absent."""
    if len(kinds := _kinds(files) if files else []) < 2:
        return {}
    search, found, tried = _Search(store, files), dict[str, str](), set[Rule]()
    with decoding_many():
        for probes in search.suspects(kinds):
            suspects = [name for name in probes if name not in found]
            rules = dict.fromkeys(rule for name in suspects for rule in search.rules(name))
            for rule in sorted((r for r in rules if r not in tried), key=lambda r: r.length):
                tried.add(rule)
                pairs = search.pairs(rule)
                if not pairs.keys().isdisjoint(suspects) and search.confirms(rule, pairs):
                    found = pairs | found
                    break
    return {mask: image for mask, image in found.items() if image not in found}
