"""A saved model's predictions for new files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from datakit import ingest, manifest, media, runtime, splits
from datakit.baselines.arrays import Pixels, row_slices
from datakit.baselines.storage import SavedModel
from datakit.errors import InputError

_SAMPLE_COLUMNS = pl.Schema(
    dict.fromkeys(["input", "sample_id", "path"], pl.String)
    | {"row": pl.Int64, "signer_id": pl.String, "label": pl.String}
)
_FILES_A_BATCH = 32


@dataclass(frozen=True)
class FilePredictions:
    rows: pl.DataFrame
    """Each sample with its `prediction`, and the `probability` of that if the model has one."""
    not_read: tuple["ingest.NotRead", ...]
    """The files of a folder or archive that gave no sample, and why."""
    collapsed_seeds: tuple[int, ...]
    read_from: tuple[Path, ...]
    """The inputs, and the media of those that are manifests."""


@dataclass(frozen=True)
class _Input:
    samples: pl.DataFrame
    pixels: Pixels
    read_from: Sequence[Path]
    not_read: tuple["ingest.NotRead", ...] = ()


def predict_files(
    saved: SavedModel, inputs: Sequence[Path], *, media_path: Path | None = None
) -> FilePredictions:
    """Predict, in order, for images, manifests and anything that `ingest` reads.

    `media_path` is where the media of a manifest now lies.
    """
    model, names = saved.model, pl.Series(saved.labels)
    frames, collapsed = [], set()
    not_read: list[ingest.NotRead] = []
    read_from: list[Path] = []
    for given in _read_inputs(inputs, model.size, media_path):
        not_read += given.not_read
        read_from += given.read_from
        for rows in row_slices(len(given.pixels), per_row=model.size**2):
            found = model.predict_features(model.features(given.pixels[rows]))
            probability = pl.Series(found.probabilities.max(axis=1), dtype=pl.Float64).round(4)
            frames.append(
                given.samples[rows].with_columns(
                    prediction=names.gather(found.probabilities.argmax(axis=1)),
                    probability=pl.lit(None, pl.Float64) if model.votes else probability,
                )
            )
            collapsed |= {seed.seed for seed in found.seeds if seed.collapsed}
    if not frames:
        raise InputError("There are no samples to predict.", remedy="Give images or a dataset.")
    return FilePredictions(
        pl.concat(frames), tuple(not_read), tuple(sorted(collapsed)), tuple(read_from)
    )


def write_predictions(predictions: FilePredictions, out: Path) -> None:
    """Write Parquet if the name says so, and otherwise CSV."""
    runtime.refuse_overwrite(out, *predictions.read_from)
    if out.is_file() and manifest.is_manifest(out):
        raise InputError("This is a manifest.", remedy="Choose another output.", file=out)
    if out.suffix.lower() != ".parquet":
        runtime.write_csv(out, predictions.rows)
        return
    with runtime.atomic_path(out) as draft:
        predictions.rows.write_parquet(draft)


def _read_inputs(inputs: Sequence[Path], size: int, media_path: Path | None) -> Iterator[_Input]:
    for are_images, paths in groupby(inputs, lambda p: media.is_image(p.name) and p.is_file()):
        if are_images:
            yield _read_images(list(paths), size)
        else:
            yield from (_read_dataset(path, size, media_path) for path in paths)


def _read_images(paths: list[Path], size: int) -> _Input:
    """Without ingest, whose cost for each input would dwarf that of one image."""
    batches = [paths[rows] for rows in row_slices(len(paths), per_row=1, elements=_FILES_A_BATCH)]
    squares = runtime.map_batches(partial(_squares, size), batches, description="Loading pixels")
    typed = [runtime.printable(str(path)) for path in paths]
    known = pl.DataFrame({"input": typed, "path": [Path(text).name for text in typed]})
    samples = pl.concat([_SAMPLE_COLUMNS.to_frame(), known], how="diagonal")
    return _Input(samples, np.concatenate(list(squares)), paths)


def _squares(size: int, paths: list[Path]) -> Pixels:
    squares = np.empty((len(paths), size, size), np.uint8)
    for at, path in enumerate(paths):
        try:
            image = media.decode_image(path.read_bytes())
        except media.UnreadableMedia as problem:
            raise media.UnreadableMedia(problem.reason, file=str(path)) from problem
        squares[at] = np.asarray(image.convert("L").resize((size, size), Image.Resampling.LANCZOS))
    return squares


def _read_dataset(path: Path, size: int, media_path: Path | None) -> _Input:
    not_read: tuple[ingest.NotRead, ...] = ()
    if splits.is_split_folder(path) or (path.is_file() and manifest.is_manifest(path)):
        dataset = splits.open_manifest(path, media=media_path).usable()
    else:
        dataset = ingest.read_dataset(path)
        record = dataset.record(ingest.IngestRecord)
        not_read = record.not_read if record else ()
    samples = dataset.samples.with_columns(input=pl.lit(runtime.printable(str(path))))
    samples = samples.select(_SAMPLE_COLUMNS.names()).cast(_SAMPLE_COLUMNS)
    read_from = [path, *chain.from_iterable(dataset.places.values())]
    return _Input(samples, media.load_pixels(dataset, size), read_from, not_read)
