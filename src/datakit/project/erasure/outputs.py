"""Recognise what datakit wrote into a folder, and whether it holds withdrawn data.

An output is known by its content and not by its place, so one rule serves the workspace, any other
folder, and what DVC stores. To cover a new kind of output, add a function to `_FINDERS`.
"""

import html
import json
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datakit.auditing import folder as audits
from datakit.baselines.storage import is_saved_model
from datakit.checks.output import DATA_DOCS_MARK, is_exported_suite
from datakit.errors import DatakitError
from datakit.evaluation.output import result_files
from datakit.layouts.export import RECEIPT
from datakit.lineage.decisions import WITHDRAWN_LINE, find_decisions, without_samples
from datakit.manifest import Manifest
from datakit.manifest.schema import DERIVED
from datakit.manifest.storage import is_manifest, read_manifest
from datakit.project.erasure.traces import Traces
from datakit.publish.export.record import RECORD_FILE, read_record
from datakit.runtime.cache import cached_files
from datakit.runtime.files import SCRATCH_PREFIX, abandoned_files
from datakit.runtime.outputs import files_in
from datakit.runtime.paths import LOCAL_FOLDER, project_root
from datakit.splits.versions.record import VersionRecord
from datakit.tables.reading import read_text

ARCHIVES = (".derived.zip", ".converted.zip")
_ID_COLUMNS = ("sample_id", "first", "second")
_OWN_FOLDERS = ("data", "results", "exports")
_SKIPPED = (".git", ".dvc", "node_modules", "__pycache__")
_UNREADABLE = (
    DatakitError,
    OSError,
    ValueError,
    LookupError,
    RecursionError,
    pl.exceptions.PolarsError,
)


@dataclass(frozen=True)
class Output:
    """An output with withdrawn data, and its `files` in the order in which to erase them.

    The file that shows what the others hold comes last, so that an erasure which is interrupted
    can be repeated. An output with a `doubt` is only named. One with a `text` is a single file,
    which is given that text and not deleted.
    """

    kind: str
    place: Path
    files: tuple[Path, ...] = ()
    doubt: str = ""
    text: str | None = None


def folders_below(root: Path, *, without: Collection[Path] = ()) -> Iterator[Path]:
    """Each folder that datakit may have written to. An `unsearched` one is not entered."""
    skipped = {place.resolve() for place in without} - {root.resolve()}
    waiting = [root]
    while waiting:
        folder = waiting.pop()
        if folder.name in _SKIPPED or folder.resolve() in skipped:
            continue
        is_open = not unsearched(folder, root)
        if is_open and (folder / "pyvenv.cfg").is_file():
            continue
        yield folder
        if is_open and folder.name != LOCAL_FOLDER:
            waiting += sorted((entry for entry in folder.iterdir() if entry.is_dir()), reverse=True)


def unsearched(folder: Path, root: Path) -> str | None:
    """Why a folder is not searched, as in `a link`, or None if it is."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return "an unreadable folder"
    if folder == root:
        return None
    # A link may lead anywhere, so only those that move the project's own folders are followed.
    if folder.is_symlink() and not (folder.parent == root and folder.name in _OWN_FOLDERS):
        return "a link"
    # It has withdrawals of its own. An export may be a clone of its repository on the Hub.
    if project_root(folder) == folder and not (folder / RECORD_FILE).is_file():
        return "another project"
    return None


def manifests_in(folder: Path) -> Iterator[Manifest]:
    """The folder's manifests, as stored. A damaged one is for `outputs_in` to report."""
    for file in filter(is_manifest_file, sorted(folder.glob("*.parquet"))):
        try:
            yield read_manifest(file)
        except DatakitError:
            continue


