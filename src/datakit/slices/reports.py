"""What a slice analysis finds, as its JSON file holds it. Scores run from 0 to 1."""

from typing import Literal

from datakit.evaluation import Interval, Result

Verdict = Literal["gap", "no clear gap", "cannot tell"]


class Slice(Result):
    """The rows that have one value of a column. `score` is top-1, or the report's `measure`."""

    model: str | None
    column: str
    value: str | None
    rows: int
    signers: int
    score: Interval
    top5: Interval | None = None
    top10: Interval | None = None
    macro_f1: Interval | None = None
    signer_scores: tuple[float, ...] = ()


class Gap(Result):
    """One value against another, or against all the others when `against` is null.

    `difference` and `parity` pool the rows. `signer_difference`, which is what is tested, lets no
    signer count for more than their rows can tell.
    """

    model: str | None
    column: str
    value: str
    against: str | None
    rows: tuple[int, int]
    signers: tuple[int, int]
    difference: Interval
    parity: Interval | None
    signer_difference: Interval
    p_value: float | None = None
    adjusted_p: float | None = None
    significant: bool = False
    verdict: Verdict = "cannot tell"
    reason: str | None = None


class Parity(Result):
    """A column's lowest score over its highest."""

    model: str | None
    column: str
    lowest: str
    highest: str
    ratio: float | None
    difference: float


class Correlation(Result):
    """Spearman's rho between a feature and success."""

    model: str | None
    feature: str
    rows: int
    signers: int
    rho: Interval
    p_value: float | None = None
    adjusted_p: float | None = None
    significant: bool = False


class Information(Result):
    """Mutual information with success, in nats: `raw` less `chance`, or zero within chance."""

    model: str | None
    feature: str
    rows: int
    information: float
    raw: float
    chance: float


class Part(Result):
    """How much of the data has one value of a column, and its features' means."""

    column: str
    value: str | None
    rows: int
    signers: int
    rows_by_label: dict[str, int]
    signers_by_split: dict[str, int]
    means: dict[str, float | None]


class Unmatched(Result):
    cause: str
    keys: int
    rows: int
    examples: tuple[str, ...]


class JoinReport(Result):
    """`respelled` keys matched once their spelling was ignored."""

    table: str
    key: str
    theirs: str
    rows: int
    matched_rows: int
    respelled: tuple[Unmatched, ...]
    unmatched: tuple[Unmatched, ...]


class SliceReport(Result):
    """With predictions, `measure` is set. Without them, only `composition` has entries.

    `tests` is how many gaps and correlations the adjusted p-values allow for.
    """

    measure: str | None
    tests: int = 0
    overall: tuple[Slice, ...] = ()
    slices: tuple[Slice, ...] = ()
    gaps: tuple[Gap, ...] = ()
    parity: tuple[Parity, ...] = ()
    signers: tuple[Slice, ...] = ()
    correlations: tuple[Correlation, ...] = ()
    information: tuple[Information, ...] = ()
    composition: tuple[Part, ...] = ()
    joins: tuple[JoinReport, ...] = ()
    notes: tuple[str, ...] = ()
