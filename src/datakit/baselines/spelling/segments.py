"""Segments, which are spans of recordings, and the interface of the models that take them."""

from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from datakit.baselines.model import Array, Floats, Inputs, Prediction, Span, StorableModel, per_row
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.media.video.clip import whole_videos, with_clip_columns

STRETCH = ("stretch_start", "stretch_end")
# Merged datasets may each have a file of one name.
_FILE = ("path", "media_root")


@dataclass(frozen=True, eq=False)
class Recording:
    """A whole video as numbers: `frames` is (frames, parts, features), and a part is a hand.

    A part that is not seen in a frame is all zeros.
    """

    frames: Array
    fps: float | None = None


@dataclass(frozen=True)
class Segment:
    """One sample: its `span` of a recording, if it has one, and the `stretch` that it stands for.

    The stretches of a recording's samples divide all its frames among them. So the signing around
    a word is trained on or tested on with that word, under any split. A sample without a span
    has an empty stretch, unless it is the only one of its recording.
    """

    recording: Recording
    span: range | None
    stretch: range

    @property
    def frames(self) -> Array:
        own = self.span or self.stretch or range(len(self.recording.frames))
        return self.recording.frames[own.start : own.stop]


def with_stretches(manifest: Manifest) -> Manifest:
    """Divide each recording midway between its spans. Call it before any rows are left out."""
    if STRETCH[0] in manifest.samples:
        return manifest
    start, end = pl.col("span_start"), pl.col("span_end")
    middle = ((end.cum_max().shift() + start) // 2).cum_max()
    is_spare = start.is_null() & (pl.int_range(pl.len()) > 0)
    bounds = (
        pl.when(is_spare)
        .then(0)
        .otherwise(each)
        .over(_FILE, order_by=[start.is_null(), start, end])
        for each in (middle, middle.shift(-1))
    )
    samples = with_clip_columns(manifest.samples)
    return manifest.with_samples(samples.with_columns(**dict(zip(STRETCH, bounds, strict=True))))


def as_rows(segments: Iterable[Segment]) -> Array:
    return np.fromiter(segments, object)


@dataclass(frozen=True)
class SegmentInputs(Inputs):
    """Inputs with a `Segment` for each sample. The samples of one file share its `Recording`."""

    def recording_columns(self, samples: pl.DataFrame) -> list[str]:
        """Name the columns in which the samples of one recording agree. The first is its file."""
        return list(_FILE)

    @abstractmethod
    def recordings(self, files: Manifest) -> Iterator[Recording]:
        """Read the whole file of each row."""

    @abstractmethod
    def blank_frame(self) -> Array: ...

    def require_files(self, manifest: Manifest) -> None:
        """Stop unless every sample has a file that `recordings` can read."""

    def edited(self, batch: Floats, random: np.random.Generator) -> Floats:
        """Vary a training batch of (clips, frames, parts, features) at random."""
        return batch

    def arrays(self) -> dict[str, Array]:
        """Give any weights that a saved model needs to make the same features again."""
        return {}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """Take the weights that `arrays` gave."""

    def load(self, manifest: Manifest) -> Array:
        self.require_files(manifest)
        samples = with_stretches(manifest).samples
        key = self.recording_columns(samples)
        wholes = whole_videos(samples.unique(key, keep="first", maintain_order=True))
        found = self.recordings(manifest.with_samples(wholes))
        recordings = dict(zip(wholes.select(key).rows(), found, strict=True))
        bounds = samples.select("span_start", "span_end", *STRETCH).rows()
        rows = zip(samples.select(key).rows(), bounds, strict=True)
        return as_rows(_segment(recordings[own], own[0], *frames) for own, frames in rows)

    def blank(self) -> Array:
        return as_rows([Segment(Recording(self.blank_frame()), None, range(1))])

    def require_valid(self, rows: Array) -> None:
        if not all(isinstance(row, Segment) for row in rows):
            remedy = "Give what model.inputs.load(manifest) returns."
            raise InputError("The inputs are not segments.", remedy=remedy)


def _segment(
    recording: Recording,
    file: str,
    start: int | None,
    end: int | None,
    first: int | None,
    last: int | None,
) -> Segment:
    length = len(recording.frames)
    stretch = range(first or 0, length if last is None else last)
    if start is None or end is None:
        return Segment(recording, None, stretch)
    if length == end - start and (start or (last or 0) >= length):
        # The file was made from the span alone, as the video has frames before it or after it.
        return Segment(recording, None, range(length))
    if length < end:
        raise InputError(
            f"It has {length:,} frames, and a sample spans frames {start:,} to {end:,}.",
            remedy="Correct the span, or give keypoints for every frame of the video.",
            file=file,
        )
    return Segment(recording, range(start, end), stretch)


def joined_stretches(segments: Sequence[Segment]) -> list[tuple[Segment, list[range]]]:
    """Join the stretches that touch, and list the spans of each whole."""
    by_recording: dict[Recording, list[Segment]] = {}
    for segment in segments:
        by_recording.setdefault(segment.recording, []).append(segment)
    joined: list[tuple[Segment, list[range]]] = []
    for own in by_recording.values():
        for number, each in enumerate(sorted(own, key=lambda s: (s.stretch.start, s.stretch.stop))):
            stretch, spans = each.stretch, [each.span] if each.span else []
            if number and stretch.start <= joined[-1][0].stretch.stop:
                before, earlier = joined.pop()
                stretch = range(before.stretch.start, max(before.stretch.stop, stretch.stop))
                earlier += spans
                spans = earlier
            joined.append((replace(each, span=None, stretch=stretch), spans))
    return [(whole, spans) for whole, spans in joined if whole.stretch]


class SegmentModel(StorableModel):
    """A model whose samples are segments, and whose labels are words. An empty word is unknown.

    One that `reads_letters` predicts a word for each sample's own span. One that `finds_spans`
    never looks at that span, and predicts those whose middle lies in the sample's stretch. One that
    does both reads the spans that it finds.
    """

    reads_letters: ClassVar[bool] = False
    finds_spans: ClassVar[bool] = False

    @abstractmethod
    def classes_for(self, words: Array) -> Sequence[str]:
        """Name the columns of `infer`, which has a row for each frame of the segments."""

    @abstractmethod
    def learn(self, features: Array, targets: Array, groups: Array | None) -> None:
        """Fit afresh. The targets are the words."""

    def read(self, segments: Sequence[Segment]) -> list[tuple[str, float]]:
        """Give each segment's word, and the probability of that word."""
        raise NotImplementedError

    def find(self, recording: Recording) -> list[Span]:
        """Give the spans of fingerspelling in a whole recording, in order."""
        raise NotImplementedError

    def fit_features(
        self, features: Array, labels: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        words = per_row(labels, features, "labels").astype(str)
        self.classes = np.array(self.classes_for(words))
        self.learn(features, words, None if groups is None else per_row(groups, features, "groups"))
        return self

    def predict_features(self, features: Array) -> Prediction:
        """Return each row's word, with one column for its probability, or else its `spans`."""
        self.require_fit()
        said, spans = [("", np.nan)] * len(features), []
        if self.finds_spans:
            found = {each: self.find(each) for each in dict.fromkeys(s.recording for s in features)}
            middles = {each: [(s.start + s.end) // 2 for s in own] for each, own in found.items()}
            for each in features:
                own, at = found[each.recording], middles[each.recording]
                spans.append(
                    own[bisect_left(at, each.stretch.start) : bisect_left(at, each.stretch.stop)]
                )
        else:
            said = self.read(list(features))
        words = np.array([word for word, _ in said], object)
        sureness = np.array([probability for _, probability in said], np.float32)
        return Prediction(words, sureness[:, None], spans=tuple(spans))
