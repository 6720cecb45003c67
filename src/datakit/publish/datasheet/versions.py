"""Describe the frozen versions: their sizes, checks, augmentation, scores and changelog."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from datakit.augment import AugmentSettings
from datakit.checks import CheckReport
from datakit.checks.report import key_title
from datakit.evaluation.output import detail_cells, in_sentence, measure_title, model_title
from datakit.evaluation.results import AnyScores
from datakit.manifest import Manifest
from datakit.manifest.schema import TEST, TRAIN, ordered_splits
from datakit.manifest.storage import read_manifest
from datakit.publish.datasheet.analyses import score_bar
from datakit.publish.datasheet.claims import claims_for
from datakit.publish.datasheet.composition import CLASSES, count_groups
from datakit.publish.datasheet.evidence import Evidence, SplitEvidence
from datakit.publish.datasheet.page import Page
from datakit.runtime.text import counted
from datakit.splits.describing import count_changes
from datakit.splits.versions.diff import VersionDiff, compare, count_people
from datakit.splits.versions.preconditions import changed_settings
from datakit.splits.versions.record import number_of, record_of
from datakit.splits.versions.withdrawals import find_withdrawals

_CAUSES = {
    "added": "new data",
    "withdrawn": "a withdrawal",
    "relabelled": "corrected labels",
    "changed_pixels": "replaced files",
    "regrouped": "changed groups",
    "renamed": "renamed files",
}


def promise(split: SplitEvidence) -> str:
    record = split.record
    keys = [*record.keys, *(f"{key} (where known)" for key in record.partial_keys)]
    if split.manifest.has_inferred_scenes:
        keys = [key.replace("scene_id", "inferred scene_id") for key in keys]
    return "nothing: leaky on purpose" if record.leaky else ", ".join(keys) or "exact copies"


def _outcome(split: SplitEvidence) -> str:
    if split.report.passed:
        return "passes"
    return "fails, as declared" if split.report.tolerated else "fails"


def summarise_splits(page: Page, splits: Sequence[SplitEvidence]) -> None:
    if not splits:
        page.say("No split has been frozen.")
        return
    rows = [
        [split.name, split.record.version, promise(split), _outcome(split), _best_score(split)]
        for split in splits
    ]
    measure = in_sentence(measure_title([best[1] for best in map(_best, splits) if best]))
    page.table(["Split", "Version", "Keeps apart", "Checks", f"Best baseline, {measure} %"], rows)
    _recommend(page, splits)


def _best(split: SplitEvidence) -> tuple[str, AnyScores] | None:
    """Find the best of the baselines that have the first one's measure."""
    scores = list(split.scores.scores.items()) if split.scores else []
    alike = (item for item in scores if item[1].measure == scores[0][1].measure)
    return max(alike, key=lambda item: item[1].score, default=None)


def _best_score(split: SplitEvidence) -> str:
    return f"{best[1].interval.as_points()}, {best[0]}" if (best := _best(split)) else "not scored"


def describe_sizes(page: Page, splits: Sequence[SplitEvidence]) -> None:
    rows = []
    for split in splits:
        placed = split.placed
        for name in ordered_splits(placed["split"]):
            part = placed.filter(split=name)
            signers = count_groups(part, "signer_id") or "unknown"
            classes = part.select(CLASSES.explode().drop_nulls().n_unique()).item()
            rows.append([split.name, name, f"{part.height:,}", classes, signers])
        if set_aside := len(split.manifest) - placed.height:
            rows.append([split.name, "(set aside or withdrawn)", f"{set_aside:,}", "", ""])
    if rows:
        page.heading(3, "Splits")
        page.table(["Split", "Part", "Samples", "Classes", "Signers"], rows)


def strictness(keys: Sequence[str]) -> tuple[bool, int]:
    """Rank a promise: keeping people apart counts most, then the number of keys."""
    return "signer_id" in keys, len(keys)


