"""What a comparison of mitigations finds, as its JSON file holds it. Scores run from 0 to 1."""

from datakit.evaluation import Interval, Result
from datakit.mitigation.settings import Mitigation
from datakit.slices import JoinReport


class Side(Result):
    """The test rows of the group, or of the others."""

    name: str
    rows: int
    signers: int


class TopScores(Result):
    top1: Interval
    top5: Interval | None
    top10: Interval | None


class Arm(Result):
    """One model under one mitigation: the mean over its seeds.

    `parity` is the group's top-1 over the others', and `gap` the group's less the others'.
    `top1_change` and `gap_change` are from the same model without any mitigation.
    """

    model: str
    mitigation: Mitigation
    train_rows: int
    relabelled_rows: int
    overall: TopScores
    group: TopScores
    others: TopScores
    parity: Interval | None
    gap: Interval
    top1_change: Interval | None
    gap_change: Interval | None
    top1_by_seed: dict[int, float]


class MitigationReport(Result):
    """`by` is null when the grouping is artificial."""

    by: str | None
    artificial: bool
    group: Side
    others: Side
    seeds: tuple[int, ...]
    arms: tuple[Arm, ...]
    joins: tuple[JoinReport, ...]
    notes: tuple[str, ...]
