"""`datakit evaluate --predictions`: scoring a table that another program made."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from datakit.errors import InputError
from datakit.evaluation.analyses.paths import samples_at
from datakit.evaluation.leaks import leaked_by_key, score_by_leak
from datakit.evaluation.protocols import (
    by_round,
    copy_notes,
    describe_design,
    frozen_record,
    label_codes,
    plan_splits,
    tested_rows,
)
from datakit.evaluation.results import Evaluation
from datakit.evaluation.scoring import find_index_shift, score_answers
from datakit.evaluation.settings import SplitChoice
from datakit.evaluation.statistics.metrics import confusion_matrix
from datakit.evaluation.tasks import Answer
from datakit.manifest import Manifest
from datakit.manifest.labels import LabelMap
from datakit.runtime.text import counted, listed
from datakit.tables.columns import find_column
from datakit.tables.headers import find_field
from datakit.tables.ids import match_ids
from datakit.tables.reading import read_table


def score_predictions(
    manifest: Manifest, path: Path | str, choice: SplitChoice | None = None
) -> Evaluation:
    """Score a table of predictions for every test sample, or under folds for every sample.

    Args:
        manifest: Samples with labels and parts. Their images are not needed.
        path: A table that names samples by `sample_id` or `path`, and gives `prediction` (a label)
            or `prediction_index`. A path may be that of the download or of an export. A `model`
            column tells several models apart.
        choice: The part to score. By default `test`, or the folds.

    Returns:
        The same scores and intervals as `evaluate` gives. Where test samples share a group with
        training, `leaks` scores those apart and estimates the accuracy without the leak.

    Raises:
        NotScorable: There is no test part, or it has no labels.
        InputError: The table cannot be read, misses a test sample or predicts an unknown label.
    """
    path = Path(path)
    plan = plan_splits(manifest, choice or SplitChoice(), fitting=False)
    samples, names = plan.manifest.samples, plan.manifest.label_map.names
    key, table = read_predictions(path)
    tested = samples[tested_rows(plan.rounds)]
    if key == "path":
        key, table = _by_sample_id(table, manifest, tested)
    if tested[key].is_duplicated().any():
        cause = f"Several test samples have the same {key}."
        raise InputError(cause, remedy="Name the samples in a sample_id column.", file=path)
    wanted = tested.select(id=_normalised(key))
    table = table.with_columns(id=_respelled(table["id"], samples.select(_normalised(key))[key]))
    notes, answers = [*plan.notes, *copy_notes(samples, plan.rounds)], {}
    if others := table.join(wanted, on="id", how="anti").height:
        notes.append(f"Ignored, as not for a test sample: {counted(others, 'prediction')}.")
    for (model,), given in table.group_by("model", maintain_order=True):
        labels = _indices(_in_order(given, wanted, path), plan.manifest.label_map, path)
        parts = by_round(labels.to_numpy().astype(np.intp), plan.rounds)
        answers[str(model)] = [Answer(part, np.full(len(part), np.nan)) for part in parts]
        confusion = confusion_matrix(label_codes(tested), np.concatenate(parts), len(names))
        if (shift := find_index_shift(confusion, names)).suspected:
            notes.append(f"{model}: {shift.sentence}")
    design, frozen = describe_design(plan), frozen_record(plan.manifest)
    scored = score_answers(plan.manifest, plan.rounds, answers, design=design, notes=notes)
    exact = frozen.distinct if frozen else ()
    leaked = leaked_by_key(samples, plan.rounds, list(design.shared), exact=exact)
    return scored.model_copy(update={"leaks": score_by_leak(scored.predictions, leaked)})


def _by_sample_id(
    table: pl.DataFrame, manifest: Manifest, tested: pl.DataFrame
) -> tuple[str, pl.DataFrame]:
    """Replace the paths by ids, unless they are the manifest's own. Also return the key."""
    ids = samples_at(table["id"], manifest, tested["sample_id"])
    is_own = tested["path"].is_in(table["id"].implode())
    if ids.drop_nulls().n_unique() <= is_own.sum():
        return "path", table
    return "sample_id", table.with_columns(id=ids.fill_null(table["id"]))


