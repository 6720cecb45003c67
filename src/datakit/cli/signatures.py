"""Turning a command's settings classes into options, and the given options back into settings.

A command annotates a parameter with a settings class. Each field that was declared with
`option()` becomes an option, and `--params` reads the rest from YAML. A parameter that is a
dataclass stands for its fields, so that commands can share a group of options.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, get_args, get_origin

import typer

from datakit.cli.options import parse_values
from datakit.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from datakit.runtime.settings import Option

Values = dict[str, Any]
Params = Annotated[
    str | None,
    typer.Option(
        metavar="FILE[:KEY]",
        help="Settings from YAML, as in params.yaml:evaluate. Options override them.",
    ),
]
_METAVARS = {int: "N", float: "X", Path: "PATH"}


@dataclass(frozen=True)
class Section:
    """The key that `--params FILE` reads, where it is not the command's name.

    A file without that key holds only settings, unless the key is `required`.
    """

    key: str
    required: bool = False


@dataclass(frozen=True)
class Unchecked:
    """Marks a parameter that gets the given values of `kind`, to merge with stored ones."""

    kind: type["BaseModel"]


def with_flat_signature(command: Callable[..., None], name: str) -> Callable[..., None]:
    """Wrap a command so that Typer sees only plain arguments and options."""
    from datakit.runtime.settings import options_of

    parameters = inspect.signature(command, eval_str=True).parameters
    flat: list[inspect.Parameter] = []
    builders: dict[str, Callable[[Values], object]] = {}
    for key, parameter in parameters.items():
        kind, *marks = _unannotated(parameter.annotation)
        unchecked = next((mark.kind for mark in marks if isinstance(mark, Unchecked)), None)
        if isinstance(kind, type) and is_dataclass(kind):
            members = inspect.signature(kind, eval_str=True).parameters
            flat += members.values()
            builders[key] = functools.partial(_group, kind, list(members))
        elif hasattr(kind := unchecked or kind, "model_fields"):
            # The command's own option wins a name. --params is for its first settings.
            own = [each for each in options_of(kind) if each.name not in parameters]
            flat += (_as_parameter(kind, each) for each in own)
            section = None
            if all(each.name != "params" for each in flat):
                flat.append(_keyword("params", Params))
                section = next((m for m in marks if isinstance(m, Section)), Section(name))
            builders[key] = functools.partial(_settings, kind, own, section, not unchecked)
        else:
            flat.append(parameter)

    def gathered(**given: Any) -> None:
        command(**{k: builders[k](given) if k in builders else given[k] for k in parameters})

    flat.sort(key=lambda each: each.name == "as_json")
    by_keyword = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in flat]
    vars(gathered)["__signature__"] = inspect.Signature(by_keyword)
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    gathered.__doc__ = command.__doc__
    return gathered


def _group(kind: type, members: list[str], given: Values) -> object:
    return kind(**{member: given[member] for member in members})


def _keyword(name: str, annotation: object) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _unannotated(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)


def _alternatives(annotation: Any) -> Iterator[Any]:
    kind = _unannotated(annotation)[0]
    if get_origin(kind) in (Union, UnionType):
        for each in get_args(kind):
            yield from _alternatives(each)
    elif kind is not NoneType:
        yield kind


def _as_parameter(settings: type["BaseModel"], option: "Option") -> inspect.Parameter:
    """An option that is None unless it is given, so that it overrides nothing."""
    field = settings.model_fields[option.name]
    kind, flag, text = next(_alternatives(field.annotation)), option.flag, option.help
    is_repeatable = get_origin(kind) in (tuple, dict)
    item = next(_alternatives(get_args(kind)[0])) if is_repeatable else kind
    choices = "|".join(map(str, get_args(item))) if get_origin(item) is Literal else ""
    if is_repeatable:
        text += f" One of {choices.replace('|', ', ')}." if choices else ""
        kind, choices, text = list[str], "", f"{text} Repeatable."
    elif kind is bool and "/" not in flag:
        flag = f"{flag}/--no-{flag[2:]}"
    elif kind not in (bool, *_METAVARS):
        kind = str
    if default := field.default:
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text += f" [default: {'on' if default is True else shown}]"
    metavar = option.metavar or choices or _METAVARS.get(kind, "NAME" if is_repeatable else "TEXT")
    declared = typer.Option(
        flag, metavar=None if kind is bool else metavar, help=text, show_default=False
    )
    return _keyword(option.name, Annotated[kind | None, declared])


def _settings(
    kind: type["BaseModel"],
    options: list["Option"],
    section: Section | None,
    validate: bool,
    given: Values,
) -> object:
    """The settings in --params, overridden by the options that were given."""
    from pydantic import ValidationError

    from datakit.runtime.settings import describe_invalid

    flags = {}
    for option in options:
        if isinstance(value := given[option.name], list):
            value = parse_values(value, flag=option.flag, metavar=option.metavar)
            # An empty value, as in `--keep=`, clears a list that may be empty.
            if not value and kind.model_fields[option.name].default != ():
                continue
        if value is not None:
            flags[option.name] = value
    stored = _read_params(given["params"], section, kind) if section and given["params"] else {}
    try:
        return kind.model_validate(stored | flags) if validate else stored | flags
    except ValidationError as error:
        at_fault = {name for each in error.errors() for name in each["loc"][:1]}
        if not at_fault & (stored.keys() - flags.keys()):
            raise
        remedy = "Correct it there. A section of the file is named as in params.yaml:evaluate."
        cause = describe_invalid(error)
        raise InputError(cause, remedy=remedy, file=given["params"]) from error


def split_params(params: str) -> tuple[Path, str]:
    """The file and the key of `FILE[:KEY]`."""
    file, colon, key = params.rpartition(":")
    return (Path(file), key) if colon and not Path(params).is_file() else (Path(params), "")


def _read_params(params: str, section: Section, kind: type["BaseModel"]) -> Values:
    from datakit.runtime.formats import refuse_newer
    from datakit.runtime.parsing import read_yaml

    file, key = split_params(params)
    content = read_yaml(file)
    refuse_newer(content, file=file)
    has_section = isinstance(content, dict) and section.key in content.keys() - kind.model_fields
    if not key and (has_section or section.required):
        key = section.key
    for name in filter(None, key.split(".")):
        if not isinstance(content, dict) or name not in content:
            remedy = "Put the settings under that key, or name another as FILE:KEY."
            raise InputError(f"It has no key {key}.", remedy=remedy, file=file)
        content = content[name]
    # In params.yaml, `true` runs a stage with its defaults.
    if not isinstance(content, dict | None) and content is not True:
        cause = f"{key or 'It'} is not a mapping of settings."
        raise InputError(cause, remedy="Write one `name: value` a line.", file=file)
    return content if isinstance(content, dict) else {}
