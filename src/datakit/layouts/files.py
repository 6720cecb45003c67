"""Copy samples and their companions into folders."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.manifest.schema import has_masks
from datakit.media import read_encoded
from datakit.media.decoding import image_suffix
from datakit.media.export_names import export_names, folder_names
from datakit.media.kinds import split_suffix
from datakit.runtime.progress_bars import progress
from datakit.runtime.text import counted, listed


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
    targets = export_names(manifest.samples, places)
    return pl.Series("path", list(_write_all(folder, manifest, targets)), pl.String)


def companion_stem(image: str, depth: int = 0) -> str:
    """Place a companion. Further ones go a folder deeper each, so all keep their image's name.

    >>> companion_stem("images/val/a.jpg"), companion_stem("images/val/a.jpg", 1)
    ('annotations/val/a', 'annotations/maps/val/a')
    """
    return "annotations/" + "maps/" * depth + split_suffix(image.removeprefix("images/"))[0]


def copy_companions(
    folder: Path, manifest: Manifest, paths: pl.Series, *, written: pl.Series | None = None
) -> list[pl.Series]:
    """Copy masks and depth maps to annotations/, and return the columns that name them there.

    `written` has the new path of each mask that is there already.
    """
    samples, with_masks = manifest.samples, has_masks(manifest.samples)
    nothing = pl.repeat(None, len(paths), dtype=pl.String, eager=True)
    own = samples.select("mask_path", "mask_sha256").rows() if with_masks else [()] * len(paths)
    masks = (nothing if written is None else written).to_list()
    lists: list[list[str]] = [[mask] if mask else [] for mask in masks]
    files, targets = [], []
    listing = samples.get_column("companions", default=nothing).to_list()
    for owner, (image, row, companions) in enumerate(
        zip(paths, samples["row"], listing, strict=True)
    ):
        mask, sha256 = own[owner] or (None, None)
        # The first place is the mask's, even where there is none.
        others = enumerate((name for name in companions or () if name != mask), start=with_masks)
        for depth, name in [*([(0, mask)] if mask and not masks[owner] else []), *others]:
            files.append((owner, name, sha256 if name == mask else None))
            targets.append(
                (companion_stem(image, depth), split_suffix(name)[1] if row is None else None)
            )
    schema = {"owner": pl.Int64, "path": pl.String, "sha256": pl.String}
    sources = pl.DataFrame(files, schema, orient="row")
    sources = sources.hstack(samples.select("media_root", "row")[sources["owner"]])
    copied = _write_all(folder, manifest.with_samples(sources), targets)
    for (owner, _, sha256), path in zip(files, copied, strict=True):
        lists[owner].append(path)
        masks[owner] = path if sha256 else masks[owner]
    column = pl.Series("companions", [each or None for each in lists], pl.List(pl.String))
    return [column, pl.Series("mask_path", masks, pl.String)] if with_masks else [column]


def _single_labels(manifest: Manifest) -> pl.Series:
    samples = manifest.samples
    if several := (samples["labels"].list.n_unique() > 1).sum():
        raise InputError(
            f"A file can lie in one class folder, and {counted(int(several), 'sample')} would "
            "belong in several.",
            remedy="Export with --format csv or --format coco.",
            file=manifest.file,
        )
    return samples["label"].fill_null(samples["labels"].list.first())


def make_class_folders(
    folder: Path, manifest: Manifest, splits: Mapping[str, str]
) -> tuple[pl.Series, list[str]]:
    """Make the class folders, and return each sample's folder with notes for the user.

    A sample without a label lies beside the class folders.
    """
    labels = _single_labels(manifest)
    classes = folder_names(manifest.label_map.extended(labels.unique()).names)
    occurring = set(labels.unique())
    used = {label: name for label, name in classes.items() if label in occurring}
    split_folders = manifest.samples["split"].replace(dict(splits))
    parts = [pl.lit(split_folders), pl.lit(labels.replace(used))]
    places = pl.select(pl.concat_str(parts, separator="/", ignore_nulls=True)).to_series()
    # Loaders number the folders that they find, so a missing one would shift every later class.
    wanted = [f"{split}/{name}" for split in splits.values() for name in used.values()]
    for place in wanted:
        (folder / place).mkdir(parents=True, exist_ok=True)
    notes = []
    if renamed := [f"{label!r} is {name}" for label, name in used.items() if label != name]:
        notes.append(f"Some labels cannot name a folder as they are: {listed(renamed)}.")
    if empty := sorted(set(wanted) - set(places.unique())):
        notes.append(
            f"Empty folders keep the classes in step across parts: {listed(empty)}. "
            "torchvision needs allow_empty=True for them."
        )
    if sorted(used.values()) != list(classes.values())[: len(used)]:
        notes.append(
            "A loader that numbers the folders alphabetically will not give the label map's "
            "indices. classes.txt and label_index in samples.csv have those."
        )
    return places, notes
