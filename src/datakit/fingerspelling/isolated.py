"""Isolated recognition: one letter sequence for each clip."""

from pathlib import Path

import polars as pl

from datakit.fingerspelling import inputs
from datakit.fingerspelling.letters import score_letters
from datakit.fingerspelling.reports import LetterScore
from datakit.fingerspelling.settings import ScoreSettings
from datakit.fingerspelling.uncertainty import Groups


def score_isolated(
    truth: inputs.Source,
    predictions: pl.DataFrame | Path | str,
    settings: ScoreSettings | None = None,
) -> LetterScore:
    """Compare `label` with `prediction`, joined on `sample_id`. A missing one is all deletions.

    >>> truth = pl.DataFrame({"sample_id": ["1", "2"], "label": ["Perth", "Ayr"]})
    >>> said = pl.DataFrame({"sample_id": ["1"], "prediction": ["pert"]})
    >>> score = score_isolated(truth, said)
    >>> score.letter_accuracy, score.clip_accuracy, score.deletions
    (0.5, 0.4, 4)
    """
    settings = settings or ScoreSettings()
    true, said = inputs.open_truth(truth, settings), inputs.open_predictions(predictions)
    ids = true.table.text(*inputs.ID)
    inputs.refuse_repeats(true.table, ids, ids)
    answers = inputs.answers_for(true, said, ids, (ids.name,), settings)
    rows = true.rows().with_columns(
        label=true.words(settings).filter(true.scored), prediction=answers
    )
    groups = Groups.of(
        rows["signer_id"],
        ids.filter(true.scored),
        noun="clip",
        notes=true.notes,
        seed=settings.seed,
    )
    return score_letters("isolated", rows, groups, true.notes)
