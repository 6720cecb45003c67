"""Writing each sample's bytes under its new name."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from datakit.layouts.naming import distinct_names
from datakit.manifest import Manifest, is_augmented
from datakit.media import encoded_paths, image_suffix, is_image, is_video, read_encoded
from datakit.runtime import progress


def _stem_and_suffix(path: str, row: int | None) -> tuple[str, str | None]:
    """The suffix is None where only the content can tell it."""
    name = posixpath.basename(path)
    if row is not None:
        return f"{name.partition('.')[0]}-{row}", None
    return posixpath.splitext(name) if is_image(name) or is_video(name) else (name, None)


def _write_all(
    folder: Path, manifest: Manifest, targets: Iterable[tuple[str, str | None]]
) -> Iterator[str]:
    made: set[str] = set()
    with progress("Copying files", total=len(manifest)) as advance:
        for (stem, suffix), data in zip(targets, read_encoded(manifest), strict=True):
            if (place := posixpath.dirname(stem)) not in made:
                (folder / place).mkdir(parents=True, exist_ok=True)
                made.add(place)
            path = stem + (image_suffix(data) if suffix is None else suffix)
            with open(f"{folder}/{path}", "xb") as file:  # noqa: PTH123 (a Path costs more)
                file.write(data)
            yield path
            advance(1)


def copy_media(folder: Path, manifest: Manifest, places: pl.Series) -> pl.Series:
    """Copy each sample into its place below `folder`, and return the new paths."""
    samples = manifest.samples
    names = zip(encoded_paths(samples).fill_null(""), samples["row"], strict=True)
    parts = [_stem_and_suffix(*name) for name in names]
    # Stems must differ, not only names, since a YOLO label file drops the extension.
    stems = distinct_names(
        [stem for stem, _ in parts],
        identities=samples["sample_id"].fill_null(samples["path"]).to_list(),
        folders=places.to_list(),
    )
    named = zip(places, stems, parts, strict=True)
    targets = ((f"{place}/{stem}", suffix) for place, stem, (_, suffix) in named)
    return pl.Series("path", list(_write_all(folder, manifest, targets)), pl.String)


def copy_companions(folder: Path, manifest: Manifest, paths: pl.Series) -> pl.Series:
    """Copy masks and depth maps to annotations/, named like their image. Return the new lists."""
    # An augmented image no longer fits its parent's mask.
    own = manifest.samples.select(pl.when(~is_augmented()).then("companions")).to_series()
    owners, sources, targets = [], [], []
    for owner, (image, companions) in enumerate(zip(paths, own.to_list(), strict=True)):
        stem = posixpath.splitext(image.removeprefix("images/"))[0]
        for depth, companion in enumerate(companions or (), start=1):
            owners.append(owner)
            sources.append(companion)
            # Further companions go a folder deeper each, so that all keep their image's name.
            place = "annotations/" + "maps/" * (depth - 1)
            targets.append((place + stem, posixpath.splitext(companion)[1]))
    files = manifest.with_samples(pl.Series("path", sources, pl.String).to_frame())
    lists: list[list[str] | None] = [None] * len(paths)
    for owner, path in zip(owners, _write_all(folder, files, targets), strict=True):
        lists[owner] = [*(lists[owner] or ()), path]
    return pl.Series("companions", lists, pl.List(pl.String))
