from pathlib import Path
from typing import Annotated

import typer

from datakit import lineage, manifest, runtime, splits
from datakit.cli import output
from datakit.cli.options import AsJson, ManifestPath, Media

_SHOWN = 5


def command(
    path: ManifestPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The linked manifest to write.")],
    rule: Annotated[str, typer.Option(help="align, phash:BITS or dct:BITS.")] = "align",
    decisions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Lines of 'same A B' and 'not same A B'. By default decisions.txt beside the "
            "output, or else beside the manifest.",
        ),
    ] = None,
    sizes: Annotated[
        bool, typer.Option("--sizes", help="Also show family sizes by label and by signer.")
    ] = False,
    media: Media = None,
    as_json: AsJson = False,
) -> None:
    """Find copies and near-identical frames, and fill lineage_id and source_id."""
    settings = lineage.LinkSettings(rule=rule)
    opened = open_input(path, out, media=media)
    beside = (place.with_name(lineage.DECISIONS_FILE) for place in (out, opened.file or out))
    decisions = decisions or next(filter(Path.is_file, beside), None)
    if decisions:
        runtime.refuse_overwrite(out, decisions)
    with runtime.caching(out.parent, opened.info.name):
        result = lineage.link(opened, settings, decisions=decisions)
    manifest.write_manifest(result.manifest, out)
    links = lineage.write_links(result, out)
    samples = result.manifest.usable().samples
    keys = [key for key in ("label", "signer_id") if sizes and samples[key].count()]
    breakdowns = {key: lineage.family_sizes(samples, key) for key in keys}
    if as_json:
        output.as_json(
            {
                **result.record.model_dump(),
                "manifest": out,
                "links_file": links,
                "conflicting_families": result.label_conflicts.to_dicts(),
                "links_across_people": result.across_people.drop("pose").to_dicts(),
                "sizes": {key: table.to_dicts() for key, table in breakdowns.items()},
            }
        )
        return
    _summarise(result.record, decisions)
    for table in breakdowns.values():
        output.line()
        output.table([name.replace("_", " ") for name in table.columns], table.iter_rows())
    _list_for_review(result)
    output.line(f"Wrote {out}, and each link's score and transform to {links}.")


def open_input(path: Path, out: Path, *, media: Path | None) -> "manifest.Manifest":
    """Open a manifest from which `out` is made, which must replace neither it nor its media."""
    opened = splits.thaw(splits.open_manifest(path, media=media))
    runtime.refuse_overwrite(out, path, *opened.inputs)
    return opened


def _summarise(record: "lineage.LinkRecord", decisions: Path | None) -> None:
    families = runtime.counted(record.families, "family", "families")
    sources = runtime.counted(record.sources, "source")
    output.line(f"{runtime.counted(record.samples, 'sample')}: {families}, {sources}.", bold=True)
    share = record.samples_in_families / max(record.samples, 1)
    output.line(
        f"{share:.2%} share a family and {record.singletons:,} stand alone. The median family has "
        f"{record.median_family:g} and the largest {record.largest_family:,}."
    )
    if record.decisions:
        output.line(f"Applied {runtime.counted(record.decisions, 'decision')} from {decisions}.")
    if record.families_across_splits:
        output.line(
            f"Families in more than one split: {record.families_across_splits:,}", color="red"
        )


def _list_for_review(result: "lineage.LinkResult") -> None:
    if count := result.record.label_conflicts:
        output.line(f"\nFamilies with conflicting labels: {count:,}", color="yellow")
        rows = result.label_conflicts.head(_SHOWN).iter_rows()
        output.table(
            ["family", "samples", "labels"],
            ((family, size, runtime.listed(labels)) for family, size, labels in rows),
        )
    if count := result.record.across_people:
        output.line(f"\nLinks between different people, to review: {count:,}", color="yellow")
        columns = ["first", "first_signer", "second", "second_signer", "score"]
        rows = result.across_people.select(columns).head(_SHOWN).iter_rows()
        output.table(["sample", "signer", "sample", "signer", "score"], rows)
        output.line(
            f"To part two, write `not same A B` in {lineage.DECISIONS_FILE} and link again."
        )
