"""What can be asked of a slice analysis, from Python or from params.yaml."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, model_validator

from datakit.evaluation import EvaluateSettings
from datakit.features import FeatureSettings
from datakit.runtime.settings import Settings, option

FieldName = Literal["sample_id", "signer_id", "label", "prediction", "rank", "model"]


class Join(Settings):
    """A side table, whose column `theirs` matches the rows' column `key`.

    Unset, they are the first of sample_id, signer_id and label that both tables have.
    """

    table: Path
    """The table's path."""
    key: str | None = None
    """The column of the samples to match on."""
    theirs: str | None = None
    """The table's name for that column."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: object) -> object:
        return {"table": given} if isinstance(given, str | Path) else given


class SliceSettings(Settings):
    """What to slice by, and what to score.

    `by` names columns, or pairs as `a+b`, and `pairs` adds every pair of them. `z` names numeric
    columns to bucket by their z-score within each label. `features` are ranked by what they say
    about success. `score` is a numeric column to average in place of accuracy.
    """

    by: tuple[str, ...] = option((), "Slice by this column, or by two as a+b.", metavar="COLUMN")
    pairs: bool = option(False, "Also slice by every pair.")
    z: tuple[str, ...] = option(
        (), "Slice by this column's z-score within each label.", metavar="COLUMN"
    )
    features: tuple[str, ...] = option(
        (), "Correlate this column with success, and rank it.", flag="--feature", metavar="COLUMN"
    )
    score: str | None = option(None, "Average this column in place of accuracy.", metavar="COLUMN")
    weight: str | None = option(None, "Each row's weight.", metavar="COLUMN")
    join: tuple[Join, ...] = option(
        (), "Add a table's columns by sample, signer or label.", metavar="TABLE[:KEY[=THEIRS]]"
    )
    columns: dict[FieldName, str] = option(
        {}, "The table column that holds a field.", flag="--column", metavar="FIELD=HEADER"
    )
    min_signers: int = option(3, "A slice with fewer signers gets 'cannot tell'.", ge=3)
    seed: NonNegativeInt = option(0, "The seed for resampling.")


class SliceStudy(SliceSettings):
    """A project's slice analysis of a manifest.

    `measure` adds features first. Without `evaluate`, the data is only described.
    """

    measure: FeatureSettings | None = None
    """The features to add first."""
    evaluate: EvaluateSettings | None = None
    """The models whose predictions are sliced."""
    folds: int = Field(5, ge=2)
    """How many folds the predictions are made on."""
