"""Options that several commands share, and the parsers of options' values."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from datakit import splits
from datakit.errors import InputError

if TYPE_CHECKING:
    from datakit.manifest import Manifest
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.paths import as_path

# Name the parameter `as_json`: failures are then printed as JSON too.
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
ManifestPath = Annotated[
    Path, typer.Argument(metavar="MANIFEST", help="A manifest, a frozen version or its folder.")
]
Media = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH", parser=as_path, help="The dataset's folder or archive, if it has moved."
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(
        "--by", metavar="KEY", help="A column whose groups must each stay in one part. Repeatable."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="FIELD=HEADER", help="The table column that holds a field. Repeatable."
    ),
]
TablePath = Annotated[
    Path,
    typer.Argument(metavar="TABLE", help="A manifest, a frozen version or a table of annotations."),
]
DatasetPath = Annotated[
    str, typer.Argument(help="A folder, an archive, a table, a URL, or hf://datasets/OWNER/NAME.")
]


def open_input(path: Path, out: Path, *, media: Path | None) -> "Manifest":
    """Open a manifest from which `out` is made, which must replace neither it nor its media."""
    from datakit.splits.versions.record import thaw

    opened = thaw(splits.open_manifest(path, media=media))
    refuse_overwrite(out, path, *opened.inputs)
    return opened


def assignments(given: Iterable[str] | None, *, option: str) -> dict[str, str]:
    """Parse repeated `NAME=VALUE` options."""
    parsed: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(f"{option} {text!r} is not NAME=VALUE.", remedy="See --help.")
        if parsed.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name!r} twice.", remedy="Give each name once.")
    return parsed


def keys(given: Iterable[str] | None) -> tuple[str, ...]:
    """Parse `--by a --by b`, or `--by a,b`."""
    names = (name.strip() for text in given or () for name in text.split(","))
    return tuple(dict.fromkeys(name for name in names if name))


def parse_values(given: list[str], *, flag: str, metavar: str) -> object:
    """Parse the values of a repeatable option, in the syntax that its metavar shows."""
    if metavar in _SYNTAXES:
        return _SYNTAXES[metavar](given, flag)
    return assignments(given, option=flag) if "=" in metavar else keys(given)


def _parts(given: list[str]) -> list[str]:
    return [part.strip() for text in given for part in text.split(",")]


def _label_map(given: list[str], flag: str) -> object:
    return assignments(_parts(given), option=flag) if "=" in "".join(given) else _parts(given)


def _shares(given: list[str], flag: str) -> object:
    if "=" not in given[0]:
        raise InputError(f"{flag} {given[0]!r} names no part.", remedy="Write train=80,test=20.")
    return assignments((part.replace("%", "") for part in _parts(given)), option=flag)


def _candidates(given: list[str], flag: str) -> object:
    return {name: text.split(",") for name, text in assignments(given, option=flag).items()}


def _pins(given: list[str], flag: str) -> object:
    pins: dict[str, dict[str, list[str]]] = {}
    for text in given:
        target, _, value = text.partition("=")
        split, _, key = (part.strip() for part in target.partition(":"))
        if not (split and key and value.strip()):
            cause = f"{flag} {text!r} is not PART:KEY=ID."
            raise InputError(cause, remedy=f"Write {flag} test:signer_id=7.")
        pins.setdefault(split, {}).setdefault(key, []).append(value.strip())
    return pins


def _side_table(text: str) -> dict[str, str | None]:
    table, colon, columns = text.rpartition(":")
    if not colon or Path(text).exists():
        return {"table": text}
    key, _, theirs = columns.partition("=")
    return {"table": table, "key": key or None, "theirs": theirs or None}


_SYNTAXES: dict[str, Callable[[list[str], str], object]] = {
    # These may hold commas.
    "GLOB": lambda given, _: given,
    "[CODE=]NAME,...": _label_map,
    "NAME=A,B": _candidates,
    "PART=N": lambda given, flag: assignments(_parts(given), option=flag),
    "PART=SHARE,...": _shares,
    "PART:KEY=ID": _pins,
    "TABLE[:KEY[=THEIRS]]": lambda given, _: [_side_table(text) for text in given],
}
