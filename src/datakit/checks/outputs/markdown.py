"""A report as Markdown, as for a GitHub step summary."""

from datakit.checks.outputs import wording
from datakit.checks.report import CheckReport, Finding, key_title
from datakit.runtime import markdown_table, markdown_text


def report_markdown(report: CheckReport) -> str:
    blocks = [
        f"### {wording.status(report)}: {markdown_text(report.name)}",
        markdown_text(report.verdict),
    ]
    if contents := wording.contents(report):
        blocks.append(f"Contents: {markdown_text(contents)}.")
    if report.overlaps:
        blocks.append(_overlap_table(report))
    blocks += [_finding(report, finding) for finding in (*report.failures, *report.warnings)]
    return "\n\n".join(blocks) + "\n"


def _overlap_table(report: CheckReport) -> str:
    header = ["Key", "Enforced", "Groups", "In several splits", "Held-out rows affected"]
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
    details = " ".join([*wording.details(report, finding), finding.remedy])
    heading = f"**{finding.status.capitalize()}:** {markdown_text(finding.title)}."
    offenders = "".join(f"\n- {markdown_text(line)}" for line in wording.offenders(finding))
    return f"{heading} {markdown_text(details)}" + f"\n{offenders}" * bool(offenders)
