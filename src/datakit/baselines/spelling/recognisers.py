"""Models that read a span's letters: one trained with CTC, and one that takes each frame alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional

from datakit.baselines.model import Array, Floats, Indices
from datakit.baselines.spelling.network import (
    Draw,
    Example,
    FrameModel,
    FrameRecipe,
    at_random_speed,
)
from datakit.baselines.spelling.segments import Segment
from datakit.errors import InputError

BLANK = 0
# A letter less likely than this in a frame starts no new path.
_NEGLIGIBLE = 1e-4
# A detector finds the ends of a span only to within some frames.
_LOOSE_FRAMES = 3
_SHORTEST_RUNS = range(1, 9)
_WORDS_TO_CHOOSE_BY = 500

Letters = tuple[int, ...]


def beam_search(probabilities: Floats, width: int) -> tuple[Letters, float]:
    """Find the likeliest letters, summed over all their alignments, and their probability.

    `probabilities` is (frames, classes), with the blank first. Here the likeliest single path is
    two blanks, but three paths spell the letter:

    >>> letters, probability = beam_search(np.array([[0.6, 0.4], [0.6, 0.4]]), 4)
    >>> letters, round(probability, 2)
    ((1,), 0.64)
    """
    # Each prefix's paths that end in a blank and in a letter, over `scale`, lest they underflow.
    beam: dict[Letters, list[float]] = {(): [1.0, 0.0]}
    scale = 1.0
    for frame in probabilities.tolist():
        likely = [(letter, p) for letter, p in enumerate(frame) if letter and p > _NEGLIGIBLE]
        grown: dict[Letters, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (after_blank, after_letter) in beam.items():
            grown[prefix][0] += (after_blank + after_letter) * frame[BLANK]
            for letter, p in likely:
                if prefix[-1:] == (letter,):
                    grown[prefix][1] += after_letter * p
                    grown[*prefix, letter][1] += after_blank * p
                else:
                    grown[*prefix, letter][1] += (after_blank + after_letter) * p
        best = sorted(grown.items(), key=lambda item: -sum(item[1]))[:width]
        top = sum(best[0][1]) or 1.0
        beam = {prefix: [share / top for share in shares] for prefix, shares in best}
        scale *= top
    return next(iter(beam)), scale


class Recogniser(FrameModel):
    """What the two recognisers share. Their classes are the blank and the training letters."""

    reads_letters = True

    def classes_for(self, words: Array) -> Sequence[str]:
        if not (letters := set("".join(words))):
            raise InputError("No training sample has a word.", remedy="Check the label column.")
        return ["", *sorted(letters)]

    def spelled(self, features: Array, words: Array) -> list[tuple[Segment, Indices]]:
        """Pair each segment whose word is known with the classes of its letters."""
        known = (pair for pair in zip(features, words, strict=True) if pair[1])
        return [(segment, self.classes.searchsorted(list(word))) for segment, word in known]


class Ctc(Recogniser):
    """A recogniser that learns from words alone where their letters lie (Graves et al., 2006)."""

    tunable = (*Recogniser.tunable, "beam")
    defaults = FrameRecipe(dilations=(1, 2, 1))

    def examples(self, features: Array, words: Array) -> tuple[Draw, int]:
        spelled = self.spelled(features, words)

        def draw(random: np.random.Generator) -> Example:
            segment, letters = spelled[random.integers(len(spelled))]
            if not self.settings.augment:
                return segment.frames, letters
            own, around = segment.span or segment.stretch, segment.stretch
            before, after = random.integers(_LOOSE_FRAMES + 1, size=2)
            start = min(own.start, max(own.start - before, around.start))
            end = max(own.stop, min(own.stop + after, around.stop))
            return segment.recording.frames[start + at_random_speed(end - start, random)], letters

        return draw, len(spelled)

    def loss(self, logits: Tensor, lengths: Tensor, targets: list[Tensor]) -> Tensor:
        sizes = torch.tensor([*map(len, targets)])
        # A span with fewer frames than letters has no alignment, and teaches nothing.
        return functional.ctc_loss(
            logits.log_softmax(dim=2).transpose(0, 1),
            torch.cat(targets),
            lengths,
            sizes,
            blank=BLANK,
            zero_infinity=True,
        )

    def read(self, segments: Sequence[Segment]) -> list[tuple[str, float]]:
        width = self.settings.beam
        found = (beam_search(self.frame_probabilities(each.frames), width) for each in segments)
        return [("".join(self.classes[list(letters)]), sureness) for letters, sureness in found]


class Framewise(Recogniser):
    """The plain alternative to CTC: classify each frame, drop short runs, and merge repeats.

    It learns as if each letter took an equal share of its span. The shortest run that counts as a
    letter is the one that spells the training words best.
    """

    defaults = FrameRecipe(dilations=())

    def examples(self, features: Array, words: Array) -> tuple[Draw, int]:
        spelled = self.spelled(features, words)

        def draw(random: np.random.Generator) -> Example:
            segment, letters = spelled[random.integers(len(spelled))]
            frames = segment.frames
            return frames, letters[np.arange(len(frames)) * len(letters) // len(frames)]

        return draw, len(spelled)

    def learn(self, features: Array, targets: Array, groups: Array | None) -> None:
        super().learn(features, targets, groups)
        known = np.flatnonzero(targets != "")
        known = known[:: 1 + len(known) // _WORDS_TO_CHOOSE_BY]
        found = [self.frame_probabilities(each.frames) for each in features[known]]

        def errors(shortest: int) -> int:
            said = (self._merged(each, shortest) for each in found)
            return sum(map(Levenshtein.distance, said, targets[known].tolist()))

        self._shortest = min(_SHORTEST_RUNS, key=errors)

    def _merged(self, probabilities: Floats, shortest: int) -> str:
        runs = groupby(self.classes[probabilities.argmax(axis=1)])
        kept = (letter for letter, run in runs if len(list(run)) >= shortest)
        return "".join(letter for letter, _ in groupby(kept))

    def read(self, segments: Sequence[Segment]) -> list[tuple[str, float]]:
        found = (self.frame_probabilities(each.frames) for each in segments)
        return [(self._merged(each, self._shortest), np.nan) for each in found]

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"shortest": np.array([self._shortest])}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self._shortest = int(arrays["shortest"][0])
