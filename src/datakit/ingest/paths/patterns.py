"""Fields that stand in files' paths: by the user's pattern, a preset, or a known habit."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter

import polars as pl

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.folders import read_folders
from datakit.ingest.paths.names import folder_of, is_container, split_of, stem_of, without_suffix
from datakit.ingest.presets import PathPreset, derive, presets_of
from datakit.ingest.samples import has_label, overlay
from datakit.ingest.tables.fields import as_splits, check_field
from datakit.media.kinds import VIDEO
from datakit.runtime.text import counted

_KINDS = {"": "[^/]", "d": r"\d", "l": r"\p{L}", "w": r"\w"}
_SPEC = re.compile(r"(?:\.([1-9]\d?))?([dlw]?)")
_REMEDY = "Write it like 'user_{signer_id}/{label:.1}{}.jpg', where {} skips text."

# The share of files that must fit before a habit of naming is believed.
_NEARLY_ALL = 0.9
_ROBOFLOW = r"([^/]+)\.rf\.[0-9A-Za-z]{8,}\.\w+$"
_VIDEO_FRAME = r"(?i)^(.+_(?:mp4|mov|avi|webm|mkv|m4v))-\d+_\w+$"

_EXTENSIONS = "|".join(suffix[1:] for suffix in VIDEO.suffixes)
_PIECES = (
    # walk/frame_0012.jpg, walk_frame12.png, walk_seg03.mp4
    r"^(.+?)[/_. -]+(?:frame|frm|seg|segment|chunk|part)[_ -]?(\d+)\.\w+$",
    # walk.mp4_0012.jpg, walk.mp4/0012.jpg
    rf"^(.+)\.(?:{_EXTENSIONS})[/_. -]+\D*(\d+)\.\w+$",
    # An id with the start and the end, as Kinetics has it.
    rf"^(?:.*/)?([\w-]{{11}})_(\d{{6}})_\d{{6}}\.(?:{_EXTENSIONS})$",
)


@dataclass(frozen=True)
class PathPattern:
    """Reads fields from paths.

    Literal text, `{field}` for text without a slash, and `{}` for text to skip.

    After a colon, `.N` is exactly N characters, `d` digits, `l` letters and `w` word characters.

    >>> paths = pl.Series(["train/user_3/A0.JPG", "notes.jpg"])
    >>> PathPattern("user_{signer_id}/{label:.1}{}.jpg").read(paths).rows()
    [('3', 'A'), (None, None)]
    """

    text: str

    def read(self, paths: pl.Series, *, wrapper: str = "") -> pl.DataFrame:
        """Return each path's fields, all null where it does not fit.

        `wrapper` holds the folders above the paths, which the pattern may mention.
        """
        starts = [0, *(slash.end() for slash in re.finditer("/", wrapper))]
        rooted = [wrapper[start:] + paths for start in reversed(starts)]
        exact, spanning = self._regex(skip="[^/]"), self._regex(skip=".")
        # In order of preference: as deep as the paths, from their start, from their end.
        attempts = [(full, f"^{regex}$") for regex in (exact, spanning) for full in rooted]
        attempts.append((rooted[-1], f"(?:^|/){exact}$"))
        best, best_rank = pl.DataFrame(), (-1, False)
        for full, regex in attempts:
            fields = _extract(full, f"(?i){regex}")
            rank = (fields.to_series().count(), not _takes_splits_for_names(fields))
            if rank > best_rank:
                best, best_rank = fields, rank
            if rank == (len(paths), True):
                break
        return best

    def _regex(self, *, skip: str) -> str:
        text = unicodedata.normalize("NFC", self.text).replace("\\", "/").removeprefix("./")
        try:
            pieces = list(Formatter().parse(text))
        except ValueError as error:
            raise self._invalid(str(error).lower()) from error
        if not any(name for _, name, _, _ in pieces):
            raise self._invalid("it names no field")
        regex = ""
        for position, (literal, name, spec, conversion) in enumerate(pieces):
            regex += pl.escape_regex(literal)
            if name is None:
                continue
            parsed = _SPEC.fullmatch(spec or "")
            if parsed is None or conversion or not (name or "_").isidentifier():
                raise self._invalid(f"field {position + 1} is not {{name}} or {{name:.N}}")
            length, kind = parsed.groups()
            character = _KINDS[kind] if name or spec else skip
            repeat = f"{{{length}}}" if length else "+" if kind else "+?" if name else "*?"
            if name:
                check_field(name, option="--pattern")
                regex += f"(?P<{name}__{position}>{character}{repeat})"
            else:
                regex += character + repeat
        return regex

    def _invalid(self, cause: str) -> InputError:
        return InputError(f"The pattern {self.text!r} cannot be read: {cause}.", remedy=_REMEDY)


def _extract(paths: pl.Series, regex: str) -> pl.DataFrame:
    """Return the named groups. A field that stands twice must have the same value twice."""
    groups = paths.str.extract_groups(regex).struct.unnest()
    first: dict[str, str] = {}
    agrees = pl.lit(True)
    for group in groups.columns:
        agrees &= pl.col(group) == pl.col(first.setdefault(group.rpartition("__")[0], group))
    return groups.select(pl.when(agrees).then(group).alias(name) for name, group in first.items())


def _takes_splits_for_names(fields: pl.DataFrame) -> bool:
    """Tell whether a field such as `label` caught nothing but `train` and `test`."""
    return any(
        all(map(split_of, column.drop_nulls().unique()))
        for column in fields
        if column.name != "split"
    )


def folder_fields(inventory: Inventory, files: Sequence[str]) -> pl.DataFrame:
    """Build the columns `path`, `split` and `label` from the files' folders."""
    places = read_folders(files, splits=inventory.split_folders)
    located = [places[folder_of(name)] for name in files]
    return pl.DataFrame(
        {"path": files, "split": [p.split for p in located], "label": [p.label for p in located]},
        schema=dict.fromkeys(("path", "split", "label"), pl.String),
    )


