"""A new project, from the same files that datakit's own repository runs on."""

import io
import re
import subprocess
from importlib import resources
from pathlib import Path

from ruamel.yaml import YAML

from datakit import lineage, publish, splits
from datakit.errors import InputError
from datakit.project.params import read_params
from datakit.runtime import write_text

_RAW = "data/raw"
# Without `by`, a split keeps apart every group key that the dataset turns out to have.
_OWN_SPLITS = """
random: {by: [], leaky: true, ratios: {train: 0.8, test: 0.2}, seed: 0}
grouped: {folds: 5, seed: 0}
"""
# Lines of these are added to what the folder already has.
_LISTS = {"gitignore": ".gitignore", "gitattributes": ".gitattributes", "dvcignore": ".dvcignore"}


def _template(name: str) -> str:
    return resources.files("datakit_template").joinpath(name).read_text(encoding="utf-8")


def init(directory: Path, *, data: Path | None = None) -> list[Path]:
    """Write the files that a project lacks, and return them. Nothing that exists is replaced.

    The project reads `data`, a folder or an archive, or else the demo dataset.
    Run it again after renaming the dataset, to add the files that carry its name.
    """
    pipeline = directory / "dvc.yaml"
    if pipeline.exists() and b"datakit stage" not in pipeline.read_bytes():
        remedy = "Give a new folder. It may lie inside this one."
        raise InputError("Another DVC pipeline is already here.", remedy=remedy, file=pipeline)
    params = _template("params.yaml") if data is None else _adopt(data, directory)
    written = _add_missing({pipeline: _template("dvc.yaml"), directory / "params.yaml": params})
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


def _adopt(data: Path, directory: Path) -> str:
    """Link the data into the project, and return the params.yaml that reads it."""
    if not data.exists():
        raise InputError("There is no such folder or file.", remedy="Check the path.", file=data)
    if directory.resolve().is_relative_to(data.resolve()):
        remedy = "Put the project beside the data, which is only ever read."
        raise InputError(f"The project would lie inside {data}.", remedy=remedy, file=directory)
    # A link, because an absolute path would land in dvc.lock. A file's name is part of its ids.
    raw = _RAW if data.is_dir() else f"{_RAW}/{data.name}"
    for taken in (directory / "params.yaml", directory / raw):
        if taken.exists() or taken.is_symlink():
            remedy = "Give a new folder, or leave --data out and set `raw` in params.yaml."
            raise InputError("It is already there.", remedy=remedy, file=taken)
    (directory / raw).parent.mkdir(parents=True, exist_ok=True)
    (directory / raw).symlink_to(data.resolve(), target_is_directory=data.is_dir())

    yaml, text = YAML(), io.StringIO()
    params = yaml.load(_template("params.yaml"))
    words = re.findall(r"[^\W_]+", data.resolve().name.partition(".")[0])
    params.update(dataset="-".join(words) or "dataset", raw=raw)
    params["demo"].clear()
    params["splits"].clear()
    params["splits"].update(yaml.load(_OWN_SPLITS))
    yaml.dump(params, text)
    return text.getvalue()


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
