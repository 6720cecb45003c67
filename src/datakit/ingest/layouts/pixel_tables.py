"""Tables that hold the images themselves: pixel CSVs, files of arrays and Hugging Face Parquet."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import arrays
from datakit.ingest.layouts.base import Layout, Reading
from datakit.ingest.masks import with_cell_masks
from datakit.ingest.media_files import MAX_ILLUSTRATIONS, MediaFiles
from datakit.ingest.paths.names import (
    folder_of,
    is_data_file,
    name_of,
    split_in_path,
    split_names,
    suffix_of,
    words,
)
from datakit.ingest.paths.patterns import with_given_splits, with_row_pattern
from datakit.ingest.presets import PixelPreset, presets_of
from datakit.ingest.samples import has_label, stacked, with_split_column
from datakit.ingest.splits import complete_schemes
from datakit.ingest.tables.fields import MEASURED, choose_headers, is_export, to_fields
from datakit.manifest.labels import LabelMap
from datakit.media.array_files import array_format
from datakit.media.describing import describe_rows
from datakit.media.pixel_tables import is_pixel_table
from datakit.runtime.text import listed
from datakit.tables.reading import is_table, read_table

_MAX_EXAMPLES = 2_000


def _find_tables(inventory: Inventory, files: MediaFiles) -> list[str]:
    """Find the pixel tables, if they and not the image files are the dataset."""
    store, images = inventory.store, len(files.images)
    arrays.skip_unusable_arrays(inventory)
    names = inventory.others(lambda name: is_data_file(name) or array_format(name))
    names = list(filter(inventory.allows_table, names))
    tables = [name for name in names if is_pixel_table(store, name)]
    arrays.skip_damaged_arrays(inventory, sorted({*names} - {*tables}))
    is_chosen = any(n in inventory.given_tables or n in inventory.given_splits for n in tables)
    if is_chosen or not tables or (images <= MAX_ILLUSTRATIONS and files.images_share_a_folder):
        return tables
    if images <= _MAX_EXAMPLES:
        rows = sum(describe_rows(store, name).described.height for name in tables)
        if rows > 2 * images:
            return tables
    inventory.skip(tables, "a table of pixels beside the image files; --table can choose it")
    return []


def _read_samples(inventory: Inventory, files: MediaFiles) -> Reading | None:
    if files.keypoints or not (names := _find_tables(inventory, files)):
        return None
    splits: Mapping[str, str | None]
    if is_declared := not inventory.declared.files.keys().isdisjoint(names):
        wanted = {*inventory.declared.files, *inventory.given_splits}
        splits = dict.fromkeys(name for name in names if name in wanted)
        others = (name for name in names if name not in wanted)
        inventory.skip(others, "not in the card's config", harmless=True)
    else:
        splits = _named_splits(inventory, names)
    frames, classes = {}, LabelMap()
    for name, split in splits.items():
        frames[name], class_names = _read_table(inventory, name, split)
        classes = LabelMap(names=tuple(dict.fromkeys((*classes.names, *class_names))))
    _account_for_broken(inventory, {suffix_of(name) for name in splits})
    samples = stacked([*frames.values()] if is_declared else _without_repeats(inventory, frames))
    if not is_export(samples):
        usual = split_names(set(samples["split"].drop_nulls()) - {*inventory.settings.splits})
        samples = samples.with_columns(pl.col("split").replace(usual))
    preset = _recognise(inventory, samples)
    first = next(iter(splits))
    if suffix_of(first) == ".parquet":
        samples = with_cell_masks(inventory, samples)
    if array_format(first) and not has_label(samples).any():
        inventory.notes.append(
            "No labels were found. They must be an array such as `y` or `labels`, with a row for"
            " each picture, of numbers or text and not of Python objects."
        )
    return Reading(
        with_row_pattern(inventory, samples),
        array_format(first) or ("Hugging Face Parquet" if suffix_of(first) == ".parquet" else ""),
        preset,
        preset.labels if preset else classes,
    )


def _account_for_broken(inventory: Inventory, suffixes: set[str]) -> None:
    """Report the shards that are too broken to be recognised as pixel tables."""
    for name in inventory.others(lambda n: is_table(n) and suffix_of(n) in suffixes):
        try:
            if inventory.allows_table(name):
                read_table(inventory.store.read(name), name=inventory.where(name))
        except InputError as error:
            if inventory.given_splits.get(name) or split_in_path(name):
                raise
            inventory.skip([name], f"not a readable table: {error.cause}", damaged=True)


def _named_splits(inventory: Inventory, names: Sequence[str]) -> Mapping[str, str | None]:
    """Read each table's split from its path, keeping one division where there are several."""
    splits = {name: split_in_path(name) for name in names}
    schemes = complete_schemes({name: {split} for name, split in splits.items() if split})
    if len(schemes) > 1 and not inventory.given_tables:
        chosen = [name for name in names if name in inventory.given_splits] or schemes[0]
        others = [name for scheme in schemes for name in scheme if name not in chosen]
        inventory.skip(others, "another division of the data, which --table can choose")
        inventory.notes.append(f"Of {len(schemes)} sets of tables, {listed(chosen)} are read.")
        return {name: split for name, split in splits.items() if name not in others}
    return splits


