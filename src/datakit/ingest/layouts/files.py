"""Read samples that are files: from their folders, their layout, side tables and patterns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import polars as pl
from pydantic import ValidationError

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.layouts import LAYOUTS
from datakit.ingest.layouts.base import Labels, Reading
from datakit.ingest.layouts.dicom import with_dicom_keys
from datakit.ingest.masks import read_class_names, skip_other_forms, without_folder_labels
from datakit.ingest.media_files import SampleFiles
from datakit.ingest.objects import classes_in
from datakit.ingest.overview import show_overview
from datakit.ingest.paths.companions import attach_companions, find_companions
from datakit.ingest.paths.mirrors import keep_one_fold, without_illustrations, without_renderings
from datakit.ingest.paths.names import stem_of
from datakit.ingest.paths.patterns import (
    folder_fields,
    keep_where,
    with_given_splits,
    with_labels_from_names,
    with_named_recordings,
    with_path_preset,
    with_pattern,
    with_roboflow_names,
)
from datakit.ingest.published import settle_splits
from datakit.ingest.samples import has_label, overlay
from datakit.ingest.tables.joining import join_tables
from datakit.ingest.tables.side_tables import SideTable, find_side_tables
from datakit.manifest.labels import LabelMap
from datakit.manifest.schema import has_masks
from datakit.media.kinds import is_video, scan_formats
from datakit.runtime.text import listed


def read_files(inventory: Inventory, files: SampleFiles) -> Reading:
    """Read each file as a sample.

    Each source overrules those before it: folders, the layout's labels, a preset, side tables,
    declared splits, and the user.
    """
    paths, companions = _select(inventory, files.paths)
    primary = [name for name in paths if name not in companions]
    samples = with_roboflow_names(folder_fields(inventory, primary))
    samples = without_folder_labels(samples, set(companions.values()))
    has_classes = samples["label"].count() > 0
    answers = ((each, labels) for each in LAYOUTS if (labels := each.labels(inventory, primary)))
    layout, found = next(answers, (None, None))
    if found:
        samples = overlay(samples.with_columns(label=pl.lit(None, pl.String)), found.rows)
    samples, preset = with_path_preset(inventory, samples)
    tables = find_side_tables(inventory, paths, companions, labelled=bool(has_label(samples).any()))
    samples, companions = _settle_companions(samples, companions, tables)
    samples = _with_declared_splits(inventory, join_tables(inventory, samples, tables), tables)
    samples = with_labels_from_names(samples)
    samples = with_given_splits(inventory, with_pattern(inventory, samples, samples["path"]))
    samples = _without_strays(inventory, samples, tables, found)
    videos_beside = sorted({*inventory.others(is_video)} - {*files.paths})
    samples = with_dicom_keys(inventory, with_named_recordings(samples, videos_beside))
    samples = settle_splits(inventory, samples)
    has_classes = has_classes and has_label(samples).any()
    # Captions and other files that describe one image each are no table to their user.
    has_table = any(stem_of(table.name) != stem_of(table.rows["path"][0]) for table in tables)

    def name_for(samples: pl.DataFrame) -> str:
        if files.noun:
            return f"{files.noun} in class folders" if has_classes else files.noun
        name = (
            "class folders" if has_classes else f"{listed(scan_formats([samples]))} images".strip()
        )
        name = f"{name} and masks" if has_masks(samples) else name
        name = layout.name if layout else f"{name} with a table" if has_table else name
        return f"Roboflow export ({name})" if "source_hint" in samples else name

    show_overview(inventory, samples, name_for(samples), companions)
    # Up to here only names and annotations were read. Decoding is the slow step.
    samples = files.measure(inventory, samples)
    samples = found.finish(samples) if found else samples
    samples = attach_companions(inventory, samples, companions)
    return Reading(
        samples,
        name_for(samples),
        preset,
        found.classes if found and found.classes else _listed_classes(inventory, samples),
        found.object_classes if found and found.object_classes else classes_in(samples),
        export_format=layout.export_format if layout else None,
    )


def _select(inventory: Inventory, paths: Sequence[str]) -> tuple[Sequence[str], dict[str, str]]:
    """Find the companions and the declared splits, and return the files to read with the former."""
    paths = without_renderings(inventory, paths)
    pairs = next(filter(None, (each.companions(inventory, paths) for each in LAYOUTS)), None)
    pairs = pairs or find_companions(inventory, paths)
    if pairs:
        skip_other_forms(inventory, pairs)
        inventory.mask_names = read_class_names(inventory)
    primary = [name for name in paths if name not in pairs]
    splits = (each.splits(inventory, primary) for each in LAYOUTS)
    inventory.declared = next(filter(None, splits), inventory.declared)
    if not inventory.declared.files:
        paths = keep_one_fold(inventory, without_illustrations(inventory, paths))
    return paths, {name: pairs[name] for name in paths if name in pairs}


def _with_declared_splits(
    inventory: Inventory, samples: pl.DataFrame, tables: Sequence[SideTable]
) -> pl.DataFrame:
    """Apply the splits that the dataset declares, except where the user has said otherwise."""
    settings, declared = inventory.settings, inventory.declared
    # One declared split divides nothing, and a table's column may.
    is_tabled = len(declared.names) == 1 and any(table.has_split_column for table in tables)
    is_tabled |= any(t.has_split_column and t.name in inventory.outside for t in tables)
    if is_tabled or "split" in settings.columns or "{split" in (settings.pattern or ""):
        return samples
    listed = {table.name: table.rows["path"].to_list() for table in tables}
    given = [path for name in inventory.given_splits for path in listed.get(name, [name])]
    return declared.through(listed).assign(samples, but=given)


def _settle_companions(
    samples: pl.DataFrame, companions: Mapping[str, str], tables: Sequence[SideTable]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Correct the companions by what the tables say.

    A file with a labelled row is a sample, and one beside it a companion.
    """
    described = (
        t.rows if "sample_id" in t.rows else t.rows.filter(has_label(t.rows)) for t in tables
    )
    listed = {path for rows in described for path in rows["path"]}
    restored = [name for name in companions if name in listed]
    settled = {name: image for name, image in companions.items() if name not in listed}
    for table in tables:
        settled |= table.companions
    samples = pl.concat(
        [samples, pl.Series("path", restored, pl.String).to_frame()], how="diagonal"
    )
    return samples.filter(~pl.col("path").is_in(list(settled))), settled


