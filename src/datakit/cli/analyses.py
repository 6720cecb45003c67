"""What the commands that score models share: their options, settings and printing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from datakit import evaluation, runtime, splits
from datakit.cli import options, output
from datakit.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

AnySettings = TypeVar("AnySettings", bound="BaseModel")

Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="knn, pixel-svm, hog-svm, cnn, ... or module:factory. Repeatable.",
    ),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results to this folder.")]
Params = Annotated[
    str | None,
    typer.Option(metavar="FILE[:KEY]", help="Settings from YAML, as in params.yaml:evaluate."),
]
Train = Annotated[
    list[str] | None, typer.Option(metavar="SPLIT", help="A split to fit on. Repeatable.")
]
Test = Annotated[str | None, typer.Option(metavar="SPLIT", help="The split to score.")]
Select = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=A,B", help="Choose a setting on inner folds, as in c=0.01,0.1,1."),
]
MaxTrain = Annotated[int | None, typer.Option(metavar="N", help="Fit on at most N rows.")]
Seed = Annotated[int | None, typer.Option(min=0, help="For drawing training rows and folds.")]
ExternalMedia = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The external dataset's folder, if it has moved."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="THEIRS=OURS", help="Translate an external label. Repeatable."),
]
SkipLabels = Annotated[
    list[str] | None,
    typer.Option("--skip-label", metavar="LABEL", help="Leave an external label out. Repeatable."),
]


def candidates(select: list[str] | None) -> dict[str, list[str]] | None:
    given = options.assignments(select, option="--select")
    return {name: values.split(",") for name, values in given.items()} or None


def label_join(
    translated: list[str] | None, skipped: list[str] | None
) -> dict[str, str | None] | None:
    return {
        **options.assignments(translated, option="--label"),
        **dict.fromkeys(skipped or ()),
    } or None


def settings(kind: type[AnySettings], params: str | None, **flags: object) -> AnySettings:
    """The settings in `params`, overridden by the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}
    return kind.model_validate(_stored(params) | given if params else given)


def _stored(params: str) -> dict[str, object]:
    file, colon, key = params.rpartition(":")
    if not colon or Path(params).is_file():
        file, key = params, ""
    section = runtime.read_yaml(Path(file))
    for name in filter(None, key.split(".")):
        if not isinstance(section, dict) or name not in section:
            raise InputError(f"It has no key {key}.", remedy="Check the key's name.", file=file)
        section = section[name]
    if not isinstance(section, dict | None):
        cause = f"{key or 'It'} is not a mapping of settings."
        raise InputError(cause, remedy="Write one `name: value` a line.", file=file)
    return section or {}


def check_output(out: Path | None, *inputs: Path | None) -> None:
    """Before any fitting, so that no work is lost to a bad --out."""
    if out is not None:
        runtime.refuse_overwrite(out, *splits.with_their_media(*filter(None, inputs)))
        evaluation.require_replaceable(out)


def show(table: "evaluation.Table") -> None:
    output.table(table.header, table.rows)
    output.line()
    for note in table.notes:
        output.line(note)


def side_table(text: str) -> dict[str, str | None]:
    """Parse `--join TABLE[:KEY[=THEIRS]]`."""
    table, colon, keys = text.rpartition(":")
    if not colon or Path(text).exists():
        return {"table": text}
    key, _, theirs = keys.partition("=")
    return {"table": table, "key": key or None, "theirs": theirs or None}
