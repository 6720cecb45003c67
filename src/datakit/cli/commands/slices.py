"""`datakit slices`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import slices
from datakit.cli import analyses, options, output

_ROWS_SHOWN = 60


def _columns(flag: str, text: str) -> object:
    return typer.Option(flag, metavar="COLUMN", help=f"{text} Repeatable.")


def command(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE", help="Predictions, a results folder, or a manifest to describe."
        ),
    ],
    more_by: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    by: Annotated[list[str] | None, _columns("--by", "Slice by it, or by a pair as a+b.")] = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Also slice by every pair.")] = False,
    z: Annotated[list[str] | None, _columns("--z", "Slice by its z-score within a label.")] = None,
    features: Annotated[
        list[str] | None, _columns("--feature", "Correlate it with success, and rank it.")
    ] = None,
    joins: Annotated[
        list[str] | None,
        typer.Option(
            "--join",
            metavar="TABLE[:KEY[=THEIRS]]",
            help="Add a table's columns by sample, signer or label. Repeatable.",
        ),
    ] = None,
    columns: options.Columns = None,
    score: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Average it in place of accuracy.")
    ] = None,
    weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's weight.")] = None,
    min_signers: Annotated[
        int | None, typer.Option(metavar="N", help="Fewer say 'cannot tell'. 3 by default.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For resamples.")] = None,
    out: analyses.Out = None,
    params: analyses.Params = None,
    as_json: options.AsJson = False,
) -> None:
    """Find whom a model fails, and whether a gap is more than signers differ by anyway."""
    if more_by and not by:
        raise typer.BadParameter(f"Give one table. To slice by {more_by[0]}, put --by before it.")
    settings = analyses.settings(
        slices.SliceSettings,
        params,
        by=options.keys([*(by or ()), *(more_by or ())]) or None,
        pairs=pairs or None,
        z=options.keys(z) or None,
        features=options.keys(features) or None,
        join=[analyses.side_table(text) for text in joins or ()] or None,
        columns=options.assignments(columns, option="--column") or None,
        score=score,
        weight=weight,
        min_signers=min_signers,
        seed=seed,
    )
    analyses.check_output(out, path, *(join.table for join in settings.join))
    report = slices.slice_file(path, settings)
    if out is not None:
        slices.write_slices(report, out)
    if as_json:
        output.as_json(report)
        return
    for title, table in slices.slice_tables(report, most=_ROWS_SHOWN).items():
        output.line(title, bold=True)
        analyses.show(table)
        if table.notes:
            output.line()