def _read_table(
    inventory: Inventory, name: str, split: str | None
) -> tuple[pl.DataFrame, Sequence[str]]:
    """Return the table's rows, and the names of its classes if it declares them."""
    rows = describe_rows(inventory.store, name)
    inventory.headers |= dict.fromkeys(rows.fields.columns)
    headers = choose_headers(rows.fields, inventory.settings.columns, without=("path", *MEASURED))
    if "label" not in headers and rows.class_names:
        headers = {f: h for f, h in headers.items() if h not in rows.class_names or f == "labels"}
        headers |= {} if "labels" in headers else {"label": next(iter(rows.class_names))}
    fields = to_fields(rows.fields, headers, file=inventory.where(name))
    if is_export(rows.fields):
        fields = fields.drop((f"table_{column}" for column in MEASURED), strict=False)
    frame = rows.described.with_columns(fields.get_columns())
    inventory.take([name])
    for partner in inventory.others(rows.partners.__contains__):
        inventory.take_table(partner)
    if not {"label", "labels"} & {*frame.columns}:
        frame = arrays.with_array_labels(inventory, name, frame)
    if not {"label", "labels"} & {*frame.columns}:
        frame = _with_labels_beside(inventory, name, frame)
    label_header = headers.get("label") or headers.get("labels", "")
    classes = arrays.declared_classes(inventory, name)
    frame = arrays.with_class_names(frame, classes)
    if name not in inventory.given_splits:
        frame = inventory.declared.assign_table(name, frame)
    named = pl.col("split").fill_null(pl.lit(split, pl.String))
    frame = with_split_column(frame).with_columns(named)
    frame = with_given_splits(inventory, frame)
    inventory.lose(frame.drop_nulls("problem"))
    return inventory.keep_readable(frame), rows.class_names.get(label_header, classes)


def _with_labels_beside(inventory: Inventory, name: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Take labels, row for row, from a table such as `train_labels.csv` beside the pixels."""
    split = split_in_path(name)
    for other in inventory.others(is_table):
        is_partner = folder_of(other) == folder_of(name) and split_in_path(other) == split
        if is_partner and {"label", "labels", "y"} & {*words(name_of(other))}:
            table = read_table(inventory.store.read(other), name=other, header=False)
            if table.width == 1 and table.height - frame.height in (0, 1):
                inventory.take_table(other)
                return frame.with_columns(label=table.to_series().tail(frame.height).cast(str))
    return frame


def _without_repeats(
    inventory: Inventory, frames: Mapping[str, pl.DataFrame]
) -> list[pl.DataFrame]:
    """Leave out `all.csv` beside its splits, and splits beside a table that holds them all."""
    splits = {
        name: min(frame["split"].drop_nulls().n_unique(), 2) for name, frame in frames.items()
    }
    kept: dict[str, pl.DataFrame] = {}
    for name in sorted(frames, key=lambda name: -splits[name]):
        # Two tables of one split each are never compared: equal rows there are a leak.
        above = [frames[other]["sha256"] for other in kept if splits[other] > min(splits[name], 1)]
        if above and frames[name]["sha256"].is_in(pl.concat(above).implode()).all():
            inventory.skip([name], "its rows are all in other tables", harmless=True)
        else:
            kept[name] = frames[name]
    return list(kept.values())


def _recognise(inventory: Inventory, samples: pl.DataFrame) -> PixelPreset | None:
    if "label" not in samples or samples.is_empty():
        return None
    codes = set(samples["label"].drop_nulls().unique())
    files = [name_of(path) for path in samples["path"].unique()]
    for preset in presets_of(PixelPreset, inventory.settings.preset):
        is_sized = ((samples["width"] == preset.side) & (samples["height"] == preset.side)).all()
        is_named = all(re.match(preset.file, name, re.IGNORECASE) for name in files)
        is_coded = all(code.isdigit() for code in codes)
        is_known = (is_named and is_coded) or codes == preset.labels.aliases.keys()
        if (is_sized and is_known) or inventory.settings.preset:
            return preset
    return None


LAYOUT = Layout(name="pixel tables", samples=_read_samples)