def _recommend(page: Page, splits: Sequence[SplitEvidence]) -> None:
    if not (sound := [split for split in splits if split.report.passed]):
        page.say("No split can be recommended, as none passes its checks.")
        return
    best = max(
        sound,
        key=lambda s: (strictness((*s.record.keys, *s.record.partial_keys)), len(s.history)),
    )
    parts = ordered_splits(best.placed["split"])
    if TRAIN not in parts:
        how = f"Test on each of its {len(parts)} parts in turn, and train on the others."
    elif TEST in parts and len(parts) > 2:
        how = f"Train on train, tune on {', '.join(parts[1:-1])}, and report on test."
    else:
        how = f"Train on train, and report on {', '.join(parts[1:])}."
    page.bullets(
        "Recommended split",
        [
            f"Use {best.name}, version {best.record.version}. It keeps apart {promise(best)}"
            f"{', and no other split is stricter' if len(sound) > 1 else ''}.",
            how,
        ],
    )


def describe_checks(page: Page, splits: Sequence[SplitEvidence]) -> None:
    if not splits:
        return
    page.heading(3, "Checks")
    page.say(*(f"{split.name} {_tally(split.report)}." for split in splits))
    with page.folded("What was checked"):
        for split in splits:
            derivatives = counted(split.report.derivatives, "derivative")
            page.say(
                f"The split {split.name}: {split.report.verdict}",
                f"The counts below include {derivatives}." if split.report.derivatives else "",
            )
        overlaps = [
            [
                split.name,
                key_title(key),
                f"{own.groups:,}",
                f"{own.shared_groups:,}",
                "yes" if key in split.report.covered else "no",
            ]
            for split in splits
            for key, own in split.report.overlaps.items()
        ]
        page.table(["Split", "Key", "Groups", "In several parts", "Enforced"], overlaps)
        results = [_results(split.report) for split in splits]
        titles = dict.fromkeys(title for each in results for title in each)
        rows = ([title, *(each.get(title, "") for each in results)] for title in titles)
        page.table(["Check", *(split.name for split in splits)], rows)


def _tally(report: CheckReport) -> str:
    checks, warnings = counted(len(report.findings), "check"), len(report.warnings)
    if report.passed:
        return f"passes {checks}" + (f", with {counted(warnings, 'warning')}" if warnings else "")
    why = ", as it is leaky on purpose" if report.tolerated else ""
    return f"fails {len(report.failures)} of {checks}{why}"


def _results(report: CheckReport) -> dict[str, str]:
    """Each check's outcome, without its message, which may name groups or values."""
    # Several of a project's own may share a title, which then shows the worst of them.
    return {
        f.public_title: f"{f.status}, {counted(f.rows, 'row')}" if f.rows else f.status
        for f in (*report.findings, *report.warnings, *report.failures)
    }


def describe_augmentation(page: Page, splits: Sequence[SplitEvidence]) -> None:
    recipes: dict[str, list[str]] = {}
    for split in splits:
        if split.augmentation and split.augmentation.settings.copies:
            recipes.setdefault(_recipe(split.augmentation.settings), []).append(split.name)
    page.heading(3, "Transforms")
    for recipe, names in recipes.items():
        page.say(f"For the baselines on {', '.join(names)}, each training image has {recipe}.")
    page.say(
        "These are made after freezing, and stay in their parent's part. None is tested on, "
        "exported or counted under Composition."
        if recipes
        else "No augmentation is recorded for these versions."
    )


def _recipe(settings: AugmentSettings) -> str:
    strengths = {
        "rotation": f"rotation up to {settings.rotation:g}°",
        "tone": f"brightness by up to {settings.brightness:.0%} "
        f"and contrast by up to {settings.contrast:.0%}",
        "translation": f"translation up to {settings.translation:.0%} of a side",
        "resampling": f"resampling through a size up to {settings.resampling:.0%} smaller",
        "noise": f"noise up to {settings.noise:.0%} of white",
    }
    edits = "; ".join(strengths[edit] for edit in settings.edits)
    how = "all" if settings.combine else "one"
    copies = counted(settings.copies, "derivative")
    return f"{copies} (seed {settings.seed}), with {how} of these edits: {edits}"


def describe_support(page: Page, evidence: Evidence) -> None:
    page.heading(3, "What a score does and does not support")
    if not evidence.splits:
        page.say("No split has been frozen, so no score on this dataset has a stated meaning.")
    scored = {split.name: split.scores.scores for split in evidence.splits if split.scores}
    bars = [
        score_bar(f"{model_title(model, scores)}, {name}", score.interval)
        for name, scores in scored.items()
        for model, score in scores.items()
    ]
    if bars:
        measure = measure_title([each for scores in scored.values() for each in scores.values()])
        title = f"Baselines on each split: {in_sentence(measure)}, with 95% intervals"
        bars.sort(key=lambda bar: bar.name.partition(",")[0])
        page.plot("scores", title, bars, full=1)
    for split in evidence.splits:
        page.heading(4, f"A score on {split.name}")
        claims = claims_for(split, evidence.studies)
        page.bullets("Supports claims about", claims.supported)
        page.bullets("Does not support claims about", claims.unsupported)
        _describe_scores(page, split)


