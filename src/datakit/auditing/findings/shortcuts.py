"""Shortcuts: whether the label can be told without looking at the subject."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from scipy import sparse

from datakit.auditing.classifier import FOLDS, evenly_by_label, group_folds
from datakit.auditing.cues import Cue, cues_of, whole_picture
from datakit.auditing.findings.concerns import MAX_EXAMPLES, Concern, paths_of
from datakit.auditing.findings.finding import Finding, Section, Subject
from datakit.auditing.findings.inflation import limits, points
from datakit.auditing.pictures import with_label_codes
from datakit.auditing.report.gallery import Gallery
from datakit.evaluation import Interval
from datakit.evaluation.statistics.intervals import bootstrap, wilson
from datakit.evaluation.statistics.metrics import rounded
from datakit.manifest import Manifest
from datakit.manifest.schema import TRAIN
from datakit.runtime.progress_bars import progress
from datakit.runtime.settings import Settings
from datakit.runtime.text import listed
from datakit.scenes.descriptors import read_descriptors
from datakit.scenes.vectors import Integers, Vectors, renumbered

_MAX_SAMPLES = 2_400
_MAX_LABELS = 100
_MIN_FAMILIES = 8
_MIN_TESTED = 20
_SHOWN = 8
# A label's separation is the share of it that a cue picks out, less the share of other labels.
_MIN_SEPARATION = 0.4
_MIN_LOWER_LIMIT = 0.25
# Context is a shortcut only where it is strong, and leaves the subject little to add.
_MIN_CONTEXT_SEPARATION = 0.75
_MIN_SHARE_OF_WHOLE = 0.9
# On a scale from chance to a perfect score.
_MIN_LEAKED_GAIN = 0.25

_SECTION = """
{% set found = finding.shortcuts %}
<p>Each model guesses the label from one thing alone. Scores are balanced accuracy on
{{ found.samples | counted("sample") }}, and chance is {{ points(found.chance) }}. The clean folds
keep families, scenes and people apart. A <b>leak</b> ends with a clean split. A <b>bias</b> is in
the data, and no split removes it.</p>
{% call parts.table("Shortcuts",
  ["Sees only", "Finding", subject.protocol | capitalize, "Clean", ""]) %}
{% for each in found.cues + (found.whole_picture,) %}
<tr><th scope="row">{{ each.cue }}</th><td class="bad">{{ each.cause or "" }}</td>
{% for score in (each.published, each.clean) %}
<td class="text">{% if score %}{{ points(score.estimate) }}
<span class="note">{{ limits(score) }}</span>{% endif %}</td>
{% endfor %}
<td class="bars">{{ parts.track(each.clean, [found.chance]) }}</td></tr>
{% endfor %}
{% endcall %}
{% for each, own, others in strips %}
<h3>Told by {{ each.cue }}: {{ each.label }}{% if each.detail %} ({{ each.detail }}){% endif %}</h3>
{{ parts.strip(own) }}
<p class="note">Other labels, for comparison:</p>
{{ parts.strip(others) }}
{% endfor %}
"""


class CueScores(Settings):
    """Balanced accuracy from one cue, under the examined split and under clean folds.

    Attributes:
        cause: Why the cue works, or null where it is no shortcut.
        label: The label that it tells best.
        separation: The share of that label that it picks out, less the share of other labels.
        examples: Samples of that label that it picks out most surely.
        counterexamples: Samples of other labels that it does not take for that one.
    """

    cue: str
    published: Interval | None
    clean: Interval
    cause: Literal["leak", "bias"] | None = None
    label: str | None = None
    separation: float | None = None
    detail: str | None = None
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()


class ShortcutScores(Settings):
    """Each cue, the shortcuts first, beside chance and a model that sees the whole picture."""

    samples: int
    chance: float
    whole_picture: CueScores
    cues: tuple[CueScores, ...]


class Shortcuts(Finding):
    """`shortcuts` is null without two labels that each have several independent pictures."""

    runs_aside = True

    shortcuts: ShortcutScores | None = None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        with progress("Looking for shortcuts"):
            found = score_cues(subject.pictures, subject.manifest, seed=subject.settings.seed)
        return cls(shortcuts=found)

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        for cause in ("bias", "leak"):
            cues = [each for each in self._found if each.cause == cause]
            if cues and self.shortcuts:
                yield _concern(cues, self.shortcuts, subject)

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if self._found:
            by_label = {each.label: each for each in reversed(self._found)}
            strips = [
                (
                    each,
                    gallery.samples(each.examples[:_SHOWN]),
                    gallery.samples(each.counterexamples),
                )
                for each in self._found
                if by_label[each.label] is each
            ]
            values = {"strips": strips, "points": points, "limits": limits}
            yield Section("shortcuts", "Shortcuts", _SECTION, values)

    @property
    def _found(self) -> list[CueScores]:
        return [each for each in self.shortcuts.cues if each.cause] if self.shortcuts else []


def _concern(cues: list[CueScores], scores: ShortcutScores, subject: Subject) -> Concern:
    first, chance = cues[0], f"chance {scores.chance:.0%}"
    name = first.cue[0].upper() + first.cue[1:]
    if first.cause == "leak" and first.published:
        message = (
            f"{name} alone scores {first.published.estimate:.0%} under the {subject.protocol} "
            f"split and {first.clean.estimate:.0%} under a clean one ({chance})"
        )
        ending = "a leak that a clean split removes"
        advice = "Split so that each scene and person stays on one side."
    else:
        detail = first.detail or f"{first.clean.estimate:.0%} over all labels, {chance}"
        message = f"{name} alone tells {first.label!r} from the other labels ({detail})"
        if len(cues) > 1:
            message += f", and so can {listed([each.cue for each in cues[1:]])}"
        ending = "a bias that no split removes"
        advice = "Make that alike for all labels, or test on data that was collected elsewhere."
    return Concern(
        kind="shortcut",
        severity="warning",
        message=f"{message}: {ending}.",
        advice=advice,
        section="shortcuts",
        samples=int((subject.pictures["label"] == first.label).sum()),
        paths=paths_of(subject.manifest.samples, first.examples),
    )


def score_cues(pictures: pl.DataFrame, manifest: Manifest, *, seed: int) -> ShortcutScores | None:
    """Score every cue on a sample of `pictures`, and say which are shortcuts."""
    if pictures.is_empty():
        return None
    rows = with_label_codes(pictures, least=_MIN_FAMILIES, most=_MAX_LABELS)
    if rows["code"].n_unique() < 2:
        return None
    rows = rows[evenly_by_label(rows["code"].to_numpy(), _MAX_SAMPLES, seed=seed)]
    manifest = manifest.taken(rows["index"].to_numpy())
    rows = rows.hstack(read_descriptors(manifest, ("descriptor", "thumbnail", "edge_colours")))
    clean = group_folds(rows["group"].to_numpy(), rows["code"].to_numpy(), seed=seed)
    protocols = _published_folds(rows), clean

    def tried(cue: Cue) -> "tuple[_Trial | None, _Trial]":
        published, clean = protocols
        first = None if published is None else _Trial(rows, published, cue.scores(published), seed)
        return first, _Trial(rows, clean, cue.scores(clean), seed)

    whole = whole_picture(rows)
    first, baseline = tried(whole)
    judged = [_judge(cue, *tried(cue), baseline) for cue in cues_of(rows, manifest)]
    # A file property is the plainer explanation, so it comes first among near equals.
    judged.sort(key=lambda each: (each.cause is None, -round(each.separation or 0, 1)))
    return ShortcutScores(
        samples=rows.height,
        chance=rounded(1 / rows["code"].n_unique()),
        whole_picture=CueScores(
            cue=whole.name, published=first.accuracy if first else None, clean=baseline.accuracy
        ),
        cues=tuple(judged),
    )


def _published_folds(rows: pl.DataFrame) -> Integers | None:
    """Train against the rest, or the published folds. None unless both sides have most labels."""
    splits, labels = rows["split"].fill_null(TRAIN), rows["code"].to_numpy()
    is_train = (splits == TRAIN).to_numpy()
    folds = -is_train.astype(np.int64) if is_train.any() else renumbered(splits.to_numpy()) % FOLDS
    shared = np.intersect1d(labels[folds == 0], labels[folds != 0])
    return folds if len(shared) > max(1, (labels.max() + 1) / 2) else None


@dataclass(frozen=True)
class _Trial:
    """A cue's scores under one protocol. Rows of fold -1 were only trained on."""

    rows: pl.DataFrame
    folds: Integers
    scores: Vectors
    seed: int

    @cached_property
    def labels(self) -> Integers:
        return self.rows["code"].to_numpy()

    @cached_property
    def accuracy(self) -> Interval:
        """The mean of the labels' recalls, with the interval from resampling groups."""
        tested = self.folds >= 0
        labels, groups = self.labels[tested], renumbered(self.rows["group"].to_numpy()[tested])
        is_right = self.scores[tested].argmax(axis=1) == labels
        hits, totals = (
            sparse.csr_array((np.asarray(each, float), (labels, groups)))
            for each in (is_right, np.ones(len(labels)))
        )

        def statistic(weights: Vectors) -> Vectors:
            sizes = totals @ weights
            return np.asarray(
                (hits @ weights / sizes.clip(1)).sum(axis=0) / (sizes > 0).sum(axis=0)
            )

        return bootstrap(statistic, groups.max() + 1, seed=self.seed)

    @cached_property
    def rates(self) -> tuple[Vectors, Vectors]:
        """For each label, the share of it that is picked out, and the mean share of the others."""
        count = self.scores.shape[1]
        picked = np.stack([(self.scores[self.labels == n] > 0).mean(axis=0) for n in range(count)])
        return picked.diagonal(), (picked.sum(axis=0) - picked.diagonal()) / (count - 1)

    @property
    def separations(self) -> Vectors:
        return np.asarray(np.subtract(*self.rates))

    def lower_limit(self, label: int) -> float:
        """A cautious limit for a label's separation, in which each family counts once."""
        families, is_own = self.rows["family"], self.labels == label
        own, others = (
            wilson(round(rates[label] * count), count)
            for rates, count in zip(
                self.rates, (families.filter(s).n_unique() for s in (is_own, ~is_own)), strict=True
            )
        )
        return (own.low or 0) - (others.high or 0)


