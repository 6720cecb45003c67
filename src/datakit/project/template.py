"""Making a project from the files that datakit's own repository runs on, and renaming one."""

import io
import re
import subprocess
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from datakit.errors import InputError
from datakit.lineage.decisions import DECISIONS_TEMPLATE
from datakit.project.params import Params, read_params
from datakit.project.raw_data import (
    RAW,
    add_to_dvc,
    copy_data,
    is_linked,
    link_data,
    name_of,
    raw_path,
)
from datakit.project.upgrading import upgrade_pipeline
from datakit.publish.datasheet.answers import write_answers_template
from datakit.runtime.files import atomic_path, write_text
from datakit.runtime.outputs import LISTING, lies_in
from datakit.runtime.paths import url_of
from datakit.splits.versions.git import in_checkout
from datakit.splits.versions.opening import with_their_media
from datakit.splits.versions.withdrawals import WITHDRAWN_FILE

# Without `by`, a split keeps apart every group key that the dataset turns out to have. It
# comes first, so that nothing is frozen if the data allows no honest split.
_OWN_SPLITS = """
grouped: {folds: auto, seed: 0}
random: {by: [], leaky: true, ratios: {train: 0.8, test: 0.2}, seed: 0}
"""
# Lines of these are added to what the folder already has.
_LISTS = {"gitignore": ".gitignore", "gitattributes": ".gitattributes", "dvcignore": ".dvcignore"}
# Git looks for no exception inside a folder that is ignored whole, so this would hide data/raw.dvc.
_OUTDATED_LINES = {b"/data/?*": b"/data/"}

DEMO_RAW = Path("data/demo.zip")


def _template(name: str) -> str:
    return resources.files("datakit_template").joinpath(name).read_text(encoding="utf-8")


def init(directory: Path, *, data: Path | None = None, track: bool = False) -> list[Path]:
    """Write the files that a project lacks, and return them. An older project is upgraded.

    The project reads `data`, a folder or an archive, or else the demo dataset. In a project that
    still reads the demo, `data` takes its place in params.yaml. In a clone, it is only linked.
    With `track`, the data, which may be a URL, is copied in and put under DVC.
    """
    pipeline, params = directory / "dvc.yaml", directory / "params.yaml"
    if pipeline.exists() and b"datakit stage" not in pipeline.read_bytes():
        remedy = "Give a new folder. It may lie inside this one."
        raise InputError("Another DVC pipeline is already here.", remedy=remedy, file=pipeline)
    if params.exists():
        # Another tool's file of this name stops us before anything is written.
        read_params(directory)
    written = [_use_data(data, directory, track=track)] if data or track else []
    written += _add_missing(
        {
            pipeline: _template("dvc.yaml"),
            params: _template("params.yaml"),
            directory / ".dvc" / "config": _template("dvc-config"),
            directory / ".dvc" / ".gitignore": "/config.local\n/tmp\n/cache\n",
            # DVC warns about an empty dependency on every stage.
            directory / WITHDRAWN_FILE: "\n",
        }
    )
    if upgrade_pipeline(pipeline, _template("dvc.yaml")):
        written.append(pipeline)
    written += add_forms(directory, read_params(directory).dataset)
    for name, target in _LISTS.items():
        written += _add_lines(directory / target, _template(name))
    _ensure_git(directory)
    if track:
        written.append(add_to_dvc(directory))
    return list(dict.fromkeys(written))


def add_forms(directory: Path, dataset: str) -> list[Path]:
    """Write the two files that a maintainer may fill in for a dataset, where they are missing."""
    decisions = directory / "manifests" / dataset / "decisions.txt"
    answers = directory / "datasheets" / f"{dataset}.answers.yaml"
    missing = [path for path in (decisions, answers) if not path.exists()]
    if missing:
        _add_missing({decisions: DECISIONS_TEMPLATE})
        write_answers_template(answers)
    return missing


