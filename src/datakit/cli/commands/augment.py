from pathlib import Path
from typing import Annotated

import typer

from datakit import augment, runtime
from datakit.cli import options, output


def command(
    version: Annotated[Path, typer.Argument(help="A frozen version, or its folder.")],
    out: Annotated[
        Path, typer.Option(metavar="M.parquet", help="The manifest. Images go in a zip beside it.")
    ],
    copies: Annotated[int, typer.Option(help="Derivatives of each training image.")] = 5,
    edits: Annotated[
        list[str] | None,
        typer.Option(
            "--edit",
            metavar="NAME",
            help="rotation, tone, translation, resampling or noise. Repeatable. All by default.",
        ),
    ] = None,
    combine: Annotated[
        bool, typer.Option("--combine", help="Apply every edit to each copy, not one in turn.")
    ] = False,
    seed: options.Seed = 0,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Add edited copies of a frozen split's training images."""
    chosen = {"edits": options.keys(edits)} if edits else {}
    settings = augment.AugmentSettings.model_validate(
        {"copies": copies, "combine": combine, "seed": seed, **chosen}
    )
    made = augment.augment(version, out, settings, media=media)
    if as_json:
        output.as_json({"manifest": out, "media": made.archive, "derivatives": made.derivatives})
    else:
        count = runtime.counted(made.derivatives, "derivative")
        output.line(f"Wrote {out}, and {count} in {made.archive}.")
