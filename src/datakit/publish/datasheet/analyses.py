"""Describe the project's analyses. Their notes may name a person or a file, so none is copied."""

from collections.abc import Sequence

from datakit.evaluation import Interval
from datakit.evaluation.output import measure_title, model_title
from datakit.evaluation.results import LadderReport, ShiftReport, TransferReport
from datakit.features.appearance import SKIN_CAVEAT
from datakit.lineage.settings import RuleScore
from datakit.mitigation.reports import mitigation_table
from datakit.publish.datasheet.evidence import Studies
from datakit.publish.datasheet.page import Bar, Page
from datakit.runtime.text import counted
from datakit.slices import SliceReport
from datakit.slices.output import slice_name, slice_tables
from datakit.slices.reports import MIN_SHOWN, TOP1, is_identifier, is_small, publishable

_MAX_ROWS = 40


def score_bar(name: str, score: Interval) -> Bar:
    whisker = None if score.low is None or score.high is None else (score.low, score.high)
    return Bar(name, score.estimate, f"{100 * score.estimate:.1f}", whisker)


def describe_calibration(page: Page, studies: Studies) -> None:
    page.heading(3, "How well copies are found")
    if not studies.calibrations:
        page.say("None, so groups found from pixels are similarity groups of unmeasured precision.")
    for calibration in studies.calibrations.values():
        page.say(
            "Copies were looked for in the pixels. Each method was tested on pictures whose "
            "original is known. Precision is the share of the pairs that it joined which have one "
            "original, and sensitivity the share of such pairs that it found.",
            "The method used reaches 99% precision, so its groups are taken for originals."
            if calibration.source_groups
            else "The method used was not shown to reach 99% precision, so its groups are only "
            "called similar.",
        )
        with page.folded("Each method's results"):
            _rule_table(page, "Method, on edits that datakit made", calibration.made)
            _rule_table(page, "Method, on the dataset's recorded originals", calibration.recorded)
            page.say(calibration.caveat)


def _method(rule: str) -> str:
    """A rule for finding copies, in plain words.

    >>> _method("dct:4"), _method("align")
    ('Perceptual hashes within 4 bits', 'Overlaying two pictures')
    """
    name, _, bits = rule.removesuffix(" (lineage)").partition(":")
    words = f"Perceptual hashes within {bits} bits" if bits.isdigit() else f"The rule {rule}"
    words = "Overlaying two pictures" if name == "align" else words
    return f"{words}, joining near-identical frames too" if rule.endswith(" (lineage)") else words


def _rule_table(page: Page, title: str, scores: Sequence[RuleScore]) -> None:
    def percent(share: float | None) -> str:
        return "no pairs" if share is None else f"{100 * share:.2f}"

    rows = [
        [
            _method(s.rule),
            percent(s.precision),
            percent(s.sensitivity),
            f"{s.false_mergers:,}",
            "yes" if s.passes else "no",
        ]
        for s in scores
    ]
    if rows:
        page.table([title, "Precision, %", "Sensitivity, %", "Wrong joins", "99% precise"], rows)


def describe_studies(page: Page, studies: Studies) -> None:
    page.heading(3, "How much a leak raises a score")
    if not studies.ladders:
        page.say("This has not been measured.")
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
        f"The analysis “{name}” scores one model under several protocols. Each keeps one kind of "
        "group out of training, such as a source or a signer. “random” keeps none out, “hash” "
        "keeps out equal perceptual hashes, and “published” is the split that came with the "
        "data. “(similar)” marks groups inferred from pixels. Every fit has "
        f"{counted(ladder.train_rows, 'training sample')}, so a drop is not due to less data.",
        f"These protocols could not be scored: {', '.join(ladder.skipped)}."
        if ladder.skipped
        else "",
    )
    steps = [(model, rung) for model in ladder.models for rung in ladder.rungs]
    first = ladder.rungs[0].scores
    measure, names = measure_title(first.values()), {m: model_title(m, first) for m in first}
    title = f"{measure} under each protocol, with 95% intervals"
    bars = [
        score_bar(f"{names[model]}, {rung.title}", rung.scores[model].interval)
        for model, rung in steps
    ]
    page.plot(f"ladder-{name}", title, bars, full=1)
    rows = [
        [
            names[model],
            rung.title,
            rung.scores[model].interval.as_points(),
            rung.drops[model].as_points() if rung.drops else "",
        ]
        for model, rung in steps
    ]
    drop = f"Drop from {ladder.rungs[0].name}, points (95%)"
    page.table(["Model", "Protocol", f"{measure}, % (95%)", drop], rows)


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


def describe_groups(page: Page, studies: Studies) -> None:
    """Show who is in the data, by the groups of each slice analysis."""
    for name, whole in studies.slices.items():
        report = publishable(whole)
        if report.composition:
            page.heading(3, f"Groups: {name}")
            _say_what_is_hidden(page, whole, len(whole.composition) - len(report.composition))
            parts, title = report.composition[:_MAX_ROWS], "Samples in each group"
            bars = [Bar(slice_name(part), part.rows, f"{part.rows:,}") for part in parts]
            page.plot(f"groups-{name}", title, bars)
            _tables(page, report, "Composition")


def describe_slices(page: Page, studies: Studies) -> None:
    """Show each model's score in each group."""
    for name, whole in studies.slices.items():
        report = publishable(whole)
        if not report.overall:
            continue
        page.heading(3, f"Whom a model fails: {name}")
        page.say(
            "No model was fitted on the signers that it is scored on."
            if report.overall[0].signers
            else "Signers are unknown, so these scores may not hold for new people."
        )
        _say_what_is_hidden(page, whole, len(whole.slices) - len(report.slices))
        for number, overall in enumerate(report.overall if report.measure == TOP1 else ()):
            own = [overall, *(each for each in report.slices if each.model == overall.model)]
            title = f"Top-1 of {overall.model} in each group, with 95% intervals"
            bars = [score_bar(slice_name(each), each.score) for each in own[:_MAX_ROWS]]
            page.plot(f"slices-{name}-{number}", title, bars, full=1)
        _tables(page, report, "Scores", "Gaps", "Correlations", "Information")


def _say_what_is_hidden(page: Page, whole: SliceReport, hidden: int) -> None:
    if hidden:
        page.say(
            f"Not shown: {counted(hidden, 'row')} for ids, for groups of fewer than "
            f"{MIN_SHOWN} signers, or from which those could be worked out."
        )
    if SKIN_CAVEAT in whole.notes:
        page.say(SKIN_CAVEAT)


def _tables(page: Page, report: SliceReport, *titles: str) -> None:
    for title, table in slice_tables(report, most=_MAX_ROWS).items():
        if title in titles:
            page.table(table.header, table.rows)
            if table.notes:
                page.say(*table.notes)


def describe_mitigations(page: Page, studies: Studies) -> None:
    """Show what changes to the training rows did to the gap between two groups."""
    for name, report in studies.mitigations.items():
        page.heading(3, f"Mitigations: {name}")
        sides = report.group, report.others
        if is_identifier(report.by or "") or any(is_small(s.signers, s.rows) for s in sides):
            page.say(f"Not shown: it compares ids, or a side has under {MIN_SHOWN} signers.")
            continue
        # Notes and joins may name a file or a person.
        table = mitigation_table(report.model_copy(update={"joins": (), "notes": ()}))
        page.say(
            "Each row changes only what the model is trained on.",
            f"The groups are values of {report.by}." if report.by else "",
        )
        page.table(table.header, table.rows)
        page.say(*table.notes)
