"""`datakit rebase`."""

from pathlib import Path
from typing import Annotated

import typer

from datakit import splits
from datakit.cli import options, output


def command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of frozen versions.")],
    onto: Annotated[
        str, typer.Option(metavar="REF", help="The git branch whose versions stand.")
    ] = "main",
    as_json: options.AsJson = False,
) -> None:
    """Rebuild a branch's unmerged version on top of the merged one, when both made a v1.1.

    Run it when git stops at the conflict. Then add the folder, and continue the merge or rebase.
    """
    result = splits.rebase(directory, onto=onto)
    if as_json:
        output.as_json({**result.frozen.to_dict(), "replaced": result.replaced})
        return
    for line in splits.describe_freeze(result.frozen):
        output.line(line)
    if result.replaced:
        unmerged = " and ".join(f"v{version}" for version in result.replaced)
        output.line(f"It takes in the unmerged {unmerged}. Next: git add {directory}")
        output.line("To link near copies between the branches, ingest, link and split once more.")
