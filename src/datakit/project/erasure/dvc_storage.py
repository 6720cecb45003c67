"""DVC's cache and remotes, and every version of every output that they may hold."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from datakit.errors import InputError
from datakit.runtime.parsing import parse_yaml
from datakit.splits.versions.git import Checkout, in_checkout

_FOLDER = ".dvc"
# DVC names a folder's list of files by its hash, with this ending.
_LISTING = ".dir"


@dataclass
class Store:
    """The cache or a remote, with the hashes of the objects that it holds."""

    name: str
    database: Any
    objects: set[str]
    is_remote: bool

    def fetch(self, digest: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self.open(digest) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)

    def open(self, digest: str) -> Any:
        return self.database.fs.open(self.database.oid_to_path(digest), "rb")

    def delete(self, digests: Iterable[str]) -> None:
        """Delete in order, but folders' lists last: a stopped run needs them to find the rest."""
        from dvc_data.hashfile.db import get_index

        if self.is_remote:
            # Or `dvc push` would take them to be there still. First, as the run may be killed.
            get_index(self.database).clear()
        for digest in sorted(digests, key=lambda digest: digest.endswith(_LISTING)):
            self.database.delete(digest)


@dataclass(frozen=True)
class Version:
    """One content of a tracked path. `command` made it, and is empty for `dvc add`."""

    path: str
    digest: str
    command: str = ""

    @property
    def name(self) -> str:
        return self.path or "a folder that no commit names"

    @property
    def is_folder(self) -> bool:
        return self.digest.endswith(_LISTING)


@dataclass
class Storage:
    """A project's stores, the cache first. `unreached` has the error of each that failed.

    `current` are the versions that the workspace's DVC files name, and `versions` all that are
    known: from any commit, from the run cache, or only by a list of files in a store.
    """

    root: Path
    repository: Any
    stores: list[Store]
    unreached: dict[str, str]
    current: set[Version]
    versions: set[Version]
    _files: dict[Version, dict[str, str]] = field(default_factory=dict)

    def holder(self, digest: str) -> Store | None:
        return next((store for store in self.stores if digest in store.objects), None)

    def files(self, version: Version) -> dict[str, str]:
        """The hash of each file of a version, by its path in the project."""
        if not version.is_folder:
            return {version.path: version.digest}
        if version not in self._files:
            entries = []
            if store := self.holder(version.digest):
                with store.open(version.digest) as listing:
                    entries = json.load(listing)
            paths = ((PurePosixPath(version.path, e["relpath"]), e["md5"]) for e in entries)
            self._files[version] = {str(path): digest for path, digest in paths}
        return self._files[version]

    def objects(self, version: Version) -> set[str]:
        return {version.digest, *self.files(version).values()}

    def is_recorded(self, version: Version) -> bool:
        """Whether the workspace holds just what this version does."""
        [out] = self.repository.find_outs_by_path(str(self.root / version.path))
        return bool(out.exists and out.get_hash().value == version.digest)


def uses_dvc(root: Path) -> bool:
    return any((folder / _FOLDER / "config").is_file() for folder in (root, *root.parents))


@contextmanager
def open_storage(root: Path) -> Iterator[Storage]:
    """Open the storage of the project at `root`, and hold DVC's lock on it."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo, lock_repo

    try:
        with Repo(str(root)) as repository, lock_repo(repository):
            stores, unreached = _stores(repository)
            current = {v for f in _tracking_files(root) for v in _named(f, root, f.read_bytes())}
            versions = current | {*_in_history(root), *_in_run_cache(repository, root)}
            listings = {digest for s in stores for digest in s.objects if digest.endswith(_LISTING)}
            listings -= {version.digest for version in versions}
            versions |= {Version("", digest) for digest in listings}
            yield Storage(root, repository, stores, unreached, current, versions)
    except DvcException as error:
        raise InputError(f"DVC failed: {error}", remedy="Mend that, and try again.") from error


def _stores(repository: Any) -> tuple[list[Store], dict[str, str]]:
    cache = repository.cache.local
    stores, unreached = [Store("the DVC cache", cache, set(cache.all()), False)], {}
    for remote in repository.config["remote"]:
        name = f"the DVC remote {remote}"
        try:
            database = repository.cloud.get_remote_odb(remote, "datakit withdraw")
            # DVC lists a disk that is not mounted as it does an empty remote.
            place = Path(database.path).parents[1] if database.fs.protocol == "local" else None
            if place and not place.is_dir():
                raise FileNotFoundError(f"There is no folder {place}")
            stores.append(Store(name, database, set(database.all()), True))
        # Each kind of remote has a client with errors of its own.
        except Exception as error:
            unreached[name] = " ".join(str(error).split()) or type(error).__name__
    return stores, unreached


def _is_tracking_file(name: str) -> bool:
    return name == "dvc.lock" or (name.endswith(_FOLDER) and name != _FOLDER)


def _tracking_files(root: Path) -> Iterator[Path]:
    for place, folders, files in os.walk(root):
        # DVC's files lie beside the data that they track, never in it.
        folders[:] = [f for f in folders if f[0] != "." and f + _FOLDER not in files]
        yield from (Path(place, name) for name in files if _is_tracking_file(name))


def _in_history(root: Path) -> Iterator[Version]:
    """What any commit, stash or DVC experiment names, also one that only the reflog keeps."""
    if not in_checkout(root):
        return
    checkout = Checkout(root)
    log = ("log", "--all", "--reflog", "--format=", "--raw", "-z", "-m", "--root", "--no-abbrev")
    fields = checkout.run(*log, "--no-renames", "--diff-filter=AM").split(b"\0")
    changes = zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False)
    for blob, name in {(change.split()[3].decode(), name) for change, name in changes}:
        file = checkout.root / name
        if _is_tracking_file(file.name) and file.is_relative_to(root.resolve()):
            yield from _named(file, root.resolve(), checkout.run("cat-file", "blob", blob))


def _in_run_cache(repository: Any, root: Path) -> Iterator[Version]:
    """What runs wrote that nobody committed."""
    for file in Path(repository.stage_cache.cache_dir).glob("*/*/*"):
        yield from _named(root / file.name, root, file.read_bytes())


def _named(file: Path, root: Path, content: bytes) -> Iterator[Version]:
    try:
        fields = parse_yaml(content.decode(), file=file, as_text=True)
    # One that was committed with a merge conflict names nothing that its parents do not.
    except (InputError, UnicodeDecodeError):
        return
    for stage in fields.get("stages", {"": fields}).values() if isinstance(fields, dict) else ():
        for out in stage.get("outs", ()):
            if "md5" in out:
                path = Path(os.path.relpath(file.parent / out["path"], root)).as_posix()
                yield Version(path, out["md5"], str(stage.get("cmd", "")))
