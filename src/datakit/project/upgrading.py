"""Bringing an older project's dvc.yaml up to date, and keeping what its maintainer changed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from datakit.project.params import Params
from datakit.project.watching import WATCHED, has_unseen_files
from datakit.runtime.files import write_text
from datakit.runtime.parsing import read_yaml
from datakit.splits.versions.withdrawals import WITHDRAWN_FILE

# Each stage that depends on a list of the `watch` stage, and that list's name.
_LISTS = {
    "prepare": "prepare.${key}",
    "ingest": "ingest",
    "ingest-other": "ingest-other.${key}",
    "link": "link",
    "evaluate": "evaluate",
    "analyse": "analyse.${key}",
}
_AUGMENT_FOR_EACH_SPLIT = {
    "foreach": "${splits}",
    "do": {
        "cmd": "datakit stage augment ${key}",
        "params": ["augment"],
        "deps": ["manifests/${dataset}/splits/${key}/current.json", "${raw}", "withdrawn.jsonl"],
        "outs": ["data/augmented/${key}"],
    },
}
# The outputs, with pictures of people, that an older pipeline has DVC store and push.
_PUSHED = {"prepare": ["data/${key}.zip"], "curate": ["data/curated"]}


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1000
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


@contextmanager
def _editing(pipeline: Path) -> Iterator[Any]:
    """Yield the file's content, and write it back, with its comments, if it was changed."""
    before, content, text = read_yaml(pipeline), _yaml().load(pipeline), io.StringIO()
    yield content
    if content != before:
        _yaml().dump(content, text)
        write_text(pipeline, text.getvalue())


def _body(stage: Any) -> Any:
    """What a stage runs, which for a `foreach` stage is under `do`."""
    return stage.get("do", stage)


def lacks_watch_stage(pipeline: Path) -> bool:
    return pipeline.is_file() and b"datakit stage watch" not in pipeline.read_bytes()


def needs_watch_stage(pipeline: Path, params: Params) -> bool:
    """Whether to add it now. A pipeline that ingests needs it before it has an unseen file.

    That first file changes nothing that DVC sees, so no stage would run to add it then.
    """
    return lacks_watch_stage(pipeline) and (
        b"datakit stage ingest" in pipeline.read_bytes() or has_unseen_files(params)
    )


def add_watch_stage(pipeline: Path) -> None:
    with _editing(pipeline) as content:
        stages, folder = content["stages"], WATCHED.as_posix()
        for name in _LISTS.keys() & stages.keys():
            stage = _body(stages[name])
            if "datakit stage" in str(stage.get("cmd")):
                stage.setdefault("deps", []).append(f"{folder}/{_LISTS[name]}.txt")
        watch = {"cmd": "datakit stage watch", "always_changed": True, "outs": [folder]}
        stages.insert(0, "watch-inputs" if "watch" in stages else "watch", watch)


def upgrade_pipeline(pipeline: Path, template: str) -> bool:
    """Give a pipeline the template's newer stages, and return whether it changed.

    An `augment` stage that its maintainer has edited stays as it is.
    """
    before, today = pipeline.read_bytes(), _yaml().load(template)
    if lacks_watch_stage(pipeline):
        add_watch_stage(pipeline)
    with _editing(pipeline) as content:
        stages = content["stages"]
        if stages.get("augment") == _AUGMENT_FOR_EACH_SPLIT:
            stages["augment"] = today["stages"]["augment"]
        for name, outs in _PUSHED.items():
            stage = _body(stages.get(name, {}))
            if stage.get("outs") == outs and "datakit stage" in str(stage.get("cmd")):
                stage["outs"] = _body(today["stages"][name])["outs"]
                if WITHDRAWN_FILE not in stage.setdefault("deps", []):
                    stage["deps"].append(WITHDRAWN_FILE)
        if b"datakit stage export" not in before and "datasheet" in stages:
            stages["export-release" if "export" in stages else "export"] = today["stages"]["export"]
            content.insert(0, "vars", [*content.pop("vars", ()), *today["vars"]])
    return pipeline.read_bytes() != before
