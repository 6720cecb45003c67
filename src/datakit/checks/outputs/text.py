"""A report for the terminal."""

from collections.abc import Iterator

from datakit.checks.outputs import wording
from datakit.checks.report import CheckReport, Finding


def report_text(report: CheckReport, *, verbose: bool = False) -> str:
    """The verdict, then what is wrong. With `verbose`, more examples and what passed."""
    contents = wording.contents(report)
    lines = [f"{wording.status(report)} {report.name}" + f": {contents}" * bool(contents)]
    if verbose:
        lines += [f"  ok      {f.title}" for f in report.findings if f.status == "passed"]
    most = None if verbose else 4
    for finding in (*report.failures, *report.warnings):
        lines.append(f"  {finding.status:7} {finding.title}")
        lines += [f"          {line}" for line in finding_lines(report, finding, most=most)]
    lines += [f"  {statement}" for statement in report.statements]
    return "\n".join(map(wording.one_line, lines))


def finding_lines(
    report: CheckReport, finding: Finding, *, most: int | None = None
) -> Iterator[str]:
    yield from wording.details(report, finding)
    yield from (f"- {line}" for line in wording.offenders(finding, most=most))
    if finding.remedy:
        yield finding.remedy
