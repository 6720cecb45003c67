"""The commands that find copies."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from datakit import lineage, manifest, splits
from datakit.cli import options, output
from datakit.runtime.text import counted, listed

if TYPE_CHECKING:
    from datakit.lineage.settings import LinkRecord, RuleScore

_SHOWN = 5


def run_link(
    path: options.ManifestPath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The linked manifest to write.")],
    settings: lineage.LinkSettings,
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
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Find copies, near-identical frames and scenes, and record their groups."""
    from datakit.lineage.linking import family_sizes, link_and_write

    opened = options.open_input(path, out, media=media)
    result = link_and_write(opened, out, settings, decisions=decisions)
    links = result.path_of_links(out)
    samples = result.manifest.usable().samples
    keys = [key for key in ("label", "signer_id") if sizes and samples[key].count()]
    breakdowns = {key: family_sizes(samples, key) for key in keys}
    if as_json:
        output.as_json(
            {
                **result.record.model_dump(),
                "scenes": result.scenes and result.scenes.record.model_dump(),
                "manifest": out,
                "links_file": links,
                "conflicting_families": result.label_conflicts.to_dicts(),
                "links_across_people": result.across_people.drop("pose").to_dicts(),
                "sizes": {key: table.to_dicts() for key, table in breakdowns.items()},
            }
        )
        return
    _print_families(result.record, result.decisions)
    if result.scenes:
        output.line(result.scenes.record.sentence)
    for table in breakdowns.values():
        output.line()
        output.table([name.replace("_", " ") for name in table.columns], table.iter_rows())
    _list_for_review(result)
    output.line(f"Wrote {out}, and each link's score and transform to {links}.")


def _print_families(record: LinkRecord, decisions: Path | None) -> None:
    families = counted(record.families, "family", "families")
    sources = counted(record.sources, "source")
    output.line(f"{counted(record.samples, 'sample')}: {families}, {sources}.", bold=True)
    share = record.samples_in_families / max(record.samples, 1)
    output.line(
        f"{share:.2%} share a family and {record.singletons:,} stand alone. The median family has "
        f"{record.median_family:g} and the largest {record.largest_family:,}."
    )
    if record.decisions:
        output.line(f"Applied {counted(record.decisions, 'decision')} from {decisions}.")
    if record.families_across_splits:
        output.line(
            f"Families in more than one part: {record.families_across_splits:,}", color="red"
        )


def _list_for_review(result: lineage.LinkResult) -> None:
    from datakit.lineage.decisions import DECISIONS_FILE

    if count := result.record.label_conflicts:
        output.line(f"\nFamilies with conflicting labels: {count:,}", color="yellow")
        rows = result.label_conflicts.head(_SHOWN).iter_rows()
        output.table(
            ["family", "samples", "labels"],
            ((family, size, listed(labels)) for family, size, labels in rows),
        )
    if count := result.record.across_people:
        output.line(f"\nLinks between different people, to review: {count:,}", color="yellow")
        columns = ["first", "first_signer", "second", "second_signer", "score"]
        rows = result.across_people.select(columns).head(_SHOWN).iter_rows()
        output.table(["sample", "signer", "sample", "signer", "score"], rows)
        output.line(f"To part two, write `not same A B` in {DECISIONS_FILE} and link again.")


def run_trace(
    path: options.ManifestPath,
    sources: Annotated[
        Path, typer.Option(metavar="S.parquet", help="The manifest of the known originals.")
    ],
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The traced manifest to write.")],
    media: options.Media = None,
    sources_media: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The originals' folder or archive, if it has moved."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Match images to known originals, and copy their source_id and signer_id."""
    from datakit.lineage.tracing import write_matches

    opened = options.open_input(path, out, media=media)
    result = lineage.trace(opened, options.open_input(sources, out, media=sources_media))
    manifest.write_manifest(result.manifest, out)
    matches, record = write_matches(result, out), result.record
    if as_json:
        output.as_json({**record.model_dump(), "manifest": out, "matches_file": matches})
        return
    output.line(
        f"Traced {record.traced:,} of {counted(record.samples, 'sample')} to "
        f"{record.originals_found:,} of {counted(record.originals, 'original')}.",
        bold=True,
    )
    if record.abstained:
        output.line(f"No original fits the other {record.abstained:,}, which keep their ids.")
    if record.close_calls:
        output.line(f"For {record.close_calls:,}, a second original fits almost as well.")
    output.line(f"Wrote {out}, and each match's score and margin to {matches}.")


def run_calibrate(
    path: options.ManifestPath,
    settings: lineage.CalibrateSettings,
    media: options.Media = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how well each linking rule recovers sources, on this dataset's own images."""
    calibration = lineage.calibrate(splits.open_manifest(path, media=media), settings)
    if as_json:
        output.as_json(calibration)
        return
    made = counted(calibration.derivatives, "derivative")
    _print_rule_scores(
        f"On {calibration.originals:,} of the images and {made} made from them", calibration.made
    )
    output.line(calibration.caveat + "\n")
    if calibration.recorded:
        _print_rule_scores("On the recorded sources", calibration.recorded)
        output.line()
    output.line(calibration.verdict, color="green" if calibration.source_groups else "yellow")


def _print_rule_scores(title: str, scores: Sequence[RuleScore]) -> None:
    def percent(share: float | None, digits: int = 2) -> str:
        return "no pairs" if share is None else f"{share:.{digits}%}"

    output.line(title, bold=True)
    output.table(
        [
            "rule",
            "sensitivity",
            "specificity",
            "precision",
            "false mergers",
            "split sources",
            "99%",
        ],
        (
            [
                score.rule,
                percent(score.sensitivity),
                percent(score.specificity, 3),
                percent(score.precision),
                f"{score.false_mergers:,} / {score.groups:,}",
                f"{score.split_sources:,} / {score.sources:,}",
                "met" if score.passes else "missed",
            ]
            for score in scores
        ),
    )
