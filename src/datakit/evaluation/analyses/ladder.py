"""The leakage ladder: the same models under ever stricter protocols, on equal training sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl

from datakit.baselines import Inputs
from datakit.baselines.model import Array
from datakit.errors import InputError
from datakit.evaluation.analyses.external import join_labels
from datakit.evaluation.fitting import PixelSource, embedder_of, fit_rounds, pixels_of
from datakit.evaluation.output import (
    Table,
    fold_spread,
    measure_title,
    model_sentences,
    model_title,
    percent,
    results_folder,
    seed_cells,
    svg_axes,
)
from datakit.evaluation.protocols import (
    EVERY_ROW,
    NotScorable,
    Plan,
    Round,
    assign_folds,
    copy_notes,
    describe_design,
    find_roles,
    frozen_record,
    label_codes,
    not_scorable,
    require_splits,
    rows_where,
    shared_groups,
    split_rounds,
    unit_keys,
    with_decided_people,
    with_label_indices,
)
from datakit.evaluation.results import Design, Difference, Evaluation, Ladder, LadderReport, Rung
from datakit.evaluation.scoring import compare, score_answers, task_of
from datakit.evaluation.settings import RUNGS, LadderSettings
from datakit.evaluation.statistics.metrics import Indices
from datakit.manifest import Manifest
from datakit.manifest.ids import connected_groups, holds_ids, keys_with_values, known_ids
from datakit.manifest.labels import natural_order
from datakit.manifest.schema import FIXED_COLUMNS, FOLD_NAME, is_augmented
from datakit.runtime.files import write_json, write_text
from datakit.runtime.text import listed
from datakit.splits import NoHonestSplit

HASH_KEY = "hash_group"
# Every rung trains on as few rows as the poorest, so one lopsided key must not starve the rest.
_MIN_TRAINING_SHARE = 0.25
_REMEDY = "Ingest that field, or fill it with `datakit link` or `datakit trace`."


@dataclass(frozen=True)
class Protocol:
    """A rung's rounds. `basis` says how its key is known: recorded, traced or similar."""

    rounds: list[Round]
    design: Design
    basis: str | None = None


def with_hash_groups(manifest: Manifest, settings: LadderSettings) -> Manifest:
    """Add a column that groups the rows of one label with an equal perceptual hash."""
    hashes = pl.col("dct_hash" if settings.hash == "dct" else "phash")
    groups = pl.concat_str("label_index", hashes, separator=":").alias(HASH_KEY)
    return manifest.with_samples(manifest.samples.with_columns(groups))


def rows_within(settings: LadderSettings) -> pl.Expr:
    """Select the rows that rungs assign to folds of their own."""
    return pl.col("split").is_in(settings.within) if settings.within else EVERY_ROW


def plan_rungs(
    manifest: Manifest, settings: LadderSettings
) -> tuple[dict[str, Protocol], dict[str, str]]:
    """Plan the rungs that the manifest allows, and give the reason against each other one."""
    protocols: dict[str, Protocol] = {}
    skipped: dict[str, str] = {}
    for name in settings.rungs:
        try:
            protocol = _plan_rung(manifest, name, settings)
            task_of(manifest).label_notes(manifest, protocol.rounds)
            protocols[name] = protocol
        except (NotScorable, NoHonestSplit) as reason:
            skipped[name] = reason.cause
    return protocols, skipped


def equalised(
    protocols: dict[str, Protocol], labels: Indices, settings: LadderSettings
) -> dict[str, Protocol]:
    """Cut every round's training rows to the smallest's, so a drop is never just less data."""
    rounds = {name: own.rounds[: settings.max_folds] for name, own in protocols.items()}
    size = min(len(each.train) for own in rounds.values() for each in own)
    size = min(size, settings.max_train or size)
    return {
        name: replace(
            own,
            rounds=[r.with_train_size(size, labels, seed=settings.seed) for r in rounds[name]],
            design=own.design.model_copy(update={"test": tuple(r.name for r in rounds[name])}),
        )
        for name, own in protocols.items()
    }


