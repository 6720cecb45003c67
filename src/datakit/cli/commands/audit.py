"""The `audit` command."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from datakit import auditing
from datakit.cli import options, output
from datakit.cli.signatures import Section

_COLORS = {"LEAKS": "red", "CLEAN": "green", "UNCONTAMINATED": "green"}


def run_audit(
    path: options.DatasetPath,
    settings: Annotated[auditing.AuditSettings, Section("ingest")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For the report and the clean split.")
    ] = Path("audit"),
    as_json: options.AsJson = False,
) -> None:
    """Say whether a download's test score can be believed.

    Exits 1 if it leaks, or if --against finds its samples in another dataset.
    """
    shown: set[str] = set()

    def show(overview: list[tuple[str, str]]) -> None:
        for topic, text in overview:
            output.line(f"{topic:<13}{text}")
            shown.add(text)
        output.line()

    audit = auditing.audit(path, settings, out=out, on_overview=None if as_json else show)
    if as_json:
        output.as_json(audit.summary)
    else:
        color = _COLORS.get(audit.verdict.name, "yellow")
        output.line(f"{audit.summary.dataset}: {audit.headline}\n", color=color, bold=True)
        lines = [*audit.lines, ("Report", str(out / "report.html"))]
        if audit.manifest.samples["pixel_sha256"].count():
            if settings.thumbnails:
                lines.append(
                    ("", "Share that file alone: its folder holds a small copy of every picture.")
                )
            lines.append(("Review", shlex.join(["datakit", "review", str(out)])))
        for topic, text in lines:
            if topic or text not in shown:
                output.line(f"{topic:<13}{text}")
    if audit.verdict is auditing.Verdict.LEAKS:
        raise typer.Exit(1)
