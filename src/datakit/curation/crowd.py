"""Tables whose rows are about clips, joined to the manifest."""

from pathlib import Path

import polars as pl

from datakit.curation.funnel import Funnel
from datakit.errors import InputError
from datakit.manifest import loose_ids
from datakit.runtime import counted, listed
from datakit.tables import TypedTable

_CLIP_HEADERS = "sample_id attachment_id clip_id video_id path file_name file video clip id"
_PERSON_HEADERS = "validator_id annotator_id worker_id validator annotator worker user_id"


def open_table(path: Path) -> TypedTable:
    return TypedTable.of(path, name=str(path))


def people(table: TypedTable) -> pl.Series:
    """Who wrote each row, spelled so that `07` and `7` are one person."""
    typed = table.text(*_PERSON_HEADERS.split())
    ids = typed.to_frame("person").select(loose_ids("person")).to_series()
    table.refuse(ids.is_null(), typed, "names nobody", remedy="Write the person's id.")
    return ids


def clips_named(funnel: Funnel, table: TypedTable, *, noun: str) -> pl.Series:
    """The sample that each row means by its id, path or file name, or null for none."""
    typed, samples = table.text(*_CLIP_HEADERS.split()), funnel.manifest.samples
    ids = table.look_up(typed, samples["sample_id", "path"], samples["sample_id"])
    if not ids.count():
        raise InputError(
            f"It names no clip of the manifest{': it has ' * bool(len(typed))}"
            f"{listed(typed.unique(maintain_order=True), most=3)}.",
            remedy="Name each clip by its sample_id, its path or its file name.",
            file=table.file,
        )
    # A clip that was too damaged to ingest may well have been judged.
    if strays := ids.null_count():
        funnel.notes.append(f"Ignored, as the manifest lacks the clip: {counted(strays, noun)}.")
    return ids.alias("sample_id")
