"""docs/maintain-a-dataset.md, under the real git and DVC, with a stand-in Hub."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

# DVC's own use of its libraries.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def files(folder, pattern="*"):
    return [file for file in Path(folder).rglob(pattern) if file.is_file()]


def digests(*folders):
    return {hashlib.sha256(f.read_bytes()).hexdigest() for each in folders for f in files(each)}


def test_two_clones_go_from_init_to_a_second_release(follow, hub, tmp_path):
    released = []
    for line in follow("maintain-a-dataset.md"):
        if line.startswith("datakit push"):
            configs = json.loads(hub.files["export.json"])["configs"]
            released.append({c["name"]: sum(s["rows"] for s in c["shards"]) for c in configs})
        if line == "git push origin more-people":
            stored, (derivatives,) = digests(tmp_path / "store"), files("data", "*.zip")
            assert digests("data/raw") <= stored and not files("exports")
            assert hashlib.sha256(derivatives.read_bytes()).hexdigest() not in stored

    assert released == [
        {"grouped-v1.0": 48},
        {"grouped-v1.0": 36, "grouped-v1.1": 48, "grouped-v1.2": 48},
    ]
    assert hub.private is False and {*hub.tags} == {"v1.2"}
    os.chdir(tmp_path)
    withdrawn = digests("photos/signer03")
    assert len(withdrawn) == 12 and not withdrawn & digests("ana", "ben", "store")
    assert digests("ben/data/raw") == digests("ana/data/raw") <= digests("store")
    for clone in ("ana", "ben"):
        assert subprocess.check_output(["git", "status", "--porcelain"], cwd=clone) == b""
