"""Raw data in DVC's stores: whether it has a replacement, and which of its objects can go."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal

import polars as pl

from datakit.errors import DatakitError
from datakit.ingest import IngestSettings, read_dataset
from datakit.manifest import Manifest
from datakit.media.kinds import kind_of
from datakit.project.erasure.dvc_storage import Storage, Version
from datakit.project.erasure.stored import RawPaths, Stored, is_raw
from datakit.project.erasure.traces import Traces
from datakit.runtime.files import file_sha256
from datakit.runtime.text import counted, listed

KIND = "raw data"
# A `shared` object holds withdrawn samples, and the only copy of someone else's.
Verdict = Literal["theirs", "clean", "shared", "unknown"]


@dataclass
class StoredRaw:
    """The raw data of a project, on disk and in DVC.

    `needed` has, for a raw path, the hashes of the samples that its frozen splits still use.
    """

    storage: Storage
    traces: Traces
    paths: RawPaths
    needed: Mapping[str, set[str]]
    failures: list[str] = field(default_factory=list)

    @cached_property
    def versions(self) -> list[Version]:
        held = (each for each in self.storage.versions if self.storage.holder(each.digest))
        return sorted((v for v in held if is_raw(v, self.paths)), key=lambda v: (v.path, v.digest))

    @cached_property
    def _current(self) -> list[Version]:
        return [version for version in self.storage.current if is_raw(version, self.paths)]

    @cached_property
    def _replacements(self) -> dict[str, Manifest]:
        """Each tracked dataset, as it is on disk now."""
        return {
            path: read_dataset(self.storage.root / path, settings)
            for path, settings in self.paths.items()
            if (self.storage.root / path).exists()
            and any(is_raw(Version(each.path, ""), {path: settings}) for each in self._current)
        }

    def obstacles(self) -> Iterator[str]:
        """Say why no raw data may be erased yet."""
        yield from (f"Nothing is known of {name}." for name in self.storage.unreached)
        if not self._replacements:
            yield "No tracked raw data is on disk to replace it. Run `dvc pull` or `dvc add`."
        for version in self._current:
            yield from self._faults_of(version)
        for path, manifest in self._replacements.items():
            if count := int(self.traces.withdrawals.matches(manifest).sum()):
                yield f"{path} still has {counted(count, 'withdrawn sample')}."
            if lost := self.needed.get(path, set()) - {*manifest.samples["sha256"]}:
                yield f"{path} lacks {counted(len(lost), 'frozen sample')} that nobody withdrew."

    def _faults_of(self, version: Version) -> Iterator[str]:
        storage = self.storage
        if not storage.is_recorded(version):
            yield f"{version.path} is not what DVC has recorded. Run `dvc add` or `dvc repro`."
            return
        earlier = {each.digest for each in self.versions}
        for store in storage.stores:
            if earlier & store.objects and storage.objects(version) - store.objects:
                command = "dvc push" if store.is_remote else "dvc commit"
                yield f"The new {version.path} is not all in {store.name}. Run `{command}`."
        # A file whose row was deleted from a table is no longer read as a sample.
        named = filter(self.traces.has_path, storage.files(version))
        if theirs := [n for n in named if file_sha256(storage.root / n) in self.traces.hashes]:
            yield f"{version.path} still has their files: {listed(theirs, most=3)}."

    def withdrawn(self) -> Iterator[Stored]:
        """Read each object of earlier raw data that today's lacks, and find the withdrawn ones.

        A folder's list of files stays, so that the others' earlier files can still be found.
        """
        storage, unknown = self.storage, dict[str, list[str]]()
        seen = set[str]().union(*map(storage.objects, storage.current))
        for version in self.versions:
            for name, digest in storage.files(version).items():
                if digest in seen or not storage.holder(digest):
                    continue
                seen.add(digest)
                verdict = self._judge(name, digest, version)
                if verdict == "theirs":
                    yield Stored(KIND, version.path, (digest,))
                elif verdict == "unknown":
                    unknown.setdefault(version.path, []).append(f"{name} ({digest})")
                elif verdict == "shared":
                    self.failures.append(
                        f"The version {digest} of {name} was not erased, as it also has samples "
                        "that today's data lacks. Add those, or withdraw them."
                    )
        for path, names in unknown.items():
            yield Stored(KIND, path, doubt=f"nothing says whose these were: {listed(names)}")
        # It may be another project's only copy, on a remote that both use.
        for version in (each for each in storage.versions if not each.path):
            files = storage.files(version).items()
            left = (n for n, digest in files if digest not in seen and storage.holder(digest))
            if any(map(self.traces.has_path, left)):
                yield Stored(KIND, version.name, doubt=f"{version.digest} has their file names")

    def _judge(self, name: str, digest: str, version: Version) -> Verdict:
        store, traces, base = self.storage.holder(digest), self.traces, PurePosixPath(name)
        assert store is not None
        with tempfile.TemporaryDirectory() as scratch:
            store.fetch(digest, file := Path(scratch, base.name))
            sha256 = file_sha256(file)
            if sha256 in traces.hashes:
                return "theirs"
            if sha256 in traces.other_hashes:
                return "clean"
            # Further datasets may use the same names for other people.
            is_main = is_raw(Version(version.path, ""), dict(islice(self.paths.items(), 1)))
            if is_main and traces.has_path(name):
                return "theirs"
            if kind_of(name):
                return "unknown"
            if (manifest := self._read(file, version)) is not None:
                return self._judge_rows(manifest)
        # The labels of one picture share its name.
        return "theirs" if is_main and base.stem in self._stems else "unknown"

    @cached_property
    def _stems(self) -> set[str]:
        return {PurePosixPath(path).stem for path in self.traces.paths}

    def _read(self, file: Path, version: Version) -> Manifest | None:
        """Read an archive or a table as its dataset is read, or else as any other."""
        place = Version(version.path, "")
        own = [settings for path, settings in self.paths.items() if is_raw(place, {path: settings})]
        settings = next(iter([*own, *self.paths.values()]), IngestSettings())
        for attempt in (settings, IngestSettings(name=settings.name)):
            try:
                return read_dataset(file, attempt)
            except DatakitError:
                continue
        return None

    def _judge_rows(self, manifest: Manifest) -> Verdict:
        samples, is_withdrawn = manifest.samples, self.traces.withdrawals.matches(manifest)
        listed_paths = samples.filter(pl.col("sha256").is_null())["path"].drop_nulls()
        if not (is_withdrawn.any() or any(map(self.traces.has_path, listed_paths))):
            return "clean"
        only_here = samples.filter(~is_withdrawn).drop_nulls("sha256")
        for today in self._replacements.values():
            # A file that has since been corrected keeps its id.
            for column in ("sha256", "sample_id"):
                only_here = only_here.join(today.samples.select(column), column, how="anti")
        return "theirs" if only_here.is_empty() else "shared"
