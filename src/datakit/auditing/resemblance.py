"""Whether the pictures bear out an id that only their paths suggest."""

import numpy as np
import polars as pl

from datakit.auditing.classifier import Kernel
from datakit.auditing.findings.finding import Subject
from datakit.ingest.hints import hinted_ids
from datakit.ingest.record import Hint
from datakit.scenes.vectors import some_rows

_COMPARED = 2_000
_MIN_BY_CHANCE = 10
# Many small ids seldom hold a picture's nearest one, yet far more often than by chance.
_TIMES_CHANCE = 4
_MIN_GAIN = 0.25


def looks_arbitrary(hint: Hint, subject: Subject) -> bool:
    """Whether a picture's nearest one shares its supposed recording little more than by chance.

    A column, or a word such as `patient`, is evidence of its own, and is never doubted.
    """
    if hint.column or hint.field != "recording_id" or subject.pictures.is_empty():
        return False
    samples = subject.manifest.samples[subject.pictures["index"]]
    rows = subject.pictures.with_columns(samples["pixel_sha256"], id=hinted_ids(hint, samples))
    # An exact copy often keeps its name, whatever that means.
    rows = rows.drop_nulls("id").unique("pixel_sha256", keep="first", maintain_order=True)
    rows = rows[some_rows(rows.height, _COMPARED)]
    by_chance = rows.select(((pl.len().over("id") - 1) / pl.len()).sum()).item()
    if by_chance < _MIN_BY_CHANCE:
        return False
    features = subject.features(rows)
    distances = Kernel.of(features, rows.height).distances(features)
    np.fill_diagonal(distances, np.inf)
    shared = (rows["id"] == rows["id"].gather(distances.argmin(axis=1))).sum()
    enough = min(_TIMES_CHANCE * by_chance, by_chance + _MIN_GAIN * (rows.height - by_chance))
    return bool(shared < enough)
