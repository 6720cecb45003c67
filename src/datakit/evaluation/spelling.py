"""The task of fingerspelling: labels are words, and models read letters, find spans or do both."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from datakit.baselines import Model
from datakit.baselines.model import Array, Span
from datakit.baselines.settings import CHAIN
from datakit.baselines.spelling.hands import has_words_to_find
from datakit.baselines.spelling.segments import SegmentModel, with_stretches
from datakit.evaluation.protocols import NotScorable, Round, not_scorable, tested_rows
from datakit.evaluation.results import SpellingFold, SpellingScores
from datakit.evaluation.settings import RUNGS
from datakit.evaluation.statistics.detection import (
    ACCURACY_THRESHOLDS,
    IOU_THRESHOLDS,
    STRICT_ACCURACY,
    UNMATCHED,
    Pairs,
    RankedHits,
    Ranking,
)
from datakit.evaluation.statistics.intervals import WeightedMean, bootstrap_score, estimate_of
from datakit.evaluation.statistics.letters import accuracies, letter_confusion
from datakit.evaluation.statistics.metrics import DECIMALS, rounded
from datakit.evaluation.tasks import Answer, AnySettings, Task, mean_and_spread
from datakit.manifest import Manifest
from datakit.manifest.labels import spelled
from datakit.manifest.schema import is_augmented
from datakit.runtime.text import counted, listed

Kind = Literal["isolated", "detection", "spotting"]

WORD = "word"
_RUNGS = tuple(WORD if name == "hash" else name for name in RUNGS)
# The last threshold gives the model's score, and the first five give the mean.
_THRESHOLDS = {"detection": IOU_THRESHOLDS, "spotting": (*ACCURACY_THRESHOLDS, STRICT_ACCURACY)}
_MEASURES = {
    "isolated": "Letter accuracy",
    "detection": f"AP at IoU > {IOU_THRESHOLDS[-1]:g}",
    "spotting": f"AP at accuracy > {STRICT_ACCURACY:g}",
}
_SPAN = pl.Schema({"start": pl.Int64, "end": pl.Int64, "score": pl.Float64, "word": pl.String})
_SPANS = pl.List(pl.Struct({**_SPAN, "hits": pl.List(pl.Boolean)}))
_NOTHING = "(none)"


class Spelling(Task):
    """Scores as BANZ-FS defines them, and as `datakit score` computes them by default.

    Each prediction is marked with its `task`, and with a `score` and a `weight`: a word's letter
    accuracy and length, or whether its span was found. `spans` lists what a detector found in the
    row's stretch of the recording.
    """

    sample_columns = ("path",)

    def prepared(self, manifest: Manifest) -> Manifest:
        words = spelled(pl.col("label")).replace("", None).alias(WORD)
        # A derivative has no recording around it, and these models edit their own batches.
        samples = manifest.samples.filter(~is_augmented()).with_columns(words)
        return with_stretches(manifest.with_samples(samples))

    def suited(self, settings: AnySettings, manifest: Manifest) -> AnySettings:
        own = {"models": ("ctc",), "rungs": _RUNGS}
        # By value, since the params.yaml of a new project spells the defaults out.
        fields = type(settings).model_fields
        usual = [n for n in own if n in fields and getattr(settings, n) == fields[n].default]
        # On clips that were cut to one word each, a detector would score well without finding any.
        if "models" in usual and has_words_to_find(manifest):
            own["models"] += ("tagger",)
        return settings.model_copy(update={name: own[name] for name in usual})

    def chains(self, models: Sequence[str]) -> dict[str, tuple[str, str]]:
        # What follows the kind is the backbone, which both must share.
        endings = (name.removeprefix("tagger") for name in models if name.startswith("tagger"))
        pairs = {CHAIN + end: (f"tagger{end}", f"ctc{end}") for end in endings if ":" not in end}
        return {
            name: pair for name, pair in pairs.items() if pair[1] in models and name not in models
        }

    def chained(self, first: Model, second: Model) -> Model:
        from datakit.baselines.spelling.detectors import Chain

        return Chain.of(first, second)  # type: ignore[arg-type]

    def require_suited(self, name: str, model: Model) -> None:
        if not isinstance(model, SegmentModel):
            cause = f"The labels are fingerspelled words, and {name} predicts classes."
            raise NotScorable(cause, remedy="Choose from ctc, framewise and tagger.")

    def labelled(
        self, manifest: Manifest, among: pl.Expr, *, part: str
    ) -> tuple[Manifest, list[str]]:
        # A row without a word may still be a span to find, or a video in which there is none.
        count = manifest.samples.select((among & pl.col(WORD).is_null()).sum()).item()
        note = f"Without a word, so of use to a detector only: {counted(count, f'{part} row')}."
        return manifest, [note] if count else []

    def label_notes(self, manifest: Manifest, rounds: Sequence[Round]) -> list[str]:
        words, seen, absent = manifest.samples[WORD], 0, set()
        for each in rounds:
            trained, tested = (words.gather(rows).drop_nulls() for rows in (each.train, each.test))
            seen += int(tested.is_in(trained.implode()).sum())
            absent |= set("".join(tested)) - set("".join(trained))
        if not (count := words.gather(tested_rows(rounds)).count()):
            raise not_scorable(manifest, "No test row has a word.", "Check the label column.")
        notes = [f"Words that were also trained on: {seen:,} of the {count:,} tested."]
        has_span = manifest.samples["span_start"].is_not_null()
        if has_span.any() and (unplaced := int((words.is_not_null() & ~has_span).sum())):
            notes.append(
                f"Without a span, so of no use to a detector: {counted(unplaced, 'word')}."
            )
        if absent:
            notes.append(f"Letters absent from training: {listed(map(repr, sorted(absent)))}.")
        return notes

    def targets(self, samples: pl.DataFrame) -> Array:
        return samples[WORD].fill_null("").to_numpy()

    def answer(self, model: Model, features: Array, truth: Array) -> Answer:
        assert isinstance(model, SegmentModel)
        said, words = model.predict_features(features), pl.Series(WORD, truth.tolist(), pl.String)
        confidence = said.probabilities[:, 0].astype(np.float64)
        if not model.finds_spans:
            marks = _marked_words(words, pl.Series(said.labels.tolist(), dtype=pl.String))
            return Answer(said.labels, confidence, marks=marks)
        kind: Kind = "spotting" if model.reads_letters else "detection"
        heard, marks = _marked_spans(kind, features, words, said.spans)
        return Answer(heard, confidence, marks=marks)

    def merit(self, truth: Array, answers: Sequence[Answer]) -> float:
        return estimate_of(self.outcomes(pl.concat(a.marks for a in answers).with_columns(group=0)))

    def said(self, answers: Sequence[Answer], names: Sequence[str]) -> pl.Series:
        return pl.Series([word for each in answers for word in each.labels], dtype=pl.String)

    def outcomes(self, predictions: pl.DataFrame) -> WeightedMean | RankedHits:
        if predictions["task"][0] != "isolated":
            return _ranked_hits(predictions)[-1]
        scores, weights = (predictions[n].fill_null(0).to_numpy() for n in ("score", "weight"))
        return WeightedMean(scores, weights, predictions["group"].to_numpy())

    def scores(
        self,
        predictions: pl.DataFrame,
        rounds: Sequence[Round],
        answers: Sequence[Answer],
        names: Sequence[str],
    ) -> SpellingScores:
        kind = predictions["task"][0]
        if not predictions["weight"].sum():
            remedy = "Give the keypoints of whole videos, or fit only a recogniser: --model ctc."
            raise NotScorable("No test row is a span of a longer recording.", remedy=remedy)
        folds = tuple(
            SpellingFold(
                name=each.name,
                train_rows=len(each.train),
                test_rows=len(each.test),
                score=self.merit(answer.labels, [answer]),
                selected=answer.selected,
            )
            for each, answer in zip(rounds, answers, strict=True)
            if answer.marks["weight"].sum()
        )
        fold_mean, fold_sd = mean_and_spread([fold.score for fold in folds])
        return SpellingScores(
            task=kind,
            measure=_MEASURES[kind],
            interval=bootstrap_score(self.outcomes(predictions)),
            **({} if kind == "detection" else _letter_figures(predictions)),
            **({} if kind == "isolated" else _span_figures(predictions)),
            fold_mean=fold_mean,
            fold_sd=fold_sd,
            folds=folds,
        )

    def confusions(self, predictions: pl.DataFrame) -> pl.DataFrame:
        parts = []
        for (model, kind), rows in predictions.group_by("model", "task", maintain_order=True):
            if kind == "detection":
                ranked = _ranked_hits(rows)[-1]
                hits, true = int(ranked.hits.sum()), int(ranked.ranking.true.sum())
                cells = {"label": [WORD, WORD, None], "prediction": [WORD, None, WORD]}
                counts = pl.DataFrame(
                    {**cells, "count": [hits, true - hits, len(ranked.hits) - hits]}
                )
            else:
                counts = letter_confusion(_word_pairs(rows))
            each = counts[np.repeat(np.arange(len(counts)), counts["count"])].drop("count")
            parts.append(each.fill_null(_NOTHING).with_columns(model=pl.lit(model)))
        return pl.concat(parts)

    def tables(self, predictions: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        tables = {}
        for (model, kind), rows in predictions.group_by("model", "task", maintain_order=True):
            if kind == "isolated":
                tables[model] = rows.select("sample_id", "prediction")
                continue
            spans = _each_span(rows.select("path", "spans")).sort("path", "start")
            table = spans.select(
                "path", span_start="start", span_end="end", score="score", prediction="word"
            )
            tables[model] = table if kind == "spotting" else table.drop("prediction")
        return tables


def _marked_words(words: pl.Series, said: pl.Series) -> pl.DataFrame:
    lengths = words.str.len_chars()
    scores = np.full(len(words), np.nan)
    scores[lengths > 0] = accuracies(words.filter(lengths > 0), said.filter(lengths > 0))
    return _marks("isolated", pl.Series(scores, nan_to_null=True), lengths, None)


def _marks(
    kind: Kind, scores: pl.Series, weights: pl.Series, spans: pl.Series | None
) -> pl.DataFrame:
    marks = pl.DataFrame({"score": scores.cast(pl.Float64), "weight": weights.cast(pl.Int64)})
    return marks.with_columns(task=pl.lit(kind), spans=pl.lit(spans).cast(_SPANS))


def _marked_spans(
    kind: Kind, segments: Array, words: pl.Series, found: Sequence[Sequence[Span]]
) -> tuple[Array, pl.DataFrame]:
    """Match the spans found to the true ones. Also return the word heard in each true span."""
    videos = {each: n for n, each in enumerate(dict.fromkeys(s.recording for s in segments))}
    bounds = [(s.span.start, s.span.stop) if s.span else (None, None) for s in segments]
    rows = pl.DataFrame(bounds, {"start": pl.Int64, "end": pl.Int64}, orient="row")
    rows = rows.with_columns(words, video=pl.Series([videos[s.recording] for s in segments]))
    has_span, has_word = rows["start"].is_not_null(), words != ""
    # Nothing can be said of a word whose place is unknown, nor of the letters of a bare span.
    is_scored = (has_span == has_word) | (has_span & (kind == "detection"))
    rows = rows.with_row_index("row").filter(is_scored)
    true = rows.drop_nulls("start").sort("video", "start", "end", "row")
    listed_spans = [(row, *span) for row in rows["row"] for span in found[row]]
    said = (
        pl.DataFrame(listed_spans, {"row": pl.UInt32, **_SPAN}, orient="row")
        .with_columns(pl.col("score").round(DECIMALS))
        .join(rows.select("row", "video"), on="row")
        .sort(-pl.col("score"), "start", "end", "video")
    )
    pairs = Pairs.of(true, said, min_iou=0)
    quality, heard = pairs.iou, np.full(len(segments), None, object)
    if kind == "spotting":
        quality = accuracies(true[WORD].gather(pairs.true), said["word"].gather(pairs.predicted))
        heard[true["row"].to_numpy()] = pairs.heard(said["word"], count=len(true)).to_list()
    matches = np.array(pairs.matched(quality, _THRESHOLDS[kind], count=len(said)))
    hits = pl.Series((matches.T != UNMATCHED).tolist(), dtype=pl.List(pl.Boolean))
    spans = said.with_columns(hits=hits).group_by("row").agg(spans=pl.struct(*_SPAN, "hits"))
    every = pl.int_range(len(segments), dtype=pl.UInt32, eager=True).to_frame("row")
    spans = every.join(spans, on="row", how="left", maintain_order="left")
    is_found = every["row"].is_in(
        true["row"].gather(matches[-1][matches[-1] != UNMATCHED]).implode()
    )
    is_true = has_span & is_scored
    return heard, _marks(kind, is_found.set(~is_true, None), is_true, spans["spans"])


def _each_span(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop_nulls("spans").explode("spans").unnest("spans")


def _ranked_hits(rows: pl.DataFrame) -> list[RankedHits]:
    """Rank one detector's spans, and mark its hits at each threshold."""
    said = _each_span(rows.select("group", "spans")).sort(-pl.col("score"), maintain_order=True)
    groups = rows["group"].to_numpy()
    true = np.bincount(groups, rows["weight"].to_numpy()).astype(np.float64)
    ranking = Ranking(said["score"].to_numpy(), said["group"].to_numpy(), true, "101")
    places = range(len(_THRESHOLDS[rows["task"][0]]))
    return [RankedHits(ranking, said["hits"].list.get(at).to_numpy(), groups) for at in places]


def _word_pairs(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("weight") > 0).select(spelled(pl.col("label")), "prediction")


def _letter_figures(rows: pl.DataFrame) -> dict[str, float]:
    words, said = _word_pairs(rows)
    scores = accuracies(words, said)
    pooled = np.average(scores, weights=words.str.len_chars().to_numpy())
    return {"letter_accuracy": rounded(pooled), "word_accuracy": rounded(np.mean(scores == 1))}


def _span_figures(rows: pl.DataFrame) -> dict[str, float | dict[str, float]]:
    areas = [each.ranking.area(each.hits) for each in _ranked_hits(rows)]
    names = (f"{threshold:g}" for threshold in _THRESHOLDS[rows["task"][0]])
    return {
        "average_precision": dict(zip(names, map(rounded, areas), strict=True)),
        "mean_average_precision": rounded(np.mean(areas[: len(IOU_THRESHOLDS)])),
    }
