"""`datakit mitigate`: every mitigation on the same test rows, with the same seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from datakit import evaluation, features, slices
from datakit.baselines import Inputs
from datakit.errors import InputError, concerning
from datakit.evaluation import Interval
from datakit.evaluation.analyses.ablation import held_out_rounds
from datakit.evaluation.fitting import fit_rounds, pixels_of, unfitted_models
from datakit.evaluation.protocols import Round, label_codes, tested_rows
from datakit.evaluation.statistics.intervals import over_seeds
from datakit.evaluation.statistics.metrics import Floats, Indices, rounded
from datakit.features.columns import clip_seconds
from datakit.manifest import Manifest
from datakit.manifest.labels import natural_order
from datakit.media.video.clip import with_clip_columns
from datakit.mitigation.methods import mitigated, needed_columns
from datakit.mitigation.reports import Arm, MitigationReport, Side, TopScores
from datakit.mitigation.settings import MITIGATIONS, Mitigation, MitigationSettings
from datakit.runtime.text import counted, listed
from datakit.slices.inputs import (
    as_categories,
    as_text,
    folded,
    is_unknown,
    join_tables,
    require_column,
    require_numbers,
)
from datakit.slices.reports import Gap, Slice

# For each seed and mitigation, a round for each fold.
Plans = dict[int, dict[Mitigation, list[Round]]]
GROUP, OTHERS = "group", "others"
_SIDE = pl.col("side")
_HIT = (pl.col("label") == pl.col("prediction")).cast(pl.Float64)


@dataclass(frozen=True)
class Sides:
    """The group to help and the others. `in_group` is null for a row whose side is unknown."""

    in_group: pl.Series
    names: tuple[str, str]


def find_sides(rows: pl.DataFrame, settings: MitigationSettings, notes: list[str]) -> Sides:
    if settings.by is None:
        return _artificial(rows, settings)
    text = as_categories(require_column(rows, settings.by), notes)
    text = text.set(is_unknown(text), None)
    values = natural_order(text.drop_nulls().unique())
    spelled = folded(as_text(pl.Series([*values, settings.group], dtype=pl.String)))
    group = dict(zip(spelled, values, strict=False)).get(spelled[-1])
    if len(values) < 2:
        cause = f"{text.name} has fewer than two known values: {listed(values) or 'none'}."
        raise InputError(cause, remedy="Choose a column that divides the signers.")
    if group is None:
        given = "No group is named" if settings.group is None else f"No row has {settings.group!r}"
        raise InputError(
            f"{given}, and {text.name} has {listed(values, most=12)}.",
            remedy="Name the value to help with --group. `datakit slices` shows who is failed.",
        )
    others = [value for value in values if value != group]
    names = group, others[0] if len(others) == 1 else f"not {group}"
    return Sides(text == group, names)


def _artificial(rows: pl.DataFrame, settings: MitigationSettings) -> Sides:
    """Put every other signer of each split in the group, so that both sides are tested."""
    signers = rows.group_by(signer=settings.unit).agg(pl.col("split").min()).sort("signer")
    shuffled = signers[np.random.default_rng(settings.seed).permutation(len(signers))]
    half = shuffled.sort("split", maintain_order=True)["signer"].gather_every(2)
    return Sides(rows[settings.unit].is_in(half.implode()), ("artificial A", "artificial B"))


def compare_mitigations(manifest: Manifest, settings: MitigationSettings) -> MitigationReport:
    """Compare ways to help one group of signers, by accuracy and parity on unseen signers.

    Args:
        manifest: Samples with labels and signers.
        settings: The group to help, the mitigations, the models and their seeds.

    Returns:
        The scores of each model under each mitigation, and their change from no mitigation.

    Raises:
        NotScorable: The signers are mostly unknown, or the signers or labels are too few.
        InputError: The group is not in the data, or a chosen mitigation needs what the data lacks.
    """
    with concerning(manifest.file):
        return _compare(manifest, settings)


def _compare(manifest: Manifest, settings: MitigationSettings) -> MitigationReport:
    unfitted_models(settings)
    protocol = settings.model_dump(include={"train", "test", "folds", "max_folds", "seed"})
    manifest, rounds, notes = held_out_rounds(
        manifest,
        evaluation.AblationSettings(by=settings.unit, **protocol),
        option="--unit",
        keep_split=settings.keep_split,
    )
    samples, joins = join_tables(manifest.samples, settings.join)
    sides, labels = find_sides(samples, settings, notes), label_codes(manifest.samples)
    rounds = [r.with_train_size(settings.max_train, labels, seed=settings.seed) for r in rounds]
    tested = _tested(samples, sides, labels, settings)[tested_rows(rounds)]
    group, others = (
        _side(tested, *pair) for pair in zip((GROUP, OTHERS), sides.names, strict=True)
    )
    facts = pl.DataFrame({"label": labels, "in_group": sides.in_group})
    if "brisque" in samples:
        manifest = manifest.with_samples(manifest.samples.with_columns(samples["brisque"]))
    plans = _plans(rounds, facts.with_columns(_measures(manifest, settings)), settings, notes)
    answers = _answers(manifest, plans, tested, settings)
    if unknown := sides.in_group.null_count():
        notes.append(f"On neither side, as {settings.by} is unknown: {counted(unknown, 'row')}.")
    arms = []
    for (model, mitigation), rows in answers.items():
        fits = [each for plan in plans.values() for each in plan[mitigation]]
        figures: dict[str, Any] = {"top1_change": None, "gap_change": None}
        if mitigation != "none":
            figures |= changes_of(rows, answers[model, "none"])
        figures |= scores_of(rows) | _sizes(fits, labels)
        arms.append(Arm(model=model, mitigation=mitigation, **figures))
    return MitigationReport(
        by=settings.by,
        artificial=settings.artificial,
        group=group,
        others=others,
        seeds=settings.model.seeds,
        arms=tuple(arms),
        joins=tuple(joins),
        notes=tuple(notes),
    )


def _tested(
    samples: pl.DataFrame, sides: Sides, labels: Indices, settings: MitigationSettings
) -> pl.DataFrame:
    side = sides.in_group.replace_strict({True: GROUP, False: OTHERS}, return_dtype=pl.String)
    return pl.DataFrame({"signer_id": samples[settings.unit], "side": side, "label": labels})


def _side(tested: pl.DataFrame, side: str, name: str) -> Side:
    signers = tested.filter(side=side)["signer_id"]
    if signers.is_empty():
        remedy = "Test on a part that has signers of both sides."
        raise InputError(f"No test row is on the side {name!r}.", remedy=remedy)
    return Side(name=name, rows=len(signers), signers=signers.n_unique())


def _measures(manifest: Manifest, settings: MitigationSettings) -> list[pl.Series]:
    """Measure each row's length and BRISQUE, where they are wanted and the data has them."""
    wanted = set().union(*map(needed_columns, settings.mitigations or MITIGATIONS))
    samples = with_clip_columns(manifest.samples)
    seconds = clip_seconds(samples)
    # Keypoint arrays often have no frame rate.
    length = seconds if seconds.count() >= samples["frames"].count() else samples["frames"]
    found = [length.cast(pl.Float64).alias("length")]
    if "brisque" in wanted and "brisque" not in samples and samples["width"].count():
        quality = features.FeatureSettings(features=("brisque",))
        try:
            samples = features.add_features(manifest, quality).samples
        except InputError:
            # Pictures may be too small for it, which matters only if its mitigations were named.
            if settings.mitigations:
                raise
    if "brisque" in wanted and "brisque" in samples:
        found.append(require_numbers(samples, "brisque"))
    return [column for column in found if column.count()]


