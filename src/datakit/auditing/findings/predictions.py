"""What the leak is worth to the user's own model, from its predictions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from datakit import evaluation
from datakit.auditing.findings.concerns import USE_THE_CLEAN_SPLIT, Concern
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.findings.inflation import limits, points, with_people_as_signers
from datakit.auditing.leakage import crossing_rows
from datakit.auditing.report.gallery import Gallery
from datakit.errors import InputError
from datakit.evaluation.leaks import leak_caveat, score_by_leak
from datakit.evaluation.results import LeakScore
from datakit.manifest.schema import FOLD_NAME, SCENE
from datakit.runtime.settings import Settings

_TABLE = """
<p>Accuracy of your predictions on {{ scored.splits | listed }}. Leaks gather in some labels, so the
adjusted figures weight both parts by the label mix of the whole. The adjusted accuracy on unleaked
samples estimates the score without the leak. Those samples may also be harder in other ways.</p>
{% for each in scored.leaks %}
<h3>{{ each.model }}: leaked through {{ subject.key_names(each.keys) }}</h3>
{% call parts.table("Accuracy by leak", ["Samples", "Count", "Accuracy", "Adjusted", ""]) %}
{% for name, part in [("Leaked", each.leaked), ("Unleaked", each.unleaked)] if part.samples %}
<tr><th scope="row">{{ name }}</th><td>{{ part.samples | number }}</td>
<td>{{ points(part.accuracy) }}</td>
<td>{{ "n/a" if part.adjusted is none else points(part.adjusted) }}</td>
<td class="bars">{{ parts.bar(part.accuracy if part.adjusted is none else part.adjusted,
  "leaky" if name == "Leaked") }}</td></tr>
{% endfor %}
{% endcall %}
<p>{{ estimate(each) }} {{ caveat(each) or "" }}</p>
{% endfor %}
"""


class ScoredPredictions(Settings):
    """Each model's accuracy on the `splits` that it predicts, and on their leaked samples apart."""

    splits: tuple[str, ...]
    accuracy: dict[str, float]
    leaks: tuple[LeakScore, ...]
    notes: tuple[str, ...]


class OwnPredictions(Finding):
    predictions: ScoredPredictions | None = None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        if (file := subject.settings.predictions) is None:
            return cls()
        scored = _scored(subject, file)
        samples = subject.examined.samples.drop_nulls("split")
        keys = [*subject.leakage.leaking, *([SCENE] if subject.shares_scenes else [])]
        tested = scored.predictions["sample_id"].unique(maintain_order=True)
        crossing = {key: samples["sample_id"].filter(crossing_rows(samples, [key])) for key in keys}
        leaked = {key: tested.is_in(ids.implode()).to_numpy() for key, ids in crossing.items()}
        found = ScoredPredictions(
            splits=scored.design.test,
            accuracy={model: score.metrics["accuracy"] for model, score in scored.scores.items()},
            leaks=score_by_leak(scored.predictions, leaked),
            notes=scored.notes,
        )
        return cls(predictions=found)

    def _widest(self) -> dict[str, LeakScore]:
        """Each model's score under the most keys that leave an estimate, or else under all."""
        leaks = self.predictions.leaks if self.predictions else ()
        return {each.model: each for each in sorted(leaks, key=lambda e: e.inflation is not None)}

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        for score in self._widest().values():
            if score.inflation and score.inflation.low is not None and score.inflation.low > 0:
                yield Concern(
                    kind="score",
                    severity="warning",
                    message=f"{score.model}: {_estimate(score)}",
                    advice=USE_THE_CLEAN_SPLIT if subject.repair else "Report the lower score.",
                    section="predictions",
                    samples=score.leaked.samples,
                    paths=(),
                )

    def lines(self, subject: Subject) -> Iterator[Line]:
        if (scored := self.predictions) is None:
            return
        widest = self._widest()
        for model, accuracy in scored.accuracy.items():
            if (score := widest.get(model)) is None:
                yield Line("Your model", f"{model}: accuracy {points(accuracy)}, with none leaked.")
                continue
            yield Line("Your model", f"{model}: {_estimate(score)}")
            parts = [
                f"{points(part.accuracy)} on {part.samples:,} {name}"
                for name, part in (("leaked", score.leaked), ("unleaked", score.unleaked))
                if part.accuracy is not None
            ]
            yield Line("", f"{' and '.join(parts)}, through {subject.key_names(score.keys)}")
            for each in scored.leaks:
                is_as_wide = each.model == model and len(each.keys) >= len(score.keys)
                if is_as_wide and (caveat := leak_caveat(each)):
                    added = subject.key_names(key for key in each.keys if key not in score.keys)
                    yield Line("", f"Counting {added} too: {caveat}" if added else caveat)
        on_models = tuple(f"{model}: " for model in scored.accuracy)
        yield from (Line("", note) for note in scored.notes if note.startswith(on_models))

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if self.predictions and self.predictions.leaks:
            values = {"scored": self.predictions, "points": points}
            values |= {"estimate": _estimate, "caveat": leak_caveat}
            yield Section("predictions", "Your model", _TABLE, values)


def _scored(subject: Subject, file: Path) -> evaluation.Evaluation:
    """Score the folds, or else the first held-out split that the table covers."""
    names = [each.split for each in subject.leakage.exposures]
    manifest = with_people_as_signers(subject.examined, subject.leakage)
    errors = []
    for name in ([None] if all(map(FOLD_NAME.fullmatch, names)) else []) + names:
        try:
            choice = evaluation.SplitChoice(test=name)
            return evaluation.score_predictions(manifest, file, choice)
        except InputError as error:
            errors.append(error)
    # A split without labels is not the one that was meant.
    raise min(errors, key=lambda error: isinstance(error, evaluation.NotScorable))


def _estimate(score: LeakScore) -> str:
    text = f"Accuracy {points(score.accuracy)} as published"
    if score.without_leak is None or score.inflation is None:
        return f"{text}."
    return (
        f"{text}, about {points(score.without_leak.estimate)} without the leak, a drop of "
        f"{points(score.inflation.estimate)} points{limits(score.inflation)}."
    )
