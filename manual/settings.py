"""The reference for settings: the sections of params.yaml, then the classes that it lacks."""

import inspect
import json
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from datakit.project.params import Params
from datakit.runtime.settings import options_of
from manual import markdown
from manual.source import attribute_docstrings, own_bases

Kind = type[BaseModel]

_WORDS = {bool: "true or false", int: "integer", float: "number", str: "text", Path: "path"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_INTRODUCTION = """\
A setting has the same name in `params.yaml`, in a file given with `--params` and in its Python
class. `NAME` stands for a name that you choose. The defaults are those of a setting that you leave
out. [The pipeline](../pipeline.md) shows `params.yaml` in use."""


class SettingsReference:
    """Gives each settings class a section, named after its first place in params.yaml."""

    def __init__(self, exported: Iterable[Kind]) -> None:
        self.exported = list(exported)
        self.titles: dict[Kind, str] = {}
        self._add(Params, "params.yaml")
        for kind in self.exported:
            if not self._section_for(kind):
                self._add(kind, kind.__name__)

    def _add(self, root: Kind, title: str) -> None:
        waiting = deque([(root, title)])
        while waiting:
            kind, title = waiting.popleft()
            if kind not in self.titles:
                self.titles[kind] = title
                prefix = "" if kind is Params else f"{title}."
                for name, field in kind.model_fields.items():
                    waiting += _nested(field.annotation, prefix + name)

    def _section_for(self, kind: Kind) -> Kind | None:
        """The class itself, or the private subclass by which params.yaml extends it."""
        extending = (e for e in self.titles if kind in e.__bases__ and e not in self.exported)
        return kind if kind in self.titles else next(extending, None)

    def anchor(self, kind: Kind) -> str:
        return markdown.anchor(self.titles[self._section_for(kind) or kind])

    def page(self) -> str:
        blocks = ["# Settings", _INTRODUCTION]
        for kind in self.titles:
            blocks += self._section(kind)
        return markdown.page(blocks)

    def _section(self, kind: Kind) -> Iterator[str]:
        yield f"## {self.titles[kind]}"
        yield from markdown.paragraphs(inspect.cleandoc(kind.__doc__ or ""))
        for public in (each for each in self.exported if self._section_for(each) is kind):
            extra = ", ".join(f"`{n}`" for n in kind.model_fields if n not in public.model_fields)
            but = f", which lacks {extra}" if extra else ""
            if self.titles[kind] != public.__name__:
                yield f"In Python this is `{public.__name__}`{but}."
        rows = (self._row(kind, name, field) for name, field in kind.model_fields.items())
        yield markdown.table(("Setting", "Value", "Default", "Meaning"), rows)

    def _row(self, kind: Kind, name: str, field: FieldInfo) -> tuple[str, ...]:
        flags = (each.flag.partition("/")[0] for each in options_of(kind) if each.name == name)
        renamed = (f" The option is `{f}`." for f in flags if f != f"--{name.replace('_', '-')}")
        bounds = (
            f"{sign} {getattr(limit, bound)}"
            for limit in field.metadata
            for bound, sign in _BOUNDS.items()
            if hasattr(limit, bound)
        )
        value = ", ".join([self._in_words(field.annotation), *map(markdown.prose, bounds)])
        meaning = markdown.prose(description(kind, name)) + "".join(renamed)
        return f"`{name}`", value, _default(field), meaning

    def _in_words(self, kind: Any) -> str:
        origin, inner = get_origin(kind), [e for e in get_args(kind) if e is not NoneType]
        if origin is Annotated:
            return self._in_words(inner[0])
        if origin is Literal:
            return ", ".join(f"`{each}`" for each in inner)
        if origin in (Union, UnionType):
            return " or ".join(dict.fromkeys(map(self._in_words, inner)))
        if origin is dict:
            return f"mapping to {self._in_words(inner[1])}"
        if origin is tuple and ... not in inner:
            return f"list of {len(inner)} {self._in_words(inner[0])}s"
        if origin in (tuple, list):
            return f"list of {self._in_words(inner[0])}"
        if kind in self.titles:
            return f"[{self.titles[kind]}](#{self.anchor(kind)})"
        return _WORDS.get(kind, "anything")


def description(kind: Kind, name: str) -> str:
    """A subclass that only changes a setting's default keeps its description."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in own_bases(kind))
    declared = (field.description for field in fields if field and field.description)
    return next(declared, None) or attribute_docstrings(kind).get(name, "")


def _nested(kind: Any, key: str) -> Iterator[tuple[Kind, str]]:
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield kind, key
    for inner in get_args(kind):
        yield from _nested(inner, f"{key}.NAME" if get_origin(kind) is dict else key)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel):
        default = default.model_dump(exclude_defaults=True)
    if default in (None, "", (), {}):
        return ""
    # A plain word needs no quotes in YAML.
    return "`" + json.dumps(to_jsonable_python(default)).replace('"', "") + "`"
