"""What ingest found: the record stored with the manifest, and its summary in sentences."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import ClassVar

from datakit.errors import InputError
from datakit.ingest.paths.names import grouped, name_of, suffix_of
from datakit.manifest import Manifest
from datakit.manifest.labels import LabelMap
from datakit.manifest.model import Record
from datakit.manifest.schema import split_sizes
from datakit.media.kinds import is_visual
from datakit.runtime.settings import Settings
from datakit.runtime.text import counted, listed

# How the reasons begin where any number of good samples may lie unseen.
LOCKED = ("a folder that cannot", "an archive that cannot")
OTHER_ARCHIVE = "an archive of a kind that datakit does not open; unpack it"
OTHER_FORMAT = "media in a format that datakit does not read; convert it"
OTHER_MEDIA = (
    *(".mha", ".nrrd", ".svs", ".exr", ".jxl", ".tga", ".tfrec"),
    *(".tfrecord", ".tfrecords", ".3gp", ".mts", ".m2ts", ".ogv", ".mxf", ".vob"),
)
_DOCUMENT_SUFFIXES = (
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".rtf", ".html", ".htm", ".tex", ".bib", ".cff"),
    *(".py", ".ipynb", ".sh", ".bat", ".m", ".r", ".js", ".css", ".toml", ".ini", ".cfg"),
    *(".pbtxt", ".log", ".lock", ".url", ".svg", ".md5", ".sha256", ".names", ".cache"),
)
_DOCUMENT = re.compile(
    r"(?i)(?<![a-z])(read[ _-]?me|licen[cs]es?|copying|copyright|notice|citation|attribution"
    r"|changelog|authors|contributors|credits|terms|notes|requirements|makefile|dockerfile"
    r"|dicomdir|checksums?|(md5|sha\d+)sums?)(?![a-z])|^(classes|version)(\.txt)?$"
)
# The last few suffixes may hold samples too, unless the path says what they are.
_WEIGHTS = re.compile(
    r"(?i)\.(onnx|tflite|ckpt|keras|weights|caffemodel)$"
    r"|(?<![a-z])(models?|weights|checkpoints?)(?![a-z]).*\.(pt|pth|h5|hdf5|pb|safetensors)$"
)
_DATASET_INFO = re.compile(r"(?i)^(dataset[_-](infos?|dict|metadata)|croissant)\.json$")

_MAX_REASONS = 8
_MAX_VERDICT_REASONS = 4


def is_media(name: str) -> bool:
    """Tell whether a file is named as an image or a video, in any format."""
    return is_visual(name) or suffix_of(name) in OTHER_MEDIA


def is_document(path: str) -> bool:
    """Tell whether a file is named as prose, code, settings or weights, which hold no samples.

    >>> [is_document(n) for n in ("README.dataset.txt", "LICENSE", "notes.csv", "ids.txt")]
    [True, True, False, False]
    """
    name, suffix = name_of(path), suffix_of(path)
    pattern = _DOCUMENT if suffix in ("", ".txt") else _DATASET_INFO
    return suffix in _DOCUMENT_SUFFIXES or bool(pattern.search(name) or _WEIGHTS.search(path))


class NotRead(Settings):
    """A file or row that gave no sample.

    It is `damaged` if it is corrupt or missing, and `harmless` if it is known to add nothing, as
    a second copy or a preview is.
    """

    name: str
    reason: str
    damaged: bool = False
    harmless: bool = False

    @property
    def may_hold_samples(self) -> bool:
        """Whether samples may have been missed here. Only harmless files and documents cannot."""
        return self.damaged or not (self.harmless or is_document(self.name))


class Hint(Settings):
    """Something that looks like a group key, and the option that would make it one."""

    field: str
    found: str
    option: str
    column: str | None = None

    def __str__(self) -> str:
        group = "people" if self.field == "signer_id" else "recordings"
        return f"{self.found} may name {group}. If so, add {self.option}"


class IngestRecord(Record):
    """How the dataset was read, and what became of each file.

    Each of the `files` holds samples, is among `tables`, is counted in `label_files` or
    `companions`, or is listed in `not_read`. `skipped_rows` are the titles, totals and repeated
    headers that were left out of each table. `mask_names` names the values of `mask_classes`.
    """

    section: ClassVar[str] = "ingest"

    layout: str
    export_format: str | None = None
    preset: str | None = None
    credit: str | None = None
    files: int = 0
    tables: tuple[str, ...] = ()
    label_files: int = 0
    companions: int = 0
    companion_examples: tuple[str, ...] = ()
    mask_names: dict[str, str] = {}
    not_read: tuple[NotRead, ...] = ()
    mostly_unread: bool = False
    skipped_rows: dict[str, tuple[str, ...]] = {}
    hints: tuple[Hint, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def damaged(self) -> tuple[NotRead, ...]:
        """The samples that are corrupt or missing."""
        return tuple(entry for entry in self.not_read if entry.damaged)

    @property
    def unread(self) -> tuple[NotRead, ...]:
        """The tables, annotations and media that were not read. No verdict covers them."""
        return tuple(entry for entry in self.not_read if entry.may_hold_samples)

    def require_most_read(self, file: str) -> None:
        """Raise an `InputError` where most of the input went unread."""
        if self.mostly_unread:
            names = [entry.name for entry in self.unread]
            raise InputError(
                f"Most of it was not read, so it cannot be judged: {len(names):,} of"
                f" {counted(self.files, 'file')}, such as {listed(names, most=3)}."
                f" The first is left out as: {self.unread[0].reason}.",
                remedy="Give the folder or table of one dataset. `datakit ingest --json` gives the"
                " reason for each file, and its options choose among them.",
                file=file,
            )

    @property
    def unopened(self) -> tuple[NotRead, ...]:
        """The folders, archives and media that another program may well read."""
        reasons = (*LOCKED, "an archive past the limit", OTHER_ARCHIVE, OTHER_FORMAT)
        return tuple(entry for entry in self.not_read if entry.reason.startswith(reasons))


class ObjectClasses(Record):
    """The classes of the `objects` column as the publisher declared them, used or not."""

    section: ClassVar[str] = "objects"

    names: dict[int, str]
    categories: list[str] = []
    """COCO's category objects, as JSON."""
    kpt_shape: list[int] | None = None
    yolo_keys: str = ""
    """The other keys of a data.yaml, such as `flip_idx`, as YAML."""
    coco_keys: str = "{}"
    """COCO's `info`, `licenses` and `videos`, as JSON."""
    image_columns: dict[str, str] = {}
    """The column that holds each further key of COCO's images."""
    json_keys: list[str] = []
    """Those of these keys whose values are not text, and so are stored as JSON."""

    @property
    def label_map(self) -> LabelMap:
        """The names in the order of their ids."""
        return LabelMap(names=tuple(dict.fromkeys(self.names[key] for key in sorted(self.names))))


