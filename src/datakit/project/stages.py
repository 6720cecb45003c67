"""The stages of dvc.yaml: each reads its settings and its files, and calls the library."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from datakit import augment, checks, evaluation, ingest, lineage, splits
from datakit.errors import CheckFailed, InputError
from datakit.manifest import Manifest, write_manifest
from datakit.project.demo import draw_demo
from datakit.project.params import Params
from datakit.project.preparing import prepare
from datakit.project.settings import Dataset
from datakit.runtime import atomic_folder, counted, listed, write_json

Item = TypeVar("Item")
Lines = Iterator[str]

DATA = Path("data")
RESULTS = Path("results")


def run_stage(params: Params, stage: str, name: str | None = None) -> Lines:
    """Run one stage in the current folder, yielding what it has to say."""
    return _named(_STAGES, stage, "stage")(params, name)


def _named(items: Mapping[str, Item], name: str | None, kind: str) -> Item:
    if name is None or name not in items:
        remedy = f"Choose one of: {listed(items, most=20) or 'none'}."
        raise InputError(f"There is no {kind} called {name!r}.", remedy=remedy)
    return items[name]


def _ingested(name: str) -> Path:
    return DATA / "ingested" / f"{name}.parquet"


def _samples(params: Params) -> Path:
    return Path("manifests", params.dataset, "samples.parquet")


def _versions(params: Params, split: str | None) -> Path:
    _named(params.splits, split, "split")
    return _samples(params).parent / "splits" / str(split)


def _augmented(split: str | None) -> Path:
    return DATA / "augmented" / str(split) / "samples.parquet"


def _read(dataset: Dataset, name: str) -> Manifest:
    return ingest.read_dataset(dataset.raw, dataset.ingest.model_copy(update={"name": name}))


def _demo(params: Params, name: str | None) -> Lines:
    draw_demo(DATA / f"{name}.zip", _named(params.demo, name, "demo"))
    yield f"Drew a synthetic dataset into data/{name}.zip."


def _prepare(params: Params, name: str | None) -> Lines:
    settings = _named(params.prepare, name, "preparation")
    originals = _read(settings, str(name))
    yield from ingest.describe_ingest(originals)
    prepare(originals, DATA / f"{name}.zip", settings)


def _ingest(params: Params, name: str | None) -> Lines:
    dataset = params if name is None else _named(params.others, name, "other dataset")
    name = name or params.dataset
    yield from ingest.describe_ingest(write_manifest(_read(dataset, name), _ingested(name)))


def _link(params: Params, _: str | None) -> Lines:
    manifest, out = splits.open_manifest(_ingested(params.dataset)), _samples(params)
    if params.trace.sources:
        originals = splits.open_manifest(_ingested(params.trace.sources))
        manifest = lineage.trace(manifest, originals).manifest
    linked = lineage.link(manifest, params.link, decisions=out.with_name(lineage.DECISIONS_FILE))
    write_manifest(linked.manifest, out)
    lineage.write_links(linked, out)
    families = counted(linked.record.families, "family", "families")
    yield f"{counted(linked.record.samples, 'sample')} form {families}."


def _freeze(params: Params, name: str | None) -> Lines:
    folder = _versions(params, name)
    frozen = splits.freeze(splits.open_manifest(_samples(params)), folder, params.splits[str(name)])
    yield from splits.describe_freeze(frozen)


def _augment(params: Params, name: str | None) -> Lines:
    version = splits.current_version(_versions(params, name))
    made = augment.augment(version, _augmented(name), params.augment)
    yield f"Made {counted(made.derivatives, 'derivative')} of {version.name}."


def _check(params: Params, _: str | None) -> Lines:
    reports = {}
    for name in params.splits:
        # Checking the augmented manifest covers the version's rows, but not its stored files.
        splits.verify_version(splits.current_version(_versions(params, name)))
        report = reports[name] = checks.check(_augmented(name), settings=params.check)
        if not (report.passed or report.tolerated):
            yield checks.report_text(report)
            remedy = "Nothing is trained until it passes. The findings above say what to mend."
            raise CheckFailed(f"The split {name!r} fails its checks.", remedy=remedy)
        yield f"{name}: {report.verdict}"
    write_json(RESULTS / "checks.json", {n: r.model_dump(mode="json") for n, r in reports.items()})


def _evaluate(params: Params, name: str | None) -> Lines:
    _named(params.splits, name, "split")
    scored = evaluation.evaluate(splits.open_manifest(_augmented(name)), params.evaluate)
    evaluation.write_evaluation(scored, RESULTS / "scores" / str(name))
    for model, scores in scored.scores.items():
        yield f"{model}: macro F1 {scores.interval.as_points()}"
    yield from scored.notes


def _analyse(params: Params, name: str | None) -> Lines:
    analysis = _named(params.analyses, name, "analysis")
    manifest, out = splits.open_manifest(_samples(params)), RESULTS / "analyses" / str(name)
    external = splits.open_manifest(_ingested(analysis.external)) if analysis.external else None
    if analysis.ladder:
        evaluation.write_ladder(
            evaluation.ladder(manifest, analysis.ladder, external=external), out
        )
    elif analysis.transfer and external:
        evaluation.write_transfer(evaluation.transfer(manifest, external, analysis.transfer), out)
    elif analysis.shift:
        evaluation.write_shift(evaluation.distance_shift(manifest, analysis.shift), out)
    elif analysis.calibrate:
        calibration = lineage.calibrate(manifest, analysis.calibrate)
        with atomic_folder(out) as draft:
            write_json(draft / "calibration.json", calibration.model_dump(mode="json"))
    yield f"Wrote {out}."


_STAGES: dict[str, Callable[[Params, str | None], Lines]] = {
    "demo": _demo,
    "prepare": _prepare,
    "ingest": _ingest,
    "link": _link,
    "freeze": _freeze,
    "augment": _augment,
    "check": _check,
    "evaluate": _evaluate,
    "analyse": _analyse,
}
