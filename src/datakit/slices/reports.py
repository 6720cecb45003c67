"""The result of a slice analysis, and what of it may be published. Scores run from 0 to 1."""

from collections.abc import Sequence
from typing import Literal

from datakit.evaluation import Interval
from datakit.evaluation.results import Result

TOP1 = "top-1"
Verdict = Literal["gap", "no clear gap", "cannot tell"]
MIN_SHOWN = 3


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


class Dot(Result):
    """A feature's mean and the score, in some rows."""

    value: float
    rows: int
    score: Interval


class Trend(Result):
    """The score against a feature: in each of its deciles, and for each signer or label.

    `line` is the least-squares line over rows, as the score at the lowest and the highest value.
    """

    model: str | None
    feature: str
    deciles: tuple[Dot, ...]
    unit: str
    units: tuple[Dot, ...]
    line: tuple[tuple[float, float], tuple[float, float]]


class Histogram(Result):
    """How many `rows` have a feature's value between each two of `edges`."""

    feature: str
    edges: tuple[float, ...]
    rows: tuple[int, ...]
    mean: float
    median: float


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
    """How a side table was joined. `respelled` keys matched once their spelling was ignored."""

    table: str
    key: str
    theirs: str
    rows: int
    matched_rows: int
    respelled: tuple[Unmatched, ...]
    unmatched: tuple[Unmatched, ...]


class SliceReport(Result):
    """The scores, gaps and correlations of a slice analysis.

    With predictions, `measure` is set. Without them, only `composition` and `histograms` have
    entries. `tests` is how many gaps and correlations the adjusted p-values allow for.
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
    trends: tuple[Trend, ...] = ()
    histograms: tuple[Histogram, ...] = ()
    composition: tuple[Part, ...] = ()
    joins: tuple[JoinReport, ...] = ()
    notes: tuple[str, ...] = ()


def is_identifier(name: str) -> bool:
    return name.lower() in ("label", "prediction", "id") or name.endswith(
        ("_id", " ID", " id", "Id")
    )


def publishable(report: SliceReport) -> SliceReport:
    """Remove ids, notes (which quote keys), and values that single out a person or two.

    Labels count as ids, as in some datasets they are people.
    """
    hidden = _hidden(report.composition)
    for overall in report.overall:
        hidden |= _hidden([each for each in report.slices if each.model == overall.model])
    parts = [part for part in report.composition if (part.column, part.value) not in hidden]
    kept = {
        "slices": tuple(s for s in report.slices if (s.column, s.value) not in hidden),
        "gaps": tuple(
            gap
            for gap in report.gaps
            if not any((gap.column, value) in hidden for value in (gap.value, gap.against) if value)
            and not any(map(is_small, gap.signers, gap.rows))
        ),
        "composition": tuple(_without_small_splits(part, report.composition) for part in parts),
    }
    dropped = dict.fromkeys(("signers", "parity", "trends", "histograms", "joins", "notes"), ())
    return report.model_copy(update=kept | dropped)


def is_small(signers: int, rows: int) -> bool:
    """Say whether a group is too small to show. Without signers, each row may be a person."""
    return (signers or rows) < MIN_SHOWN


def _hidden(cells: Sequence[Part | Slice]) -> set[tuple[str, str | None]]:
    """Choose the small groups to hide, and enough others that the total does not reveal them."""
    hidden = set()
    for column in {cell.column for cell in cells} - {"all"}:
        own = sorted((c for c in cells if c.column == column), key=lambda c: c.signers or c.rows)
        count = sum(is_small(cell.signers, cell.rows) for cell in own)
        names = column.split(" + ")
        # A pair's small group could be worked out from either column's own groups.
        if any(map(is_identifier, names)) or (count and len(names) > 1):
            count = len(own)
        elif any(cell.value is not None for cell in own[:count]):
            count += sum(cell.signers or cell.rows for cell in own[:count]) < MIN_SHOWN
        hidden |= {(column, cell.value) for cell in own[:count]}
    return hidden


def _without_small_splits(part: Part, parts: Sequence[Part]) -> Part:
    """Hide a group's signers by split if any count is small: exports show who is where."""
    whole = parts[0]
    counts = [
        each.signers_by_split.get(split, 0)
        for each in parts
        if each.column == part.column
        for split in whole.signers_by_split
    ]
    if part is whole or min(counts, default=0) >= MIN_SHOWN:
        return part
    return part.model_copy(update={"signers_by_split": {}})
