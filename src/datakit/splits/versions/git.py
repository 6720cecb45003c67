"""Frozen versions as git holds them."""

import os
import subprocess
from pathlib import Path

from datakit.errors import CheckFailed, InputError
from datakit.splits.versions.listing import LISTING, Entry, is_version_name, parse_listing
from datakit.splits.versions.verifying import read_version


class Checkout:
    """The git checkout around a path, which need not exist. It is only ever read."""

    def __init__(self, path: Path) -> None:
        path = path.resolve()
        self.root = next(folder for folder in (path, *path.parents) if folder.is_dir())
        if (top := self.run("rev-parse", "--show-toplevel")) is None:
            cause = "This is not in a git checkout."
            raise InputError(cause, remedy="Run the command in a clone.", file=path)
        self.root = Path(os.fsdecode(top).rstrip("\r\n")).resolve()

    def run(self, *arguments: str) -> bytes | None:
        """What git prints, or None if it fails."""
        # A hook's relative GIT_DIR or index would mean something else in another folder.
        local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        environment = {name: value for name, value in os.environ.items() if name not in local}
        command = ["git", "-C", str(self.root), "--literal-pathspecs", *arguments]
        done = subprocess.run(command, capture_output=True, check=False, env=environment)
        return None if done.returncode else done.stdout

    def find(self, ref: str) -> str | None:
        found = self.run("rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
        return found.decode().strip() if found else None

    def commit(self, ref: str) -> str:
        if (found := self.find(ref)) is None:
            raise InputError(
                f"git knows no commit called {ref!r}.",
                remedy="Check the name. In a shallow clone, fetch it first: git fetch origin NAME.",
                file=self.root,
            )
        return found

    def name(self, path: Path) -> str:
        return path.resolve().relative_to(self.root).as_posix()

    def read(self, commit: str, path: Path) -> bytes | None:
        """A file as a checkout of the commit would write it, through LFS and line-end filters."""
        return self.run("cat-file", "--filters", f"{commit}:{self.name(path)}")

    def files(self, commit: str, directory: Path) -> list[Path]:
        names = self.run("ls-tree", "-r", "-z", "--name-only", commit, "--", self.name(directory))
        return [self.root / os.fsdecode(name) for name in (names or b"").split(b"\0") if name]

    def versions(self, commit: str, directory: Path) -> tuple[Entry, ...]:
        content = self.read(commit, directory / LISTING)
        file = f"{commit[:12]}:{self.name(directory / LISTING)}"
        return () if content is None else parse_listing(content, file=file)


def altered_since(directory: Path | str, ref: str) -> list[tuple[Path, str]]:
    """The versions in or below `directory` that git's `ref` has, and that are now gone or changed.

    Each comes with the cause. Before the first commit, `HEAD` has no versions.
    """
    directory = Path(directory)
    checkout = Checkout(directory)
    if ref == "HEAD" and checkout.find(ref) is None:
        return []
    commit = checkout.commit(ref)
    files = checkout.files(commit, directory)
    # Other tools write a versions.json too.
    folders = {file.parent for file in files if is_version_name(file.name)}
    altered = []
    for folder in sorted(folders):
        for entry in checkout.versions(commit, folder):
            path = directory / folder.relative_to(directory.resolve()) / entry.file_name
            if change := _change(path, entry):
                altered.append((path, f"v{entry.version} exists in {ref}, and was {change}."))
    return altered


def _change(path: Path, entry: Entry) -> str | None:
    if not path.exists():
        return "removed"
    try:
        read_version(path, entry)
    except CheckFailed:
        return "altered"
    return None
