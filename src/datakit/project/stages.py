"""The stages of dvc.yaml. Each reads its settings and its files, and calls the library."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from datakit import (
    checks,
    curation,
    evaluation,
    ingest,
    lineage,
    mitigation,
    splits,
)
from datakit.augment.derivatives import augment_together, derived_archive
from datakit.checks.output import missed_lines, report_text
from datakit.errors import CheckFailed, InputError
from datakit.ingest.record import describe_ingest
from datakit.lineage.linking import link_and_write
from datakit.manifest import Manifest, write_manifest
from datakit.mitigation.reports import write_mitigations
from datakit.poses.samples import are_keypoints
from datakit.project import upgrading, watching
from datakit.project.demo import draw_demo
from datakit.project.params import Dataset, Params
from datakit.project.preparing import prepare
from datakit.project.raw_data import explain_missing_data
from datakit.project.releases import export_release
from datakit.project.template import add_forms, check_earlier_names
from datakit.runtime import caching
from datakit.runtime.files import atomic_folder, file_sha256, write_json, write_text
from datakit.runtime.text import counted, listed
from datakit.slices.output import write_slices
from datakit.splits.keys import NoHonestSplit
from datakit.splits.versions.folder import current_version, is_split_folder, verify_version
from datakit.splits.versions.withdrawals import find_withdrawals

Item = TypeVar("Item")
Lines = Iterator[str]

DATA = Path("data")
RESULTS = Path("results")
CURATED = DATA / "curated" / "samples.parquet"


def run_stage(params: Params, stage: str, name: str | None = None) -> Lines:
    """Run one stage in the current folder, and yield its messages."""
    run, pipeline = _look_up(_STAGES, stage, "stage"), Path("dvc.yaml")
    if upgrading.needs_watch_stage(pipeline, params):
        upgrading.add_watch_stage(pipeline)
        yield f"{pipeline} now has the stage `watch`, for inputs that DVC cannot see. Commit it."
    yield from run(params, name)


def _look_up(items: Mapping[str, Item], name: str | None, kind: str) -> Item:
    if name is None or name not in items:
        remedy = f"Choose one of: {listed(items, most=20) or 'none'}."
        raise InputError(f"There is no {kind} called {name!r}.", remedy=remedy)
    return items[name]


def _ingested(name: str) -> Path:
    return DATA / "ingested" / f"{name}.parquet"


def _samples(params: Params) -> Path:
    return Path("manifests", params.dataset, "samples.parquet")


def versions_folder(params: Params, split: str | None) -> Path:
    _look_up(params.splits, split, "split")
    return _samples(params).parent / "splits" / str(split)


def _augmented(split: str | None) -> Path:
    return DATA / "augmented" / str(split) / "samples.parquet"


def _read(dataset: Dataset, name: str) -> Manifest:
    with caching(DATA, name):
        return ingest.read_dataset(dataset.raw, dataset.ingest.model_copy(update={"name": name}))


def _watch(params: Params, _: str | None) -> Lines:
    # Here, because DVC stops at a missing dependency before the stage that has it can speak.
    yield from explain_missing_data(params)
    yield f"Noted {counted(watching.write_digests(params), 'file')} that DVC cannot see."


def _demo(params: Params, name: str | None) -> Lines:
    draw_demo(DATA / f"{name}.zip", _look_up(params.demo, name, "demo"))
    yield f"Drew a synthetic dataset into data/{name}.zip."


def _prepare(params: Params, name: str | None) -> Lines:
    settings = _look_up(params.prepare, name, "preparation")
    originals = _read(settings, str(name))
    yield from describe_ingest(originals)
    prepare(originals, DATA / f"{name}.zip", settings, find_withdrawals(Path()))


def _ingest(params: Params, name: str | None) -> Lines:
    dataset = params if name is None else _look_up(params.others, name, "other dataset")
    if name is None:
        # Here, because it is the first stage that another `dataset` reruns.
        yield from check_earlier_names(params)
        yield from (f"Wrote {path}" for path in add_forms(Path(), params.dataset))
    name = name or params.dataset
    yield from describe_ingest(write_manifest(_read(dataset, name), _ingested(name)))


def _table(params: Params, name: str | None) -> Lines:
    """Write a table's digest among `curate`'s inputs, since DVC has no optional dependencies."""
    path = _look_up({kind: path for kind, path in params.tables if path}, name, "table")
    write_text(_ingested(str(name)).with_suffix(".sha256"), f"{file_sha256(path)}\n")
    yield f"Noted the content of {path}."


def _curate(params: Params, _: str | None) -> Lines:
    funnel = CURATED.with_name("funnel.json")
    if params.curate is None:
        write_json(funnel, [])
        yield "Nothing is curated, as `curate` is false."
        return
    folders = (versions_folder(params, name) for name in params.splits)
    frozen = (splits.open_manifest(each) for each in folders if is_split_folder(each))
    record = curation.curate(
        splits.open_manifest(_ingested(params.dataset)),
        CURATED,
        params.curate,
        tables=params.tables,
        merge=[splits.open_manifest(_ingested(name)) for name in params.curate.merge],
        prefer={name for version in frozen for name in version.usable().samples["sample_id"]},
    ).record
    write_json(funnel, [step.model_dump() for step in record.steps])
    yield from (f"{step.left:>7,}  {step.title}" for step in record.steps)
    yield from record.notes
    if not record.steps[-1].left:
        raise CheckFailed("No clip is left.", remedy="Relax the rules under `curate`.")


def _link(params: Params, _: str | None) -> Lines:
    manifest = splits.open_manifest(CURATED if params.curate else _ingested(params.dataset))
    out = _samples(params)
    if params.trace.sources:
        originals = splits.open_manifest(_ingested(params.trace.sources))
        manifest = lineage.trace(manifest, originals).manifest
    linked = link_and_write(manifest, out, params.link)
    families = counted(linked.record.families, "family", "families")
    yield f"{counted(linked.record.samples, 'sample')} form {families}."
    if linked.scenes:
        yield linked.scenes.record.sentence


def _freeze(params: Params, name: str | None) -> Lines:
    from datakit.splits.describing import describe_freeze

    folder = versions_folder(params, name)
    manifest = splits.open_manifest(_samples(params))
    *first, last = params.splits[str(name)].to_try(folder)
    for settings in first:
        with suppress(NoHonestSplit):
            yield from describe_freeze(splits.freeze(manifest, folder, settings))
            return
    yield from describe_freeze(splits.freeze(manifest, folder, last))


def _augment(params: Params, name: str | None) -> Lines:
    """Augment every split into one archive, or the named split into an archive of its own."""
    names = list(params.splits) if name is None else [name]
    if not names:
        raise InputError("There is no split to augment.", remedy="List one under `splits`.")
    versions = {
        _augmented(each): splits.open_manifest(current_version(versions_folder(params, each)))
        for each in names
    }
    archive = derived_archive(_augmented(name or ""))
    first, settings = next(iter(versions.values())), params.augment
    if settings.copies and first.label_map.sequences and are_keypoints(first.samples):
        settings = settings.model_copy(update={"copies": 0})
        yield "Keypoints get no derivatives. The models of fingerspelling edit them as they train."
    for each, made in zip(names, augment_together(versions, archive, settings), strict=True):
        yield f"{each}: {counted(made.derivatives, 'derivative')} in {archive.as_posix()}."


def _remove_unused_derivatives(params: Params) -> Lines:
    """Delete the derivatives of splits that params.yaml dropped. No withdrawal would reach them."""
    # On Windows and macOS, names that differ in case are one folder.
    wanted = {name.casefold() for name in params.splits}
    for frozen in sorted(Path().glob("manifests/*/splits/*/")):
        if frozen.name.casefold() not in wanted and (manifest := _augmented(frozen.name)).exists():
            for made in (derived_archive(manifest), manifest):
                made.unlink(missing_ok=True)
            yield f"Removed the derivatives in {manifest.parent}, as no split has that name now."


def _check(params: Params, _: str | None) -> Lines:
    reports = {}
    # Here, because this stage depends on the whole folder.
    yield from _remove_unused_derivatives(params)
    for name in params.splits:
        # Checking the augmented manifest covers the version's rows, but not its stored files.
        verify_version(current_version(versions_folder(params, name)))
        report = reports[name] = checks.check(_augmented(name), settings=params.check)
        if not (report.passed or report.tolerated):
            yield report_text(report)
            remedy = "Nothing is trained until it passes. The findings above say what to mend."
            raise CheckFailed(f"The split {name!r} fails its checks.", remedy=remedy)
        yield f"{name}: {report.verdict}"
        yield from missed_lines(report, report.warnings)
    write_json(RESULTS / "checks.json", {n: r.model_dump(mode="json") for n, r in reports.items()})


def _evaluate(params: Params, name: str | None) -> Lines:
    from datakit.evaluation.analyses.evaluate import write_evaluation
    from datakit.evaluation.output import in_sentence

    _look_up(params.splits, name, "split")
    scored = evaluation.evaluate(splits.open_manifest(_augmented(name)), params.evaluate)
    write_evaluation(scored, RESULTS / "scores" / str(name))
    for model, scores in scored.scores.items():
        yield f"{model}: {in_sentence(scores.measure)} {scores.interval.as_points()}"
    yield from scored.notes


def _analyse(params: Params, name: str | None) -> Lines:
    from datakit.evaluation.analyses.ablation import write_ablation
    from datakit.evaluation.analyses.ladder import write_ladder
    from datakit.evaluation.analyses.shift import write_shift
    from datakit.evaluation.analyses.transfer import write_transfer
    from datakit.slices.slicing import slice_manifest

    analysis = _look_up(params.analyses, name, "analysis")
    manifest, out = splits.open_manifest(_samples(params)), RESULTS / "analyses" / str(name)
    external = splits.open_manifest(_ingested(analysis.external)) if analysis.external else None
    if analysis.ladder:
        write_ladder(evaluation.ladder(manifest, analysis.ladder, external=external), out)
    elif analysis.transfer and external:
        write_transfer(evaluation.transfer(manifest, external, analysis.transfer), out)
    elif analysis.ablation:
        write_ablation(evaluation.ablate(manifest, analysis.ablation), out)
    elif analysis.shift:
        write_shift(evaluation.distance_shift(manifest, analysis.shift), out)
    elif analysis.slices:
        write_slices(slice_manifest(manifest, analysis.slices), out)
    elif analysis.mitigation:
        compared = mitigation.compare_mitigations(manifest, analysis.mitigation)
        write_mitigations(compared, out)
    elif analysis.calibrate and are_keypoints(manifest.samples):
        # A new project asks for it, whatever its data.
        reason = "Calibration edits pictures, and these samples are keypoints."
        with atomic_folder(out) as draft:
            write_text(draft / "skipped.txt", f"{reason}\n")
        yield reason
    elif analysis.calibrate:
        calibration = lineage.calibrate(manifest, analysis.calibrate)
        with atomic_folder(out) as draft:
            write_json(draft / "calibration.json", calibration.model_dump(mode="json"))
    yield f"Wrote {out}."


def _export(params: Params, name: str | None) -> Lines:
    _look_up(params.releases, name, "release")
    yield from export_release(params, str(name))


_STAGES: dict[str, Callable[[Params, str | None], Lines]] = {
    "watch": _watch,
    "demo": _demo,
    "prepare": _prepare,
    "ingest": _ingest,
    "table": _table,
    "curate": _curate,
    "link": _link,
    "freeze": _freeze,
    "augment": _augment,
    "check": _check,
    "evaluate": _evaluate,
    "analyse": _analyse,
    "export": _export,
}