def _without_strays(
    inventory: Inventory,
    samples: pl.DataFrame,
    tables: Sequence[SideTable],
    found: Labels | None,
) -> pl.DataFrame:
    """Leave out the images that nothing describes, where the others are described."""
    listed = [table.rows["path"] for table in tables] + ([found.rows["path"]] if found else [])
    is_known = has_label(samples) | samples["split"].is_not_null()
    if listed:
        is_known |= samples["path"].is_in(pl.concat(listed).implode())
    own = (table for table in tables if table.name not in inventory.outside)
    if labelled := [table.name for table in own if has_label(table.rows).any()]:
        return keep_where(inventory, samples, is_known, f"has no row in {labelled[0]}")
    is_loose = ~is_known & ~samples["path"].str.contains("/")
    # Where the samples lie at the top too, those without an annotation are merely unlabelled.
    if is_loose.sum() < is_known.sum() and samples["path"].filter(is_known).str.contains("/").all():
        return keep_where(inventory, samples, ~is_loose, "an illustration beside the samples")
    return samples


def _listed_classes(inventory: Inventory, samples: pl.DataFrame) -> LabelMap:
    """Take the label map from `classes.txt`, if that lists every label."""
    name = "classes.txt"
    if name in inventory.store and has_label(samples).any():
        with suppress(InputError, ValidationError):
            listed = LabelMap(names=inventory.read_lines(name))
            listed.apply(samples)
            inventory.take_table(name)
            return listed
    return LabelMap()
