"""What can be asked of a comparison of mitigations, from Python or from params.yaml."""

from typing import Literal, Self, get_args

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from datakit.evaluation import SplitChoice
from datakit.evaluation.settings import FitSettings
from datakit.runtime.settings import option
from datakit.slices.settings import Join

Mitigation = Literal[
    "none",
    "random",
    "length",
    "group-length",
    "high-quality",
    "low-quality",
    "only-group",
    "only-others",
    "label-shift",
]
MITIGATIONS: tuple[Mitigation, ...] = get_args(Mitigation)


class MitigationSettings(FitSettings, SplitChoice):
    """Settings of `compare_mitigations`.

    The rows whose column `by` is `group` are to be helped, and are compared with all others.
    `artificial` assigns the signers to two halves instead. Unset, `mitigations` are all that the
    data allows. Each is fitted once for each of `model.seeds`. `folds` are made only where the
    manifest's own split does not keep each `unit` on one side, unless `keep_split` is set.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    models: tuple[str, ...] = Field(("stgcn",), min_length=1)
    by: str | None = option(None, "The column of groups, such as gender.", metavar="COLUMN")
    group: str | None = option(None, "The value in it that is to be helped.", metavar="VALUE")
    artificial: bool = option(False, "Divide the signers into two groups at random.")
    join: tuple[Join, ...] = option(
        (), "A table that has the column.", metavar="TABLE[:KEY[=THEIRS]]"
    )
    mitigations: tuple[Mitigation, ...] = option(
        (), "A mitigation to try. By default all that the data allows.", flag="--mitigation"
    )
    unit: str = option("signer_id", "The column whose groups are held out.", metavar="KEY")
    keep_split: bool = option(False, "Use the manifest's split even if signers cross it.")
    folds: int = Field(5, ge=2)
    """How many folds each mitigation is scored on."""
    max_folds: PositiveInt | None = None
    """Test only the first N folds, for a model that is slow to fit."""

    @model_validator(mode="after")
    def _one_grouping(self) -> Self:
        if self.artificial == bool(self.by) or (self.artificial and self.group):
            raise ValueError("give either `by` and `group`, or `artificial`")
        return self
