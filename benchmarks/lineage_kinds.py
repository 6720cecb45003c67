"""How well `link` does on each kind of picture, beyond edited photographs.

    python -m benchmarks.lineage_kinds [--seed N] [--photos FOLDER] [--search NAME] [ROW]...

With `--search`, the originals that have copies are one dataset, and all else is sought in it: by
`trace`, by `audit --against` it, or against its stored `index`.
"""

import argparse
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from random import Random

import cv2
import numpy as np
import polars as pl
from PIL import Image, ImageOps

from benchmarks import lineage_cases as cases
from benchmarks import lineage_drawings as drawings
from benchmarks import lineage_recipes as recipes
from benchmarks.harness import print_table
from datakit import lineage
from datakit.auditing.against import OtherDataset, compare_datasets
from datakit.lineage.calibration import pairs_sharing
from datakit.lineage.index import PictureIndex
from datakit.manifest import Manifest

# The limits were chosen with seeds below 100 in view.
SEED = 131
_STYLES, _EACH, _PHOTOS = 15, 20, 40
_DRAWN = (drawings.text_lines, drawings.forms, drawings.screens, drawings.products, drawings.scans)

Row = tuple[str, str, str]
Group = Iterable[Image.Image | bytes]


def _jpeg(image: Image.Image, random: Random) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=random.randint(60, 95))
    return file.getvalue()


def _resaved(image: Image.Image, random: Random) -> bytes:
    """As a JPEG, and half of the time at 50% to 150% of the size."""
    scale = random.choice((1, random.uniform(0.5, 1.5)))
    return _jpeg(image.resize([round(side * scale) for side in image.size]), random)


