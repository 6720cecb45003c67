"""Write a datasheet in the seven sections of Gebru et al., "Datasheets for Datasets" (2021)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from datakit import splits
from datakit.errors import InputError
from datakit.ingest import IngestRecord
from datakit.manifest.labels import natural_order
from datakit.publish.datasheet import analyses, composition, fields, known_errors, versions
from datakit.publish.datasheet.answers import read_answers, write_answers_template
from datakit.publish.datasheet.evidence import (
    Evidence,
    SplitEvidence,
    answers_path,
    current_dataset,
    read_studies,
    split_evidence,
    stored_reports,
)
from datakit.publish.datasheet.page import Page
from datakit.runtime.files import atomic_folder, write_text
from datakit.runtime.text import counted, listed
from datakit.splits.versions.folder import is_split_folder

_TERMS = {
    "Split, part": "A split divides the samples into parts, such as train and test, or folds",
    "Signer": "The person in a sample, whether or not they sign",
    "Keeps apart": "No value of this field is in two parts",
    "Leak": "A test sample shares a person, a recording or a picture with the training data",
    "Baseline": "A simple model that datakit trained, for comparison",
    "Macro F1": "The mean over the classes of F1, which balances precision and recall. The range "
    "in brackets is its 95% confidence interval",
    "Derivative": "An edited copy of a sample, made for training",
    "Fingerprint": "A SHA-256 hash of a version's rows and settings",
}
_SPELLING_TERMS = {
    "Letter accuracy": "One less the share of letters that were substituted, deleted or inserted",
    "AP": "Average precision of the spans found. One counts if its overlap (IoU) with a true span, "
    "or its letter accuracy, exceeds the threshold",
}


@dataclass(frozen=True)
class DatasheetResult:
    """Where the datasheet's files are, and which questions have no answer."""

    path: Path
    plots: Path
    answers: Path
    unanswered: tuple[str, ...]


def write_datasheet(project: Path | str = ".", dataset: str | None = None) -> DatasheetResult:
    """Write datasheets/DATASET.md and its plots, saying which results are absent or stale.

    The answers file is made if there is none, and is otherwise only read.

    Args:
        project: A project in which `dvc repro` has run.
        dataset: The dataset to describe. By default, the one that params.yaml names.

    Returns:
        The files' paths, and the unanswered questions.

    Raises:
        CheckFailed: A frozen version was altered.
        InputError: There is no such dataset, or the answers or a result cannot be read.
    """
    project = Path(project)
    dataset = _dataset_name(project, dataset or current_dataset(project))
    manifest = splits.open_manifest(project / "manifests" / dataset / "samples.parquet")
    answers_file = answers_path(project, dataset)
    write_answers_template(answers_file)
    found = Evidence(
        name=dataset,
        manifest=manifest,
        classes=manifest.label_map.names,
        splits=_splits(project, dataset),
        studies=read_studies(project, dataset),
        answers=read_answers(answers_file),
    )
    path, plots = (answers_file.with_name(dataset + suffix) for suffix in (".md", ".plots"))
    page = compose(found, plot_folder=plots.name)
    with atomic_folder(plots) as draft:
        for name, svg in page.plots.items():
            write_text(draft / Path(name).name, svg)
    write_text(path, page.markdown)
    return DatasheetResult(path, plots, answers_file, found.answers.unanswered)


def _dataset_name(project: Path, given: str | None) -> str:
    names = natural_order(path.parent.name for path in project.glob("manifests/*/samples.parquet"))
    if not names:
        raise InputError(
            "There is no manifests/DATASET/samples.parquet here.",
            remedy="Give a project that `datakit init` made, once `dvc repro` has run in it.",
            file=project,
        )
    if given in names or (given is None and len(names) == 1):
        return given or names[0]
    cause = f"It has no dataset {given!r}." if given else "It has several datasets."
    raise InputError(cause, remedy=f"Choose one of {listed(names)} with --dataset.", file=project)


