"""The commands that make, compare and change frozen splits."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from datakit import manifest, splits
from datakit.cli import options, output
from datakit.cli.signatures import Unchecked
from datakit.errors import InputError
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.text import counted, listed

if TYPE_CHECKING:
    from datakit.project.erasure.erasing import Erasure


def run_split(
    path: options.TablePath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of this split's versions.")],
    changes: Annotated[dict[str, object], Unchecked(splits.SplitSettings)],
    reset: Annotated[
        bool, typer.Option("--reset", help="Use defaults for options left out, not stored values.")
    ] = False,
    column: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Freeze a split that no group crosses, and keep it as data grows.

    The first run writes DIR/v1.0.parquet. Run again on grown data, it writes v1.1, and no old
    sample moves. Options that are left out keep the values of the folder's newest version.
    """
    from datakit.splits.describing import describe_freeze
    from datakit.splits.versions.freezing import settings_for
    from datakit.splits.versions.opening import open_table

    settings = (
        splits.SplitSettings.model_validate(changes) if reset else settings_for(out, **changes)
    )
    manifest = open_table(path, columns=options.assignments(column, option="--column"))
    result = splits.freeze(manifest, out, settings)
    if as_json:
        output.as_json(result.to_dict())
    else:
        for line in describe_freeze(result):
            output.line(line)


def run_repair(
    path: options.TablePath,
    out: Annotated[Path, typer.Option(metavar="M.parquet", help="The repaired manifest.")],
    settings: splits.RepairSettings,
    changes: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="List each change, with its reason.")
    ] = None,
    column: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a leaky published split clean, with a usable test set and few changes."""
    from datakit.runtime.spreadsheets import write_csv
    from datakit.splits.versions.opening import open_table

    published = open_table(path, columns=options.assignments(column, option="--column"))
    inputs = (path, *published.inputs)
    refuse_overwrite(out, *inputs)
    if changes is not None:
        refuse_overwrite(changes, out, *inputs)
    result = splits.repair(published, settings)
    manifest.write_manifest(result.manifest, out)
    if changes is not None:
        write_csv(changes, result.changes)
    if as_json:
        counts = {"moved": result.moved, "dropped": result.dropped}
        held_out = {
            "contradictory": result.contradictory,
            "groups": {name: count.model_dump() for name, count in result.groups.items()},
            "unseen_labels": result.unseen_labels,
            "notes": result.notes,
        }
        output.as_json(
            {"path": out, "keys": result.keys, **counts, "splits": result.sizes, **held_out}
        )
        return
    output.line(
        f"Moved {counted(result.moved, 'sample')} and set {result.dropped:,} aside. "
        f"{out} is disjoint by {' and '.join(result.keys)}."
    )
    rows = (
        [name, f"{n['before']:,}", f"{n['after']:,}", str(result.groups[name])]
        for name, n in result.sizes.items()
    )
    output.table(["Part", "Before", "After", "In"], rows)
    if result.contradictory:
        output.line(f"Set aside because their family has several labels: {result.contradictory:,}.")
    if result.unseen_labels:
        output.line(f"Held out and not in train, as published: {listed(result.unseen_labels)}.")
    for note in result.notes:
        output.line(note)
    same = [f"--by {','.join(result.keys)}", *(f"--distinct {key}" for key in settings.distinct)]
    same += [f"--unknown {settings.unknown}"] if "unknown" in settings.model_fields_set else []
    output.line(f"To freeze it: datakit split {out} --adopt {' '.join(same)} --out DIR")


def run_diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="A version, a manifest or a table.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The one to compare it with.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="List every change, not only examples.")
    ] = None,
    column: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what changed between two versions, and whether scores on them are comparable."""
    from datakit.runtime.spreadsheets import write_csv
    from datakit.splits.describing import describe_diff
    from datakit.splits.versions.opening import with_their_media

    changes = splits.diff(first, second, columns=options.assignments(column, option="--column"))
    if out is not None:
        refuse_overwrite(out, *with_their_media(first, second))
        write_csv(out, changes.rows)
    if as_json:
        output.as_json(changes.to_dict())
    else:
        for line in describe_diff(changes):
            output.line(line)