def _in_perspective(image: Image.Image, random: Random) -> bytes:
    """Move each corner inward by up to 10% of each side."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    moved = np.abs(corners - [[random.uniform(0, 0.1) for _ in "xy"] for _ in corners])
    matrix = cv2.getPerspectiveTransform(*(np.float32(c * image.size) for c in (corners, moved)))
    return _jpeg(
        Image.fromarray(cv2.warpPerspective(np.asarray(image), matrix, image.size)), random
    )


def _out_of(count: int, total: int) -> str:
    return f"{count} of {total}"


def _found(search: str, ours: Manifest, theirs: Manifest) -> dict[str, str]:
    """The original that this search finds for each sample."""
    if search == "trace":
        return dict(lineage.trace(ours, theirs).matches.select("sample_id", "original").rows())
    stored = replace(PictureIndex.of(theirs), closeups=None) if search == "index" else None
    other = OtherDataset(theirs, stored)
    alone = ours.with_samples(ours.samples.with_columns(lineage_id="sample_id"))
    return dict(compare_datasets(alone, other).matches.select("sample_id", "other_id").rows())


class Rows:
    def __init__(self, scratch: Path, seed: int, photos: Path | None, search: str | None) -> None:
        self._scratch, self._seed, self._folder, self._search = scratch, seed, photos, search

    def _photos(self, count: int) -> list[Image.Image]:
        if self._folder:
            paths = sorted(self._folder.rglob("*.jpg"))
        else:
            flowers = cases.flowers().filter(pl.col("source_id").is_first_distinct())
            paths = [flowers.media_path() / path for path in flowers.samples["path"]]
        return [Image.open(path).convert("RGB") for path in Random(self._seed).sample(paths, count)]

    def _linked(self, groups: Iterable[Group]) -> pl.DataFrame:
        """Link the images, and give each one's true `source` beside its ids."""
        made = (
            (image, {"source": str(source), "turn": str(turn)})
            for source, group in enumerate(groups)
            for turn, image in enumerate(group)
        )
        case = cases.case_of(made, self._scratch)
        if self._search:
            is_known = (pl.col("turn") == "0") & pl.col("source").is_duplicated()
            ours, theirs = case.where(~is_known).manifest, case.where(is_known).manifest
            ids = case.manifest.samples["sample_id"].replace(_found(self._search, ours, theirs))
            return case.truth.with_columns(lineage_id=ids, source_id=ids)
        linked = lineage.link(case.manifest, lineage.LinkSettings(scenes=False)).manifest.samples
        return case.truth.with_columns(linked.select("lineage_id", "source_id"))

    def _row(self, title: str, *datasets: Iterable[Group]) -> Row:
        """Count the originals that are in one family with their copies, and with strangers."""
        family, source = pl.col("lineage_id"), pl.col("source")
        counts = pl.concat(
            self._linked(groups)
            .with_columns(mixed=source.n_unique().over(family) > 1)
            .group_by(source)
            .agg(pl.col("mixed").any(), copied=pl.len() > 1, whole=family.n_unique() == 1)
            for groups in datasets
        )
        found = counts.filter("copied")["whole"]
        return title, _out_of(found.sum(), len(found)), _out_of(counts["mixed"].sum(), len(counts))

    def _edited(self, title: str, edit: Callable[[Image.Image, Random], Group]) -> Iterator[Row]:
        random = Random(self._seed)
        yield self._row(title, (edit(photo, random) for photo in self._photos(_PHOTOS)))

    def drawn(self) -> Iterator[Row]:
        def dataset(draw: Callable[[Random], drawings.Drawings], style: int) -> Iterator[Group]:
            random = Random(f"{self._seed} {draw.__name__} {style}")
            for number, image in enumerate(islice(draw(random), _EACH)):
                yield (image, _resaved(image, random)) if number % 2 else (image,)

        for draw in _DRAWN:
            title = draw.__name__.replace("_", " ").capitalize()
            yield self._row(title, *(dataset(draw, style) for style in range(_STYLES)))

    def strips(self) -> Iterator[Row]:
        def strip(photo: Image.Image, random: Random) -> Group:
            middle = (0, photo.height * 0.45, photo.width, photo.height * 0.55)
            wide = photo.resize((3840, 128), box=middle)
            return wide, _resaved(wide, random)

        return self._edited("Strips of 3840×128", strip)

    def cut_outs(self) -> Iterator[Row]:
        def on_black(photo: Image.Image, random: Random) -> Group:
            shape = drawings.cut_out(photo.resize((200, 200)), random)
            black = Image.new("RGBA", shape.size, "black")
            return shape, _jpeg(Image.alpha_composite(black, shape).convert("RGB"), random)

        return self._edited("Cut-outs, transparent and on black", on_black)

    def negatives(self) -> Iterator[Row]:
        return self._edited("Negatives", lambda p, r: (_jpeg(p, r), _jpeg(ImageOps.invert(p), r)))

    def perspective(self) -> Iterator[Row]:
        return self._edited("Perspective of 10%", lambda p, r: (_jpeg(p, r), _in_perspective(p, r)))

    def tiles(self) -> Iterator[Row]:
        def cut(photo: Image.Image, overlap: int) -> Group:
            step = 128 * (100 - overlap) // 100
            whole = ImageOps.fit(photo, (128 + 2 * step, 128 + 2 * step))
            for x, y in product(range(0, 3 * step, step), repeat=2):
                yield whole.crop((x, y, x + 128, y + 128))

        for overlap in (75, 50, 20):
            groups = (cut(photo, overlap) for photo in self._photos(10))
            yield self._row(f"Nine tiles that overlap by {overlap}%", groups)

    def bursts(self) -> Iterator[Row]:
        """Three copies of each frame of some bursts, and no original."""
        random = Random(self._seed)

        def copy(image: Image.Image) -> Image.Image:
            for edit in (recipes.turn, recipes.crop, recipes.blur, recipes.jpeg):
                image = edit(ImageOps.mirror(image) if random.random() < 0.5 else image, random)
            return image

        photos = cases.dataset("sign-mnist-sources")
        photos = photos.filter(pl.col("label").is_in(list("ABTUVWXY")))
        frames = (image.resize((128, 96)) for image, _ in cases.images(photos))
        linked = self._linked([copy(frame) for _ in range(3)] for frame in frames)
        right = pairs_sharing(linked["source_id"], linked["source"])
        joined, true = pairs_sharing(linked["source_id"]), pairs_sharing(linked["source"])
        yield "Bursts: pairs by `source_id`", _out_of(right, true), _out_of(joined - right, joined)


def main() -> None:
    names = [name for name in vars(Rows) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--photos", type=Path, help="unrelated JPEG files; by default the flowers")
    parser.add_argument("--search", choices=["trace", "against", "index"])
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(names):
        parser.error(f"there is no row called {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        rows = Rows(Path(scratch), arguments.seed, arguments.photos, arguments.search)
        found = [row for name in arguments.rows or names for row in getattr(rows, name)()]
    title = f"{arguments.search or 'link'}, by kind of picture"
    print_table(title, ["Kind", "Found", "Falsely joined"], found)


if __name__ == "__main__":
    main()