def _plans(
    rounds: Sequence[Round], facts: pl.DataFrame, settings: MitigationSettings, notes: list[str]
) -> Plans:
    """Plan every fit in advance. A mitigation that the data cannot serve is skipped, or refused."""
    plans: Plans = {seed: {} for seed in settings.model.seeds}
    labels = facts["label"].to_numpy()
    for name in dict.fromkeys(("none", *(settings.mitigations or MITIGATIONS))):
        lack = listed(sorted(needed_columns(name) - set(facts.columns)))
        made = {} if lack else {seed: _folds(rounds, name, facts, seed) for seed in plans}
        if any(len(set(r.taught(labels))) < 2 for folds in made.values() for r in folds):
            lack = "two labels among its training rows"
        if not lack:
            for seed, folds in made.items():
                plans[seed][name] = folds
        elif name == "none" or settings.mitigations:
            cause = f"The mitigation {name} needs {lack}, which this data lacks."
            raise InputError(cause, remedy="Choose others with --mitigation.")
        else:
            notes.append(f"{name} is left out, for lack of {lack}.")
    return plans


def _folds(
    rounds: Sequence[Round], name: Mitigation, facts: pl.DataFrame, seed: int
) -> list[Round]:
    return [
        mitigated(each, name, facts, np.random.default_rng([seed, fold]))
        for fold, each in enumerate(rounds)
    ]