def _plan_rung(manifest: Manifest, name: str, settings: LadderSettings) -> Protocol:
    if name == "published":
        roles = find_roles(manifest, settings)
        plan = Plan(manifest, roles, split_rounds(manifest.samples, roles), [])
        design = describe_design(plan)
        return Protocol([replace(r, keys=design.unit) for r in plan.rounds], design)
    key = _key(manifest, name)
    rounds = _folds(manifest, key, settings)
    if key == HASH_KEY:
        unit = (*unit_keys(manifest.samples, ()), key)
    else:
        unit = unit_keys(manifest.samples, [key] if key else [])
    names = tuple(each.name for each in rounds)
    shared = shared_groups(manifest.samples, rounds, also=[] if name in RUNGS else [name])
    design = Design(train=names, test=names, unit=unit, shared=shared)
    return Protocol([replace(r, keys=unit) for r in rounds], design, _basis(manifest, key))


def _key(manifest: Manifest, name: str) -> str | None:
    if name in RUNGS:
        return {"random": None, "hash": HASH_KEY}.get(name, f"{name}_id")
    if name not in manifest.samples or not holds_ids(manifest.samples[name]):
        raise InputError(
            f"There is no rung called {name!r}, and no column of that name with one value a row.",
            remedy=f"Choose from {', '.join(RUNGS)}, or name a column of group ids.",
            file=manifest.file,
        )
    return name


def _folds(manifest: Manifest, key: str | None, settings: LadderSettings) -> list[Round]:
    samples, within = manifest.samples, rows_within(settings)
    available = samples.select(within.sum()).item()
    rows = rows_where(samples, within & known_ids(key).is_not_null() if key else within)
    if 2 * len(rows) <= available:
        cause = f"{key} is known for {len(rows):,} of {available:,} rows."
        raise not_scorable(manifest, cause, _REMEDY)
    keys = with_decided_people(samples, [key] if key else [])
    groups = connected_groups(samples[rows], keys) if keys else np.arange(len(rows))
    count = len(np.unique(groups))
    if key and count == len(rows):
        cause = f"No two rows share a {key}, so it would repeat the random rung."
        raise not_scorable(manifest, cause, _REMEDY)
    if count < 2 or len(rows) - np.bincount(groups).max() < _MIN_TRAINING_SHARE * available:
        cause = f"One {key or 'sample'} covers {np.bincount(groups).max():,} of {len(rows):,} rows."
        raise not_scorable(manifest, cause, "Add data from more groups.")
    labels = label_codes(samples)[rows]
    rounds = assign_folds(rows, labels, groups, min(settings.folds, count), seed=settings.seed)
    return _named_after_groups(rounds, samples[key]) if key and key != HASH_KEY else rounds


def _named_after_groups(rounds: list[Round], ids: pl.Series) -> list[Round]:
    """Name each fold after its signer or other group, if it holds out only one."""
    held = [ids.gather(each.test).unique() for each in rounds]
    if any(len(values) > 1 for values in held):
        return rounds
    named = {str(values.item()): each for values, each in zip(held, rounds, strict=True)}
    return [replace(named[name], name=name) for name in natural_order(named)]


def _basis(manifest: Manifest, key: str | None) -> str | None:
    if key in ("source_id", "signer_id"):
        bases = manifest.samples[key.replace("_id", "_basis")]
        return ", ".join(bases.drop_nulls().unique().sort()) or None
    return "similar" if key in (HASH_KEY, "lineage_id") else "recorded" if key else None


