"""The files of an audit, and whether a folder's may be replaced."""

import json
import shutil
from pathlib import Path

from datakit.runtime.cache import cache_folder
from datakit.runtime.files import local_folder
from datakit.runtime.outputs import lies_in, refuse_overwrite, require_replaceable
from datakit.runtime.paths import LOCAL_FOLDER

SUMMARY, REPORT, CHANGES = "summary.json", "report.html", "split.csv"
MANIFEST, REPAIRED = "manifest.parquet", "repaired.parquet"
CONTAMINATION = "contamination.csv"
_FILES = (SUMMARY, REPORT, CHANGES, CONTAMINATION, MANIFEST, REPAIRED, "manifest.links.parquet")
# What the next audit needs to stay close to a clean split.
KEPT = (SUMMARY, REPAIRED, MANIFEST)
# Marks a folder that an audit began to write, since one that is killed leaves no summary.
_BEGUN = "audit"


def require_audit_folder(folder: Path, *inputs: Path) -> None:
    """Stop unless all that an audit would replace in `folder` is an earlier audit's."""
    refuse_overwrite(folder, *inputs)
    require_replaceable(folder, writer="audit", owns=lambda _: holds_an_audit(folder), among=_FILES)


def holds_an_audit(folder: Path) -> bool:
    if (folder / LOCAL_FOLDER / _BEGUN).exists():
        return True
    try:
        return {"verdict", "leakage"} <= set(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return False


def index_folder(folder: Path) -> Path:
    """Where an audit stores its pictures for `--against`. Git ignores it."""
    return folder / LOCAL_FOLDER / "index"


def index_files(folder: Path) -> list[Path]:
    return sorted(index_folder(folder).glob("*"))


def kept_folder(folder: Path) -> Path:
    """Where the last audit's clean split waits while another audit replaces its files."""
    return folder / LOCAL_FOLDER / "last"


def last_finished(folder: Path) -> Path:
    """The folder with the `KEPT` files of the last audit that was not stopped part-way."""
    return folder if (folder / SUMMARY).is_file() else kept_folder(folder)


def clear(folder: Path) -> None:
    """Remove an earlier audit's files, the summary first."""
    (local_folder(folder) / _BEGUN).touch()
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)
    for file in index_files(folder):
        file.unlink()


def remove_cached_pictures(folder: Path) -> None:
    """An earlier audit's cache must not go along when the folder is passed on."""
    cache = cache_folder(folder)
    if cache is not None and cache.is_dir() and lies_in(cache, folder / LOCAL_FOLDER):
        shutil.rmtree(cache)