def with_labels_from_names(samples: pl.DataFrame) -> pl.DataFrame:
    """Label a flat `test/A_test.jpg` or `test/cat_1.jpg` with the classes of the other splits."""
    classes = {label.casefold(): label for label in samples["label"].drop_nulls().unique()}
    flat = samples.filter(~has_label(samples), pl.col("split").is_not_null())["path"].unique()
    if not classes or flat.is_empty():
        return samples
    labels = pl.Series([_class_in_name(path, classes) for path in flat], dtype=pl.String)
    if labels.count() < _NEARLY_ALL * len(flat):
        return samples
    return overlay(samples, pl.DataFrame({"path": flat, "label": labels}))


def _class_in_name(path: str, classes: dict[str, str]) -> str | None:
    stem = stem_of(path).casefold()
    head, _, tail = stem.rpartition("_")
    if split_of(tail):
        return classes.get(head)
    # A number alone is a counter, even where the classes are numbers too.
    name = re.sub(r"[ _.-]*\(?\d+\)?$", "", stem)
    return classes.get(name) if name else None


def with_roboflow_names(samples: pl.DataFrame) -> pl.DataFrame:
    """Add `source_hint`, the uploaded file's name, which is one source only if the pixels agree."""
    names = samples["path"].str.extract(_ROBOFLOW)
    if 2 * names.count() <= len(names):
        return samples
    videos = names.str.extract(_VIDEO_FRAME)
    return samples.with_columns(source_hint=names, recording_id=videos)


def with_path_preset(
    inventory: Inventory, samples: pl.DataFrame
) -> tuple[pl.DataFrame, PathPreset | None]:
    for preset in presets_of(PathPreset, inventory.settings.preset):
        paths = inventory.wrapper + samples["path"]
        fields = paths.str.extract_groups(f"(?:^|/){preset.path}$").struct.unnest()
        fitting = fields["label"].count()
        if fitting and (fitting >= _NEARLY_ALL * samples.height or inventory.settings.preset):
            fields = derive(_with_moved_files(inventory, samples, fields), preset)
            samples = overlay(samples, fields, on=None)
            if inventory.settings.pattern is None:
                reason = f"not named like the files of {preset.title}"
                samples = keep_where(inventory, samples, fields["label"].is_not_null(), reason)
            return samples, preset
    return samples, None


def _with_moved_files(
    inventory: Inventory, samples: pl.DataFrame, fields: pl.DataFrame
) -> pl.DataFrame:
    """Take a moved file's label from its folder, where the folders are the classes."""
    pairs = fields.select("label", folder=samples["label"], path=samples["path"])
    known = pairs.drop_nulls()
    usual = known.group_by("folder").agg(pl.col("label").mode().min())
    spellings = {label.casefold(): label for label in sorted(known["label"].unique())}
    classes = {name: spellings.get(name.casefold(), name) for name in usual["folder"]}
    # Folders are named after the labels, or else stand for the label that their files carry.
    for meaning, share in ((classes, 0.5), (dict(usual.iter_rows()), _NEARLY_ALL)):
        labels = pairs["folder"].replace_strict(meaning, default=None, return_dtype=pl.String)
        if (labels == pairs["label"]).sum() > share * pairs["label"].count():
            break
    else:
        return fields
    is_moved = (labels != pairs["label"]).fill_null(False)
    if len(moved := pairs["path"].filter(is_moved)):
        inventory.notes.append(
            f"The folder and the name give different labels to {counted(len(moved), 'file')},"
            f" such as {moved[0]!r}. The folder is followed."
        )
    return fields.with_columns(label=labels.zip_with(is_moved, fields["label"]))


