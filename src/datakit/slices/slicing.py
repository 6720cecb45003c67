"""`datakit slices`: from a table of predictions, or a manifest, to its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from datakit import evaluation, features, splits
from datakit.errors import InputError, concerning
from datakit.evaluation.statistics.metrics import Indices
from datakit.evaluation.statistics.significance import ALPHA, holm
from datakit.features.appearance import SKIN_CAVEAT, SKIN_COLUMNS
from datakit.ingest.tables.fields import BOX
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups, holds_ids, keys_with_values, known_ids
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import COLUMNS
from datakit.media.video.clip import CLIP_COLUMNS
from datakit.runtime.text import listed
from datakit.slices.associations import correlation, information
from datakit.slices.figures import histograms, trend
from datakit.slices.groupings import MAX_NUMBERS, Grouping, composition, groupings, members
from datakit.slices.inputs import (
    as_categories,
    as_numbers,
    as_text,
    is_unknown,
    join_tables,
    original_rows,
    read_rows,
    require_column,
)
from datakit.slices.predictions import Answers, ranked_guesses, read_answers, scorable, with_signers
from datakit.slices.reports import TOP1, Correlation, Gap, SliceReport, is_identifier
from datakit.slices.scores import Comparison, comparisons, parity_of, score_slice, score_slices
from datakit.slices.settings import SliceSettings, SliceStudy

Claim = TypeVar("Claim", Gap, Correlation)
_NO_PREDICTIONS = (
    "No column holds predictions, so this describes the data. --column prediction=HEADER names one."
)
_BY_MODEL = ("overall", "slices", "parity", "signers", "correlations", "information", "trends")
_PREDICTED = ("model", "sample_id", "prediction", "rank")
# An evaluation of fingerspelling marks each row itself.
_MARKS = ("task", "score", "weight", "spans")


def slice_file(path: Path | str, settings: SliceSettings | None = None) -> SliceReport:
    """Score a file of predictions by any column, as `slice_rows` does for a frame.

    Args:
        path: A table, a results folder of `datakit evaluate`, or a manifest.
        settings: The columns to slice by, tables to join and features to rank.

    Returns:
        The scores of each slice and signer, and a verdict on each gap.

    Raises:
        InputError: A table cannot be read or joined, or a column is missing or holds wrong values.
    """
    with concerning(path):
        return slice_rows(read_rows(Path(path)), settings)


def slice_rows(
    rows: pl.DataFrame, settings: SliceSettings | None = None, *, describe: bool = False
) -> SliceReport:
    """Score each slice of the rows, and test whether the gaps exceed those between signers.

    Args:
        rows: A row for each sample, with `signer_id`, `label` and `prediction` or their aliases.
        settings: The columns to slice by, tables to join and features to rank.
        describe: Only describe each slice's rows, as is done when there are no predictions.

    Returns:
        The scores of each slice and signer, and a verdict on each gap.

    Raises:
        InputError: A table cannot be joined, or a column is missing or holds wrong values.

    >>> columns = {"signer_id": "aabb", "hand": "LLRR", "label": "xyxy", "prediction": "xyxx"}
    >>> rows = pl.DataFrame({name: list(values) for name, values in columns.items()})
    >>> (gap,) = slice_rows(rows, SliceSettings(by=["hand"])).gaps
    >>> gap.verdict, gap.reason
    ('cannot tell', '1 signer on one side')
    """
    settings = settings or SliceSettings()
    if rows.is_empty():
        raise InputError("It has no rows.", remedy="Give a table with a row for each sample.")
    notes: list[str] = []
    if not (describe or settings.score) and set(_MARKS) <= set(rows.columns):
        settings = settings.model_copy(update={"score": "score", "weight": "weight"})
        notes.append("A recogniser's score is letter accuracy, and a detector's the spans found.")
    rows, joins = join_tables(rows, settings.join, columns=settings.columns)
    rows = with_signers(rows, notes)
    if not describe and (settings.score or ranked_guesses(rows)):
        report = _scored(scorable(rows, settings, notes), settings, notes)
    else:
        if not describe:
            notes.append(_NO_PREDICTIONS)
        numbers = [each for each in _features(rows, settings, notes) if each.dtype.is_float()]
        parts = composition(rows, groupings(rows, settings, notes), numbers)
        report = SliceReport(measure=None, composition=tuple(parts), histograms=histograms(numbers))
    asked = " ".join([*settings.by, *settings.z, *settings.features])
    if any(name in asked for name in SKIN_COLUMNS):
        notes.append(SKIN_CAVEAT)
    return report.model_copy(update={"joins": tuple(joins), "notes": tuple(dict.fromkeys(notes))})


def _features(rows: pl.DataFrame, settings: SliceSettings, notes: list[str]) -> list[pl.Series]:
    """Read each feature as floats if it holds numbers, or else as text, with null for unknown."""
    features = []
    named = (require_column(rows, name) for name in settings.features)
    for column in {column.name: column for column in named}.values():
        if is_identifier(column.name):
            features.append(as_text(column))
        elif (numbers := as_numbers(column, max_codes=0)) is not None:
            features.append(numbers)
        else:
            text = as_categories(column, notes)
            features.append(text.set(is_unknown(text), None))
    return features


def _models(rows: pl.DataFrame, sliced: Sequence[Grouping]) -> dict[str | None, Indices]:
    """Find the rows of each model, ladder rung and crop, unless the slices compare those."""
    compared = {name for each in sliced for name in each.column.split(" + ")}
    keys = [name for name in ("model", "rung", "crop") if name in rows and name not in compared]
    if "sample_id" in rows and rows["sample_id"].is_unique().all():
        # With one answer for each sample, a model that varies is something else, such as a camera.
        keys = [name for name in keys if rows[name].n_unique() == 1]
    if not keys:
        return {None: np.arange(len(rows))}
    names = rows.select(pl.concat_str(keys, separator=", ", ignore_nulls=True)).to_series()
    return {name: names.eq(name).arg_true().to_numpy() for name in natural_order(names.unique())}


def _scored(rows: pl.DataFrame, settings: SliceSettings, notes: list[str]) -> SliceReport:
    sliced, features = groupings(rows, settings, notes), _features(rows, settings, notes)
    reports, compared = [], []
    for model, own in _models(rows, sliced).items():
        answers = read_answers(model, rows[own], settings, notes)
        theirs = [each.within(own) for each in sliced]
        reports.append(_untested(answers, theirs, [each[own] for each in features], settings))
        compared += [found for each in theirs for found in comparisons(answers, each, settings)]
    merged = {
        name: tuple(entry for report in reports for entry in getattr(report, name))
        for name in _BY_MODEL
    }
    # Several models answer for the same samples, which count once.
    merged["histograms"] = reports[0].histograms
    if single := [g.column for g in sliced if all(c.gap.column != g.column for c in compared)]:
        notes.append(f"Nothing to compare, with fewer than two known values: {listed(single)}.")
    if any(not g.known[code] for g in sliced for code in np.unique(g.codes)):
        notes.append("Rows with an unknown value are scored, but compared with none.")
    tested = _tested(compared, merged["correlations"], settings.seed)
    return reports[0].model_copy(update=merged | tested)


def _untested(
    answers: Answers,
    sliced: Sequence[Grouping],
    features: Sequence[pl.Series],
    settings: SliceSettings,
) -> SliceReport:
    slices = [score_slices(answers, each, settings) for each in sliced]
    signers = dict(zip(answers.signer_names, members(answers.signers).values(), strict=False))
    informative = [
        found
        for each in features
        for found in information(answers, each, features=len(features), seed=settings.seed)
    ]
    numeric = [each for each in features if each.dtype.is_float()]
    return SliceReport(
        measure=settings.score or TOP1,
        overall=(score_slice(answers, np.arange(len(answers.scores)), "all", "all", settings),),
        slices=tuple(each for found in slices for each in found),
        parity=tuple(p for pair in zip(slices, sliced, strict=True) for p in parity_of(*pair)),
        signers=tuple(
            score_slice(answers, signers[name], "signer_id", name, settings)
            for name in natural_order(signers)
        ),
        correlations=tuple(c for each in numeric for c in correlation(answers, each, settings)),
        information=tuple(sorted(informative, key=lambda each: -each.information)),
        trends=tuple(found for each in numeric for found in trend(answers, each, settings)),
        histograms=histograms(numeric),
    )


def _tested(
    compared: Sequence[Comparison], correlations: Sequence[Correlation], seed: int
) -> dict[str, object]:
    """Test every gap and correlation, with Holm's correction over all of them."""
    tests = sum(bool(c.sides) for c in compared) + sum(c.p_value is not None for c in correlations)
    gaps = [each.tested(tests=tests, seed=seed) for each in compared]
    claims: list[Gap | Correlation] = [*gaps, *correlations]
    adjusted = iter(holm([each.p_value for each in claims if each.p_value is not None]))

    def judged(claim: Claim) -> Claim:
        if claim.p_value is None:
            return claim
        p = next(adjusted)
        update: dict[str, object] = {"adjusted_p": p, "significant": p <= ALPHA}
        if p <= ALPHA and isinstance(claim, Gap):
            update |= {"verdict": "gap", "reason": None}
        return claim.model_copy(update=update)

    return {
        "tests": tests,
        "gaps": tuple(map(judged, gaps)),
        "correlations": tuple(map(judged, correlations)),
    }


