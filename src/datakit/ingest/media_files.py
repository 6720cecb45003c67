"""Find the images, videos and keypoint files that are samples, and measure them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from datakit import media
from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.folders import read_folders
from datakit.ingest.paths.matching import FileIndex, Mention, file_columns
from datakit.ingest.paths.names import (
    ILLUSTRATIONS,
    folder_of,
    is_container,
    is_data_file,
    name_of,
    suffix_of,
    without_suffix,
)
from datakit.ingest.presets import Preset, TablePreset
from datakit.ingest.samples import stacked
from datakit.ingest.tables.fields import MEASURED, is_export
from datakit.ingest.tables.sheets import open_sheets
from datakit.ingest.tables.spans import with_intervals
from datakit.media.describing import looks_like_image
from datakit.media.hashing import SCAN_COLUMNS
from datakit.media.keypoints import describe_poses
from datakit.media.kinds import describe_files, is_pose_file, is_video
from datakit.media.members import UnreadableMedia
from datakit.media.video.clip import (
    CLIP_COLUMNS,
    Video,
    span_paths,
    span_recordings,
    with_clip_columns,
)
from datakit.poses.samples import POSE_PATH, match_poses, pose_columns, with_keypoint_spans
from datakit.runtime.text import counted, listed

_NEVER_IMAGES = (".txt", ".xml", ".md", ".yaml", ".yml")

# Fewer files than this, or a smaller share of classes that the others fill, are strays.
_MIN_FILES, _MIN_SHARE = 3, 0.05
_COUNTER = re.compile(r"[_. -]+[^\W\d_]*\d*$")
_STILL = "\0still"

_ADDRESS = ("path", "span_start", "span_end", "sign_start", "sign_end")
_CLIP_MEASURES = [name for name in CLIP_COLUMNS if name not in _ADDRESS]

_FILES_TRIED = 5
_MAX_BYTES_TRIED = 2**26

# More images than this are a dataset beside any annotation table, or beside any table of pixels.
MAX_ILLUSTRATIONS = 30


@dataclass(frozen=True)
class SampleFiles:
    """Files that are each a sample, how to measure them, and their name unless they are images."""

    noun: str | None
    paths: Sequence[str]
    measure: Callable[[Inventory, pl.DataFrame], pl.DataFrame]


class MediaFiles:
    """A dataset's images, videos and keypoint files, before it is known which are the samples.

    `keypoints` is empty unless those files are the dataset, and the other two are empty if so.
    """

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        # An image may have any name that says nothing else.
        others = set(inventory.others(lambda name: not _starts_as_image(inventory, name)))
        self.images = [name for name in inventory.waiting() if name not in others]
        self.videos = inventory.others(is_video)
        self.keypoints = keypoint_files(inventory)
        if len(self.keypoints) > max(len(self.images), 2 * len(self.videos)):
            inventory.skip([*self.images, *self.videos], "an illustration beside the keypoints")
            self.images, self.videos = [], []
        else:
            self.keypoints = []

    @property
    def images_share_a_folder(self) -> bool:
        return len(set(map(folder_of, self.images))) <= 1

    @cached_property
    def are_mixed(self) -> bool:
        """Whether both images and videos are samples, as still letters are beside moving ones.

        Thumbnails of the videos are not, nor are the videos that the images were cut from.
        """
        inventory, images, videos = self._inventory, self.images, self.videos
        fewer, more = sorted((images, videos), key=len)
        if (
            len(fewer) < _MIN_FILES
            or inventory.waiting_with(".eaf")
            or _show_the_same(images, videos)
        ):
            return False
        if kinds := set(map(is_video, _named_in_tables(inventory, [*images, *videos]))):
            return len(kinds) == 2
        return _fill_classes(inventory, fewer, more)

    def choose_samples(self) -> SampleFiles:
        """Choose the kind of file that the dataset consists of, where no table's rows are it."""
        if self.keypoints:
            return SampleFiles("keypoints", self.keypoints, as_keypoint_samples)
        if self.are_mixed:
            return SampleFiles("images and videos", sorted(self.images + self.videos), _with_both)
        if self.videos and len(self.videos) >= len(self.images):
            self._inventory.skip(self.images, "an image beside the videos")
            return SampleFiles("videos", self.videos, with_clips)
        return SampleFiles(None, self.images, _with_pixels)