def ladder(
    manifest: Manifest, settings: LadderSettings | None = None, *, external: Manifest | None = None
) -> Ladder:
    """Measure what each kind of leak is worth, by scoring models under ever stricter splits.

    Args:
        manifest: Samples with labels and group keys. It needs no split.
        settings: The models, the rungs and the number of folds.
        external: Another dataset, to test on as the last rung.

    Returns:
        Each rung's scores, its drop from the first rung, and why any rung was skipped.

    Raises:
        NotScorable: No rung can be scored.
        InputError: A model, rung or part is unknown, or an external label has no counterpart.
    """
    task = task_of(manifest)
    settings = task.suited(settings or LadderSettings(), manifest).with_probe()
    if settings.embeddings and external is not None:
        cause = "A file of embeddings describes one dataset, and the external rung needs two."
        raise InputError(cause, remedy="Use --embed MODEL instead.", file=settings.embeddings)
    embedder = embedder_of(manifest, settings)
    manifest = task.prepared(manifest).usable().filter(~is_augmented())
    require_splits(manifest, settings.within)
    manifest, notes = task.labelled(manifest, rows_within(settings), part="usable")
    manifest = with_label_indices(
        manifest.filter(rows_within(settings) | pl.col("label").is_not_null())
    )
    manifest = with_hash_groups(manifest, settings)
    pixels = pixels_of(manifest, embedder)
    protocols, skipped = plan_rungs(manifest, settings)
    if external is not None:
        joined = join_labels(external, manifest.label_map, settings.labels)
        protocols["external"] = _external_protocol(manifest, joined.manifest, settings)
        theirs = pixels_of(joined.manifest, embedder_of(joined.manifest, settings))
        pixels = _joint_pixels(pixels, theirs, len(manifest))
        manifest, notes = _joint_rows(manifest, joined.manifest), notes + joined.notes
    if not protocols:
        reasons = " ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise not_scorable(manifest, f"No rung can be scored. {reasons}", "Ask for other rungs.")
    protocols = equalised(protocols, label_codes(manifest.samples), settings)
    evaluations = _evaluations(manifest, protocols, settings, pixels)
    top = next(iter(evaluations.values()))
    return Ladder(
        fingerprint=frozen.fingerprint if (frozen := frozen_record(manifest)) else None,
        models=tuple(top.scores),
        train_rows=len(next(iter(protocols.values())).rounds[0].train),
        rungs=tuple(_rung(name, protocols[name], own, top) for name, own in evaluations.items()),
        skipped=skipped,
        notes=tuple(notes),
        predictions=pl.concat(
            own.predictions.select(pl.lit(name).alias("rung"), pl.all())
            for name, own in evaluations.items()
        ),
    )


def _evaluations(
    manifest: Manifest,
    protocols: dict[str, Protocol],
    settings: LadderSettings,
    pixels: PixelSource,
) -> dict[str, Evaluation]:
    rounds = [each for own in protocols.values() for each in own.rounds]
    task = task_of(manifest)
    answers = fit_rounds(manifest.samples, rounds, settings, pixels, task=task)
    evaluations, start = {}, 0
    for name, own in protocols.items():
        part = slice(start, start := start + len(own.rounds))
        evaluations[name] = score_answers(
            manifest,
            own.rounds,
            {model: given[part] for model, given in answers.items()},
            design=own.design,
            notes=[
                *task.label_notes(manifest, own.rounds),
                *copy_notes(manifest.samples, own.rounds),
            ],
        )
    return evaluations


def _rung(name: str, protocol: Protocol, own: Evaluation, top: Evaluation) -> Rung:
    below: Sequence[str] = () if own is top else list(own.scores)
    return Rung(
        name=name,
        basis=protocol.basis,
        design=own.design,
        test_rows=sum(len(each.test) for each in protocol.rounds),
        scores=own.scores,
        drops={model: compare(top, own, model=model).interval for model in below},
        differences=own.differences,
        notes=own.notes,
    )


def _external_protocol(
    manifest: Manifest, external: Manifest, settings: LadderSettings
) -> Protocol:
    train = rows_where(manifest.samples, rows_within(settings))
    test = len(manifest) + rows_where(external.samples, EVERY_ROW)
    unit = unit_keys(external.samples, keys_with_values(external.samples))
    design = Design(train=settings.within, test=("external",), unit=unit, shared={})
    return Protocol([Round("external", train, test, unit_keys(manifest.samples, ()))], design)


def _joint_rows(manifest: Manifest, external: Manifest) -> Manifest:
    # Two datasets may use one id for different samples, which must not look paired.
    rows = external.samples.select(*FIXED_COLUMNS).with_columns(
        pl.concat_str(pl.lit("external:"), name).alias(name) for name in ("sample_id", "parent_id")
    )
    return manifest.with_samples(pl.concat([manifest.samples, rows], how="diagonal"))


