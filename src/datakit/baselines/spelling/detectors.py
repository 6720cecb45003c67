"""Models that find fingerspelling in a recording: a tagger of frames, and its chain with CTC."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from datakit.baselines.model import Array, Floats, Indices, Span
from datakit.baselines.settings import ModelSettings
from datakit.baselines.spelling.network import (
    Draw,
    Example,
    FrameModel,
    FrameRecipe,
    at_random_speed,
)
from datakit.baselines.spelling.recognisers import Ctc
from datakit.baselines.spelling.segments import (
    Recording,
    Segment,
    SegmentInputs,
    SegmentModel,
    joined_stretches,
)
from datakit.errors import InputError

TAGS = ("outside", "begin", "inside")
OUTSIDE, BEGIN, INSIDE = range(3)
# Nobody can say in which single frame a word begins.
_BEGIN_FRAMES = 3
_WINDOW = 128
_DETECTOR = "detector."
# What a change of tag costs a path, in nats. It keeps one doubtful frame from cutting a word.
_SWITCH = 2.0
# From each tag (row) to each. A word cannot be entered but at its beginning.
_STEPS = -np.array([[0, _SWITCH, np.inf], [_SWITCH, 0, 0], [_SWITCH, _SWITCH, 0]])


def frame_tags(stretch: range, spans: Sequence[range]) -> Indices:
    """Tag each frame of a stretch.

    >>> frame_tags(range(10, 18), [range(11, 16)]).tolist()
    [0, 1, 1, 1, 2, 2, 0, 0]
    """
    tags = np.full(len(stretch), OUTSIDE, np.intp)
    for span in spans:
        start, end = (max(0, bound - stretch.start) for bound in (span.start, span.stop))
        tags[start:end] = INSIDE
        tags[start : min(start + _BEGIN_FRAMES, end)] = BEGIN
    return tags


def tagged_spans(probabilities: Floats) -> list[Span]:
    """Read spans off the likeliest path of tags. A score is the mean belief in its frames.

    >>> tags = [0, 1, 2, 2, 1, 2, 0]
    >>> [(span.start, span.end) for span in tagged_spans(np.eye(3)[tags])]
    [(1, 4), (4, 6)]
    """
    logs = np.log(probabilities.clip(1e-6))
    # A recording may start in the middle of a word.
    best, came_from = logs[0], np.zeros(logs.shape, np.intp)
    for frame in range(1, len(logs)):
        paths = best[:, None] + _STEPS
        came_from[frame], best = paths.argmax(axis=0), paths.max(axis=0) + logs[frame]
    tags = np.full(len(logs), best.argmax())
    for frame in range(len(logs) - 1, 0, -1):
        tags[frame - 1] = came_from[frame, tags[frame]]
    is_new = (tags[1:] != tags[:-1]) & (tags[1:] != INSIDE)
    bounds = [0, *(1 + np.flatnonzero(is_new)).tolist(), len(tags)]
    return [
        Span(start, end, float(1 - probabilities[start:end, OUTSIDE].mean()))
        for start, end in pairwise(bounds)
        if tags[start] != OUTSIDE
    ]


class Tagger(FrameModel):
    """A detector that tags each frame as the beginning, the inside or the outside of a word."""

    finds_spans = True
    defaults = FrameRecipe(dilations=(1, 2, 4, 8, 16), width=48, batch_size=8, epochs=12)

    def classes_for(self, words: Array) -> Sequence[str]:
        return TAGS

    def examples(self, features: Array, words: Array) -> tuple[Draw, int]:
        if not any(each.span for each in features):
            raise InputError(
                "No training sample is a span of a longer recording, so there is nothing to find.",
                remedy="Give the keypoints of whole videos, or fit only a recogniser: --model ctc.",
            )
        # A word without a span lies somewhere in its clip.
        located = [
            each for each, word in zip(features, words, strict=True) if each.span or not word
        ]
        runs = [
            (whole.frames, frame_tags(whole.stretch, spans))
            for whole, spans in joined_stretches(located)
        ]
        ends = np.cumsum([len(tags) for _, tags in runs])

        def draw(random: np.random.Generator) -> Example:
            frames, tags = runs[ends.searchsorted(random.integers(ends[-1]), side="right")]
            start = np.clip(
                random.integers(len(tags)) - _WINDOW // 2, 0, max(0, len(tags) - _WINDOW)
            )
            count = len(tags[start : start + 2 * _WINDOW])
            played = at_random_speed(count, random) if self.settings.augment else np.arange(count)
            return frames[start + played[:_WINDOW]], tags[start + played[:_WINDOW]]

        return draw, math.ceil(ends[-1] / _WINDOW)

    def find(self, recording: Recording) -> list[Span]:
        return tagged_spans(self.frame_probabilities(recording.frames))


class Chain(SegmentModel):
    """Detection followed by recognition: `ctc` reads each span that `tagger` finds."""

    tunable = Ctc.tunable
    reads_letters = finds_spans = True

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.detector, self.recogniser = Tagger(settings), Ctc(settings)

    @classmethod
    def of(cls, detector: Tagger, recogniser: Ctc) -> Self:
        """Chain two fitted models that read the same inputs."""
        chain = cls(recogniser.settings)
        chain.detector, chain.recogniser, chain.classes = detector, recogniser, recogniser.classes
        return chain

    @property
    def inputs(self) -> SegmentInputs:
        return self.recogniser.inputs

    def classes_for(self, words: Array) -> Sequence[str]:
        return self.recogniser.classes_for(words)

    def learn(self, features: Array, targets: Array, groups: Array | None) -> None:
        self.detector.fit_features(features, targets, groups=groups)
        self.recogniser.fit_features(features, targets, groups=groups)

    def infer(self, features: Array) -> Floats:
        return self.recogniser.infer(features)

    def find(self, recording: Recording) -> list[Span]:
        spans = self.detector.find(recording)
        cuts = (Segment(recording, None, range(span.start, span.end)) for span in spans)
        words = self.recogniser.read(list(cuts))
        return [span._replace(word=word) for span, (word, _) in zip(spans, words, strict=True)]

    def arrays(self) -> dict[str, Array]:
        return self.recogniser.arrays() | self.detector.weights(_DETECTOR)

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self.detector.classes, self.recogniser.classes = np.array(TAGS), self.classes
        self.recogniser.restore(arrays)
        self.detector.restore_weights(arrays, _DETECTOR)