def _judge(cue: Cue, published: _Trial | None, clean: _Trial, whole: _Trial) -> CueScores:
    scores = CueScores(
        cue=cue.name, published=published.accuracy if published else None, clean=clean.accuracy
    )
    needed = np.full(len(clean.separations), _MIN_SEPARATION)
    if cue.may_be_context:
        needed = np.maximum(_MIN_CONTEXT_SEPARATION, _MIN_SHARE_OF_WHOLE * whole.separations)
    strong = np.flatnonzero(clean.separations >= needed).tolist()
    sure = [label for label in strong if clean.lower_limit(label) >= _MIN_LOWER_LIMIT]
    if sure:
        label = max(sure, key=clean.lower_limit)
        return _with_evidence(scores, "bias", cue, clean, label)
    is_testable = published and (published.folds >= 0).sum() >= _MIN_TESTED
    if published and is_testable and _is_leak(published.accuracy, clean.accuracy, 1 / len(needed)):
        is_right = (published.scores.argmax(axis=1) == published.labels) & (published.folds >= 0)
        label = int(np.bincount(published.labels[is_right]).argmax())
        return _with_evidence(scores, "leak", cue, published, label)
    return scores


def _is_leak(published: Interval, clean: Interval, chance: float) -> bool:
    """Whether the published score is surely far above chance, and half its gain is then lost."""
    if published.low is None:
        return False
    is_high = published.low - chance >= _MIN_LEAKED_GAIN * (1 - chance)
    is_halved = clean.estimate - chance <= (published.estimate - chance) / 2
    return is_high and is_halved and published.low > clean.estimate


def _with_evidence(scores: CueScores, cause: str, cue: Cue, trial: _Trial, label: int) -> CueScores:
    rows = trial.rows.select("sample_id", "code", "family", score=pl.Series(trial.scores[:, label]))
    rows = rows.filter(trial.folds >= 0).sort("score", descending=True, maintain_order=True)
    rows = rows.sort(pl.int_range(pl.len()).over("family"), maintain_order=True)
    own = rows.filter(pl.col("code") == label, pl.col("score") > 0)
    others = rows.filter(pl.col("code") != label, pl.col("score") <= 0)
    others = others.sort(pl.int_range(pl.len()).over("code"), maintain_order=True)
    evidence = {
        "cause": cause,
        "label": trial.rows.filter(pl.col("code") == label)["label"][0],
        "separation": rounded(trial.separations[label]) if cause == "bias" else None,
        "detail": cue.describe(label) if cue.describe else None,
        "examples": tuple(own["sample_id"].head(MAX_EXAMPLES)),
        "counterexamples": tuple(others["sample_id"].head(_SHOWN)),
    }
    return scores.model_copy(update=evidence)