def _joint_pixels(own: PixelSource, other: PixelSource, count: int) -> PixelSource:
    """Load the first `count` rows from `own`, and the rest from `other`."""

    def pixels(rows: Indices, inputs: Inputs) -> Array:
        return np.concatenate(
            [own(rows[rows < count], inputs), other(rows[rows >= count] - count, inputs)]
        )

    return pixels


def ladder_table(report: LadderReport) -> Table:
    """Tabulate each model on each rung, with a row for each seed of an ensemble."""
    measure = measure_title(report.rungs[0].scores.values())
    header = ("Model", "Protocol", f"{measure}, % (95%)", "Drop, points (95%)", "Fold mean ± SD")
    rows = [
        row for model in report.models for rung in report.rungs for row in _table_rows(model, rung)
    ]
    drops = f" Drops are from {report.rungs[0].name}." if len(report.rungs) > 1 else ""
    last = report.rungs[-1]
    notes = (
        f"Every fit trained on {report.train_rows:,} rows.{drops}",
        *report.notes,
        *(
            f"{rung.name}: {note}"
            for rung in report.rungs
            for note in _notes(rung, rung.differences if rung is last else ())
        ),
        *(f"{name} was skipped: {reason}" for name, reason in report.skipped.items()),
    )
    return Table((*header, "Groups"), rows, notes)


def _table_rows(model: str, rung: Rung) -> list[tuple[str, ...]]:
    score = rung.scores[model]
    drop = rung.drops[model].as_points() if rung.drops else ""
    cells = score.interval.as_points(), drop, fold_spread(score), f"{score.interval.groups:,}"
    seeds = ((seed, "", alone, "", "", "") for seed, alone in seed_cells(score.seeds))
    return [(model_title(model, rung.scores), rung.title, *cells), *seeds]


def _notes(rung: Rung, differences: Sequence[Difference]) -> list[str]:
    unlinked = "Look-alikes are not known, so the interval may be too narrow: run `datakit link`."
    notes = [] if rung.design.unit else [unlinked]
    for model, score in rung.scores.items():
        if len(score.folds) > 1 and not FOLD_NAME.fullmatch(score.folds[0].name):
            alone = (f"{fold.name}: {percent(fold.score)}" for fold in score.folds)
            notes.append(f"{model} on each alone: {listed(alone, most=12)}.")
    return [*notes, *model_sentences(rung.scores, differences), *rung.notes]


def plot_ladder(report: LadderReport, path: Path) -> None:
    """Plot each model's score on each rung, with its interval, as SVG."""
    places, models = np.arange(len(report.rungs)), len(report.models)
    first = report.rungs[0].scores
    with svg_axes(path, height=1.4 + len(places) * (0.3 + 0.1 * models)) as axes:
        for index, (model, marker) in enumerate(zip(report.models, cycle("osD^vP"))):
            intervals = [rung.scores[model].interval for rung in report.rungs]
            score, low, high = (
                100 * np.array([(i.estimate, i.low, i.high) for i in intervals], float).T
            )
            rows = places + 0.6 * (index - (models - 1) / 2) / models
            errors, label = [score - low, high - score], model_title(model, first)
            axes.errorbar(score, rows, xerr=errors, fmt=marker, label=label, clip_on=False)
        axes.set_yticks(places, [rung.title for rung in report.rungs])
        axes.set(xlim=(0, 100), ylim=(len(places) - 0.5, -0.5))
        measure = measure_title(first.values())
        axes.set_xlabel(f"{measure} (%) with 95% interval; {report.train_rows:,} training rows")
        axes.grid(axis="x", color="0.9")


def write_ladder(result: Ladder, folder: Path | str) -> None:
    """Write metrics.json, ladder.json, ladder.md, ladder.svg and predictions.parquet."""
    metrics = {
        model: {rung.name: rung.scores[model].score for rung in result.rungs}
        for model in result.models
    }
    with results_folder(folder) as draft:
        write_json(draft / "metrics.json", metrics)
        write_json(draft / "ladder.json", result.model_dump(mode="json"))
        write_text(draft / "ladder.md", ladder_table(result).markdown())
        plot_ladder(result, draft / "ladder.svg")
        result.predictions.rechunk().write_parquet(draft / "predictions.parquet")
