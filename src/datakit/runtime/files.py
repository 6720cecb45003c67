"""Writes that appear whole or not at all, and never land on an input."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from datakit.errors import InputError

LOCAL_FOLDER = ".datakit"


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    # Beside the target, because a rename is atomic only within one file system.
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
        # What a killed run leaves behind must not reach git.
        Path(scratch, ".gitignore").write_text("*\n")
        yield Path(scratch)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` when the block succeeds."""
    if path.is_dir():
        raise InputError("This is a folder.", remedy="Name a file to write.", file=path)
    with _scratch_beside(path) as scratch:
        draft = scratch / f"draft{path.suffix}"
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` and all in it when the block succeeds.

    The caller must know that what is at `path` is its own to replace.
    """
    path = path.resolve()
    if path.is_file():
        raise InputError("This is a file.", remedy="Name a folder to write.", file=path)
    with _scratch_beside(path) as scratch:
        draft = scratch / "draft"
        draft.mkdir()
        yield draft
        if path.exists():
            shutil.move(path, scratch / "replaced")
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def refuse_overwrite(out: Path, *inputs: Path) -> None:
    """Stop when `out` is one of the inputs, lies inside one or holds one."""
    target = out.resolve()
    for given in inputs:
        source = given.resolve()
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise InputError(
                f"The output overlaps the input {given}, which is only ever read.",
                remedy="Choose an output path outside the input.",
                file=out,
            )


def project_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upward, that holds a DVC project or a git checkout."""
    start = Path(os.path.abspath(start))  # noqa: PTH100 (resolve() would follow data links)
    for folder in (start, *start.parents):
        if (folder / "dvc.yaml").is_file() or (folder / ".git").exists():
            return folder
    return None


def local_folder(directory: Path) -> Path:
    """A folder in `directory` for what belongs to this machine alone. It hides itself from git."""
    folder = directory / LOCAL_FOLDER
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder
