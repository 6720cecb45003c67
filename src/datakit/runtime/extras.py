"""Optional dependencies."""

from importlib.util import find_spec

from datakit.errors import InputError


def require_extra(module: str, *, extra: str, needed_by: str) -> None:
    """Say what to install when `module`, which the extra brings, is absent."""
    if find_spec(module) is None:
        raise InputError(
            f"{needed_by} needs {module}, which is not installed.",
            remedy=f"In a clone of datakit, run: pip install '.[{extra}]'",
        )
