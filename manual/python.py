"""The reference for the Python API, from what each package exports."""

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

import griffe

import datakit
from datakit.runtime.settings import Settings, options_of
from manual import markdown
from manual.settings import SettingsReference
from manual.source import attribute_docstrings, definition, own_bases

_WIDTH = 88


def packages() -> list[ModuleType]:
    inner = (e.name for e in pkgutil.iter_modules(datakit.__path__, "datakit.") if e.ispkg)
    return [datakit, *map(import_module, inner)]


def exports(package: ModuleType) -> dict[str, Any]:
    """The package's public names, with the functions first."""
    values = {name: getattr(package, name) for name in getattr(package, "__all__", ())}
    names = sorted(values, key=lambda name: (name[0].isupper(), name))
    return {name: values[name] for name in names if not inspect.ismodule(values[name])}


def is_settings(value: Any) -> bool:
    """Results share the base class of settings, so the name or an option tells them apart."""
    if not (inspect.isclass(value) and issubclass(value, Settings)):
        return False
    return value.__name__.endswith("Settings") or any(options_of(value))


def python_page(settings: SettingsReference) -> str:
    return markdown.page(_blocks(settings))


def _blocks(settings: SettingsReference) -> Iterator[str]:
    top, *inner = (package for package in packages() if exports(package))
    homes = {value: p.__name__ for p in (top, *inner) for value in exports(p).values()}
    yield "# Python API"
    yield "These are all the public names. [Using Python](../api.md) has an example."
    yield markdown.table(
        ("Package", "Names"),
        (
            (f"`{p.__name__}`", ", ".join(_link(n, homes[v]) for n, v in exports(p).items()))
            for p in (top, *inner)
        ),
    )
    for package in (top, *inner):
        yield f"## {package.__name__}"
        yield markdown.paragraphs(package.__doc__ or "")[0]
        for name, value in exports(package).items():
            if homes[value] != package.__name__:
                continue
            yield f"### {_title(name, package.__name__)}"
            if is_settings(value):
                yield from _docstring(value.__doc__)
                yield f"See [its settings](settings.md#{settings.anchor(value)})."
            else:
                yield from _class(value) if inspect.isclass(value) else _function(value)


def _title(name: str, package: str) -> str:
    # Anchors ignore case, and `audit` and `Audit` need one each.
    return f"{'class ' if name[0].isupper() else ''}{package.removeprefix('datakit.')}.{name}"


def _link(name: str, package: str) -> str:
    return f"[`{name}`](#{markdown.anchor(_title(name, package))})"


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    plain = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(plain) - len(arguments.defaults)), *arguments.defaults]
    yield from (each for each in map(written, plain, defaults) if each not in ("self", "cls"))
    if arguments.vararg or arguments.kwonlyargs:
        yield f"*{written(arguments.vararg)}" if arguments.vararg else "*"
    yield from map(written, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield f"**{written(arguments.kwarg)}"


def _signature(name: str, node: ast.FunctionDef) -> str:
    parameters = list(_parameters(node.args))
    returns = f" -> {ast.unparse(node.returns)}".removesuffix(" -> None") if node.returns else ""
    text = f"{name}({', '.join(parameters)}){returns}"
    if len(text) > _WIDTH:
        text = "\n".join([f"{name}(", *(f"    {each}," for each in parameters), f"){returns}"])
    return markdown.code(text, "python")


def _function(function: Any) -> Iterator[str]:
    yield _signature(function.__name__, definition(function))
    yield from _docstring(function.__doc__)


def _members(kind: type) -> dict[str, ast.AnnAssign | ast.FunctionDef]:
    members: dict[str, ast.AnnAssign | ast.FunctionDef] = {}
    for base in reversed(own_bases(kind)):
        for node in definition(base).body:
            if isinstance(node, ast.FunctionDef):
                # An override without a docstring is described by its base class.
                if ast.get_docstring(node) or node.name not in members:
                    members[node.name] = node
            elif isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node):
                members[ast.unparse(node.target)] = node
    return members


def _class(kind: type) -> Iterator[str]:
    members = _members(kind)
    if isinstance(constructor := members.get("__init__"), ast.FunctionDef):
        yield _signature(kind.__name__, constructor)
    yield from _docstring(ast.get_docstring(definition(kind)))
    attributes, methods, described = [], [], attribute_docstrings(kind)
    for name, node in ((name, node) for name, node in members.items() if name[0] != "_"):
        if isinstance(node, ast.AnnAssign):
            attributes.append(_attribute(name, node.annotation, described.get(name, "")))
        elif node.returns and any("property" in ast.unparse(e) for e in node.decorator_list):
            summary = (ast.get_docstring(node) or "").partition("\n")[0]
            attributes.append(_attribute(name, node.returns, summary))
        elif ast.get_docstring(node):
            methods += [_signature(f"{kind.__name__}.{name}", node)]
            methods += _docstring(ast.get_docstring(node))
    if attributes:
        yield markdown.code("\n".join(attributes), "python")
    yield from methods


def _attribute(name: str, annotation: ast.expr, meaning: str) -> str:
    """Write it as ruff would, since ruff checks the code in Markdown too."""
    declared = f"{name}: {ast.unparse(annotation)}".replace("'", '"')
    return f"# {meaning}\n{declared}" if meaning else declared


def _docstring(text: str | None) -> Iterator[str]:
    style = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in griffe.Docstring(text or "").parse("google", **style):
        kind, value = section.kind.value, section.value
        if kind == "text":
            yield from markdown.paragraphs(value)
        elif kind in ("parameters", "attributes"):
            rows = ((f"`{each.name}`", markdown.prose(each.description)) for each in value)
            yield markdown.table((kind[:-1].title(), "Meaning"), rows)
        elif kind == "examples":
            yield from (markdown.code(example, "pycon") for _, example in value)
        elif kind == "admonition":
            yield from markdown.paragraphs(value.contents)
        elif kind == "raises":
            yield from (
                f"**Raises** `{e.annotation}`: {markdown.prose(e.description)}" for e in value
            )
        elif kind in ("returns", "yields"):
            # Griffe takes whatever stands before a colon for a type.
            text = ": ".join(map(str, filter(None, (value[0].annotation, value[0].description))))
            yield f"**{kind.title()}**: {markdown.prose(text)}"
        else:
            raise ValueError(f"The reference cannot show a section of {kind}:\n{text}")
