"""Reading a project's scores under each of its splits, for `datakit results`."""

from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from datakit.errors import InputError
from datakit.evaluation.results import ScoreReport
from datakit.project.params import read_params
from datakit.project.stages import RESULTS, versions_folder
from datakit.project.upgrading import lacks_watch_stage
from datakit.project.watching import has_unseen_files
from datakit.splits.versions.folder import listed_versions


@dataclass(frozen=True)
class SplitResult:
    """The scores under one split, and the keys that it keeps apart."""

    split: str
    keeps_apart: str
    report: ScoreReport


def read_results(project: Path = Path()) -> list[SplitResult]:
    """Read the scores of each split's newest version."""
    results, params = [], read_params(project)
    for name, settings in params.splits.items():
        path = project / RESULTS / "scores" / name / "scores.json"
        report = _current_scores(path, project / versions_folder(params, name))
        apart = [key for key, share in report.design.shared.items() if share == 0]
        keeps = ", ".join(apart) or "nothing"
        if settings.leaky:
            keeps += " (leaky on purpose)"
        results.append(SplitResult(name, keeps, report))
    return results


def misses_changes(project: Path) -> bool:
    """Whether `dvc repro` would find nothing to do after some of the inputs changed."""
    with chdir(project):
        return lacks_watch_stage(Path("dvc.yaml")) and has_unseen_files(read_params())


def _current_scores(path: Path, versions: Path) -> ScoreReport:
    """Read the scores, and refuse old ones, which a run that stops at a check leaves behind."""
    remedy = "Run `dvc repro`."
    if not path.is_file():
        raise InputError("This split has no scores yet.", remedy=remedy, file=path)
    try:
        report = ScoreReport.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError("These scores are damaged.", remedy=remedy, file=path) from error
    newest = [entry.fingerprint for entry in listed_versions(versions)[-1:]]
    if report.design.fingerprint not in newest:
        cause = f"These are not the scores of the newest version in {versions}."
        raise InputError(cause, remedy=remedy, file=path)
    return report