def pattern_fields(inventory: Inventory, paths: pl.Series) -> pl.DataFrame:
    fields = PathPattern(inventory.settings.pattern or "").read(paths, wrapper=inventory.wrapper)
    return fields.with_columns(as_splits(fields["split"])) if "split" in fields else fields


def with_pattern(inventory: Inventory, samples: pl.DataFrame, paths: pl.Series) -> pl.DataFrame:
    """Apply the user's pattern over all else. One with `{label}` also selects the files."""
    if (text := inventory.settings.pattern) is None:
        return samples
    fields = pattern_fields(inventory, paths)
    fits = fields.to_series().is_not_null()
    if not fits.any():
        raise InputError(
            f"The pattern {text!r} fits none of its paths, such as {paths.first()!r}.",
            remedy="Write the pattern like those paths, with {} for text to skip.",
            file=inventory.store.path,
        )
    samples = overlay(samples, fields, on=None)
    if "label" in fields:
        # A flat test folder has other names than the training set, and is still the test set.
        stays = fits | samples["split"].is_not_null() if "split" in samples else fits
        inventory.skip(paths.filter(~stays).drop_nulls(), "does not fit the pattern")
        samples, paths, fits = samples.filter(stays), paths.filter(stays), fits.filter(stays)
    if not fits.all():
        inventory.notes.append(
            f"The pattern does not fit {counted(int((~fits).sum()), 'path')}, such as"
            f" {paths.filter(~fits).first()!r}, whose fields stay unknown."
        )
    return samples


def with_row_pattern(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Apply the user's pattern to a table's paths or, without any, to its ids."""
    if inventory.settings.pattern is None:
        return samples
    names = (n for n in ("path", "sample_id", *samples.columns) if n in samples)
    name = next((name for name in names if samples[name].count()), None)
    return samples if name is None else with_pattern(inventory, samples, samples[name].cast(str))


def with_given_splits(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Apply the splits that the user gave to files, over those that were recognised."""
    splits = samples["path"].replace_strict(
        inventory.given_splits, default=None, return_dtype=pl.String
    )
    return overlay(samples, splits.to_frame("split"), on=None)


def keep_where(
    inventory: Inventory, samples: pl.DataFrame, wanted: pl.Series, reason: str
) -> pl.DataFrame:
    """Keep the wanted samples, and list the others' files as not read."""
    inventory.skip(samples["path"].filter(~wanted), reason)
    return samples.filter(wanted)


def with_named_recordings(samples: pl.DataFrame, videos: list[str]) -> pl.DataFrame:
    """Fill `recording_id` where it is unknown. `videos` are those that lie beside the samples."""
    paths = samples["path"]
    if not (videos or paths.str.contains("(?i)" + "|".join(_PIECES)).any()):
        return samples
    pieces = _pieces(samples, videos)
    if 2 * pieces["name"].count() <= len(paths):
        return samples
    is_number_taken = pl.struct("name", "number").is_duplicated().any().over("name")
    # Where the same frame number comes twice, two folders merely hold videos of the same name.
    name = pl.when(is_number_taken).then("stem").otherwise("name")
    names = pieces.select(pl.when(pl.col("name").is_not_null()).then(name)).to_series()
    known = samples.get_column("recording_id", default=None)
    return samples.with_columns(recording_id=pl.coalesce(known, names).cast(pl.String))


def _pieces(samples: pl.DataFrame, videos: list[str]) -> pl.DataFrame:
    """Split each path into `stem` and `number`, with the stem's last part as `name`."""
    path = pl.col("path")
    parts = [path.str.extract_groups(f"(?i){regex}") for regex in _PIECES]
    beside = path.str.extract_groups(r"^(.+?)[/_. -]+[^/_. \d-]*(\d+)\.\w+$")
    stems = [without_suffix(video).rpartition("/")[2] for video in videos]
    is_beside = beside.struct[0].str.split("/").list.last().is_in(stems)
    parts.append(pl.when(is_beside).then(beside))
    pieces = samples.select(
        label="label" if "label" in samples else pl.lit(None, pl.String),
        stem=pl.coalesce(part.struct[0] for part in parts),
        number=pl.coalesce(part.struct[1] for part in parts),
    ).with_columns(name=pl.col("stem").str.split("/").list.last())
    # `cat/frame_1.jpg` and `train/frame_1.jpg` name no video.
    folders = [n for n in pieces["name"].drop_nulls().unique() if split_of(n) or is_container(n)]
    is_folder = pl.col("name").is_in(folders) | pl.col("name").eq_missing(pl.col("label"))
    return pieces.with_columns(name=pl.when(~is_folder).then("name"))
