import json
import os
import subprocess
import sys

import pytest

from datakit.runtime import parallel
from datakit.runtime.parallel import job_count, map_batches

AFTER_A_COMMAND = """
import json, sys
from datakit.cli.app import app
app(sys.argv[1:], standalone_mode=False)
import cv2, numba, polars, pyarrow, threadpoolctl
sizes = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
sizes += [cv2.getNumThreads(), numba.get_num_threads(), polars.thread_pool_size()]
print(json.dumps([*sizes, pyarrow.cpu_count()]))
"""


# The settings of `audit` load NumPy.
@pytest.mark.parametrize(("command", "out"), [("ingest", "o/m.parquet"), ("audit", "o")])
def test_jobs_sizes_every_thread_pool(tmp_path, draw, command, out):
    arguments = [command, draw(tmp_path / "data", range(10)), "--out", tmp_path / out]
    printed = subprocess.check_output(
        [sys.executable, "-c", AFTER_A_COMMAND, "--jobs", "1", *arguments],
        env=os.environ | {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"},
    )
    assert set(json.loads(printed.splitlines()[-1])) == {1}


def test_each_worker_of_the_pool_has_one_thread(monkeypatch):
    for name in ("DATAKIT_JOBS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"):
        monkeypatch.setenv(name, "2")
    monkeypatch.setattr(parallel, "_SECONDS_WORTH_A_POOL", -1)

    def sizes(_):
        import polars

        return job_count(), polars.thread_pool_size(), os.environ["OMP_NUM_THREADS"]

    # The first two set the pace, and the third goes to a worker.
    assert list(map_batches(sizes, range(8), description=""))[2] == (1, 1, "1")
