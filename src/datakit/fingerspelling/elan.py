"""Writing predicted spans and words as tiers that ELAN opens."""

import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import polars as pl
from pympi.Elan import Eaf

from datakit.errors import InputError
from datakit.media.kinds import is_video
from datakit.runtime.files import SCRATCH_PREFIX, scratch_for
from datakit.runtime.text import listed

_SCORE_TYPE = "score"


def require_no_elan_files(folder: Path) -> None:
    """Stop if a folder holds ELAN files, which may have been corrected by hand."""
    tops = (file.relative_to(folder).parts[0] for file in folder.rglob("*.eaf"))
    if folder.is_file() or any(not top.startswith(SCRATCH_PREFIX) for top in tops):
        cause = "This is a file." if folder.is_file() else "It already holds ELAN files."
        raise InputError(cause, remedy="Choose a new folder.", file=folder)


def write_elan(
    predictions: pl.DataFrame, folder: Path | str, *, model: str, media: Sequence[Path | str] = ()
) -> list[Path]:
    """Write an ELAN file for each recording, with a tier of predictions and one of their scores.

    Args:
        predictions: Rows as `predict_files` gives them: `input`, `path`, `span_start` and
            `span_end` in frames, `fps`, and any of `prediction`, `score` and `probability`.
        folder: A folder that holds no ELAN file yet.
        model: The name that the tiers get.
        media: Videos, or their folders, so that each file can link to its own.

    Returns:
        The files written.

    Raises:
        InputError: The folder holds ELAN files, a frame rate is unknown, or two recordings would
            get one file.
    """
    require_no_elan_files(folder := Path(folder))
    if len(lacking := predictions.filter(pl.col("fps").is_null())["path"].unique().sort()):
        raise InputError(
            f"ELAN counts in milliseconds, and the frame rate is unknown for {listed(lacking)}.",
            remedy="Add an array fps to each .npz file, or write a table with --out.",
        )
    recordings = predictions.partition_by("input", "path", maintain_order=True)
    files = [folder / _file_name(rows["path"][0]) for rows in recordings]
    names = pl.Series([str(file).casefold() for file in files], dtype=pl.String)
    if len(twice := names.filter(names.is_duplicated()).unique().sort()):
        cause = f"Several recordings would be written to {listed(twice)}."
        raise InputError(
            cause, remedy="Predict them in separate runs, or give their parent folder."
        )
    # All are drafted first, since the next run refuses a folder that has some of them.
    is_new = not folder.exists()
    with scratch_for(folder if is_new else folder / "elan") as scratch:
        require_no_elan_files(folder)
        scratch.draft.mkdir()
        drafts = [scratch.draft / file.relative_to(folder) for file in files]
        for rows, file, draft in zip(recordings, files, drafts, strict=True):
            document = Eaf(author="datakit")
            document.remove_tier("default")
            _link(document, rows["path"][0], file, [Path(rows["input"][0]), *map(Path, media)])
            _annotate(document, rows, model)
            draft.parent.mkdir(parents=True, exist_ok=True)
            document.to_file(str(draft))
        for draft, place in (
            [(scratch.draft, folder)] if is_new else zip(drafts, files, strict=True)
        ):
            place.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(place)
    return files


def _file_name(path: str) -> Path:
    # A manifest from elsewhere must not choose a place outside the folder.
    parts = (part for part in PurePosixPath(path.replace("\\", "/")).parts if part.strip("./"))
    return Path(*parts).with_suffix(".eaf")


def _link(document: Eaf, path: str, file: Path, media: Sequence[Path]) -> None:
    if not is_video(path):
        return
    name = PurePosixPath(path).name
    places = (root if root.name == name else root / path for root in media)
    # ELAN asks for a video that is not where the link says.
    video = next((place for place in places if place.is_file()), file.with_name(name))
    relative = quote(Path(os.path.relpath(video, file.parent)).as_posix())
    kind = mimetypes.guess_type(name)[0] or "video/*"
    document.add_linked_file(video.absolute().as_uri(), f"./{relative}", kind)


def _annotate(document: Eaf, rows: pl.DataFrame, model: str) -> None:
    document.add_linguistic_type(_SCORE_TYPE, "Symbolic_Association", timealignable=False)
    # The annotations of one tier may not overlap, so each goes on the first that is free by then.
    ends: list[int] = []
    for row in rows.sort("span_start").iter_rows(named=True):
        start, end = (round(1000 * row[name] / row["fps"]) for name in ("span_start", "span_end"))
        free = next((at for at, last in enumerate(ends) if last <= start), len(ends))
        name = f"{model} {free + 1}" if free else model
        words, scores = f"Fingerspelling ({name})", f"Score ({name})"
        if free == len(ends):
            document.add_tier(words)
            document.add_tier(scores, ling=_SCORE_TYPE, parent=words)
        ends[free : free + 1] = [end]
        document.add_annotation(words, start, end, row.get("prediction") or "")
        if (score := row.get("score", row.get("probability"))) is not None:
            document.add_ref_annotation(scores, words, (start + end) // 2, f"{score:.2f}")