def _describe_scores(page: Page, split: SplitEvidence) -> None:
    if split.scores is None:
        page.say("No baseline has been scored on this version.")
        return
    scores = split.scores.scores
    titles, details = detail_cells(scores)
    rows = [
        [
            model_title(model, scores)
            + (" (a fit collapsed)" if any(seed.collapsed for seed in own.seeds) else ""),
            own.interval.as_points(),
            *details[model],
        ]
        for model, own in scores.items()
    ]
    page.table(["Baseline", f"{measure_title(scores.values())}, % (95%)", *titles], rows)
    interval = next(iter(scores.values())).interval
    unit = ", ".join(split.scores.design.unit) or "sample"
    groups = interval.caveat or counted(interval.groups, "group")
    page.say(f"Intervals resample the test rows by {unit}, which gives {groups}.")


def describe_changelog(page: Page, evidence: Evidence) -> None:
    """List each split's versions, with what changed and why. Nobody is named, nor why they left."""
    by_length = sorted(evidence.splits, key=lambda split: len(split.history))
    newest = {split.scheme: split for split in (*evidence.splits, *by_length)}.values()
    if not newest:
        return
    page.heading(3, "Changelog")
    page.say(
        "A frozen version is never rewritten. A minor version adds, withdraws or corrects "
        "samples and moves none between parts. A major version assigns them afresh. The counts "
        "are those at freezing, before any later withdrawal."
    )
    page.table(
        ["Split", "Version", "Samples", "Signers", "Changes", "Reason", "Comparable with the last"],
        (row for split in newest for row in _version_rows(split, evidence.answers.versions)),
    )
    fingerprints = ((split.scheme, *entry) for split in newest for entry in split.history.items())
    page.table(["Split", "Version", "Fingerprint"], fingerprints, folded="Fingerprints")


def _version_rows(split: SplitEvidence, given: dict[str, str]) -> Iterator[list[str]]:
    file = split.manifest.file
    assert file is not None
    withdrawals = find_withdrawals(file)
    versions = (read_manifest(file.with_name(f"v{number}.parquet")) for number in split.history)
    for old, new in pairwise(chain([None], versions)):
        assert new is not None
        number, placed = record_of(new).version, new.samples.drop_nulls("split")
        changes, reason, comparable = "", "The first version.", ""
        if old is not None:
            found = compare(old, new, withdrawals)
            changes, reason = _changes(found), _reason(old, new, found)
            comparable = "yes" if found.comparable else "no"
        own = given.get(f"{split.scheme} {number}") or given.get(number, "")
        people = count_people(placed, like=new)
        counts = f"{placed.height:,}", f"{people:,}" if people else "unknown"
        yield [split.scheme, number, *counts, changes, f"{reason} {own}".strip(), comparable]


def _changes(found: VersionDiff) -> str:
    groups = (
        (found.people_added, "signer", "added"),
        (found.people_removed, "signer", "removed"),
        (len(found.new_labels), "label", "added"),
        (len(found.lost_labels), "label", "removed"),
    )
    parts = [f"{counted(count, noun)} {verb}" for count, noun, verb in groups if count]
    return "; ".join([count_changes(found.counts), *parts])


def _reason(old: Manifest, new: Manifest, found: VersionDiff) -> str:
    before, record = record_of(old), record_of(new)
    causes = [cause for change, cause in _CAUSES.items() if found.counts[change]]
    if number_of(record.version)[1] == 0:
        causes = ["assigned afresh", *changed_settings(before, record.settings), *causes]
    dropped = record.settings.drop_keys.items() - before.settings.drop_keys.items()
    causes += [f"no longer keeps {key} apart ({why})" for key, why in sorted(dropped)]
    text = "; ".join(causes) or "other columns or settings changed"
    return f"{text[0].upper()}{text[1:]}."
