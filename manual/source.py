"""Reading definitions as they are written, where the live objects have lost something."""

import ast
import functools
import inspect
import textwrap
from itertools import pairwise
from typing import Any


@functools.cache
def definition(value: Any) -> Any:
    """The syntax tree of a class or function. A type's `repr` differs between Python versions."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def own_bases(kind: type) -> list[type]:
    """The class, and then those of its bases that are datakit's."""
    return [base for base in kind.__mro__ if base.__module__.startswith("datakit")]


def attribute_docstrings(kind: type) -> dict[str, str]:
    """The strings that follow the attributes of a class and of its bases."""
    return {
        ast.unparse(field.target): " ".join(str(after.value.value).split())
        for base in reversed(own_bases(kind))
        for field, after in pairwise(definition(base).body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(after, ast.Expr)
        and isinstance(after.value, ast.Constant)
    }
