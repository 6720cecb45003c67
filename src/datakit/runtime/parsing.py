"""Parsing YAML and JSON from outside, within limits on how deep and how large they may grow."""

import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from datakit.errors import InputError

# Arrow stops at 64 levels, and polars needs gigabytes for a few hundred.
MAX_DEPTH = 48
MAX_ALIASED_VALUES = 1_000_000

_SPACE = re.compile(r"\s*")
_HALF_CHARACTER = re.compile(
    r"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB].{6}))"
)
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def too_deep(file: Path | str, start: str = "It is") -> InputError:
    cause = f"{start} nested more than {MAX_DEPTH} levels deep, which is the limit."
    return InputError(cause, remedy="Flatten or remove the nested value.", file=file)


def parse_json(text: str | bytes, *, file: Path | str) -> Any:
    """The value of a JSON text, or the list of the values of JSON Lines.

    JSON can spell half a character, as where an emoji was cut. That becomes U+FFFD.
    """
    values = parse_json_values(text, file=file)
    if _HALF_CHARACTER.search(text if isinstance(text, str) else text.decode()):
        units = json.dumps(values, ensure_ascii=False).encode("utf-16", "surrogatepass")
        values = json.loads(units.decode("utf-16", "replace"))
    return values[0] if len(values) == 1 else values


def parse_json_values(
    text: str | bytes, *, file: Path | str, parse_float: Callable[[str], float] | None = None
) -> list[Any]:
    """Every value in the text: one for JSON, one a line for JSON Lines."""
    decoder, values, end = json.JSONDecoder(parse_float=parse_float), [], 0
    try:
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            value, end = decoder.raw_decode(text, space.end())
            values.append(value)
    except RecursionError as error:
        raise too_deep(file, "It is not valid JSON, or is") from error
    except ValueError as error:
        cause = f"It is not valid JSON: {error}."
        remedy = "Correct it there, or download it again if it was cut short."
        raise InputError(cause, remedy=remedy, file=file) from error
    if _json_depth(text) > MAX_DEPTH:
        raise too_deep(file)
    return values


def _json_depth(text: str) -> int:
    """The depth of valid JSON, from its brackets. Walking the values would take far longer."""
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets, depth = b"".join(marks.split(b'"')[::2]), 0
    while brackets and depth <= MAX_DEPTH:
        brackets, depth = brackets.replace(b"[]", b""), depth + 1
    return depth


class _Constructor(SafeConstructor):
    """Reports a value that cannot exist, such as the date 2024-02-30, with its line."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError) as error:
            problem = f"{node.value!r:.60} is no valid {node.tag.rpartition(':')[2]} ({error})"
            raise ConstructorError(None, None, problem, node.start_mark) from error


def parse_yaml(text: str | bytes, *, file: Path | str, as_text: bool = False) -> Any:
    """Parse YAML 1.2, as DVC does, so that labels such as `N` and `no` stay text.

    With `as_text`, so does every other value.

    >>> parse_yaml("names: [null, 007, true]", file="data.yaml", as_text=True)
    {'names': ['null', '007', 'true']}
    """
    yaml = YAML(typ="base" if as_text else "safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1
    if not as_text:
        yaml.Constructor = _Constructor
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _refuse_runaway_aliases(root, most=MAX_ALIASED_VALUES + len(text), file=file)
        return yaml.constructor.construct_document(root)
    except (MaxDepthExceededError, RecursionError) as error:
        raise too_deep(file) from error
    # A list of lists as a key is a TypeError, and an unknown %YAML version an AssertionError.
    except (YAMLError, TypeError, ValueError, AssertionError) as error:
        detail = re.sub(r' in "<\w+ string>",', " at", " ".join(str(error).split()))
        raise InputError(
            f"This is not valid YAML: {detail}",
            remedy="Correct it there. Indent with spaces, save as UTF-8, and quote text that has "
            ": or # or looks like a date.",
            file=file,
        ) from error


def _refuse_runaway_aliases(root: Node, *, most: int, file: Path | str) -> None:
    """Aliases of aliases let a few lines stand for billions of values, or for endless nesting."""

    @cache
    def measure(node: Node) -> tuple[int, int]:
        if isinstance(node, ScalarNode):
            return 1, 0
        pairs = node.value if isinstance(node, MappingNode) else [node.value]
        parts = [measure(part) for pair in pairs for part in pair]
        return 1 + sum(size for size, _ in parts), 1 + max((deep for _, deep in parts), default=0)

    size, depth = measure(root)
    if depth > MAX_DEPTH:
        raise too_deep(file)
    if size > most:
        cause = f"Its aliases stand for over {MAX_ALIASED_VALUES:,} values, which is the limit."
        raise InputError(cause, remedy="Use fewer aliases within aliases.", file=file)


def read_yaml(path: Path, *, as_text: bool = False) -> object:
    """Read a YAML file with `parse_yaml`."""
    try:
        return parse_yaml(path.read_bytes(), file=path, as_text=as_text)
    except FileNotFoundError as error:
        raise InputError("There is no such file.", remedy="Check the path.", file=path) from error
