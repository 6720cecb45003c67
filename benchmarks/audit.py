"""`datakit audit` of Sign Language MNIST as it is downloaded, and the program's start-up."""

import tempfile
from pathlib import Path

from benchmarks.harness import DATAKIT, data_folder, print_table, race
from datakit import lineage


def main() -> None:
    lineage.warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        audits = {
            f"audit {name}": [
                [*DATAKIT, "audit", data_folder() / name, "--out", Path(scratch, name)]
            ]
            for name in ("sign-mnist", "roboflow-flowers")
        }
        timings = race({"--help": [[*DATAKIT, "--help"]], **audits}, once=audits)
    rows = [[name, f"{t.seconds:.2f}", f"{t.peak_megabytes:.0f}"] for name, t in timings.items()]
    print_table("Whole commands", ["Command", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
