"""Subtitles (SRT and WebVTT) as sentences, and the sentence in which each term was spelled."""

import html
import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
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
_TIMING = re.compile(r"^\s*\d+:\d+.*-->", re.MULTILINE)
_LANGUAGE = r"\.[a-z]{2,3}(-[A-Za-z]{2,4})?$"


def are_subtitles(path: Path) -> bool:
    return bool(_files(path))


def _files(path: Path) -> list[Path]:
    inside = (file for file in path.rglob("*") if not file.name.startswith("."))
    return [
        f for f in (sorted(inside) if path.is_dir() else [path]) if f.suffix.lower() in _FORMATS
    ]


def read_subtitles(path: Path | str) -> pl.DataFrame:
    """Read each cue of SRT or WebVTT subtitles as a sentence.

    Args:
        path: A file that is named after its video, or a folder of such files.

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
    videos = pl.Series([name.as_posix() for name in names]).str.normalize("NFC")
    videos = videos.str.replace(_LANGUAGE, "")
    if len(twice := videos.filter(videos.is_duplicated()).unique().sort()):
        cause = f"It has several subtitle files for {listed(twice)}."
        raise InputError(cause, remedy="Keep one language and one format.", file=path)
    rows = [
        (f"{video}#{number}", video, *cue)
        for video, file in zip(videos, files, strict=True)
        for number, cue in enumerate(_cues(file), 1)
    ]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _cues(file: Path) -> list[tuple[float, float, str]]:
    import av

    text = read_text(file)

    def demuxed() -> Iterator[tuple[float, float, str]]:
        with av.open(
            io.BytesIO(text.encode()), "r", format=_FORMATS[file.suffix.lower()]
        ) as container:
            for packet in container.demux():
                if packet.pts is not None:
                    start, length = (
                        t * packet.time_base for t in (packet.pts, packet.duration or 0)
                    )
                    words = html.unescape(_MARKUP.sub("", bytes(packet).decode())).split()
                    yield float(start), float(start + length), " ".join(words)

    remedy = "Write each cue's times as in 00:01:02,500 --> 00:01:04,000 (WebVTT has points)."
    try:
        cues = list(demuxed())
    except av.FFmpegError as error:
        raise InputError(
            f"It cannot be read ({error.strerror}).", remedy=remedy, file=file
        ) from error
    # FFmpeg stops at a cue that it cannot read, or takes it for text. It also drops empty ones.
    timed = [
        block
        for block in _TIMING.split(text)[1:]
        if block.partition("\n")[2].partition("\n")[0].strip()
    ]
    if len(cues) < len(timed) or (text.strip() and not cues and "WEBVTT" not in text):
        cause = f"Only {len(cues):,} of its {counted(len(timed), 'cue')} can be read."
        raise InputError(cause, remedy=remedy, file=file)
    return cues


def sentences_of_terms(truth: Truth, subtitles: Path, settings: ScoreSettings) -> pl.DataFrame:
    """Give each row of the truth the cue that covers most of its span, or nulls if none does."""
    cues, terms = read_subtitles(subtitles), true_times(truth, settings)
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
    term, cue = (
        side.select("start", "end").to_numpy()
        for side in (timed[pairs.predicted], cues[pairs.true])
    )
    shared = np.minimum(term[:, 1], cue[:, 1]) - np.maximum(term[:, 0], cue[:, 0])
    found = cues[pairs.true].select(
        "sentence_id", "text", index=timed["index"].gather(pairs.predicted)
    )
    best = found[np.argsort(-shared, kind="stable")].unique("index", keep="first")
    rows = (
        terms.with_row_index()
        .select("index")
        .join(best, on="index", how="left", maintain_order="left")
    )
    return rows.drop("index")
