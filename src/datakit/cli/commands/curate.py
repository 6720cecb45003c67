from pathlib import Path
from typing import Annotated, Any

import typer

from datakit import curation, runtime, splits
from datakit.cli import options, output


def _rule(text: str) -> Any:
    return typer.Option(help=text, show_default=False)


def _table(text: str) -> Any:
    return typer.Option(metavar="TABLE", help=text)


def command(
    context: typer.Context,
    manifest: Annotated[Path, typer.Argument(help="A manifest of clips, as ingest wrote it.")],
    out: Annotated[
        Path, typer.Option(metavar="M.parquet", help="Converted clips go in a zip beside it.")
    ],
    min_side: Annotated[int | None, _rule("Pixels on the short side. [720]")] = None,
    min_frames: Annotated[int | None, _rule("Frames before trimming. [30]")] = None,
    min_fps: Annotated[float | None, _rule("Frames a second. [15]")] = None,
    duplicates: Annotated[bool | None, _rule("Reject exact copies. [on]")] = None,
    near_duplicates: Annotated[bool | None, _rule("Reject edited copies too. [off]")] = None,
    votes: Annotated[Path | None, _table("sample_id, validator_id, vote.")] = None,
    exams: Annotated[Path | None, _table("validator_id, score.")] = None,
    min_exam: Annotated[float | None, _rule("The score that lets a vote count. [0.8]")] = None,
    min_votes: Annotated[int | None, _rule("Votes that a clip needs. [3]")] = None,
    max_votes: Annotated[int | None, _rule("Later votes are not counted. [5]")] = None,
    min_approval: Annotated[float | None, _rule("The share of votes in favour. [0.7]")] = None,
    own_votes: Annotated[bool | None, _rule("Count votes on one's own clip. [off]")] = None,
    intervals: Annotated[
        Path | None, _table("sample_id, annotator_id, start_frame, end_frame.")
    ] = None,
    min_annotators: Annotated[int | None, _rule("Intervals that a clip needs. [3]")] = None,
    min_overlap: Annotated[float | None, _rule("IoU with the median interval. [0.5]")] = None,
    table_fps: Annotated[float | None, _rule("The tables' frame rate. [each clip's]")] = None,
    merge: Annotated[
        list[Path] | None, typer.Option(metavar="M.parquet", help="Add its clips. Repeatable.")
    ] = None,
    new_labels: Annotated[bool | None, _rule("Keep merged clips of new classes. [off]")] = None,
    shared_signers: Annotated[bool | None, _rule("Merged signer ids are shared. [on]")] = None,
    boxes: Annotated[Path | None, _table("sample_id, frame, x1, y1, x2, y2 of hands.")] = None,
    out_frames: Annotated[int | None, _rule("Frames in a row with the hand out. [5]")] = None,
    out_share: Annotated[float | None, _rule("Out is over this share of a box. [0.5]")] = None,
    one_per_signer: Annotated[bool | None, _rule("One clip a signer and class. [on]")] = None,
    no_sign: Annotated[int | None, _rule("Samples to cut from outside signs. [0]")] = None,
    no_sign_label: Annotated[str | None, _rule("Their label. [no sign]")] = None,
    no_sign_frames: Annotated[int | None, _rule("Their least length. [8]")] = None,
    no_sign_margin: Annotated[int | None, _rule("Frames between them and the sign. [3]")] = None,
    seed: options.Seed = 0,
    trim: Annotated[bool | None, _rule("Cut each clip to its sign. [on]")] = None,
    fps: Annotated[float | None, _rule("Convert to this rate. 0 converts nothing. [30]")] = None,
    prefer: Annotated[
        Path | None,
        typer.Option(metavar="VERSION", help="Among equal clips, keep those frozen here."),
    ] = None,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Filter, validate, trim and convert clips by Bukva's rules. Exits 1 if none is left."""
    given = {name: context.params[name] for name in curation.CurateSettings.model_fields}
    curated = curation.curate(
        splits.open_manifest(manifest, media=media),
        out,
        curation.CurateSettings(**{name: v for name, v in given.items() if v is not None}),
        tables=curation.CrowdTables(exams=exams, votes=votes, intervals=intervals, boxes=boxes),
        merge=[splits.open_manifest(path) for path in merge or ()],
        prefer=splits.open_manifest(prefer).usable().samples["sample_id"].to_list()
        if prefer
        else (),
    )
    record, kept = curated.record, curated.record.steps[-1].left
    if as_json:
        output.as_json({"manifest": out, "media": curated.archive, "kept": kept, **dict(record)})
    else:
        output.table(record.header, record.rows())
        for note in record.notes:
            output.line(note)
        output.line(f"Wrote {out}, which keeps {runtime.counted(kept, 'clip')}.")
    if not kept:
        output.warning("No clip is left. Relax the rule that rejected them: see --help.")
        raise typer.Exit(1)