def _splits(project: Path, dataset: str) -> tuple[SplitEvidence, ...]:
    """Open the splits that the pipeline checked, as a dropped one keeps its folder."""
    folder, reports = project / "manifests" / dataset / "splits", stored_reports(project)
    names = natural_order(path.name for path in folder.glob("*/")) if reports is None else reports
    return tuple(
        split_evidence(
            name, splits.open_manifest(folder / name), (reports or {}).get(name), project
        )
        for name in names
        if is_split_folder(folder / name)
    )


def compose(
    evidence: Evidence,
    *,
    plot_folder: str,
    published: Sequence[str] = (),
    opening: Callable[[Page], None] = lambda page: None,
    distribution: Callable[[Page], None] = lambda page: None,
) -> Page:
    """Compose the page.

    A dataset card names its `published` columns, and adds to the `opening` and to `distribution`.
    """
    page = Page(evidence.answers, plot_folder=plot_folder)
    page.heading(1, f"Datasheet: {evidence.title}")
    page.ask("summary")
    versions.summarise_splits(page, evidence.splits)
    opening(page)
    page.say(
        "datakit wrote this page. Figures are measured, and the questions in bold are for the "
        f"dataset's makers to answer. Unanswered: {len(evidence.answers.unanswered)}.",
        f"Analyses left out, as the data has changed since: {', '.join(evidence.studies.stale)}."
        if evidence.studies.stale
        else "",
    )

    page.heading(2, "Motivation")
    page.ask("purpose", "creators", "funding")

    page.heading(2, "Composition")
    composition.describe_samples(page, evidence)
    page.ask("population", "sensitive")
    composition.describe_labels(page, evidence)
    composition.describe_clips(page, evidence)
    composition.describe_people(page, evidence)
    analyses.describe_groups(page, evidence.studies)
    fields.describe_fields(page, evidence, published)
    composition.describe_ids(page, evidence)
    versions.describe_sizes(page, evidence.splits)
    composition.describe_words(page, evidence.splits)
    known_errors.describe_known_errors(page, evidence)

    page.heading(2, "Collection process")
    page.ask("collection", "consent", "compensation", "community", "ethics")

    page.heading(2, "Preprocessing, cleaning and labelling")
    page.ask("labelling", "preparation")
    _describe_reading(page, evidence)
    composition.describe_curation(page, evidence)
    versions.describe_augmentation(page, evidence.splits)
    analyses.describe_calibration(page, evidence.studies)
    versions.describe_checks(page, evidence.splits)

    page.heading(2, "Uses")
    page.ask("uses", "misuses", "impact")
    versions.describe_support(page, evidence)
    analyses.describe_studies(page, evidence.studies)
    analyses.describe_slices(page, evidence.studies)
    analyses.describe_mitigations(page, evidence.studies)

    page.heading(2, "Distribution")
    page.ask("licence", "homepage", "published", "citation")
    distribution(page)

    page.heading(2, "Maintenance")
    page.ask("contact", "updates", "withdrawal")
    versions.describe_changelog(page, evidence)

    page.heading(3, "Terms")
    terms = _TERMS | _SPELLING_TERMS if evidence.manifest.label_map.sequences else _TERMS
    page.table(["Term", "Meaning"], terms.items())
    return page


def _describe_reading(page: Page, evidence: Evidence) -> None:
    record = evidence.manifest.record(IngestRecord)
    if record is None:
        return
    other = len(record.not_read) - len(record.damaged)
    page.say(
        f"The data was read as {record.layout}, from {counted(record.files, 'file')}.",
        f"It was recognised as {record.preset}." if record.preset else "",
        f"Credit: {record.credit.rstrip('.')}." if record.credit else "",
        f"Files that are not samples: {other:,}." if other else "",
        f"Masks, depth maps or keypoint files of samples: {record.companions:,}."
        if record.companions
        else "",
    )
