"""A report as text for the terminal, Markdown for GitHub and JUnit XML for CI."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from datakit.checks.report import CheckReport, Finding, Offender, Sample, key_title
from datakit.runtime.text import counted, listed, log_text, markdown_table, markdown_text

_MAX_VALUE_LENGTH = 120
# An empty file in each Data Docs site that datakit wrote.
DATA_DOCS_MARK = "datakit-data-docs"


def is_exported_suite(file: Path) -> bool:
    """Whether a file is a suite that datakit exported, or the table of one."""
    suite = file.with_suffix(".json")
    is_pair = file.suffix in (".json", ".parquet") and suite.is_file()
    return is_pair and f'"name": "datakit-{file.stem}"'.encode() in suite.read_bytes()


def one_line(text: str) -> str:
    """Put text on one line, so that no value can pass for a line of the report or a CI command."""
    return "\\n".join(log_text(text).splitlines())


def quoted(value: str) -> str:
    """Quote a value so that outer spaces show, and spell out unusual Unicode forms."""
    shown = value if len(value) <= _MAX_VALUE_LENGTH else f"{value[:_MAX_VALUE_LENGTH]}…"
    return repr(shown) if unicodedata.is_normalized("NFC", shown) else ascii(shown)


def status(report: CheckReport) -> str:
    if report.passed:
        return "PASS"
    return "LEAKY" if report.tolerated else "FAIL"


def contents(report: CheckReport) -> str:
    """Describe the table, as in `version 1.0, 90 rows (train 70, test 20), 3 set aside`."""
    parts = [f"version {report.version}"] if report.version else []
    if report.splits:
        parts.append(f"{counted(report.rows, 'row')} ({_sizes(report.splits)})")
    if report.derivatives:
        parts.append(f"{report.derivatives:,} of them augmented")
    if report.set_aside:
        parts.append(f"{report.set_aside:,} in no part")
    return ", ".join(parts)


def details(report: CheckReport, finding: Finding) -> Iterator[str]:
    """Say what is wrong and, for a key that crosses, between which splits."""
    yield finding.message
    found = report.overlaps.get(finding.key or "")
    # The overlap counts look-alike ids too, so it describes a finding only where both agree.
    if found and finding.check in ("disjoint", "copies") and found.rows == finding.rows:
        if found.pairs:
            pairs = (f"{p.first} and {p.second} share {p.groups:,}" for p in found.pairs)
            yield f"{listed(pairs)}."
        leaked = f"{found.leaked_rows:,} of {counted(found.held_out_rows, 'held-out row')}"
        yield f"Sharing a group with training data: {leaked}."


def offenders(finding: Finding, *, most: int | None = None) -> Iterator[str]:
    shown = finding.examples[:most]
    yield from map(_offender, shown)
    if shown and finding.groups > len(shown):
        yield f"and {finding.groups - len(shown):,} more"


def _sizes(splits: dict[str, int]) -> str:
    return listed((f"{name} {rows:,}" for name, rows in splits.items()), most=10)


def _offender(offender: Offender) -> str:
    name = "" if offender.name is None else f"{quoted(offender.name)} "
    sizes = f"({_sizes(offender.splits)}) " if offender.splits else ""
    return f"{name}{sizes}e.g. {', '.join(map(_sample, offender.samples[:2]))}"


def _sample(sample: Sample) -> str:
    name = sample.path or sample.sample_id
    parts = [f"row {sample.position}"] if sample.position else []
    return " ".join([*parts, quoted(name)] if name else parts)


def report_text(report: CheckReport, *, verbose: bool = False) -> str:
    """Write a report for the terminal. `verbose` adds more examples, and what passed."""
    heading, held = f"{status(report)} {report.name}", contents(report)
    lines = [f"{heading}: {held}" if held else heading]
    if verbose:
        lines += [f"  ok      {f.title}" for f in report.findings if f.status == "passed"]
    lines += missed_lines(report, (*report.failures, *report.warnings), most=None if verbose else 4)
    lines += [f"  {statement}" for statement in report.statements]
    return "\n".join(map(one_line, lines))


def missed_lines(
    report: CheckReport, findings: Sequence[Finding], *, most: int | None = 4
) -> Iterator[str]:
    for finding in findings:
        yield one_line(f"  {finding.status:7} {finding.title}")
        for line in finding_lines(report, finding, most=most):
            yield one_line(f"          {line}")


def finding_lines(
    report: CheckReport, finding: Finding, *, most: int | None = None
) -> Iterator[str]:
    yield from details(report, finding)
    yield from (f"- {line}" for line in offenders(finding, most=most))
    if finding.remedy:
        yield finding.remedy


def report_markdown(report: CheckReport) -> str:
    """Write a report as Markdown, as for a GitHub step summary."""
    blocks = [
        f"### {status(report)}: {markdown_text(report.name)}",
        markdown_text(report.verdict),
    ]
    if held := contents(report):
        blocks.append(f"Contents: {markdown_text(held)}.")
    if report.overlaps:
        blocks.append(_overlap_table(report))
    blocks += [_finding(report, finding) for finding in (*report.failures, *report.warnings)]
    return "\n\n".join(blocks) + "\n"


def _overlap_table(report: CheckReport) -> str:
    header = ["Key", "Enforced", "Groups", "In several parts", "Held-out rows affected"]
    rows = [
        [
            key_title(key),
            "yes" if key in report.covered else "no",
            f"{found.groups:,}",
            f"{found.shared_groups:,}",
            f"{found.leaked_rows:,} of {found.held_out_rows:,}",
        ]
        for key, found in report.overlaps.items()
    ]
    return markdown_table(header, rows)


def _finding(report: CheckReport, finding: Finding) -> str:
    text = " ".join([*details(report, finding), finding.remedy])
    heading = f"**{finding.status.capitalize()}:** {markdown_text(finding.title)}."
    items = "\n".join(f"- {markdown_text(line)}" for line in offenders(finding))
    return f"{heading} {markdown_text(text)}\n\n{items}".rstrip("\n")


def reports_junit(reports: Sequence[CheckReport], *, allow_leaky: bool = False) -> str:
    """Write reports as JUnit XML. With `allow_leaky`, a declared leak is a skipped test."""
    root = Element("testsuites", name="datakit check")
    root.extend(_suite(report, excused=allow_leaky and report.tolerated) for report in reports)
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _suite(report: CheckReport, *, excused: bool) -> Element:
    name = _text(report.name)
    suite = Element("testsuite", name=name, skipped=str(len(report.failures) if excused else 0))
    for finding in report.findings:
        case = SubElement(suite, "testcase", classname=name, name=_text(finding.title))
        if finding.status == "passed":
            continue
        if finding.status == "warning":
            note = SubElement(case, "system-out")
        else:
            note = SubElement(
                case, "skipped" if excused else "failure", message=_text(finding.message)
            )
        note.text = "\n".join(map(_text, finding_lines(report, finding)))
    SubElement(suite, "system-out").text = _text(report.verdict)
    return suite


def _text(text: str) -> str:
    # ElementTree escapes markup, but writes the characters that XML forbids as they are.
    return re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))
