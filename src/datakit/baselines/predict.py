"""`datakit predict`: a saved model's predictions for new files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import polars as pl

from datakit import ingest, manifest, splits
from datakit.baselines.model import Array, GreySquares, Model, Pixels, row_slices
from datakit.baselines.spelling.predict import predict_segments
from datakit.baselines.spelling.segments import SegmentModel
from datakit.baselines.storage import SavedModel
from datakit.errors import InputError, concerning
from datakit.ingest.record import NotRead
from datakit.manifest.storage import is_manifest
from datakit.media.kinds import is_image
from datakit.media.video.clip import has_clips
from datakit.runtime.files import atomic_path
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.parallel import map_batches
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import printable
from datakit.splits.versions.folder import is_split_folder

_SAMPLE_COLUMNS = pl.Schema(
    dict.fromkeys(["input", "sample_id", "path"], pl.String)
    | {"row": pl.Int64, "signer_id": pl.String, "label": pl.String}
)
_FILES_PER_BATCH = 32
_CLIPS_AT_ONCE = 128
# Past this many training clips in length, a video is not one sample.
_MAX_CLIP_LENGTHS = 5


@dataclass(frozen=True)
class FilePredictions:
    """What `predict_files` predicted, and what it could not read."""

    rows: pl.DataFrame
    """Each sample with its `prediction`, and the `probability` of that if the model has one."""
    not_read: tuple["NotRead", ...]
    """The files of a folder or archive that gave no sample, and why."""
    collapsed_seeds: tuple[int, ...]
    read_from: tuple[Path, ...]
    """The inputs, and the media of those that are manifests."""


@dataclass(frozen=True)
class _Input:
    samples: pl.DataFrame
    inputs: Array
    read_from: Sequence[Path]
    not_read: tuple["NotRead", ...] = ()


def predict_files(
    saved: SavedModel,
    inputs: Sequence[Path | str] | Path | str,
    *,
    media_path: Path | str | None = None,
) -> FilePredictions:
    """Predict a label for each sample of some files, in order.

    Args:
        saved: What `load_model` returned.
        inputs: Images, clips, manifests, or anything else that `datakit ingest` reads.
        media_path: Where the media of a manifest now lies.

    Returns:
        A row for each sample, and the files that gave none. A detector of fingerspelling gives a
        row for each span that it finds, with `span_start`, `span_end` and `score`.

    Raises:
        InputError: An input cannot be read, is too long a video, or none holds a sample.
    """
    model, names = saved.model, pl.Series(saved.labels)
    frames, collapsed = [], set()
    not_read: list[NotRead] = []
    read_from: list[Path] = []
    paths = [Path(inputs)] if isinstance(inputs, Path | str) else [*map(Path, inputs)]
    media = Path(media_path) if media_path else None
    if isinstance(model, SegmentModel):
        return _predict_spelling(model, paths, media)
    for given in _read_inputs(paths, model, media):
        not_read += given.not_read
        read_from += given.read_from
        for rows in row_slices(len(given.inputs), per_row=model.size**2):
            found = model.predict_features(model.features(given.inputs[rows]))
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


def _predict_spelling(
    model: SegmentModel, paths: Sequence[Path], media_path: Path | None
) -> FilePredictions:
    opened = [(path, *_opened(path, model, media_path)) for path in paths]
    if not any(len(dataset) for _, dataset, _ in opened):
        raise InputError("There are no samples to predict.", remedy="Give videos or keypoints.")
    tables = (
        predict_segments(model, dataset).select(
            pl.lit(printable(str(path))).alias("input"), pl.all()
        )
        for path, dataset, _ in opened
    )
    not_read = tuple(each for _, _, own in opened for each in own)
    places = (place for _, dataset, _ in opened for place in dataset.inputs)
    return FilePredictions(pl.concat(tables), not_read, (), (*paths, *places))


def require_writable(out: Path, *inputs: Path) -> None:
    """Stop unless predictions may go to `out`. Call it before long work."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError("Unknown format.", remedy="End its name in .csv or .parquet.", file=out)
    refuse_overwrite(out, *inputs)
    if out.is_dir() or (out.is_file() and is_manifest(out)):
        cause = "This is a folder." if out.is_dir() else "This is a manifest."
        raise InputError(cause, remedy="Choose another output.", file=out)


