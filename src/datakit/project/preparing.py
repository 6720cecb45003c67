"""The `prepare` stage: a new dataset of square crops, made from another's images and boxes."""

import zipfile
from pathlib import Path, PurePosixPath

import polars as pl
from PIL import Image

from datakit import media
from datakit.augment.derivatives import file_writer
from datakit.augment.edits import derive, encode
from datakit.ingest.tables.fields import BOX
from datakit.manifest import Manifest
from datakit.project.params import PrepareSettings
from datakit.splits.versions.withdrawals import Withdrawals

_TABLE = "metadata.csv"
_INHERITED_COLUMNS = ("label", "split", "signer_id", "recording_id")


def prepare(
    originals: Manifest, out: Path, settings: PrepareSettings, withdrawals: Withdrawals
) -> None:
    """Write the crops, their edited copies and a table that records where each came from."""
    originals, rows = _without_withdrawn(originals, withdrawals), []
    with file_writer(out) as add:
        images = media.read_images(originals)
        for sample, image in zip(originals.samples.iter_rows(named=True), images, strict=True):
            box = tuple(sample.get(side) for side in BOX)
            crop = _square(image if None in box else image.crop(box), settings)  # type: ignore[arg-type]
            name = sample["sample_id"]
            stem = PurePosixPath(sample["path"]).with_suffix("")
            stem = stem if sample["row"] is None else stem / str(sample["row"])
            inherited = {key: sample[key] for key in _INHERITED_COLUMNS}
            inherited["source_id"] = sample["source_id"] or name
            copies = ((each.image, each.transform) for each in derive(crop, name, settings.augment))
            versions = [(crop, None), *copies]
            for index, (version, transform) in enumerate(versions):
                data, suffix = encode(version)
                path = f"{stem}-{index}{suffix}"
                add(path, data)
                own = {"sample_id": f"{name}-{index}", "path": path, "transform": transform}
                rows.append({**own, **inherited, "parent_id": f"{name}-0" if index else None})
        table = pl.DataFrame(rows, infer_schema_length=None)
        filled = [column for column in table if column.count()]
        add(_TABLE, pl.DataFrame(filled).write_csv().encode())


def prepared_ids(archive: Path) -> pl.Series:
    """List the sample ids in an archive that `prepare` wrote."""
    with zipfile.ZipFile(archive) as crops:
        return pl.read_csv(crops.read(_TABLE), infer_schema=False)["sample_id"]


def _without_withdrawn(originals: Manifest, withdrawals: Withdrawals) -> Manifest:
    """Leave out each original that was withdrawn, or whose crop was."""
    crops = originals.samples.with_columns(
        sample_id=pl.col("sample_id") + "-0",
        source_id=pl.coalesce("source_id", "sample_id"),
        row=None,
    )
    is_withdrawn = withdrawals.matches(originals)
    return originals.filter(~is_withdrawn & ~withdrawals.matches(originals.with_samples(crops)))


def _square(image: Image.Image, settings: PrepareSettings) -> Image.Image:
    image = image.convert("L") if settings.grey else image
    return image.resize((settings.size, settings.size), Image.Resampling.LANCZOS)
