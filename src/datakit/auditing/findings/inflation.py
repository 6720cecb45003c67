"""Score inflation: quick baselines under the published split and under a clean protocol."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from datakit import evaluation, slices, splits
from datakit.auditing.findings.concerns import Concern
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.leakage import Leakage, crossing_rows, group_keys, people_keys, unknown_rows
from datakit.auditing.repair import BLOCKS, MIN_SHARE_KEPT, Repair
from datakit.auditing.report.gallery import Gallery
from datakit.baselines.settings import PROBE
from datakit.evaluation import Drop, Interval
from datakit.evaluation.analyses.evaluate import evaluate_loaded
from datakit.manifest import Manifest
from datakit.manifest.ids import GROUP_KEYS, connected_groups, known_ids
from datakit.manifest.schema import DECIDED_PERSON, TEST, TRAIN, split_sizes
from datakit.media.extracts import read_squares
from datakit.runtime.memory import release_memory
from datakit.runtime.progress_bars import progress
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted
from datakit.slices import SliceReport
from datakit.slices.output import slice_name, slice_tables

_MAX_TRAINING_ROWS = 30_000
# The SVM fits a machine for each pair of labels.
_MAX_LABELS_FOR_AN_SVM = 50
# Its time grows faster than the square of its rows, where labels overlap.
_MAX_SVM_ROWS = 5_000
_FOLDS = 5
_DECODED = pl.col("pixel_sha256").is_not_null()
_IN_TRAIN = pl.col("split") == TRAIN
_MAX_SLICED_COLUMNS = 6
_MODEL_NAMES = {"knn": "1-NN", "hog-svm": "HOG-SVM", PROBE: "Linear probe"}

_SCORES = """
{% set baselines = finding.baselines %}
<p>Macro F1 of quick baselines, each trained on at most
{{ baselines.train_rows | counted("sample") }}.
{% for each in baselines.models if each.train_rows < baselines.train_rows %}
{{ names[each.model] }} takes {{ each.train_rows | number }} of them, to stay quick.
{% endfor %}
{% if subject.embeddings is none %}They see 28×28 grey pixels. To see what a pretrained network
gains, add <code>--embed resnet18.a1_in1k</code>.
{% else %}The linear probe sees the embeddings, and the others 28×28 grey pixels.
{% endif %}
{% if baselines.split %}The {{ subject.protocol }} split is scored on {{ baselines.split }}.
{% endif %}
{% if baselines.clean_protocol %}The clean protocol is {{ baselines.clean_protocol }}.
{% endif %}
Intervals resample whole groups. A stronger model may gain more from a leak, or less.</p>
{% call parts.table("Scores by protocol", ["Model", "Protocol", "Macro F1", "", "Interval"]) %}
{% for each in baselines.models %}
{% for name, score in [(subject.protocol, each.published), ("clean", each.clean)] if score %}
<tr><th scope="row">{{ names[each.model] }}</th><td class="text">{{ name }}</td>
<td>{{ points(score.estimate) }}</td>
<td class="bars">{{ parts.bar(score.estimate, "leaky" if name != "clean" and each.clean) }}</td>
<td class="text note">{{ limits(score) }}</td></tr>
{% endfor %}
{% endfor %}
{% endcall %}
"""
_SLICES = """
<p>Top-1 of {{ names[sliced.overall[0].model] }} under the
{{ "clean protocol" if finding.baselines.clean_protocol else subject.protocol ~ " split" }}, from 0
to 100%. A line is a 95% interval with the signer as the unit, and a tick is one signer.</p>
{% call parts.table("Top-1 by group",
  ["Group", "Samples", "Signers", "Top-1, %", "", "Interval"]) %}
{% for entry in sliced.overall + sliced.slices %}
<tr><th scope="row">{{ slice_name(entry) }}</th><td>{{ entry.rows | number }}</td>
<td>{{ entry.signers | number }}</td><td>{{ points(entry.score.estimate) }}</td>
<td class="bars">{{ parts.track(entry.score, entry.signer_scores) }}</td>
<td class="text note">{{ entry.score.caveat if entry.score.low is none
  else points(entry.score.low) ~ " to " ~ points(entry.score.high) }}</td></tr>
{% endfor %}
{% endcall %}
{% set shown = sliced.gaps | selectattr("significant") | list | length %}
{% for title, table in tables.items() if title in ("Gaps", "Signers") %}
<details{{ " open" if title == "Gaps" and shown }}>
<summary>{% if title == "Signers" %}Each signer, from the lowest{% else %}
Gaps between groups: {{ shown }} of {{ sliced.gaps | length }} shown to be more than signers differ
by anyway{% endif %}</summary>
{% call parts.table(title, table.header[1:]) %}
{% for row in table.rows %}
<tr><th scope="row">{{ row[1] }}</th>{% for cell in row[2:] %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
{% endcall %}
{% for note in table.notes %}<p class="note">{{ note }}</p>{% endfor %}
</details>
{% endfor %}
"""


class ModelScores(Settings):
    """One model's macro F1 as published and, where that leaks, under a clean protocol."""

    model: str
    train_rows: int | None = None
    published: Interval
    clean: Interval | None = None
    drop: Drop | None = None


class Baselines(Settings):
    """The quick baselines' scores. Both protocols train on at most `train_rows` samples.

    `split` is the one that was scored, or null for folds. `slices` break the honest score down.
    """

    split: str | None
    clean_protocol: str | None
    train_rows: int
    models: tuple[ModelScores, ...]
    slices: SliceReport | None = None


class ScoreInflation(Finding):
    """`no_score` gives the reason where `baselines` is null."""

    baselines: Baselines | None = None
    no_score: str | None = None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        if subject.repair is None:
            return cls(no_score="No honest split exists to score it on.")
        if reason := _why_unscorable(subject.manifest):
            return cls(no_score=reason)
        try:
            with progress("Fitting quick baselines"):
                return cls(baselines=_fit_baselines(subject, subject.repair))
        except evaluation.NotScorable as error:
            return cls(no_score=error.cause)
        except splits.NoHonestSplit:
            return cls(no_score="No honest split exists to score it on.")

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        models = self.baselines.models if self.baselines else ()
        drops = [(e.model, e.drop) for e in models if e.drop and (e.drop.interval.low or 0) > 0]
        if drops:
            model, drop = max(drops, key=lambda each: each[1].interval.estimate)
            yield Concern(
                kind="score",
                severity="warning",
                message=f"The leak inflates the score: {_MODEL_NAMES[model]} has a macro F1 of "
                f"{points(drop.first)} under the {subject.protocol} split and "
                f"{points(drop.second)} under a clean one.",
                advice=f"Do not compare a clean score with one from the {subject.protocol} split.",
                section="scores",
            )

    def lines(self, subject: Subject) -> Iterator[Line]:
        if self.baselines is None:
            yield Line("Score", f"None. {self.no_score}")
            return
        where = "" if self.baselines.split in (None, TEST) else f" on {self.baselines.split}"
        for each in self.baselines.models:
            score = f"{points(each.published.estimate)}{limits(each.published)}"
            if (drop := each.drop) is not None:
                score = (
                    f"{points(drop.first)} {subject.protocol}, {points(drop.second)} clean, "
                    f"a drop of {points(drop.interval.estimate)} points{limits(drop.interval)}"
                )
            yield Line("Score", f"{_MODEL_NAMES[each.model]}{where}: macro F1 {score}")

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if self.baselines is None:
            return
        values = {"names": _MODEL_NAMES, "points": points, "limits": limits}
        yield Section("scores", "Scores by protocol", _SCORES, values)
        if sliced := self.baselines.slices:
            tables = slice_tables(sliced, most=50)
            more = {"sliced": sliced, "tables": tables, "slice_name": slice_name}
            yield Section("slices", "Whom it fails", _SLICES, values | more)


def points(score: float) -> str:
    return f"{100 * score:z.1f}"


def limits(interval: Interval) -> str:
    if interval.low is None or interval.high is None:
        return f" ({counted(interval.groups, 'group')}: too few for an interval)"
    if interval.low == interval.high:
        return f" (no spread over {counted(interval.groups, 'group')}, so no interval)"
    rough = f", rough with {interval.groups} groups" if interval.caveat else ""
    return f" (95%: {points(interval.low)} to {points(interval.high)}{rough})"


def _why_unscorable(manifest: Manifest) -> str | None:
    if 2 * manifest.samples["pixel_sha256"].null_count() > len(manifest):
        return "Most samples have no image here to fit a baseline on."
    if manifest.samples["labels"].count():
        return "Samples can have several labels, and the baselines predict one."
    if not manifest.samples["label"].count():
        return "The samples have no label."
    return None


class Protocols(NamedTuple):
    """The published side and, where it leaks, the clean one: a manifest and the split to score.

    With `is_ranked`, a model that takes fewer training rows should take the first.
    """

    sides: list[tuple[Manifest, str | None]]
    clean: str | None = None
    is_ranked: bool = False


def protocols_to_compare(subject: Subject, repair: Repair) -> Protocols:
    """Choose the splits under which a model's published and clean scores are measured."""
    published, repaired = subject.examined.filter(_DECODED), repair.manifest
    leakage, seed = subject.leakage_to_remove, subject.settings.seed
    test = _scored_split(published, leakage)
    if repair.summary.method == BLOCKS:
        blocks = repaired.usable().filter(_DECODED)
        return Protocols([(published, test), (blocks, TEST)], "contiguous blocks of the one scene")
    if not leakage.leaking:
        return Protocols([(published, test)])
    same_test = _with_and_without_relatives(published, leakage, test, seed=seed)
    return same_test or _against_folds(published, repaired, leakage, test, seed=seed)


def _fit_baselines(subject: Subject, repair: Repair) -> Baselines:
    leakage, seed = subject.leakage, subject.settings.seed
    protocols = protocols_to_compare(subject, repair)
    published, test = protocols.sides[0]
    # Both sides train on as many samples, so that a drop is not just less data.
    rows = min(_MAX_TRAINING_ROWS, *(_training_rows(side) for side, _ in protocols.sides))
    limits = {"knn": rows}
    if len(published.label_map.names) <= _MAX_LABELS_FOR_AN_SVM:
        limits["hog-svm"] = min(rows, _MAX_SVM_ROWS)
    if (embedded := subject.embeddings) is not None:
        limits[PROBE] = rows

    def evaluated(model: str, side: Manifest, name: str | None) -> evaluation.Evaluation:
        side = _first_of_each_label(side, limits[model]) if protocols.is_ranked else side
        most = max(limits[model], 2)
        release_memory()
        return evaluate_loaded(
            with_people_as_signers(side, subject.leakage_to_remove),
            evaluation.EvaluateSettings(models=(model,), test=name, max_train=most, seed=seed),
            embedded[subject.manifest.rows_of(side)]
            if embedded is not None and model == PROBE
            else None,
            lambda some, _: read_squares(some),
        )

    scores = []
    for model, most in limits.items():
        first, *second = (evaluated(model, *side) for side in protocols.sides)
        scores.append(
            ModelScores(
                model=model,
                train_rows=most,
                published=first.scores[model].interval,
                clean=second[0].scores[model].interval if second else None,
                drop=evaluation.compare(first, second[0], model=model) if second else None,
            )
        )
    honest = with_people_as_signers(protocols.sides[-1][0], leakage).samples
    sliced = _slice_baseline([first, *second][-1], honest, people_keys(leakage.keys), seed=seed)
    return Baselines(
        split=test,
        clean_protocol=protocols.clean,
        train_rows=rows,
        models=tuple(scores),
        slices=sliced,
    )


def _first_of_each_label(side: Manifest, most: int) -> Manifest:
    """Keep `most` training rows, with the labels in proportion and the first rows of each."""
    turn = (pl.int_range(pl.len()) / pl.len()).over("split", "label")
    return side.filter(~_IN_TRAIN | (turn.rank("ordinal").over("split") <= most))


def _scored_split(manifest: Manifest, leakage: Leakage) -> str | None:
    """The first labelled held-out split that leaks, or else the first. None for folds."""
    labelled = split_sizes(manifest.samples.drop_nulls("label"))
    held_out = [each for each in leakage.exposures if each.split in labelled]
    if TRAIN not in labelled or not held_out:
        return None
    return min(held_out, key=lambda each: not each.touched).split


def _training_rows(manifest: Manifest) -> int:
    sizes = split_sizes(manifest.samples.drop_nulls("label"))
    return sizes.get(TRAIN) or sum(sizes.values()) - max(sizes.values(), default=0)


def _with_and_without_relatives(
    published: Manifest, leakage: Leakage, test: str | None, *, seed: int
) -> Protocols | None:
    """Score one test set with and without its relatives in training, if enough others remain."""
    if test is None:
        return None
    rows = published.samples.filter(pl.col("split").is_in([TRAIN, test])).drop_nulls("label")
    rows = rows.sort("sample_id")
    tested, related = rows.filter(~_IN_TRAIN), crossing_rows(rows, leakage.keys)
    relatives, others = rows.filter(_IN_TRAIN, related), rows.filter(_IN_TRAIN, ~related)
    if others.height < MIN_SHARE_KEPT * (others.height + relatives.height):
        return None
    if set(relatives["label"]) & set(tested["label"]) - set(others["label"]):
        return None
    others = _stratified_shuffle(others, seed=seed).head(_MAX_TRAINING_ROWS)
    # Thinning the published side at random would thin its leak too.
    leaky = pl.concat([_stratified_shuffle(relatives, seed=seed), others]).head(others.height)
    sides = (published.with_samples(pl.concat([train, tested])) for train in (leaky, others))
    clean = f"the same {test} samples, with their relatives in training replaced by other samples"
    return Protocols([(side, test) for side in sides], clean, is_ranked=True)


def _stratified_shuffle(rows: pl.DataFrame, *, seed: int) -> pl.DataFrame:
    """Shuffle the rows so that the first n, for any n, hold the labels in proportion."""
    shuffled = rows[np.random.default_rng(seed).permutation(rows.height)]
    return shuffled.sort((pl.int_range(pl.len()) / pl.len()).over("label"), maintain_order=True)


def _against_folds(
    published: Manifest, repaired: Manifest, leakage: Leakage, test: str | None, *, seed: int
) -> Protocols:
    """Compare with clean folds, because a test set of one or two people gives no interval."""
    clean = repaired.usable().filter(_DECODED, pl.col("label").is_not_null())
    keys = group_keys(leakage.keys)
    with suppress(splits.NoHonestSplit):
        folds = int(np.clip(len(np.unique(connected_groups(clean.samples, keys))), 2, _FOLDS))
        settings = splits.SplitSettings(by=keys, folds=folds, unknown="independent", seed=seed)
        sides = [(published, test), (splits.assign(clean, settings), None)]
        return Protocols(sides, f"{folds} folds that keep every checked key apart")
    scored = test if test in split_sizes(clean.samples) else None
    return Protocols([(published, test), (clean, scored)], "the repaired split")


def with_people_as_signers(manifest: Manifest, leakage: Leakage) -> Manifest:
    """Put a key from `--by` in the signer's place, since intervals resample only the usual keys."""
    keys = people_keys(leakage.keys)
    if set(keys) <= set(GROUP_KEYS):
        return manifest
    groups = pl.Series(connected_groups(manifest.samples, keys, copies=False)).cast(pl.String)
    known = ~pl.all_horizontal(map(unknown_rows, keys))
    samples = manifest.samples.with_columns(signer_id=pl.when(known).then(groups))
    # It joins the ids of signers, which these no longer are.
    return manifest.with_samples(samples.drop(DECIDED_PERSON, strict=False))


def _slice_baseline(
    scored: evaluation.Evaluation, samples: pl.DataFrame, people: list[str], *, seed: int
) -> SliceReport | None:
    """Score the last model by signer and by the dataset's own columns, if it has either.

    `people` are the keys that `signer_id` stands for in `samples`.
    """
    from datakit.slices.slicing import descriptive_columns, slice_predictions

    predictions = scored.predictions.filter(pl.col("model") == list(scored.scores)[-1])
    tested = samples.join(predictions, "sample_id", how="semi")
    columns = [name for name in descriptive_columns(tested) if name not in people]
    if not columns and not tested.select(known_ids("signer_id").count()).item():
        return None
    if people:
        name = pl.coalesce(known_ids(key).min() for key in people).over("signer_id")
        tested = tested.with_columns(
            signer_id=pl.when(pl.col("signer_id").is_not_null()).then(name)
        )
    settings = slices.SliceSettings(by=tuple(columns[:_MAX_SLICED_COLUMNS]), seed=seed)
    return slice_predictions(predictions, tested, settings)
