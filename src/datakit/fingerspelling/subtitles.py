"""Subtitles (SRT and WebVTT) as sentences, and the sentence in which each term was spelled."""

import html
import io
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import polars as pl

from datakit.errors import InputError
from datakit.evaluation.statistics.detection import Pairs
from datakit.fingerspelling.inputs import Truth
from datakit.fingerspelling.settings import ScoreSettings
from datakit.fingerspelling.spans import true_times
from datakit.runtime.text import counted, listed
from datakit.tables.columns import TypedTable
from datakit.tables.reading import read_text

_FORMATS = {".srt": "srt", ".vtt": "webvtt"}
_COLUMNS = pl.Schema(
    dict.fromkeys(("sentence_id", "video"), pl.String())
    | dict.fromkeys(("start_time", "end_time"), pl.Float64())
    | {"text": pl.String()}
)
# Styles, voices and times within a cue, and the placing that SRT borrows from ASS.
_MARKUP = re.compile(r"</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")
_CUE_WITH_TEXT = re.compile(r"^ *\d+:\d+[\d:.,]* *-+>.*\n *\S", re.MULTILINE)
_LANGUAGE = r"\.[a-z]{2,3}(-[A-Za-z]{2,4})?$"


def are_subtitles(path: Path) -> bool:
    return bool(_files(path))


def _files(path: Path) -> list[Path]:
    inside = (file for file in path.rglob("*") if not file.name.startswith("."))
    return [
        f for f in (sorted(inside) if path.is_dir() else [path]) if f.suffix.lower() in _FORMATS
    ]


def read_subtitles(path: Path | str, *, videos: Iterable[str] = ()) -> pl.DataFrame:
    """Read each cue of SRT or WebVTT subtitles as a sentence.

    Args:
        path: A file that is named after its video, or a folder of such files.
        videos: The videos' names, where one ends as a language does, such as `take.one.mp4`.

    Returns:
        `sentence_id`, `video`, `start_time` and `end_time` in seconds, and `text` without markup.
        The id is the video's name and the cue's rank in time, as in `story#3`.

    Raises:
        InputError: There is no such file, a cue cannot be read, or a video has two files.
    """
    if not (files := _files(path := Path(path))):
        remedy = "Give an .srt or .vtt file, or a folder of them."
        raise InputError("It holds no subtitles.", remedy=remedy, file=path)
    names = [
        (f.relative_to(path) if path.is_dir() else Path(f.name)).with_suffix("") for f in files
    ]
    named = _without_languages(pl.Series([name.as_posix() for name in names]), videos)
    if len(twice := named.filter(named.is_duplicated()).unique().sort()):
        cause = f"It has several subtitle files for {listed(twice)}."
        raise InputError(cause, remedy="Keep one language and one format.", file=path)
    rows = [
        (f"{video}#{number}", video, *cue)
        for video, file in zip(named, files, strict=True)
        for number, cue in enumerate(_cues(file), 1)
    ]
    if not rows:
        raise InputError("It holds no cue.", remedy="Check that these are subtitles.", file=path)
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _without_languages(names: pl.Series, videos: Iterable[str]) -> pl.Series:
    """Take an ending such as `.en` off each name, unless a video's own name has it."""
    paths = [PureWindowsPath(video) for video in videos]
    known = pl.Series([name for path in paths for name in (path.name, path.stem)], dtype=pl.String)
    names = names.str.normalize("NFC")
    is_whole = names.str.replace(r"^.*/", "").is_in(known.str.normalize("NFC").implode())
    return names.zip_with(is_whole, names.str.replace(_LANGUAGE, ""))


def _cues(file: Path) -> list[tuple[float, float, str]]:
    import av

    text, cues = read_text(file), []
    stream, form = io.BytesIO(text.encode()), _FORMATS[file.suffix.lower()]
    remedy = "Write each cue's times as in 00:01:02,500 --> 00:01:04,000 (WebVTT has points)."
    try:
        with av.open(stream, "r", format=form) as container:
            for cue in container.demux():
                if cue.pts is not None:
                    start, end = cue.pts, cue.pts + (cue.duration or 0)
                    words = html.unescape(_MARKUP.sub("", bytes(cue).decode())).split()
                    unit = cue.time_base
                    cues.append((float(start * unit), float(end * unit), " ".join(words)))
    except av.FFmpegError as error:
        cause = f"It cannot be read ({error.strerror})."
        raise InputError(cause, remedy=remedy, file=file) from error
    # FFmpeg stops at a cue that it cannot read, or takes it for the text of the one before.
    if len(cues) < (count := len(_CUE_WITH_TEXT.findall(text))):
        cause = f"Only {len(cues):,} of its {counted(count, 'cue')} can be read."
        raise InputError(cause, remedy=remedy, file=file)
    return cues


def sentences_of_terms(truth: Truth, subtitles: Path, settings: ScoreSettings) -> pl.DataFrame:
    """Give each row of the truth the cue that covers most of its span, or nulls if none does."""
    terms = true_times(truth, settings)
    cues = read_subtitles(subtitles, videos=terms["video"].unique())
    table = TypedTable(cues, str(subtitles))
    videos = table.look_up(cues["video"], [terms["video"]], terms["video"])
    if not videos.count():
        raise InputError(
            f"No subtitles are named after a video of {truth.table.file}.",
            remedy=f"Name each file after its video, such as {terms['video'][0]!r}.",
            file=subtitles,
        )
    if len(others := cues["video"].filter(videos.is_null()).unique().sort()):
        truth.notes.append(f"Ignored, as the truth has no such video: {listed(others)}.")
    cues = cues.with_columns(video=videos, start="start_time", end="end_time").drop_nulls("video")
    cues = cues.sort("video", "start", "end")
    timed = terms.with_row_index().drop_nulls("start")
    pairs = Pairs.of(cues, timed, min_iou=0)
    met = cues[pairs.true].hstack(
        timed[pairs.predicted].select("index", since="start", until="end")
    )
    shared = pl.min_horizontal("end", "until") - pl.max_horizontal("start", "since")
    best = met.sort(-shared, "start").unique("index", keep="first")
    rows = terms.with_row_index().join(best, on="index", how="left", maintain_order="left")
    return rows.select("sentence_id", "text")
