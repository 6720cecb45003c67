"""A project's scores, split beside split."""

from dataclasses import dataclass
from pathlib import Path

from datakit.errors import InputError
from datakit.evaluation import ScoreReport
from datakit.project.params import read_params
from datakit.project.stages import RESULTS


@dataclass(frozen=True)
class Standing:
    split: str
    keeps_apart: str
    report: ScoreReport


def read_standings(project: Path = Path()) -> list[Standing]:
    standings = []
    for name, settings in read_params(project).splits.items():
        path = project / RESULTS / "scores" / name / "scores.json"
        if not path.is_file():
            raise InputError("This split has no scores yet.", remedy="Run `dvc repro`.", file=path)
        report = ScoreReport.model_validate_json(path.read_bytes())
        apart = [key for key, share in report.design.shared.items() if share == 0]
        keeps = ", ".join(apart) or "nothing"
        standings.append(Standing(name, keeps + " (leaky on purpose)" * settings.leaky, report))
    return standings
