"""List the copies of withdrawn data, erase them on request, and search again to verify it."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile

from datakit.errors import DatakitError, InputError
from datakit.ingest import IngestSettings
from datakit.manifest import Manifest
from datakit.manifest.model import absolute
from datakit.manifest.schema import RAW
from datakit.project.erasure import stored
from datakit.project.erasure.dvc_storage import Storage, open_storage, uses_dvc
from datakit.project.erasure.outputs import (
    Output,
    folders_below,
    manifests_in,
    outputs_in,
    unsearched,
)
from datakit.project.erasure.raw import StoredRaw
from datakit.project.erasure.traces import Traces
from datakit.project.params import Params, read_params
from datakit.project.preparing import prepared_ids
from datakit.runtime.cache import CACHE_VARIABLE, cached_files
from datakit.runtime.files import write_text
from datakit.runtime.outputs import lies_in
from datakit.runtime.paths import url_of
from datakit.runtime.text import counted
from datakit.splits.versions.folder import is_split_folder, listed_versions
from datakit.splits.versions.withdrawals import Withdrawals

WORKSPACE = "this machine"


@dataclass(frozen=True)
class Copy:
    """Files in one `store` that hold withdrawn data: this machine, the DVC cache or a remote."""

    store: str
    path: str
    kind: str
    files: int


@dataclass
class Erasure:
    """What an erasure found and did.

    Attributes:
        erased: What was deleted.
        remaining: What the last search found. After an erasure that succeeded, nothing.
        stored_raw: Raw data in DVC's stores that may hold withdrawn samples, and was not read.
        records: Manifests and frozen versions that keep withdrawn rows, without their media.
        undecided: What may hold withdrawn data and was left alone, each with the reason.
        failures: What could not be searched or erased, and why.
    """

    erased: list[Copy] = field(default_factory=list)
    remaining: list[Copy] = field(default_factory=list)
    stored_raw: list[str] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def is_verified(self) -> bool:
        return not (self.remaining or self.failures)


def erase_copies(
    root: Path,
    withdrawals: Withdrawals,
    *,
    search: Sequence[Path] = (),
    erase: bool = False,
    with_raw: bool = False,
) -> Erasure:
    """Find what holds withdrawn data in the project at `root`, in `search` and in DVC's stores.

    With `erase` it is deleted, except raw data, manifests and frozen versions. `with_raw` adds
    the raw data in DVC's stores, if a replacement is stored. Raw files on disk are only read.
    """
    for folder in search:
        if not folder.is_dir():
            raise InputError("There is no such folder.", remedy="Check the path.", file=folder)
    project = _Project(absolute(root), [absolute(folder) for folder in search], withdrawals)
    before = project.search(with_raw=with_raw, erase=erase)
    if not erase:
        return before
    after = project.search(with_raw=with_raw, erase=False)
    after.erased = [copy for copy in before.remaining if copy not in after.remaining]
    after.failures = list(dict.fromkeys([*before.failures, *after.failures]))
    return after


class _Project:
    """The folders to search, where the raw data lies, and the traces of what was withdrawn."""

    def __init__(self, root: Path, others: list[Path], withdrawals: Withdrawals) -> None:
        self.root, self.roots, self.traces = root, [root, *others], Traces(withdrawals)
        self.params: Params | None = None
        # A project that cannot run must not hold up an erasure. Manifests name its raw data too.
        with suppress(DatakitError):
            self.params = read_params(root)
        self.raw = dict(_raw_paths(self.params)) if self.params else {}
        self.raw_places = {root / path for path in self.raw}
        self.records: list[Path] = []
        self.needed: dict[str, set[str]] = {}
        for top in self.roots:
            for folder in folders_below(top, without=self.raw_places):
                for manifest in manifests_in(folder) if not unsearched(folder, top) else ():
                    self._learn(manifest)

    def _learn(self, manifest: Manifest) -> None:
        assert manifest.file is not None
        if self.traces.learn(manifest):
            self.records.append(manifest.file)
        for place in manifest.places.get(RAW, ()):
            if url_of(place) or lies_in(self.root, place):
                continue
            self.raw_places.add(place)
            if place.is_relative_to(self.root):
                path = place.relative_to(self.root).as_posix()
                self.raw.setdefault(path, IngestSettings(name=manifest.info.name))
                if _is_newest_version(manifest.file):
                    kept = manifest.samples.filter(~self.traces.withdrawals.matches(manifest))
                    kept = kept.filter(kept["media_root"].fill_null(RAW) == RAW).drop_nulls("split")
                    self.needed.setdefault(path, set()).update(kept["sha256"].drop_nulls())

    def shown(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def search(self, *, with_raw: bool, erase: bool) -> Erasure:
        """List what holds withdrawn data now. With `erase`, each is deleted once it is listed."""
        found = Erasure()
        with ExitStack() as stack:
            # DVC's lock comes first, so that nothing is erased under a running pipeline.
            if uses_dvc(self.root):
                try:
                    storage = stack.enter_context(open_storage(self.root))
                    self._search_storage(storage, found, with_raw=with_raw, erase=erase)
                except DatakitError as error:
                    found.failures.append(f"DVC's storage was not searched. {error.cause}")
            for output in list(self._outputs()):
                path = self.shown(output.place)
                if output.doubt:
                    found.undecided.append(f"{path} ({output.kind}): {output.doubt}")
                    continue
                found.remaining.append(Copy(WORKSPACE, path, output.kind, len(output.files)))
                try:
                    if erase:
                        _erase(output)
                except OSError as error:
                    found.failures.append(f"{error.filename} was not erased: {error.strerror}.")
        found.records = [self.shown(file) for file in self.records if file.exists()]
        return found

    def _outputs(self) -> Iterator[Output]:
        seen = set()
        for top in self.roots:
            for folder in folders_below(top, without=self.raw_places):
                if kind := unsearched(folder, top):
                    if not self._is_searched_anyway(folder):
                        yield Output(kind, folder, doubt="it was not searched. See --search")
                elif (place := folder.resolve()) not in seen:
                    seen.add(place)
                    yield from outputs_in(folder, self.traces)
        yield from self._crops()
        cache = os.environ.get(CACHE_VARIABLE, "off")
        if cache not in ("", "off") and (files := cached_files(Path(cache))):
            yield Output("cache", absolute(Path(cache)), tuple(files))

    def _crops(self) -> Iterator[Output]:
        """What `prepare` wrote. It is read as raw data, but goes if it can be made again."""
        for name, settings in self.params.prepare.items() if self.params else ():
            archive = self.root / "data" / f"{name}.zip"
            with suppress(OSError, KeyError, BadZipFile):
                if self.traces.among(prepared_ids(archive)) is False:
                    continue
                if url_of(settings.raw) or (self.root / settings.raw).exists():
                    yield Output("crops", archive, (archive,))
                else:
                    yield Output("crops", archive, doubt="their originals are not here")

    def _is_searched_anyway(self, folder: Path) -> bool:
        """Whether a link leads into a searched folder, or --search names a nested project."""
        others = self.roots if folder.is_symlink() else self.roots[1:]
        return any(lies_in(folder, other) for other in others)

    def _search_storage(
        self, storage: Storage, found: Erasure, *, with_raw: bool, erase: bool
    ) -> None:
        found.failures += [f"Could not search {n}: {why}" for n, why in storage.unreached.items()]
        items = stored.stored_outputs(storage, self.traces, self.raw)
        raw = StoredRaw(storage, self.traces, self.raw, self.needed)
        obstacles = list(raw.obstacles()) if with_raw and raw.versions else []
        if with_raw and not obstacles:
            items += raw.withdrawn()
        else:
            found.stored_raw = sorted({version.path for version in raw.versions})
        found.failures += [*(f"No raw data was erased. {why}" for why in obstacles), *raw.failures]
        doubts = {f"{item.path} in DVC ({item.kind}): {item.doubt}" for item in items if item.doubt}
        found.undecided += sorted(doubts)
        self._sweep(storage, items, found, erase=erase)

    def _sweep(
        self, storage: Storage, items: list[stored.Stored], found: Erasure, *, erase: bool
    ) -> None:
        grouped: dict[tuple[str, str], list[str]] = {}
        for item in items:
            grouped.setdefault((item.path, item.kind), []).extend(item.objects)
        # The cache goes last: until then, it can show what a remote's objects hold.
        for store in reversed(storage.stores):
            left, doomed = set(store.objects), list[str]()
            for (path, kind), objects in grouped.items():
                if present := [digest for digest in dict.fromkeys(objects) if digest in left]:
                    left.difference_update(present)
                    found.remaining.append(Copy(store.name, path, kind, len(present)))
                    doomed += present
            try:
                if erase and doomed:
                    store.delete(doomed)
            # Each kind of remote has a client with errors of its own.
            except Exception as error:
                found.failures.append(f"Could not erase everything in {store.name}: {error}")
            if unnamed := store.objects.difference(*map(storage.objects, storage.versions)):
                count = counted(len(unnamed), "object")
                found.undecided.append(f"{count} in {store.name}: no commit here names them")


def _raw_paths(params: Params) -> Iterator[tuple[str, IngestSettings]]:
    """Each dataset that params.yaml reads, the main one first, with how it is read."""
    others = (*params.others.items(), *params.prepare.items())
    for name, dataset in ((params.dataset, params), *others):
        if not url_of(dataset.raw):
            path = Path(os.path.normpath(dataset.raw)).as_posix()
            yield path, dataset.ingest.model_copy(update={"name": name})


def _is_newest_version(file: Path) -> bool:
    with suppress(DatakitError):
        newest = listed_versions(file.parent)[-1:] if is_split_folder(file.parent) else ()
        return any(entry.file_name == file.name for entry in newest)
    return False


def _erase(output: Output) -> None:
    if output.text is not None:
        write_text(output.files[0].resolve(), output.text)
        return
    for file in output.files:
        # DVC protects the files that it links, and Windows deletes no such file.
        if os.name == "nt" and file.is_file():
            file.chmod(stat.S_IWRITE)
        file.unlink(missing_ok=True)
