"""The video that a frame or a segment was taken from, where its name says so."""

import polars as pl

from datakit.ingest.names import is_container, split_of, without_suffix
from datakit.media import VIDEO_SUFFIXES

_EXTENSIONS = "|".join(suffix[1:] for suffix in VIDEO_SUFFIXES)
_PIECES = (
    # walk/frame_0012.jpg, walk_frame12.png, walk_seg03.mp4
    r"^(.+?)[/_. -]+(?:frame|frm|seg|segment|chunk|part)[_ -]?(\d+)\.\w+$",
    # walk.mp4_0012.jpg, walk.mp4/0012.jpg
    rf"^(.+)\.(?:{_EXTENSIONS})[/_. -]+\D*(\d+)\.\w+$",
    # An id with the start and the end, as Kinetics has it.
    rf"^(?:.*/)?([\w-]{{11}})_(\d{{6}})_\d{{6}}\.(?:{_EXTENSIONS})$",
)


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
    """Each path's `stem` before the number, the `number`, and the stem's last part as `name`."""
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