def _normalised(key: str) -> pl.Expr:
    text = pl.col(key).cast(pl.String).str.strip_chars().str.normalize("NFC")
    return text.str.replace_all(r"\\", "/").str.strip_prefix("./")


def _respelled(given: pl.Series, known: pl.Series) -> pl.Series:
    """Undo what spreadsheets and pandas do to text, such as 007 to 7.0."""
    matches = match_ids(given, known, one_to_one=False)
    return given.replace(matches) if matches else given


def read_predictions(path: Path) -> tuple[str, pl.DataFrame]:
    """The field that names the samples, and a table of `model`, `id` and the answer."""
    table = read_table(path)

    def first_of(fields: Sequence[str]) -> tuple[str, str]:
        # A field's own name outranks another field's alias.
        named = [field for field in fields if find_column(table, field)]
        for field in named or fields:
            if header := find_field(table, field):
                return field, header
        raise InputError(
            f"It has no column named {' or '.join(fields)}, only {listed(table.columns)}.",
            remedy="Give each row a sample_id or path, and a prediction or prediction_index.",
            file=path,
        )

    key, ids = first_of(["sample_id", "path"])
    kind, said = first_of(["prediction", "prediction_index"])
    if table.is_empty() or table[ids].dtype.is_nested() or table[said].dtype.is_nested():
        cause = "It has no rows." if table.is_empty() else f"{ids} or {said} holds lists."
        raise InputError(cause, remedy="Give one row, with one label, for each sample.", file=path)
    models = find_column(table, "model")
    return key, table.select(
        (pl.col(models) if models else pl.lit(None))
        .cast(pl.String)
        .fill_null(path.name.partition(".")[0] or "predictions")
        .alias("model"),
        _normalised(ids).alias("id"),
        pl.col(said).cast(pl.String).alias(kind),
    )


def _in_order(given: pl.DataFrame, wanted: pl.DataFrame, path: Path) -> pl.Series:
    """Return one answer for each wanted id. A missing one is refused: it would bias the score."""
    said = given.columns[-1]
    rows = wanted.join(
        given.unique(maintain_order=True), on="id", how="left", maintain_order="left"
    )
    if len(rows) > len(wanted):
        twice = rows.filter(pl.col("id").is_duplicated())["id"].unique(maintain_order=True)
        cause = f"It gives different predictions for one sample: {listed(twice)}."
        raise InputError(cause, remedy="Keep one each, or add a model column.", file=path)
    missing = rows.filter(pl.col(said).is_null())["id"]
    if len(missing):
        raise InputError(
            f"It has no prediction for {len(missing):,} of the {len(wanted):,} test samples: "
            f"{listed(missing, most=3)}. Its own ids look like {given['id'][0]!r}.",
            remedy="Predict every test sample, named exactly as in the manifest.",
            file=path,
        )
    return rows[said]


def _indices(said: pl.Series, label_map: LabelMap, path: Path) -> pl.Series:
    names = label_map.names
    if said.name == "prediction_index":
        known = {str(index): index for index in range(len(names))}
        remedy = f"Indices run from 0 to {len(names) - 1}, in the label map's order."
    else:
        known = {name: index for index, name in enumerate(names)}
        known = {
            code: known[name] for code, name in label_map.aliases.items() if name in known
        } | known
        remedy = (
            f"The labels are {listed(names)}. "
            "If these are class indices, name the column prediction_index."
        )
    indices = _respelled(said, pl.Series(list(known))).replace_strict(known, default=None)
    if indices.has_nulls():
        unknown = said.filter(indices.is_null()).unique(maintain_order=True)
        cause = f"It predicts {listed(map(repr, unknown))}, which the label map does not have."
        raise InputError(cause, remedy=remedy, file=path)
    return indices
