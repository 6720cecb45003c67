"""Telling whether two runs, or two machines, would compute the same thing."""

import hashlib
import importlib
from functools import cache
from pathlib import Path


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