def run_withdraw(
    path: options.TablePath,
    signer: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A person to withdraw. Repeatable.")
    ] = None,
    sample: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A sample's id or path. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=ID", help="A group of any other column. Repeatable."),
    ] = None,
    reason: Annotated[
        str, typer.Option(help="Why. It is stored in withdrawn.jsonl, which you commit.")
    ] = "",
    exact: Annotated[
        bool, typer.Option("--exact", help="Spare ids that only look alike, such as 07 and 7.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Record that a withdrawal ends. Needs --reason.")
    ] = False,
    erase: Annotated[
        bool, typer.Option("--erase", help="Delete the copies, in DVC's remotes too, and verify.")
    ] = False,
    erase_raw: Annotated[
        bool,
        typer.Option("--erase-raw", help="Delete their raw data from DVC, once it is replaced."),
    ] = False,
    search: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Look for copies in this folder too. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would happen.")
    ] = False,
    column: options.Columns = None,
    as_json: options.AsJson = False,
) -> None:
    """Withdraw a person or a sample, list the copies of their data, and erase those on request.

    Every command then leaves them out. With --erase and no id, it erases the copies of all who
    have withdrawn.
    """
    from datakit.project.erasure.erasing import erase_copies
    from datakit.splits.versions.withdrawals import find_withdrawals
    from datakit.splits.versions.withdrawing import list_for, undo_withdrawal

    ids = {"signer_id": list(signer or ()), "sample_id": list(sample or ())}
    for text in where or ():
        [(key, value)] = options.assignments([text], option="--where").items()
        ids.setdefault(key, []).append(value)
    columns, erase = options.assignments(column, option="--column"), erase or erase_raw
    if undo:
        if erase:
            raise InputError("--undo erases nothing.", remedy="Leave out one of the two.")
        files = undo_withdrawal(path, ids, reason=reason, columns=columns, dry_run=dry_run)
        _print_undone(files, dry_run=dry_run, as_json=as_json)
        return
    fields: dict[str, object] = {}
    withdrawals, survives = find_withdrawals(path), []
    if any(ids.values()) or not (erase and withdrawals.entries and path.exists()):
        result = splits.withdraw(
            path, ids, reason=reason, exact=exact, columns=columns, dry_run=dry_run
        )
        fields = dict(vars(result))
        del fields["withdrawals"]
        withdrawals, survives = result.withdrawals, result.survives
        if not as_json:
            _print_withdrawal(result, dry_run=dry_run)
    erases = erase and not dry_run
    found = erase_copies(
        list_for(path).parent, withdrawals, search=search or (), erase=erases, with_raw=erase_raw
    )
    if as_json:
        output.as_json({**fields, **vars(found), "verified": erases and found.is_verified})
    else:
        _print_erasure(found, erases=erases)
        if survives:
            output.line("\nOut of datakit's reach:", bold=True)
        for place in survives:
            output.line(f"- {place.where}: {place.holds}.\n  {place.purge}")
    if erases and not found.is_verified:
        raise typer.Exit(1)


def _print_undone(files: list[Path], *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        output.as_json({"files": files})
    elif dry_run:
        output.line(f"Would undo the withdrawal in {listed(files)}.")
    else:
        output.line(f"Undone. Commit {listed(files)}, then split again.")


def _print_withdrawal(result: splits.WithdrawResult, *, dry_run: bool) -> None:
    verb = "Would withdraw" if dry_run else "Withdrew" if result.added else "Already withdrawn:"
    related = f", {result.related:,} of them as copies or derivatives" if result.related else ""
    output.line(f"{verb} {counted(result.samples, 'sample')}{related}.", bold=True)
    for asked, spellings in result.spellings.items():
        if len(spellings) > 1:
            output.line(f"{asked} covers {listed(map(repr, spellings))}: see --exact.")
    if result.added:
        output.line(f"Commit {result.file}, then run `dvc repro` or `datakit split` again.")
        output.line(
            f"In and below {result.file.parent}, the id applies to this dataset and to those made "
            "from it. Other datasets lose only copies of these files."
        )


def _print_erasure(found: Erasure, *, erases: bool) -> None:
    left = "Still there:" if erases else "Copies, which --erase deletes:"
    for title, copies in (("Erased:", found.erased), (left, found.remaining)):
        if copies:
            output.line(f"\n{title}", bold=True)
            rows = ([copy.store, copy.path, copy.kind, f"{copy.files:,}"] for copy in copies)
            output.table(["Where", "Path", "What", "Files"], rows)
    if found.is_verified:
        verdict = "Verified: a second search found" if erases else "The search found"
        output.line(f"\n{verdict} no copy that datakit made.", color="green")
    if any(copy.kind != "raw data" for copy in found.erased):
        output.line("To rebuild these without them: `dvc repro`, `dvc push`, and export again.")
    if found.stored_raw:
        output.line(
            f"Not searched: the raw data that DVC stores for {listed(found.stored_raw)}. Once a "
            "version without them is added and pushed, --erase-raw clears the earlier ones."
        )
    if found.records:
        output.line(
            f"Kept, with their rows and no media: {listed(found.records, most=3)}. "
            "Frozen versions are never erased."
        )
    if found.undecided:
        output.line("\nLeft for you to judge:", bold=True)
    for text in found.undecided:
        output.line(f"- {text}.")
    for text in found.failures:
        output.warning(text)


def run_rebase(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of frozen versions.")],
    onto: Annotated[
        str, typer.Option(metavar="REF", help="The git branch whose versions stand.")
    ] = "main",
    as_json: options.AsJson = False,
) -> None:
    """Rebuild a branch's unmerged version on top of the merged one, when both made a v1.1.

    Run it when git stops at the conflict. Then add the folder, and continue the merge or rebase.
    """
    from datakit.splits.describing import describe_freeze
    from datakit.splits.versions.rebasing import rebase

    result = rebase(directory, onto=onto)
    if as_json:
        output.as_json({**result.frozen.to_dict(), "replaced": result.replaced})
        return
    for line in describe_freeze(result.frozen):
        output.line(line)
    if result.replaced:
        unmerged = " and ".join(f"v{version}" for version in result.replaced)
        output.line(f"It takes in the unmerged {unmerged}. Next: git add {directory}")
        output.line("To link near copies between the branches, ingest, link and split once more.")