def write_predictions(rows: pl.DataFrame, out: Path, *, read_from: Sequence[Path] = ()) -> None:
    """Write CSV or Parquet, as the name says."""
    require_writable(out, *read_from)
    if out.suffix.lower() == ".csv":
        write_csv(out, rows)
        return
    with atomic_path(out) as draft:
        rows.write_parquet(draft)


def _read_inputs(inputs: Sequence[Path], model: Model, media_path: Path | None) -> Iterator[_Input]:
    for are_images, paths in groupby(inputs, lambda p: is_image(p.name) and p.is_file()):
        if are_images and isinstance(model.inputs, GreySquares):
            yield _read_images(list(paths), model.size)
        else:
            for path in paths:
                yield from _read_dataset(path, model, media_path)


def _read_images(paths: list[Path], size: int) -> _Input:
    """Decode images directly, as ingest costs far more for each input than one image does."""
    batches = [paths[rows] for rows in row_slices(len(paths), per_row=1, elements=_FILES_PER_BATCH)]
    squares = map_batches(partial(_squares, size), batches, description="Loading pixels")
    typed = [printable(str(path)) for path in paths]
    known = pl.DataFrame({"input": typed, "path": [Path(text).name for text in typed]})
    samples = pl.concat([_SAMPLE_COLUMNS.to_frame(), known], how="diagonal")
    return _Input(samples, np.concatenate(list(squares)), paths)


def _squares(size: int, paths: list[Path]) -> Pixels:
    from datakit.media.loading import decode_square

    squares = np.empty((len(paths), size, size), np.uint8)
    for at, path in enumerate(paths):
        with concerning(path):
            squares[at] = decode_square(path.read_bytes(), size)
    return squares


def _opened(
    path: Path, model: Model, media_path: Path | None
) -> tuple[manifest.Manifest, tuple["NotRead", ...]]:
    not_read: tuple[NotRead, ...] = ()
    if is_split_folder(path) or (path.is_file() and is_manifest(path)):
        dataset = splits.open_manifest(path, media=media_path).usable()
    else:
        dataset = ingest.read_dataset(path)
        record = dataset.record(ingest.IngestRecord)
        dataset, too_long = _without_long_videos(dataset, model.clip_seconds)
        if too_long and not len(dataset):
            cause = f"{too_long[0].name} {too_long[0].reason}."
            raise InputError(cause, remedy="Add --sliding to predict all along a video.", file=path)
        not_read = (*too_long, *(record.not_read if record else ()))
    return dataset, not_read


def _read_dataset(path: Path, model: Model, media_path: Path | None) -> Iterator[_Input]:
    dataset, not_read = _opened(path, model, media_path)
    samples = dataset.samples.with_columns(input=pl.lit(printable(str(path))))
    samples = samples.select(_SAMPLE_COLUMNS.names()).cast(_SAMPLE_COLUMNS)
    read_from = [path, *chain.from_iterable(dataset.places.values())]
    step = _CLIPS_AT_ONCE if has_clips(dataset.samples) else max(len(dataset), 1)
    yield _Input(samples.clear(), model.inputs.blank()[:0], read_from, not_read)
    for start in range(0, len(dataset), step):
        # Without its file, so that nothing is cached for clips that are read once.
        part = replace(dataset.with_samples(dataset.samples.slice(start, step)), file=None)
        yield _Input(samples.slice(start, step), model.inputs.load(part), ())


def _without_long_videos(
    dataset: manifest.Manifest, usual: float | None
) -> tuple[manifest.Manifest, list["NotRead"]]:
    """Set aside unlabelled videos that are too long for one label to describe."""
    if not usual or not has_clips(dataset.samples):
        return dataset, []
    is_whole = pl.all_horizontal(pl.col("label", "labels", "span_start", "sign_start").is_null())
    is_long = (is_whole & (pl.col("duration") > _MAX_CLIP_LENGTHS * usual)).fill_null(False)
    reason = "lasts {:.1f} s, and the model learnt from clips of about {:.1f} s"
    return dataset.filter(~is_long), [
        NotRead(name=path, reason=reason.format(seconds, usual))
        for path, seconds in dataset.samples.filter(is_long).select("path", "duration").rows()
    ]
