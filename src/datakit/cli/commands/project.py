"""The commands of a DVC project."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from datakit.cli import options, output


def run_init(
    directory: Annotated[
        Path,
        typer.Argument(metavar="[DIR]", help="The project. By default, here.", show_default=False),
    ] = Path(),
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="Your dataset's folder or archive, in place of the demo."
        ),
    ] = None,
    track: Annotated[
        bool, typer.Option("--track", help="Copy the data, or download its URL, and add it to DVC.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a working DVC project, for your dataset or the demo, or upgrade one."""
    from datakit.project.template import init
    from datakit.runtime.paths import as_path

    written = init(directory, data=as_path(data) if data else None, track=track)
    if as_json:
        output.as_json({"project": directory, "written": written})
        return
    for path in written:
        output.line(f"Wrote {path}")
    if not written:
        output.line("The project has all of its files, so nothing was written.")
    output.line(
        "\nManifests go into git with the real paths and ids, people's among them. Keep the\n"
        "repository private if those reveal names: only `datakit export` uses pseudonyms.\n"
    )
    if data and directory / "params.yaml" in written:
        output.line(
            "The first run freezes the splits. Before it, see that `datakit stage ingest` finds\n"
            "the labels and the people. If not, name them in params.yaml, as in\n"
            "`ingest: {columns: {label: Diagnosis, signer_id: Patient}}`.\n"
        )
    if track:
        output.line("To share the data: dvc remote add -d NAME URL, then dvc push.\n")
    output.line(f"Next, in {directory.absolute()}: dvc repro && datakit results", bold=True)


def run_results(
    directory: Annotated[
        Path,
        typer.Argument(metavar="[DIR]", help="The project. By default, here.", show_default=False),
    ] = Path(),
    as_json: options.AsJson = False,
) -> None:
    """Show a project's scores under each of its splits."""
    from datakit.evaluation.output import measure_title, model_title
    from datakit.project.results import misses_changes, read_results

    results = read_results(directory)
    if misses_changes(directory):
        output.warning(
            "These scores may be out of date, as DVC cannot see some inputs, such as those behind "
            "a folder link. Run `datakit init`, then `dvc repro`."
        )
    if as_json:
        output.as_json({"splits": {each.split: each.report for each in results}})
        return
    if not results:
        return
    every = {model: own for each in results for model, own in each.report.scores.items()}
    output.line(
        f"\n{measure_title(every.values())} in percent, under each frozen split\n", bold=True
    )
    rows = []
    for each in results:
        scores = {name: f"{100 * s.score:.1f}" for name, s in each.report.scores.items()}
        rows.append([each.split, *(scores.get(model, "") for model in every), each.keeps_apart])
    output.table(["split", *(model_title(model, every) for model in every), "kept apart"], rows)


def run_stage(
    stage: Annotated[str, typer.Argument(help="A stage of dvc.yaml.")],
    name: Annotated[str | None, typer.Argument(help="Its entry in params.yaml.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run one stage from params.yaml, as `dvc repro` does."""
    from datakit.project.params import read_params
    from datakit.project.stages import run_stage as run

    lines = run(read_params(), stage, name)
    if as_json:
        output.as_json({"stage": stage, "name": name, "messages": list(lines)})
        return
    for line in lines:
        output.line(line)