def _answers(
    manifest: Manifest, plans: Plans, tested: pl.DataFrame, settings: MitigationSettings
) -> dict[tuple[str, Mitigation], pl.DataFrame]:
    """Fit every plan, and return each model's and mitigation's test rows, once for each seed."""
    load, loaded = pixels_of(manifest), {}

    def load_once(rows: Indices, inputs: Inputs) -> Any:
        # Every seed needs the same rows: those of the plain fit.
        if inputs not in loaded:
            loaded[inputs] = load(rows, inputs)
        return loaded[inputs]

    frames: dict[tuple[str, Mitigation], list[pl.DataFrame]] = {}
    for seed, plan in plans.items():
        alone = {"model": settings.model.model_copy(update={"seeds": (seed,)})}
        fits = [each for folds in plan.values() for each in folds]
        said = fit_rounds(manifest.samples, fits, settings.model_copy(update=alone), load_once)
        for model, answers in said.items():
            for at, (name, folds) in enumerate(plan.items()):
                own = answers[at * len(folds) : (at + 1) * len(folds)]
                columns = {"prediction": np.concatenate([each.labels for each in own])}
                if ranks := [each.ranks for each in own if each.ranks is not None]:
                    columns["rank"] = np.concatenate(ranks)
                rows = tested.hstack(pl.DataFrame(columns)).with_columns(
                    seed=pl.lit(seed, pl.Int64)
                )
                frames.setdefault((model, name), []).append(rows)
    return {key: pl.concat(parts) for key, parts in frames.items()}


def _sizes(fits: Sequence[Round], labels: Indices) -> dict[str, int]:
    relabelled = [np.sum(each.taught(labels) != labels[each.train]) for each in fits]
    return {
        "train_rows": round(np.mean([len(each.train) for each in fits])),
        "relabelled_rows": round(np.mean(relabelled)),
    }


@dataclass(frozen=True)
class _Seeds:
    """A number for each row of each seed, and its means by side."""

    rows: pl.DataFrame
    score: pl.Expr

    def means(self, side: str | None = None) -> Floats:
        rows = self.rows if side is None else self.rows.filter(side == _SIDE)
        return rows.group_by("seed").agg(mean=self.score.mean()).sort("seed")["mean"].to_numpy()

    def gaps(self) -> Floats:
        return np.asarray(self.means(GROUP) - self.means(OTHERS))


def scores_of(rows: pl.DataFrame) -> dict[str, Any]:
    """Score one arm's rows, which have seed, signer_id, side, label, prediction and rank."""
    report = slices.slice_rows(rows, slices.SliceSettings(by=("side",)))
    hits, (gap,) = _Seeds(rows, _HIT), report.gaps
    parts = {None: report.overall[0]} | {s.value: s for s in report.slices if s.value}
    tops = {side or "overall": _top_scores(rows, side, part) for side, part in parts.items()}
    seeds = rows["seed"].unique().sort()
    return {
        **tops,
        "gap": over_seeds(_difference(gap), hits.gaps(), limits=(-1, 1)),
        "parity": _parity(gap, hits),
        "top1_by_seed": dict(zip(seeds, map(rounded, hits.means()), strict=True)),
    }


def changes_of(rows: pl.DataFrame, plain: pl.DataFrame) -> dict[str, Interval]:
    """Measure the change from no mitigation row by row, so that signers and seeds are paired."""
    change = rows.select(_HIT).to_series() - plain.select(_HIT).to_series()
    rows = rows.select("seed", "signer_id", "side", change=change)
    report = slices.slice_rows(rows, slices.SliceSettings(by=("side",), score="change"))
    changes = _Seeds(rows, pl.col("change"))
    return {
        "top1_change": over_seeds(report.overall[0].score, changes.means(), limits=(-1, 1)),
        "gap_change": over_seeds(_difference(report.gaps[0]), changes.gaps(), limits=(-2, 2)),
    }


def _top_scores(rows: pl.DataFrame, side: str | None, part: Slice) -> TopScores:
    def widened(score: Interval, hit: pl.Expr) -> Interval:
        return over_seeds(score, _Seeds(rows, hit).means(side), limits=(0, 1))

    return TopScores(
        top1=widened(part.score, _HIT),
        top5=part.top5 and widened(part.top5, pl.col("rank") <= 5),
        top10=part.top10 and widened(part.top10, pl.col("rank") <= 10),
    )


def _difference(gap: Gap) -> Interval:
    """Return the group's score minus the others'. A `Gap` puts the lower one first."""
    found = gap.difference
    if gap.value == GROUP:
        return found
    low, high = (None if limit is None else 0 - limit for limit in (found.high, found.low))
    return found.model_copy(update={"estimate": 0 - found.estimate, "low": low, "high": high})


def _parity(gap: Gap, hits: _Seeds) -> Interval | None:
    found, group, others = gap.parity, hits.means(GROUP), hits.means(OTHERS)
    if found is None or not others.any():
        return None
    ratio = float(group.mean() / others.mean())
    if gap.value != GROUP:
        low, high = (rounded(1 / limit) if limit else None for limit in (found.high, found.low))
        found = found.model_copy(update={"estimate": rounded(ratio), "low": low, "high": high})
    # Each seed's pull on the ratio of the means, which exists even where a seed scores nothing.
    return over_seeds(found, (group - ratio * others) / others.mean(), limits=(0, np.inf))
