"""What a capacity ablation is asked, and what it finds."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from datakit.evaluation.reports import Interval, Result
from datakit.evaluation.settings import Distinct, Filled, FitSettings, FoldCount, SplitChoice

Curve = Literal["samples", "groups"]
SampleCount = Annotated[int, Field(ge=2)]


class AblationSettings(FitSettings, SplitChoice):
    """`samples` are the training sizes to try with all groups of the column `by`, and `groups` the
    numbers of groups to try with `equal_samples` rows. Unset, they are shares of what there is.

    Each is drawn `draws` times in each fold. `folds` are dealt if the split lets groups cross.
    """

    models: Annotated[tuple[str, ...], Filled, Distinct] = ("hog-svm",)
    by: str = "signer_id"
    samples: tuple[SampleCount, ...] = ()
    groups: tuple[PositiveInt, ...] = ()
    equal_samples: SampleCount | None = None
    draws: Annotated[int, Field(ge=1, le=100)] = 3
    folds: FoldCount = 5
    max_folds: PositiveInt | None = None


class Point(Result):
    """One model on one kind of training set, over all folds and draws. `groups` is their mean.

    `gain` is the macro F1 gained over the curve's first point, and `step` over the one before.
    """

    model: str
    curve: Curve
    samples: int
    groups: float
    macro_f1: Interval
    accuracy: float
    gain: Interval | None
    step: Interval | None


class AblationReport(Result):
    """`advice` says for each model what more of each kind of data was worth."""

    fingerprint: str | None
    by: str
    draws: int
    test_rows: int
    points: tuple[Point, ...]
    advice: dict[str, str]
    notes: tuple[str, ...]

    @property
    def noun(self) -> str:
        return group_noun(self.by)


def group_noun(key: str) -> str:
    """
    >>> group_noun("signer_id"), group_noun("hospital")
    ('signer', 'hospital group')
    """
    return key.removesuffix("_id") if key.endswith("_id") else f"{key} group"