def _with_pixels(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    paths = samples["path"].unique(maintain_order=True).to_list()
    described = inventory.keep_readable(describe_files(inventory.store, paths))
    if "scan_format" in described and not is_export(samples):
        samples = samples.rename({name: f"table_{name}" for name in SCAN_COLUMNS}, strict=False)
    samples = samples.drop(set(described.columns) - {"path"}, strict=False)
    samples = inventory.keep_rows(samples, pl.col("path").is_in(described["path"].implode()))
    return samples.join(described, on="path", maintain_order="left")


def _with_both(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    is_clip = samples["path"].map_elements(is_video, pl.Boolean)
    # Rows without a path pass through the reading of clips, and get its columns.
    stills = _with_pixels(inventory, samples.filter(~is_clip)).rename({"path": _STILL})
    both = with_clips(inventory, stacked([samples.filter(is_clip), stills]))
    return both.with_columns(path=pl.coalesce("path", _STILL)).drop(_STILL)


def _starts_as_image(inventory: Inventory, name: str) -> bool:
    if is_video(name) or is_data_file(name) or suffix_of(name) in _NEVER_IMAGES:
        return False
    try:
        return looks_like_image(inventory.store, name)
    except UnreadableMedia as problem:
        inventory.skip([name], problem.reason, damaged=True)
        return False


def _show_the_same(images: Sequence[str], videos: Sequence[str]) -> bool:
    """Tell whether the images are mostly named after the videos."""
    stems = Counter(name_of(without_suffix(name)) for name in (*images, *videos))

    def key(path: str) -> str:
        # `A/1.jpg` and `J/1.mp4` share a counter, which their folders tell apart.
        stem = name_of(path)
        return f"{name_of(folder_of(path))}/{stem}" if stem.isdigit() and stems[stem] > 2 else stem

    films = {key(without_suffix(name)) for name in videos}
    found = [
        films & {key(path), key(_COUNTER.sub("", path)), key(folder_of(path))}
        for path in map(without_suffix, images)
    ]
    return 2 * sum(map(bool, found)) > len(images) or 2 * len(set().union(*found)) > len(films)


def _fill_classes(inventory: Inventory, fewer: Sequence[str], more: Sequence[str]) -> bool:
    alone = read_folders(more, splits=inventory.split_folders)
    together = read_folders([*more, *fewer], splits=inventory.split_folders)
    if any(together[folder] != place for folder, place in alone.items()):
        return False
    known = {place.label for place in alone.values()}
    labels = (together[folder_of(name)].label for name in fewer)
    sizes = Counter(label for label in labels if label and _may_be_class(label))
    is_new_class = any(label not in known and size >= _MIN_FILES for label, size in sizes.items())
    return is_new_class or sizes.total() >= max(_MIN_FILES, _MIN_SHARE * len(more))


def _may_be_class(folder: str) -> bool:
    return not (is_container(folder) or re.match(ILLUSTRATIONS, f"{folder}/"))


def _named_in_tables(inventory: Inventory, files: Sequence[str]) -> Iterator[str]:
    """Yield the files that tables have a row for. A second column of files holds companions."""
    index = FileIndex(files)
    for sheet in open_sheets(inventory)[0]:
        for header in file_columns(sheet.table, index)[:1]:
            cells = sheet.table[header].drop_nulls().unique().cast(str)
            found = index.find(list(map(Mention, cells)), near=folder_of(sheet.name))
            yield from (names[0] for names in found if len(names) == 1)


def with_clips(
    inventory: Inventory, samples: pl.DataFrame, preset: Preset | None = None
) -> pl.DataFrame:
    """Measure each row's video or span. Rows without a `path` stay, and unreadable ones go."""
    store = inventory.store
    paths = samples["path"].drop_nulls().unique()
    videos = {path: Video(store.member(path), path) for path in paths}
    samples = with_intervals(inventory, samples, videos, preset=preset is not None)
    samples = with_clip_columns(_without_measured(samples))
    if isinstance(preset, TablePreset) and preset.video_folder:
        # The table counts the frames of the uncut video, and this one is the interval alone.
        is_cut = pl.col("path").str.split("/").list.contains(preset.video_folder).fill_null(False)
        samples = samples.with_columns(
            pl.when(is_cut).then(0).otherwise("sign_start").alias("sign_start"),
            pl.when(is_cut).then(-1).otherwise("sign_end").alias("sign_end"),
        )
    described = _described(inventory, samples, videos)
    samples = samples.drop(*_CLIP_MEASURES).join(
        described, on=_ADDRESS, how="left", nulls_equal=True, maintain_order="left", suffix="_read"
    )
    samples = inventory.keep_rows(
        samples, pl.col("path").is_null() | pl.col("frames").is_not_null()
    )
    samples = _with_signs(inventory, samples)
    for name in MEASURED:
        if f"{name}_read" in samples:
            read = pl.coalesce(f"{name}_read", name).alias(name)
            samples = samples.with_columns(read).drop(f"{name}_read")
    _note_variable_rates(inventory, samples)
    if "recording_id" not in samples:
        samples = samples.with_columns(recording_id=pl.lit(None, pl.String))
    return samples.with_columns(span_recordings())


def _without_measured(samples: pl.DataFrame) -> pl.DataFrame:
    if is_export(samples):
        return samples.drop(_CLIP_MEASURES, strict=False)
    return samples.rename({name: f"table_{name}" for name in _CLIP_MEASURES}, strict=False)


def _described(
    inventory: Inventory, samples: pl.DataFrame, videos: Mapping[str, Video]
) -> pl.DataFrame:
    """Measure the distinct clips that the rows ask for, and return the readable ones."""
    from datakit.media.video.describing import describe_clips

    asked = samples.select(_ADDRESS).drop_nulls("path").unique().sort(_ADDRESS)
    clips = [
        media.Clip(videos[path], start or 0, end, None if first is None else (first, last))
        for path, start, end, first, last in asked.iter_rows()
    ]
    measured = describe_clips(clips).drop("span_start", "span_end")
    measured = measured.rename({name: f"{name}_read" for name in ("sign_start", "sign_end")})
    described = asked.hstack(measured)
    failed = described.filter(pl.col("problem").is_not_null())
    for path in failed["path"].unique():
        videos[path].member.confirm()
    for name, problem in failed.select(span_paths(), "problem").iter_rows():
        inventory.skip([name], problem, damaged=True)
    inventory.take(videos)
    return described.filter(pl.col("problem").is_null()).drop("problem")


def _with_signs(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Settle each clip's sign interval.

    An interval that lies in its clip is kept. A clip as long as its interval was cut to it.
    """
    start, end, frames = pl.col("sign_start"), pl.col("sign_end"), pl.col("frames")
    fits = pl.col("sign_end_read").is_not_null()
    is_whole = (end < 0) | ((end - start - frames).abs() <= 1)
    if lost := samples.filter(~fits, ~is_whole)["path"].to_list():
        inventory.notes.append(
            f"The sign interval lies outside the video, and is left out, for"
            f" {counted(len(lost), 'clip')}: {listed(lost, most=2)}."
        )

    def settled(name: str, whole: pl.Expr) -> pl.Expr:
        kept = pl.when(frames.is_null()).then(name).when(fits).then(f"{name}_read")
        return kept.when(is_whole).then(whole).cast(pl.Int32).alias(name)

    samples = samples.with_columns(settled("sign_start", pl.lit(0)), settled("sign_end", frames))
    return samples.drop("sign_start_read", "sign_end_read")


def _note_variable_rates(inventory: Inventory, samples: pl.DataFrame) -> None:
    if count := samples["variable_rate"].sum():
        inventory.notes.append(
            f"The frame rate varies in {counted(int(count), 'clip')}, whose fps is the mean."
        )


def keypoint_files(inventory: Inventory) -> list[str]:
    """The waiting `.pose`, `.npy` and `.npz` files, unless they hold pictures or features."""
    store, names = inventory.store, inventory.others(is_pose_file)
    if not names or any(name.lower().endswith(".pose") for name in names):
        return names
    for name in names[:: 1 + len(names) // _FILES_TRIED]:
        with suppress(OSError):
            is_small = store.member(name).size < _MAX_BYTES_TRIED
            if is_small and describe_poses(store, [name])["sha256"].count():
                return names
    return []


def as_keypoint_samples(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Measure each row's keypoint file, and drop the rows whose file cannot be read."""
    paths = samples["path"].drop_nulls().unique(maintain_order=True).to_list()
    described = inventory.keep_readable(describe_poses(inventory.store, paths))
    described = described.with_columns(pose_columns()).rename({"fps": "file_fps"})
    samples = with_clip_columns(samples).drop(set(described.columns) - {"path"}, strict=False)
    fps = pl.coalesce("file_fps", "fps")
    samples = samples.join(described, on="path", how="left", maintain_order="left")
    samples = inventory.keep_rows(
        samples, pl.col("path").is_null() | pl.col("sha256").is_not_null()
    )
    samples = samples.with_columns(fps=fps, duration=pl.col("frames") / fps).drop("file_fps")
    return with_keypoint_spans(samples, samples["fps"], among=samples["sha256"].is_not_null())


def with_keypoints(inventory: Inventory, samples: pl.DataFrame) -> pl.DataFrame:
    """Attach the keypoint files that are named after the samples."""
    if POSE_PATH in samples or not (names := keypoint_files(inventory)):
        return samples
    try:
        matched = match_poses(samples, inventory.store, names)
    except InputError as error:
        inventory.notes.append(f"No keypoints were attached. {error.cause}")
        return samples
    used = matched.drop_nulls().unique().sort().to_list()
    described = inventory.keep_readable(describe_poses(inventory.store, used))
    if described.is_empty():
        return samples
    inventory.companions += len(described)
    found = matched.to_frame().join(
        described.select(pose_columns()),
        on=POSE_PATH,
        how="left",
        maintain_order="left",
    )
    found = found.with_columns(pl.when(pl.col("pose_sha256").is_not_null()).then(POSE_PATH))
    count = counted(found["pose_sha256"].count(), "sample")
    inventory.notes.append(f"Keypoints were found for {count}.")
    return samples.with_columns(found)
