"""What is installed: optional dependencies, and the version of the code that computes a result."""

import hashlib
import importlib
import pkgutil
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from datakit.errors import InputError


@cache
def code_version(*modules: str) -> str:
    """A digest of the source of datakit's packages, and of the versions of other libraries."""
    digest = hashlib.sha256()
    for name in modules:
        module = importlib.import_module(name)
        if name.partition(".")[0] == "datakit":
            for file in sorted(Path(module.__path__[0]).rglob("*.py"), key=Path.as_posix):
                digest.update(file.read_bytes())
        else:
            digest.update(f"{name} {module.__version__}".encode())
    return digest.hexdigest()[:16]


def import_named(name: str) -> Any:
    """Import the user's own `module:attribute`, which may lie in the working directory."""
    # A console script does not look there, and that is where a project keeps its code.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    return pkgutil.resolve_name(name)


def install_command(extra: str) -> str:
    return f"pip install '.[{extra}]'"


def install_remedy(extra: str) -> str:
    return f"In a clone of datakit, run: {install_command(extra)}"


def extras_named(reasons: Iterable[str]) -> str:
    """The extras that the reasons' install commands name, as pip takes them: `heic,medical`."""
    return ",".join(sorted(set(re.findall(r"pip install '\.\[(\w+)\]'", " ".join(reasons)))))


def require_extra(module: str, *, extra: str, needed_by: str) -> None:
    """Say what to install when `module`, which the extra brings, is absent."""
    if find_spec(module) is None:
        raise InputError(
            f"{needed_by} needs {module}, which is not installed.",
            remedy=install_remedy(extra),
        )
