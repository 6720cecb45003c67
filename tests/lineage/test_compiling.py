import shutil
import subprocess
import sys

from datakit.lineage.kernels import compiling

HEADER = "from compiling import kernel\n"
CALLER = "from inner import inner\n@kernel\ndef outer(): return inner()\nprint(outer())"


def test_a_cached_kernel_follows_a_change_in_one_that_it_calls(tmp_path):
    shutil.copy(compiling.__file__, tmp_path)
    (tmp_path / "outer.py").write_text(HEADER + CALLER)
    for answer in ("1", "22"):
        (tmp_path / "inner.py").write_text(f"{HEADER}@kernel\ndef inner(): return {answer}")
        printed = subprocess.check_output([sys.executable, tmp_path / "outer.py"], text=True)
        assert printed.strip() == answer
