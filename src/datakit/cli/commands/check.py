"""The `check` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from datakit import checks
from datakit.cli import options, output
from datakit.cli.signatures import Section, split_params
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite

_COLORS = {"PASS": "green", "FAIL": "red", "LEAKY": "yellow", "failed": "red", "warning": "yellow"}


def run_check(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="TABLE...",
            help="Frozen versions, folders of them, manifests, or any tables with a split column.",
        ),
    ],
    settings: Annotated[checks.CheckSettings, Section("check", required=True)],
    by: options.By = None,
    column: options.Columns = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Show changes since this git ref. Fail if a version was altered."
        ),
    ] = None,
    staged: Annotated[
        bool, typer.Option("--staged", help="Read git's index, as a commit would, not the disk.")
    ] = False,
    allow_leaky: Annotated[
        bool,
        typer.Option(
            "--allow-leaky", help="Excuse the leak of a version that is leaky on purpose."
        ),
    ] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")
    ] = None,
    summary: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", envvar="GITHUB_STEP_SUMMARY", help="Append the results as Markdown."
        ),
    ] = None,
    export_suites: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the Great Expectations suites and their tables."),
    ] = None,
    data_docs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write Great Expectations' Data Docs.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="List passed checks too.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Fail if a split leaks or a frozen version was altered. Needs no media."""
    from datakit.checks.gate import check_all, write_suites
    from datakit.checks.output import report_markdown, report_text, reports_junit
    from datakit.runtime.files import write_text

    params = context.params["params"]
    for report_file in filter(None, (junit, summary)):
        _refuse_data(report_file, [*paths, *([split_params(params)[0]] if params else [])])
    keys, columns = options.keys(by), options.assignments(column, option="--column")
    if export_suites and len(paths) > 1:
        raise InputError("--export-suites takes one table.", remedy="Export each in turn.")

    if data_docs:
        refuse_overwrite(data_docs, *(path for path in paths if not path.is_dir()))

    reports = check_all(
        paths, by=keys, columns=columns, settings=settings, against=against, staged=staged
    )
    accepted = all(report.passed or (allow_leaky and report.tolerated) for report in reports)

    if export_suites:
        write_suites(paths[0], export_suites, by=keys, columns=columns, settings=settings)
    if junit:
        write_text(junit, reports_junit(reports, allow_leaky=allow_leaky))
    texts = [report_text(report, verbose=verbose) for report in reports]
    pages = [report_markdown(report) for report in reports]
    result: dict[str, object] = {"passed": accepted, "reports": reports}
    if against is not None and not staged:
        from datakit.publish import pull_request

        changes = pull_request.changes_since([Path(r.name) for r in reports if r.version], against)
        texts.append(pull_request.changes_text(changes, against))
        pages.insert(0, pull_request.changes_markdown(changes, against))
        result["changes"] = changes
    if data_docs:
        texts.append(f"Data Docs: {checks.write_data_docs(reports, data_docs)}")
    if summary:
        _append(summary, "".join(f"\n{page}" for page in pages))
    if as_json:
        output.as_json(result)
    else:
        _print("\n\n".join(texts))
    raise typer.Exit(0 if accepted else 1)


def _refuse_data(report_file: Path, inputs: list[Path]) -> None:
    refuse_overwrite(report_file, *(path for path in inputs if not path.is_dir()))
    if report_file.suffix.lower() in (".parquet", ".json", ".jsonl", ".csv", ".tsv", ".xlsx"):
        raise InputError(
            "This is named like a table or an index of versions, which a report must not replace.",
            remedy="Name it *.xml for --junit, or *.md for --summary.",
            file=report_file,
        )


def _append(path: Path, text: str) -> None:
    # In place: every command of a GitHub step adds to one file, which the runner owns.
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(text)


def _print(text: str) -> None:
    for line in text.split("\n"):
        color = _COLORS.get(line.removeprefix("  ").partition(" ")[0])
        output.line(line, color=color, bold=color is not None)