def is_manifest_file(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0 and is_manifest(file)


def outputs_in(folder: Path, traces: Traces) -> Iterator[Output]:
    """The outputs directly in `folder` that hold withdrawn data, or may."""
    for kind, find in _FINDERS.items():
        try:
            for files, holds in find(folder, traces):
                present = tuple(file for file in files if os.path.lexists(file))
                if present and holds:
                    yield Output(kind, folder, present)
                elif present and holds is None:
                    yield Output(kind, folder, doubt="nothing shows which samples went into it")
        except _UNREADABLE as error:
            yield Output(kind, folder, doubt=f"it cannot be read: {error}")
    try:
        yield from _decisions(folder, traces)
    except _UNREADABLE as error:
        yield Output("decisions", folder, doubt=f"it cannot be read: {error}")


def _decisions(folder: Path, traces: Traces) -> Iterator[Output]:
    """The lines of decisions.txt that name withdrawn samples. The other lines stay."""
    if (file := find_decisions(folder)) is None:
        return
    before = text = read_text(file)
    # Frozen versions still know the samples whose files have been deleted.
    for place in (folder, *sorted(folder.glob("splits/*/"))):
        for manifest in manifests_in(place):
            text = without_samples(text, manifest.samples, traces.withdrawals.matches(manifest))
    text = "\n".join(line for line in text.split("\n") if not line.startswith(WITHDRAWN_LINE))
    if text != before:
        yield Output(f"lines of {file.name}", folder, (file,), text=text)


# The files of each output, and whether it holds withdrawn data. None where nothing tells.
Found = Iterator[tuple[list[Path], bool | None]]


def _derivatives(folder: Path, traces: Traces) -> Found:
    archives = {file for ending in ARCHIVES for file in folder.glob(f"*{ending}")}
    described: set[str] = set()
    for file in filter(is_manifest_file, folder.glob("*.parquet")):
        manifest = read_manifest(file)
        # A frozen version names its converted clips, but does not say what the archive holds now.
        for root, places in {} if manifest.record(VersionRecord) else manifest.places.items():
            made = [place for place in places if root == DERIVED or _is_beside(place, file)]
            if not made:
                continue
            described.update(place.name for place in made)
            is_withdrawn = traces.withdrawals.matches(manifest)
            paths = manifest.samples.filter(is_withdrawn, media_root=root)["path"]
            # A manifest from elsewhere must not choose what is deleted.
            home = project_root(folder) or folder.absolute().parent
            made = [place for place in made if place.is_relative_to(home)]
            files = [place for place in made if place.name.endswith(ARCHIVES)]
            files += [p / n for p in made if p.is_dir() for n in {*paths} & {*files_in(p)}]
            yield [*files, *([file] if root == DERIVED else [])], len(paths) > 0
    undescribed = {file.absolute() for file in archives if file.name not in described}
    # A project's splits share one archive, which their manifests describe from a folder below.
    for below in folder.glob("*/") if undescribed else ():
        undescribed -= {p for each in manifests_in(below) for p in each.places.get(DERIVED, ())}
    yield sorted(undescribed), None


def _is_beside(archive: Path, manifest: Path) -> bool:
    return archive in (manifest.absolute().with_name(manifest.stem + end) for end in ARCHIVES)


def _results(folder: Path, traces: Traces) -> Found:
    """Predictions, saved models and analyses. A split's scores are sums over many, and stay."""
    files = [f for f in result_files(folder) if f.name not in ("scores.json", "metrics.json")]
    models = [file for file in files if file.suffix == ".safetensors"]
    tables = [file for file in files if file.suffix == ".parquet" or "sample-" in file.name]
    reports = [file for file in files if file.suffix == ".json"]
    if not files:
        return
    holds = None
    if (scores := folder / "scores.json").is_file():
        holds = traces.versions.get(json.loads(scores.read_bytes())["design"].get("fingerprint"))
    if holds is None:
        found = [table_holds(table, traces) for table in tables]
        found += [_names_a_group(json.loads(report.read_bytes()), traces) for report in reports]
        # Someone who is in no prediction may still have been trained on.
        holds = any(found) or (None if None in found or models else False)
    yield sorted(files, key=lambda file: file in (*tables, *reports)), holds


def table_holds(file: Path, traces: Traces) -> bool | None:
    """Whether a table that datakit wrote has a row about a withdrawn sample."""
    if file.suffix == ".csv":
        table = pl.scan_csv(file, infer_schema=False, glob=False)
    else:
        table = pl.scan_parquet(file, glob=False)
    columns = table.select(name for name in table.collect_schema() if name in _ID_COLUMNS)
    return traces.among(value for ids in columns.collect() for value in ids.unique())


def _names_a_group(report: object, traces: Traces) -> bool:
    """Whether a report has figures for a withdrawn person, as scores by signer do."""
    if isinstance(report, dict):
        is_theirs = (str(report.get("column")), str(report.get("value"))) in traces.groups
        return is_theirs or _names_a_group(list(report.values()), traces)
    return isinstance(report, list) and any(_names_a_group(item, traces) for item in report)


def _stray_models(folder: Path, traces: Traces) -> Found:
    models = [file for file in folder.glob("*.safetensors") if is_saved_model(file)]
    if models and not {*models} <= {*result_files(folder.parent)}:
        yield models, None


def _links(folder: Path, traces: Traces) -> Found:
    for file in folder.glob("*.links.parquet"):
        yield [file], table_holds(file, traces)


def _audits(folder: Path, traces: Traces) -> Found:
    manifest, kept = folder / audits.MANIFEST, audits.kept_folder(folder)
    if (kept / audits.MANIFEST).is_file():
        holds = traces.withdrawals.matches(read_manifest(kept / audits.MANIFEST)).any()
        yield [kept / name for name in audits.KEPT], holds
    if manifest.is_file() and audits.holds_an_audit(folder):
        holds = traces.withdrawals.matches(read_manifest(manifest)).any()
        # The report of an audit --against shows the other dataset's pictures too.
        if (table := folder / audits.CONTAMINATION).is_file():
            others = pl.read_csv(table, infer_schema=False, glob=False)["other_path"]
            holds |= not traces.paths.isdisjoint(others)
        names = (audits.REPORT, audits.CHANGES, audits.SUMMARY, audits.CONTAMINATION)
        yield [*audits.index_files(folder), *(folder / name for name in names)], holds
    elif audits.holds_an_audit(folder):
        # Without its manifest the index is of no use, and nothing says whom it shows.
        yield audits.index_files(folder), True
        yield [folder / audits.REPORT], None


def _gate_reports(folder: Path, traces: Traces) -> Found:
    """Data Docs quote a few ids and paths, and exported suites come with their tables."""
    if (folder / DATA_DOCS_MARK).is_file():
        names = traces.ids | traces.paths | {value for _, value in traces.groups}
        for page in folder.glob("validations/**/*.html"):
            quoted = html.unescape(page.read_text(encoding="utf-8")).split("'")
            yield [page], not names.isdisjoint(quoted)
    if (folder / "rows.parquet").is_file() and is_exported_suite(folder / "rows.parquet"):
        tables = [file for file in folder.glob("*.parquet") if is_exported_suite(file)]
        holds = table_holds(folder / "rows.parquet", traces)
        yield sorted(tables, key=lambda file: file.stem == "rows"), holds


def _exports(folder: Path, traces: Traces) -> Found:
    """The shards go. The record stays, so that the next export keeps its options."""
    record = folder / RECORD_FILE
    if not record.is_file() or b'"datakit_export"' not in record.read_bytes():
        return
    for config in read_record(folder).configs:
        shards = [folder / shard.path for shard in config.shards]
        if (selection := traces.selections.get(config.version_fingerprint)) is None:
            yield shards, None
        else:
            is_affected = traces.versions[config.version_fingerprint]
            yield shards, is_affected and selection != config.selection


def _layouts(folder: Path, traces: Traces) -> Found:
    if (folder / RECEIPT).is_file() and (table := folder / "samples.csv").is_file():
        names = {*json.loads((folder / RECEIPT).read_bytes())} & {*files_in(folder)}
        yield (
            [*(folder / n for n in sorted(names - {table.name})), table],
            table_holds(table, traces),
        )


def _keypoints(folder: Path, traces: Traces) -> Found:
    yield [file for file in folder.glob("*.npy") if file.stem in traces.hashes], True


def _caches(folder: Path, traces: Traces) -> Found:
    if folder.name == LOCAL_FOLDER:
        # datakit 0.2 kept the frames of clips beside the cache.
        clips = [folder / "clips" / name for name in files_in(folder / "clips")]
        yield [*cached_files(folder / "cache"), *clips], True


def _drafts(folder: Path, traces: Traces) -> Found:
    """What a killed run left. Nothing says whom it shows, and nothing needs it."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*/"):
        files = abandoned_files(scratch)
        yield ([scratch], None) if files is None else (files, True)


_FINDERS: dict[str, Callable[[Path, Traces], Found]] = {
    "derivatives": _derivatives,
    "predictions, models and analyses": _results,
    "saved models": _stray_models,
    "links": _links,
    "audit report": _audits,
    "reports of the gate": _gate_reports,
    "export": _exports,
    "export for training": _layouts,
    "keypoints": _keypoints,
    "cache": _caches,
    "unfinished output": _drafts,
}
