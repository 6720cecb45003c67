"""A model's words or spans for a dataset, as the tables that `datakit score` reads."""

from dataclasses import replace
from typing import Any

import polars as pl

from datakit.baselines.spelling.segments import Segment, SegmentInputs, SegmentModel
from datakit.manifest import Manifest
from datakit.media.video.clip import with_clip_columns

_PLACE = {
    "path": pl.String(),
    "span_start": pl.Int64(),
    "span_end": pl.Int64(),
    "fps": pl.Float64(),
}
_WORDS = pl.Schema(
    dict.fromkeys(["sample_id", "signer_id", "label"], pl.String())
    | _PLACE
    | {"prediction": pl.String(), "probability": pl.Float64()}
)
_SPANS = pl.Schema(_PLACE | {"score": pl.Float64(), "prediction": pl.String()})


def predict_segments(model: SegmentModel, dataset: Manifest) -> pl.DataFrame:
    """Read each sample's word, or find the spans of each recording. One is in memory at a time."""
    inputs = model.inputs
    rows: list[tuple[Any, ...]] = []
    assert isinstance(inputs, SegmentInputs)
    inputs.require_files(dataset)
    samples = with_clip_columns(dataset.samples)
    for own in samples.partition_by(inputs.recording_columns(samples)) if len(samples) else ():
        # Without its file, so that nothing is cached for a video that is read once.
        segments = list(inputs.load(replace(dataset.with_samples(own), file=None)))
        if model.finds_spans:
            path, start, _, fps = _place(own.row(0, named=True), segments[0])
            # A file that was made from one span counts its frames from there.
            offset = 0 if segments[0].span else start
            rows += [
                (path, offset + span.start, offset + span.end, fps, span.score, span.word)
                for span in model.find(segments[0].recording)
            ]
            continue
        for sample, segment, said in zip(
            own.to_dicts(), segments, model.read(segments), strict=True
        ):
            known = (sample[name] for name in _WORDS.names()[:3])
            rows.append((*known, *_place(sample, segment), *said))
    table = pl.DataFrame(rows, _SPANS if model.finds_spans else _WORDS, orient="row")
    table = table.with_columns(pl.col("^(score|probability)$").fill_nan(None).round(6))
    return table if model.reads_letters else table.drop("prediction")


def _place(sample: dict[str, Any], segment: Segment) -> tuple[str, int, int, float | None]:
    start, end = sample["span_start"] or 0, sample["span_end"] or len(segment.frames)
    return sample["path"], start, end, segment.recording.fps
