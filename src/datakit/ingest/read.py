"""From a path to a manifest: choose the layout, read it, and finish the samples."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from datakit.errors import InputError, without_credentials
from datakit.ingest.accounting import close_account, unread_rows
from datakit.ingest.datasets import doubt_several_datasets
from datakit.ingest.huggingface import HubId, follow_card
from datakit.ingest.inventory import Inventory, Overview
from datakit.ingest.layouts import LAYOUTS
from datakit.ingest.layouts.annotation_tables import read_tables_alone
from datakit.ingest.layouts.base import Reading
from datakit.ingest.layouts.files import read_files
from datakit.ingest.media_files import MediaFiles, with_keypoints
from datakit.ingest.objects import with_classes_renamed
from datakit.ingest.overview import show_overview
from datakit.ingest.paths.mirrors import skip_mirrors
from datakit.ingest.paths.names import suffix_of
from datakit.ingest.presets import Preset, presets_of
from datakit.ingest.published import settle_splits
from datakit.ingest.samples import (
    alphabet,
    as_words,
    found_map,
    given_map,
    settle_labels,
    tidied,
    with_aliases_translated,
    with_bases,
    with_labels_matched,
    with_media_ids,
    with_table_ids,
)
from datakit.ingest.settings import IngestSettings
from datakit.ingest.tables.fields import check_field
from datakit.ingest.tables.joining import join_outside_tables
from datakit.ingest.unread_leaks import with_unread_leaks
from datakit.manifest import Manifest
from datakit.manifest.model import ManifestInfo
from datakit.manifest.schema import FIXED_COLUMNS, conform
from datakit.runtime.libraries import extras_named, install_remedy
from datakit.runtime.paths import as_path, may_exist
from datakit.runtime.text import counted, listed
from datakit.tables.columns import find_column

_PACKAGING = re.compile(
    r"(\.(zip|tar|tgz|gz|bz2|xz|csv|tsv|jsonl?|eaf|xlsx|parquet|np[yz]))+$", re.I
)


def read_dataset(path: Path | str, settings: IngestSettings | None = None) -> Manifest:
    """Read a folder, an archive, a table, a URL or a Hub id such as `hf://datasets/owner/name`.

    Args:
        path: The dataset. It is only ever read.
        settings: Corrections to what would be recognised without them.

    Returns:
        The manifest. Its `IngestRecord` says how it was read, and lists every file that was not.

    Raises:
        InputError: It holds no samples or is ambiguous, a table or annotation file that matters
            cannot be read, or a setting applies to nothing.
    """
    return _read(path, _download(path, settings or IngestSettings())).manifest


@dataclass(frozen=True)
class Examined:
    """A dataset as it is read for a verdict.

    Attributes:
        manifest: Its samples.
        unread: The rows whose file is absent or cannot be decoded.
        wrapper: The folders between the path that was given and each sample's `path`.
    """

    manifest: Manifest
    unread: pl.DataFrame
    wrapper: str


def read_for_verdict(
    path: Path | str, settings: IngestSettings, on_overview: Callable[[Overview], None] | None
) -> Examined:
    """Run `read_dataset`, but refuse several datasets, or a split that is not understood."""
    inventory = _download(path, settings)
    inventory.is_strict, inventory.on_overview = True, on_overview
    return _read(path, inventory)


def _download(path: Path | str, settings: IngestSettings) -> Inventory:
    hub_id = HubId.parse(str(path))
    return _open(hub_id.download(settings.config) if hub_id else _existing(path), settings)


def _open(location: Path, settings: IngestSettings, *, as_typed: bool = False) -> Inventory:
    presets_of(Preset, settings.preset)
    for field in settings.columns:
        check_field(field, option="--column")
    return Inventory(location, settings, as_typed=as_typed)


def _read(path: Path | str, inventory: Inventory) -> Examined:
    settings, hub_id, location = inventory.settings, HubId.parse(str(path)), inventory.location
    follow_card(inventory)
    skip_mirrors(inventory)
    doubt_several_datasets(inventory)
    reading = _read_samples(inventory)
    if reading.samples.is_empty():
        reasons = (f"{entry.name} ({entry.reason})" for entry in inventory.not_read)
        raise InputError(
            f"No sample could be read. {listed(reasons, most=3)}".strip(),
            remedy=_install_missing(inventory) or "Check the download.",
            file=location,
        )
    samples = tidied(as_words(reading.samples) if inventory.has_letters else reading.samples)
    samples = conform(settle_labels(samples))
    samples = with_labels_matched(samples, inventory.notes)
    if reading.has_media and samples["path"].count() == samples["sha256"].count() == len(samples):
        samples = with_media_ids(samples, inventory.notes).sort("path", "row", "sample_id")
    else:
        samples = with_table_ids(samples, reading.samples.columns)
    samples = with_keypoints(inventory, samples)
    if inventory.others(inventory.outside.__contains__):
        samples = conform(settle_labels(tidied(join_outside_tables(inventory, samples))))
    _refuse_unmet_settings(inventory, reading, samples)
    samples = settle_splits(inventory, samples)
    show_overview(inventory, samples, reading.layout)
    label_map = found_map(samples, reading.classes)
    if settings.labels is not None:
        label_map = given_map(settings.labels)
    if inventory.has_letters:
        label_map = alphabet(label_map, is_given=settings.labels is not None)
    samples = label_map.apply(with_aliases_translated(samples, label_map), file=str(path))
    if classes := reading.object_classes:
        samples, classes = with_classes_renamed(samples, classes, label_map.aliases)
    name = settings.name or _name(hub_id.repository if hub_id else inventory.store.path)
    manifest = Manifest(with_bases(samples), ManifestInfo(name=name, label_map=label_map))
    if classes:
        manifest = manifest.with_record(classes)
    record = close_account(inventory, reading, manifest.samples)
    manifest = manifest.with_record(record)
    manifest = manifest.with_media(location) if reading.has_media else manifest
    unread = unread_rows(inventory, manifest.samples, record.not_read)
    wrapper = inventory.wrapper if manifest.samples["sha256"].count() else ""
    return Examined(with_unread_leaks(manifest, unread), unread, wrapper)


def read_annotations(path: Path | str, *, columns: Mapping[str, str] = {}) -> Manifest:
    """Open a table, or a folder of tables, without looking at any media.

    Nothing is mended, so that a check can name each fault: rows keep their order, and ids, labels
    and a `label_index` column stay as they were typed.

    Args:
        path: A table, or a folder or archive of tables.
        columns: The header of the column that holds each field, where it is not recognised.

    Returns:
        A manifest with a sample for each row, and without hashes.

    Raises:
        InputError: It holds no table, or several that could be meant, or a table cannot be read
            or lacks one of `columns`.
    """
    inventory = _open(_existing(path), IngestSettings(columns=dict(columns)), as_typed=True)
    follow_card(inventory)
    if (reading := read_tables_alone(inventory)) is None:
        raise InputError(
            "It holds no table.",
            remedy="Give a CSV, JSON or Parquet table, or make a manifest with `datakit ingest`.",
            file=path,
        )
    _refuse_unmet_settings(inventory, reading, reading.samples)
    samples = with_table_ids(conform(settle_labels(reading.samples)), reading.samples.columns)
    label_map = found_map(samples, reading.classes)
    if inventory.has_letters:
        label_map = alphabet(label_map, is_given=False)
    if not samples["label_index"].count():
        samples = label_map.apply(samples, file=str(path))
    info = ManifestInfo(name=_name(path), label_map=label_map)
    manifest = Manifest(with_bases(samples), info, as_path(path))
    return manifest.with_record(close_account(inventory, reading, manifest.samples))


def _existing(path: Path | str) -> Path:
    if not may_exist(as_path(path)):
        remedy = "Check the path."
        if re.fullmatch(r"[\w-]+/[\w-]+", str(path)):
            remedy += f" For a dataset on the Hugging Face Hub, write hf://datasets/{path}."
        raise InputError("There is no such file or folder.", remedy=remedy, file=path)
    return as_path(path)


def _name(location: Path | str) -> str:
    return _PACKAGING.sub("", Path(without_credentials(str(location))).resolve().name) or "dataset"


def _refuse_unmet_settings(inventory: Inventory, reading: Reading, samples: pl.DataFrame) -> None:
    """Raise for a setting that applied to nothing, since it must be a mistake."""
    filled = {"label", "labels", *reading.samples.columns, *(c.name for c in samples if c.count())}
    headers = pl.DataFrame(schema=list(inventory.headers))
    for field, header in inventory.settings.columns.items():
        if find_column(headers, header) is None:
            raise InputError(
                f"No table has the column {header!r} that is given for {field}.",
                remedy=f"Choose from {listed(map(repr, headers.columns), most=20)}."
                if headers.columns
                else "No table describes these samples: try --pattern.",
                file=inventory.store.path,
            )
        if field in FIXED_COLUMNS and field not in filled:
            raise InputError(
                f"The values in the column {header!r} cannot be a sample's {field}.",
                remedy=f"Give a column with one plain {FIXED_COLUMNS[field]} value in each row.",
                file=inventory.store.path,
            )
    if (inventory.settings.tiers or inventory.settings.prefix) and not inventory.has_elan:
        remedy = "Leave out --tier and --prefix."
        raise InputError("It holds no ELAN file.", remedy=remedy, file=inventory.store.path)
    if inventory.settings.preset not in (None, "none") and reading.preset is None:
        raise InputError(
            f"It does not have the structure of the preset {inventory.settings.preset!r}.",
            remedy="Leave the preset out, and use --pattern or --column.",
            file=inventory.store.path,
        )


def _read_samples(inventory: Inventory) -> Reading:
    """Read the rows of the first layout that has any, or else the media files."""
    files = MediaFiles(inventory)
    for layout in LAYOUTS:
        if reading := layout.samples(inventory, files):
            inventory.skip(files.images, "an illustration beside the tables")
            return replace(reading, layout=reading.layout or layout.name)
    if not (chosen := files.choose_samples()).paths:
        raise _nothing_to_read(inventory)
    return read_files(inventory, chosen)


def _nothing_to_read(inventory: Inventory) -> InputError:
    kinds = Counter(suffix_of(name) or "other" for name in inventory.waiting())
    held = [counted(count, f"{kind} file") for kind, count in kinds.most_common()]
    held += [f"{entry.name} ({entry.reason})" for entry in inventory.not_read]
    return InputError(
        f"It holds no images, no videos and no table. It has {listed(held) or 'no files'}.",
        remedy=_install_missing(inventory)
        or "Give a folder or archive of images or videos, or a table of pixels or annotations.",
        file=inventory.store.path,
    )


def _install_missing(inventory: Inventory) -> str | None:
    """The remedy, where files went unread for lack of an extra."""
    extras = extras_named({entry.reason for entry in inventory.not_read})
    return install_remedy(extras) if extras else None
