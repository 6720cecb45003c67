"""Compiling loops with Numba, once for each installation."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from datakit.runtime.libraries import code_version
from datakit.runtime.parallel import job_count
from datakit.runtime.progress_bars import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_WAITING = "Compiling, which is needed once after an install"
_ours: set[object] = set()


class _Notice(event.Listener):
    """Says what the program waits for. Numba compiles on one thread at a time."""

    def __init__(self) -> None:
        self._depth, self._shown = 0, ExitStack()

    def on_start(self, event: Any) -> None:
        self._depth += 1
        if self._depth == 1 and event.data["dispatcher"] in _ours:
            self._shown.enter_context(progress(_WAITING))

    def on_end(self, event: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._shown.close()


event.register("numba:compile", _Notice())


def compiled(function: Function, **options: Any) -> Function:
    """Compile with `numba.njit`, cached beside the source or else in the user's cache."""
    # Numba's cache sees a change to a function's own file, but not to those that it calls into.
    # It does go by the name, so the name carries a digest of the whole package.
    function.__qualname__ += f"_{code_version(function.__module__.rpartition('.')[0])}"
    options |= {"no_cfunc_wrapper": True}  # Nothing calls it from C.
    dispatcher = numba.njit(**options)(function)
    # Raised where neither place can be written, as for a container's user without a home.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    _ours.add(dispatcher)
    return cast(Function, dispatcher)


def awaits_compiling(function: Any) -> bool:
    """Whether the cache could hold a `compiled` function, and does not."""
    if function.signatures or (folder := function.stats.cache_path) is None:
        return False
    return not any(Path(folder).glob(f"*{function.__qualname__}*"))


def compile_together(here: Callable[[], object], there: Callable[[], object]) -> None:
    """Call `there` in a second process meanwhile, so that the cache gets what it compiles."""
    if job_count() == 1:
        return
    command = [sys.executable, "-c", f"from {there.__module__} import {there.__name__} as f; f()"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    # If it fails, this process compiles the rest when it is needed, and reports any error.
    with (
        progress(_WAITING),
        subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            here()
            process.wait()
        finally:
            process.kill()
