"""Options that the commands on splits share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

TablePath = Annotated[
    Path,
    typer.Argument(metavar="TABLE", help="A manifest, a frozen version or a table of annotations."),
]
UnknownKeys = Annotated[
    Literal["refuse", "set-aside", "independent"] | None,
    typer.Option(help="What to do with samples whose key is unknown. The default is refuse."),
]
Distinct = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY", help="In this key, ids like 07 and 7 are different. Repeatable."),
]