def _use_data(data: Path | None, directory: Path, *, track: bool) -> Path:
    """Link or copy the data into the project, point params.yaml at it, and return what changed."""
    file, yaml, text = directory / "params.yaml", YAML(), io.StringIO()
    before = read_params(directory) if file.exists() else None
    own = before.raw if before and before.raw != DEMO_RAW else None
    if data is None and own is None:
        remedy = "Give it with --data PATH. The demo is drawn anew in each clone."
        raise InputError("There is no data to track.", remedy=remedy, file=directory)
    made = [Path(f"data/{name}.zip") for name in (*before.demo, *before.prepare)] if before else []
    if track and own in made:
        remedy = "Each clone makes it again. To share its originals, run `dvc add` on them."
        raise InputError("A stage writes this project's data.", remedy=remedy, file=own)
    data = data or (own if own and url_of(own) else directory / str(own))
    if own and not _may_replace(directory, own, data, track=track):
        remedy = "Give a new folder, or leave --data out and set `raw` in params.yaml."
        raise InputError("This project already reads its own data.", remedy=remedy, file=file)
    name = name_of(data)
    # Frozen versions name the place of their media, so an archive that is in use stays one.
    unpack = own in (None, Path(RAW))
    raw = copy_data(data, directory, unpack=unpack) if track else link_data(data, directory)
    if before and before.raw == Path(raw):
        return directory / raw
    params = yaml.load(file if before else _template("params.yaml"))
    params["raw"] = raw
    if not own:
        _replace_demo(params, name, demo=before.dataset if before else "")
    yaml.dump(params, text)
    write_text(file, text.getvalue())
    return file


def _may_replace(directory: Path, raw: Path, data: Path, *, track: bool) -> bool:
    """Whether `raw` leads nowhere, as in a clone or after a move, or is the data to track."""
    if (directory / raw).exists():
        return track and data.exists() and data.samefile(directory / raw)
    is_outside = raw.is_absolute() or raw.parts[:1] == ("..",)
    return is_outside or raw in (data, Path(raw_path(data))) or (track and is_linked(raw))


def _replace_demo(params: dict[str, Any], file_name: str, *, demo: str) -> None:
    yaml = YAML()
    words = re.findall(r"[^\W_]+", file_name.partition(".")[0])
    name = "-".join(words) or "dataset"
    if name.casefold() == demo.casefold():
        # Or the demo's frozen versions would be taken for this data's.
        name = f"my-{name}"
    params["dataset"] = name
    params.get("demo", {}).clear()
    if params.get("splits") == yaml.load(_template("params.yaml"))["splits"]:
        params["splits"].clear()
        params["splits"].update(yaml.load(_OWN_SPLITS))


def _add_missing(files: dict[Path, str]) -> list[Path]:
    missing = [path for path in files if not path.exists()]
    for path in missing:
        write_text(path, files[path])
    return missing


def _add_lines(path: Path, wanted: str) -> list[Path]:
    # As bytes, which is how git reads them: the lines that are there may be in any encoding.
    present = path.read_bytes().splitlines() if path.exists() else []
    missing = [line for line in wanted.encode().splitlines() if not line or line not in present]
    if not any(missing):
        return []
    outdated = {_OUTDATED_LINES.get(line) for line in missing}
    present = [line for line in present if line not in outdated]
    with atomic_path(path) as draft:
        draft.write_bytes(b"\n".join([*present, *missing, b""]))
    return [path]


def _ensure_git(directory: Path) -> None:
    if in_checkout(directory):
        return
    try:
        subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    except FileNotFoundError:
        # DVC runs without git once it is told so. The setting stays on this machine.
        write_text(directory / ".dvc" / "config.local", "[core]\n    no_scm = true\n")


def check_earlier_names(params: Params) -> Iterator[str]:
    """Refuse a new dataset name that would abandon its frozen splits, and note an unused demo."""
    renamed = Path("manifests", params.dataset)
    if any(renamed.glob(f"splits/*/{LISTING}")):
        return
    listings = Path().glob(f"manifests/*/splits/*/{LISTING}")
    earlier = {file.parents[2]: file.parent for file in listings}
    for folder, split in sorted(earlier.items()):
        places = list(with_their_media(split))
        if any(lies_in(place, DEMO_RAW) for place in places):
            name = folder.name
            left = f"{folder} datasheets/{name}.* {DEMO_RAW} data/ingested/{name}.parquet"
            yield f"The demo is not used now. To delete it: rm -r {left}"
        elif not renamed.exists() and any(lies_in(place, params.raw) for place in places):
            raise InputError(
                f"These splits of {params.raw} would be made afresh as {params.dataset}.",
                remedy=f"To keep them, rename this folder to {renamed}, and its answers file in "
                "datasheets likewise. To start anew, run `datakit init`.",
                file=folder,
            )
