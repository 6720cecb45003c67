"""Class folders, as torchvision's ImageFolder, Keras and YOLO's classifiers read them."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from datakit.errors import InputError
from datakit.layouts.naming import folder_names
from datakit.manifest import Manifest
from datakit.runtime import counted, listed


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
    """Each sample's folder, with notes. A sample without a label lies beside the class folders."""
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
            f"Empty folders keep the classes in step across splits: {listed(empty)}. "
            "torchvision needs allow_empty=True for them."
        )
    if sorted(used.values()) != list(classes.values())[: len(used)]:
        notes.append(
            "A loader that numbers the folders alphabetically will not give the label map's "
            "indices. classes.txt and label_index in samples.csv have those."
        )
    return places, notes