def describe_ingest(manifest: Manifest) -> list[str]:
    """Describe the layout, the samples, the files not read, and the notes and hints."""
    record = manifest.record(IngestRecord) or IngestRecord(layout="unknown")
    noun = "letter" if manifest.label_map.sequences else "label"
    contents = [counted(len(manifest), "sample"), counted(len(manifest.label_map.names), noun)]
    if signers := manifest.samples["signer_id"].drop_nulls().n_unique():
        contents.append(counted(signers, "signer"))
    if record.companions:
        contents.append(counted(record.companions, "companion"))
    splits = ", ".join(f"{name} {size:,}" for name, size in split_sizes(manifest.samples).items())
    lines = [
        f"Layout: {record.layout}" + (f", recognised as {record.preset}" if record.preset else ""),
        f"Read: {', '.join(contents)}",
        f"Parts: {splits or 'none published'}",
    ]
    if record.tables:
        lines.append(f"Tables: {listed(record.tables, most=3)}")
    lines += _not_read(record) + _skipped_rows(record)
    return lines + [f"Note: {note}" for note in record.notes] + [f"Hint: {h}" for h in record.hints]


def describe_unread(record: IngestRecord) -> list[str]:
    """Write a sentence for each kind of file that gave no sample."""
    by_reason = _by_reason(record.unread)
    lines = [
        f"Not read, {counted(len(names), 'file')}: {listed(names, most=3)} ({reason})."
        for reason, names in islice(by_reason.items(), _MAX_VERDICT_REASONS)
    ]
    rest = [n for names in islice(by_reason.values(), _MAX_VERDICT_REASONS, None) for n in names]
    if rest:
        lines.append(f"Not read, {counted(len(rest), 'more file')}: {listed(rest, most=3)}.")
    if strays := [entry.name for entry in record.not_read if not entry.may_hold_samples]:
        count = counted(len(strays), "file that adds", "files that add")
        lines.append(f"Skipped, {count} no sample: {listed(strays, most=3)}.")
    return lines


def describe_skipped(record: IngestRecord) -> list[str]:
    """Write a sentence for each kind of file or row that is not among the samples."""
    lines = describe_unread(record)
    if record.companions:
        count = counted(record.companions, "file")
        if record.companion_examples:
            count += f", such as {listed(record.companion_examples)}"
        lines.append(f"Taken for masks, depth maps or other companions of the samples: {count}.")
    return lines + _skipped_rows(record)


def count_skipped(record: IngestRecord) -> str:
    """Count what was left out, as in `2 files not read, 1 row skipped`. Empty if nothing was."""
    counts = [
        (len(record.unread), "file", "not read"),
        (sum(map(len, record.skipped_rows.values())), "row", "skipped"),
    ]
    return ", ".join(f"{counted(count, noun)} {fate}" for count, noun, fate in counts if count)


def _skipped_rows(record: IngestRecord) -> list[str]:
    rows = [f"{row} in {name}" for name, rows in record.skipped_rows.items() for row in rows]
    return [f"Skipped, {counted(len(rows), 'row')}: {listed(rows, most=3)}."] if rows else []


def _by_reason(entries: Iterable[NotRead]) -> dict[str, list[str]]:
    return grouped((e.reason, e.name) for e in sorted(entries, key=lambda e: not e.damaged))


def _not_read(record: IngestRecord) -> list[str]:
    by_reason = _by_reason(record.not_read)
    lines = [f"  {listed(names, most=2)}: {reason}" for reason, names in by_reason.items()]
    if len(lines) > _MAX_REASONS:
        lines[_MAX_REASONS:] = ["  --json lists the others"]
    damaged = f", of which {len(record.damaged):,} corrupt or missing" if record.damaged else ""
    return [f"Not read: {len(record.not_read):,}{damaged}", *lines] if lines else []
