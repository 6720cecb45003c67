"""Whom the quick baseline fails."""

import polars as pl

from datakit import evaluation, slices
from datakit.manifest import known_ids

_MOST_COLUMNS = 6


def slice_baseline(
    scored: evaluation.Evaluation, samples: pl.DataFrame, people: list[str], *, seed: int
) -> slices.SliceReport | None:
    """The last model, by signer and by the dataset's own columns. None if it has neither.

    `people` are the keys that `signer_id` stands for in `samples`.
    """
    predictions = scored.predictions.filter(pl.col("model") == list(scored.scores)[-1])
    tested = samples.join(predictions, "sample_id", how="semi")
    columns = [name for name in slices.descriptive_columns(tested) if name not in people]
    if not columns and not tested.select(known_ids("signer_id").count()).item():
        return None
    if people:
        name = pl.coalesce(known_ids(key).min() for key in people).over("signer_id")
        tested = tested.with_columns(
            signer_id=pl.when(pl.col("signer_id").is_not_null()).then(name)
        )
    settings = slices.SliceSettings(by=tuple(columns[:_MOST_COLUMNS]), seed=seed)
    return slices.slice_predictions(predictions, tested, settings)
