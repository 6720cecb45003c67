"""Calibration, ladders, transfer and shift, as figures.

Their notes are never copied: a note may name a person or a file.
"""

from collections.abc import Sequence

from datakit.evaluation import Interval, LadderReport, ShiftReport, TransferReport
from datakit.lineage import RuleScore
from datakit.publish.datasheet.evidence import Studies
from datakit.publish.datasheet.page import Page
from datakit.publish.datasheet.plots import Bar, bar_chart
from datakit.runtime import counted


def score_bar(name: str, score: Interval) -> Bar:
    whisker = None if score.low is None or score.high is None else (score.low, score.high)
    return Bar(name, score.estimate, f"{100 * score.estimate:.1f}", whisker)


def describe_calibration(page: Page, studies: Studies) -> None:
    page.heading(3, "Calibration")
    if not studies.calibrations:
        page.say("None, so groups found from pixels are similarity groups of unmeasured precision.")
    for calibration in studies.calibrations.values():
        page.say(
            "How well each rule tells, from pixels alone, which pictures come from one photo.",
            calibration.verdict,
            calibration.caveat,
        )
        _rule_table(page, "Rule, on made derivatives", calibration.made)
        _rule_table(page, "Rule, on recorded sources", calibration.recorded)


def _rule_table(page: Page, title: str, scores: Sequence[RuleScore]) -> None:
    def percent(share: float | None) -> str:
        return "no pairs" if share is None else f"{100 * share:.2f}"

    rows = [
        [
            s.rule,
            percent(s.precision),
            percent(s.sensitivity),
            f"{s.false_mergers:,}",
            "yes" if s.passes else "no",
        ]
        for s in scores
    ]
    if rows:
        page.table([title, "Precision, %", "Sensitivity, %", "False mergers", "99% precise"], rows)


def describe_studies(page: Page, studies: Studies) -> None:
    page.heading(3, "The leakage ladder")
    if not studies.ladders:
        page.say("No ladder has been scored.")
    for name, ladder in studies.ladders.items():
        _describe_ladder(page, name, ladder)
    if studies.transfers or studies.shifts:
        page.heading(3, "Beyond the training data")
    for name, transfer in studies.transfers.items():
        _describe_transfer(page, name, transfer)
    for name, shift in studies.shifts.items():
        _describe_shift(page, name, shift)


def _describe_ladder(page: Page, name: str, ladder: LadderReport) -> None:
    page.say(
        f"The analysis “{name}” scores a model under ever stricter protocols. Every fit has "
        f"{counted(ladder.train_rows, 'training sample')}, so a drop is not due to less data.",
        f"These rungs could not be scored: {', '.join(ladder.skipped)}." if ladder.skipped else "",
    )
    steps = [(model, rung) for model in ladder.models for rung in ladder.rungs]
    title = "Macro F1 under each protocol, with 95% intervals"
    bars = [
        score_bar(f"{model}, {rung.title}", rung.scores[model].interval) for model, rung in steps
    ]
    page.plot(f"ladder-{name}", title, bar_chart(title, bars, full=1))
    rows = [
        [
            model,
            rung.title,
            rung.scores[model].interval.as_points(),
            rung.drops[model].as_points() if rung.drops else "",
        ]
        for model, rung in steps
    ]
    drop = f"Drop from {ladder.rungs[0].name}, points (95%)"
    page.table(["Model", "Protocol", "Macro F1, % (95%)", drop], rows)


def _describe_transfer(page: Page, name: str, transfer: TransferReport) -> None:
    page.say(
        f"“{name}” trains here and tests on {counted(transfer.frames, 'frame')} of "
        f"{transfer.external}, where chance is {transfer.chance:.1%}.",
        "" if transfer.passed else "Its label audit fails, so these figures may be wrong.",
    )
    rows = [
        [s.model, s.crop, s.units.as_points(), f"{100 * s.frame_accuracy:.2f}"]
        for s in transfer.scores
    ]
    page.table(["Model", "Crop", "Right by majority vote, % (95%)", "Frames right, %"], rows)


def _describe_shift(page: Page, name: str, shift: ShiftReport) -> None:
    page.say(
        f"In “{name}”, the median distance to the nearest training image of the same "
        f"label is {shift.test.median:.3f} for test samples, and {shift.validation.median:.3f} for "
        "a random part of the training data that was held out."
    )
