"""Tables that hold the images themselves: pixel CSVs, .npz arrays and Hugging Face Parquet."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from datakit import media
from datakit.ingest.cards import choose_config
from datakit.ingest.fields import MEASURED, choose_headers, is_export, to_fields
from datakit.ingest.inventory import Inventory, Reading
from datakit.ingest.layers import stacked
from datakit.ingest.names import name_of, split_in_path, split_names, suffix_of
from datakit.ingest.presets import PixelPreset, presets_of
from datakit.ingest.schemes import complete_schemes
from datakit.manifest import LabelMap
from datakit.runtime import listed
from datakit.tables import read_text

_LAYOUTS = {".parquet": "Hugging Face Parquet", ".npz": "NumPy arrays", ".npy": "NumPy arrays"}


def read_pixel_tables(inventory: Inventory, names: Sequence[str]) -> Reading:
    splits = _declared_splits(inventory, names) or _named_splits(inventory, names)
    frames, classes = [], LabelMap()
    for name, split in splits.items():
        frame, class_names = _read_table(inventory, name, split)
        frames.append(frame)
        classes = LabelMap(names=tuple(dict.fromkeys((*classes.names, *class_names))))
    samples = stacked(frames)
    if not is_export(samples):
        usual = split_names(set(samples["split"].drop_nulls()) - {*inventory.settings.splits})
        samples = samples.with_columns(pl.col("split").replace(usual))
    preset = _recognise(inventory, samples)
    layout = _LAYOUTS.get(suffix_of(next(iter(splits))), "pixel tables")
    return Reading(layout, samples, preset, preset.labels if preset else classes)


def _declared_splits(inventory: Inventory, names: Sequence[str]) -> Mapping[str, str | None]:
    """The files of one config, where a dataset card lists them."""
    has_card = "README.md" in inventory.store and not inventory.given_tables
    where = inventory.where("README.md")
    card = read_text(inventory.store.read("README.md"), name=where) if has_card else ""
    config = choose_config(card, inventory.settings.config, file=where)
    splits = config.splits_of(names) if config else {}
    if config and splits:
        inventory.take_table("README.md")
        inventory.skip((n for n in names if n not in splits), f"not in the config {config.name}")
        if config.others:
            inventory.notes.append(
                f"The config {config.name} is read. --config chooses {listed(config.others)}."
            )
    return splits


def _named_splits(inventory: Inventory, names: Sequence[str]) -> Mapping[str, str | None]:
    """Every table, unless they are several datasets or several divisions of one."""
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
    """The table's rows, and the names of its classes if it declares them."""
    rows = media.describe_rows(inventory.store, name)
    inventory.headers |= dict.fromkeys(rows.fields.columns)
    headers = choose_headers(rows.fields, inventory.settings.columns)
    if "label" not in headers and rows.class_names:
        headers = {f: h for f, h in headers.items() if h not in rows.class_names or f == "labels"}
        headers |= {} if "labels" in headers else {"label": next(iter(rows.class_names))}
    headers = {f: header for f, header in headers.items() if f not in ("path", *MEASURED)}
    fields = to_fields(rows.fields, headers, file=inventory.where(name))
    fields = fields.drop("table_sha256", strict=False)
    frame = rows.described.with_columns(fields.get_columns())
    own = pl.col("split") if "split" in frame else pl.lit(None, pl.String)
    given = pl.lit(inventory.given_splits.get(name), pl.String)
    frame = frame.with_columns(split=pl.coalesce(given, own, pl.lit(split, pl.String)))
    inventory.take([name])
    label_header = headers.get("label") or headers.get("labels", "")
    return inventory.keep_readable(frame), rows.class_names.get(label_header, ())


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
