import os
import subprocess
import sys

import pytest

HEADER = "from datakit.runtime.compiling import compiled\n"
OUTER = "from .inner import inner\n@compiled\ndef outer(): return inner()"
RUN = """
import sys, datakit
datakit.__path__.append(sys.argv[1])
from datakit.loops.outer import outer
print(outer())
"""


@pytest.fixture
def answer(tmp_path):
    """What a new process gets from a compiled function, which calls one that returns `value`."""
    (tmp_path / "loops").mkdir()
    (tmp_path / "loops/outer.py").write_text(HEADER + OUTER)

    def run(value, **variables):
        (tmp_path / "loops/inner.py").write_text(f"{HEADER}@compiled\ndef inner(): return {value}")
        command, environment = [sys.executable, "-c", RUN, tmp_path], os.environ | variables
        return int(subprocess.check_output(command, env=environment | {"NUMBA_CACHE_DIR": ""}))

    return run


def test_a_cached_function_follows_a_change_in_one_that_it_calls(answer, tmp_path):
    assert answer(1) == 1
    assert list(tmp_path.glob("loops/__pycache__/outer*.nbc"))
    assert answer(22) == 22


def test_it_runs_where_no_cache_can_be_written(answer, tmp_path):
    # A file in the folder's place stops root too.
    (blocked := tmp_path / "loops/__pycache__").touch()
    assert answer(1, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == 1


def test_a_second_process_compiles_for_the_first(tmp_path):
    (tmp_path / "loops").mkdir()
    (tmp_path / "loops/one.py").write_text(f"{HEADER}@compiled\ndef one(): return 1")
    script = f"""
import sys
sys.path.append({str(tmp_path)!r})
from datakit.runtime import compiling
from loops.one import one
before = compiling.awaits_compiling(one)
compiling.compile_together(int, one)
print(before, compiling.awaits_compiling(one), one(), len(one.stats.cache_hits))
"""
    (tmp_path / "loops/__init__.py").write_text("__version__ = 1")
    variables = os.environ | {"NUMBA_CACHE_DIR": "", "DATAKIT_JOBS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.split() == ["True", "False", "1", "1"]
