"""Crops of a dataset's images, as a dataset of their own."""

from pathlib import Path, PurePosixPath

import polars as pl
from PIL import Image

from datakit import media
from datakit.augment import derive, encode, file_writer
from datakit.ingest import BOX
from datakit.manifest import Manifest
from datakit.project.settings import PrepareSettings

_KEPT = ("label", "split", "signer_id", "recording_id")


def prepare(originals: Manifest, out: Path, settings: PrepareSettings) -> None:
    """Write the crops, their edited copies and a table that records where each came from."""
    rows = []
    with file_writer(out) as add:
        images = media.read_images(originals)
        for sample, image in zip(originals.samples.iter_rows(named=True), images, strict=True):
            box = tuple(sample.get(side) for side in BOX)
            crop = _square(image if None in box else image.crop(box), settings)  # type: ignore[arg-type]
            name = sample["sample_id"]
            stem = PurePosixPath(sample["path"]).with_suffix("")
            stem = stem if sample["row"] is None else stem / str(sample["row"])
            inherited = {key: sample[key] for key in _KEPT}
            inherited["source_id"] = sample["source_id"] or name
            versions = [(crop, None), *derive(crop, name, settings.augment)]
            for index, (version, transform) in enumerate(versions):
                data, suffix = encode(version)
                path = f"{stem}-{index}{suffix}"
                add(path, data)
                own = {"sample_id": f"{name}-{index}", "path": path, "transform": transform}
                rows.append({**own, **inherited, "parent_id": f"{name}-0" if index else None})
        table = pl.DataFrame(rows, infer_schema_length=None)
        filled = [column for column in table if column.count()]
        add("metadata.csv", pl.DataFrame(filled).write_csv().encode())


def _square(image: Image.Image, settings: PrepareSettings) -> Image.Image:
    image = image.convert("L") if settings.grey else image
    return image.resize((settings.size, settings.size), Image.Resampling.LANCZOS)
