"""Letter accuracy, which is 1 − edit distance / reference length, and the edits behind it."""

from collections import Counter
from typing import cast

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from datakit.evaluation.statistics.metrics import Floats

_Edits = list[tuple[str, int, int]]
_CONFUSION = pl.Schema({"label": pl.String, "prediction": pl.String, "count": pl.Int64})


def accuracies(references: pl.Series, predictions: pl.Series) -> Floats:
    """Compute each pair's letter accuracy, which insertions can take below 0."""
    said = predictions.fill_null("").to_list()
    distances = process.cpdist(references.to_list(), said, scorer=Levenshtein.distance)
    lengths = references.str.len_chars().to_numpy().astype(np.float64)
    return np.asarray((lengths - distances) / lengths)


def letter_confusion(rows: pl.DataFrame) -> pl.DataFrame:
    """Count each true letter against the predicted one, with null for one that is not there."""
    pairs = rows.select("label", pl.col("prediction").fill_null(""))
    wrong = pairs.filter(pl.col("label") != pl.col("prediction"))
    # Tuples cost a fraction of RapidFuzz's objects. Its stub miscounts their fields.
    counts = Counter(
        (None if edit == "insert" else word[true], None if edit == "delete" else said[heard])
        for word, said in zip(*(column.to_list() for column in wrong), strict=True)
        for edit, true, heard in cast(_Edits, Levenshtein.editops(word, said).as_list())
    )
    uses = np.bincount(np.frombuffer(rows["label"].str.join("").item().encode("utf-32-le"), "<u4"))
    right: Counter[str | None] = Counter({chr(at): int(uses[at]) for at in np.flatnonzero(uses)})
    for (letter, _), times in counts.items():
        right[letter] -= times
    cells = [(*pair, n) for pair, n in counts.items()] + [(a, a, n) for a, n in (+right).items()]
    return pl.DataFrame(cells, _CONFUSION, orient="row").sort("label", "prediction")
