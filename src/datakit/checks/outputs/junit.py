"""Reports as JUnit XML: a test suite for each table, and a test case for each check."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from datakit.checks.outputs.text import finding_lines
from datakit.checks.outputs.wording import one_line
from datakit.checks.report import CheckReport


def reports_junit(reports: Sequence[CheckReport], *, allow_leaky: bool = False) -> str:
    """With `allow_leaky`, a declared leak is a skipped test and not a failed one."""
    root = Element("testsuites", name="datakit check")
    root.extend(_suite(report, excused=allow_leaky and report.tolerated) for report in reports)
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _suite(report: CheckReport, *, excused: bool) -> Element:
    name = _text(report.name)
    suite = Element("testsuite", name=name, skipped=str(len(report.failures) * excused))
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
