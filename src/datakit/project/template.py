"""A new project, from the same files that datakit's own repository runs on."""

import subprocess
from importlib import resources
from pathlib import Path

from datakit import lineage, publish, splits
from datakit.errors import InputError
from datakit.project.params import read_params
from datakit.runtime import write_text

_PIPELINE = ("dvc.yaml", "params.yaml")
# Lines of these are added to what the folder already has.
_LISTS = {"gitignore": ".gitignore", "gitattributes": ".gitattributes", "dvcignore": ".dvcignore"}


def _template(name: str) -> str:
    return resources.files("datakit_template").joinpath(name).read_text(encoding="utf-8")


def init(directory: Path) -> list[Path]:
    """Write the files that a project lacks, and return them. Nothing that exists is replaced.

    Run it again after renaming the dataset, to add the files that carry its name.
    """
    pipeline = directory / "dvc.yaml"
    if pipeline.exists() and b"datakit stage" not in pipeline.read_bytes():
        remedy = "Give a new folder. It may lie inside this one."
        raise InputError("Another DVC pipeline is already here.", remedy=remedy, file=pipeline)
    written = _add_missing({directory / name: _template(name) for name in _PIPELINE})
    dataset = read_params(directory).dataset
    written += _add_missing(
        {
            directory / ".dvc" / "config": _template("dvc-config"),
            directory / ".dvc" / ".gitignore": "/config.local\n/tmp\n/cache\n",
            # DVC warns about an empty dependency on every stage.
            directory / splits.WITHDRAWN_FILE: "\n",
            directory / "manifests" / dataset / lineage.DECISIONS_FILE: lineage.DECISIONS_TEMPLATE,
        }
    )
    answers = directory / "datasheets" / f"{dataset}.answers.yaml"
    if not answers.exists():
        publish.write_answers_template(answers)
        written.append(answers)
    for name, target in _LISTS.items():
        written += _add_lines(directory / target, _template(name))
    _ensure_git(directory)
    return written


def _add_missing(files: dict[Path, str]) -> list[Path]:
    missing = [path for path in files if not path.exists()]
    for path in missing:
        write_text(path, files[path])
    return missing


def _add_lines(path: Path, wanted: str) -> list[Path]:
    present = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    missing = [line for line in wanted.splitlines() if not line or line not in present]
    if not any(missing):
        return []
    write_text(path, "\n".join([*present, *missing, ""]))
    return [path]


def _ensure_git(directory: Path) -> None:
    if any((folder / ".git").exists() for folder in (directory, *directory.resolve().parents)):
        return
    try:
        subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    except FileNotFoundError:
        # DVC runs without git once it is told so. The setting stays on this machine.
        write_text(directory / ".dvc" / "config.local", "[core]\n    no_scm = true\n")