def descriptive_columns(samples: pl.DataFrame) -> list[str]:
    """List the dataset's own columns that have a few values, such as hand or camera."""
    ours = {*COLUMNS, *CLIP_COLUMNS, *BOX, *_PREDICTED}
    own = (c for c in samples if c.name not in ours and holds_ids(c) and not is_identifier(c.name))
    return [c.name for c in own if 2 <= c.drop_nulls().n_unique() <= MAX_NUMBERS]


def slice_predictions(
    predictions: pl.DataFrame, samples: pl.DataFrame, settings: SliceSettings
) -> SliceReport:
    """Slice an evaluation's predictions by the columns of its samples."""
    kept = [name for name in (*_PREDICTED, *_MARKS) if name in predictions]
    own = samples.drop(set(kept) - {"sample_id"}, strict=False)
    rows = predictions.select(kept).join(own, "sample_id", maintain_order="left")
    return slice_rows(rows, settings)


def slice_manifest(manifest: Manifest, study: SliceStudy) -> SliceReport:
    """Describe the data, and score every signer under a model that was fitted on others."""
    if study.measure:
        manifest = features.add_features(manifest, study.measure)
    described = slice_rows(original_rows(manifest), study, describe=True)
    if study.evaluate is None:
        return described
    scored = evaluation.evaluate(_in_folds(manifest.usable(), study), study.evaluate)
    report = slice_predictions(scored.predictions, original_rows(manifest), study)
    return report.model_copy(
        update={"composition": described.composition, "histograms": described.histograms}
    )


def _in_folds(manifest: Manifest, study: SliceStudy) -> Manifest:
    keys = keys_with_values(manifest.samples)
    if "signer_id" in keys:
        # An unknown signer may be one of those who are tested.
        manifest = manifest.filter(known_ids("signer_id").is_not_null())
    elif manifest.has_inferred_scenes:
        keys = (*keys, "scene_id")
    folds = int(np.clip(len(np.unique(connected_groups(manifest.samples, keys))), 2, study.folds))
    settings = splits.SplitSettings(folds=folds, unknown="independent", seed=study.seed)
    return splits.assign(manifest, settings)
