"""The manual's commands, Python and settings, page by page."""

import importlib
import os
import pkgutil
import re
import shlex
from itertools import chain
from pathlib import Path

import pytest
import typer
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from datakit import Manifest
from datakit.cli.app import app
from datakit.project.params import Params
from manual.commands import commands_page

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
PROGRAM = typer.main.get_command(app)

# Commands that are only checked for their options. Their own packages' tests run their like.
NOT_RUN = {
    "a synopsis": r" [A-Z]{3,}\b| \[",
    "needs a server": r"://|datakit (push|practice|review)",
    "needs real data": r"manifests/isl-emergency|wlasl",
    "needs a finished DVC project": r"datakit results",
    "downloads a model": r"--embed ",
    "needs MediaPipe": r"--mediapipe",
}
# Added to a command, so that it downloads nothing and trains no network at length.
QUICKER = {
    "--model frozen": ["--params", "small.yaml"],
    "--model cnn --save-models": ["--params", "brief.yaml"],
    "datakit mitigate": ["--model", "knn"],
}
WALKTHROUGHS = ("audit-a-download.md", "maintain-a-dataset.md", "gate-a-pull-request.md")
# Practice starts a server. The other pages have tests of their own.
ELSEWHERE = ("fingerspelling.md", "practice.md", *WALKTHROUGHS)
RUN = [page for page in PAGES if page.name not in ELSEWHERE]
QUICKER_PYTHON = {
    '"tsm-resnet18"': '"tsm-tiny", baselines.ModelSettings('
    "pretrained=False, frame_size=32, epochs=1, seeds=[0])"
}


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text())
    return [(t.info or "sh", t.content) for t in tokens if t.type in ("fence", "code_block")]


def commands(block):
    lines = (line.removeprefix("$ ").strip() for line in block.replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith(("datakit ", "cd "))]


def by_name(page):
    return page.name


@pytest.mark.parametrize("page", RUN, ids=by_name)
def test_the_examples_run(page, set_desk_for, datakit):
    set_desk_for(page.stem)
    for language, block in blocks(page):
        if language == "python":
            for slow, quick in QUICKER_PYTHON.items():
                block = block.replace(slow, quick)
            exec(compile(block, page.name, "exec"), {})
        for line in commands(block) if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "cd" and Path(arguments[0]).is_dir():
                os.chdir(arguments[0])
            elif program == "datakit" and not re.search("|".join(NOT_RUN.values()), line):
                added = (QUICKER[words] for words in QUICKER if words in line)
                outcome = datakit(*arguments, *chain(*added))
                assert outcome.exit_code == ("# exits 1" in line), f"{line}\n{outcome}"


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_every_command_and_option_exists(page):
    spans = re.findall(r"`(datakit [^`]+)`", page.read_text())
    lines = [line for _, block in blocks(page) for line in commands(block)]
    for line in (line for line in (*spans, *lines) if line.startswith("datakit")):
        words = line.partition(" #")[0].split()
        named = [PROGRAM.commands[word] for word in words if word in PROGRAM.commands][:1]
        assert named or words[1].startswith("--") or words[1].isupper(), line
        options = [option for command in (PROGRAM, *named) for option in command.params]
        known = {name for option in options for name in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= {*known, "--help"}, line


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_the_settings_are_valid(page):
    shown = (YAML(typ="safe").load(block) for kind, block in blocks(page) if kind == "yaml")
    for settings in (each for each in shown if each.keys() & Params.model_fields.keys()):
        assert Params.model_validate({"dataset": "signs", "raw": "data/raw", **settings})


def test_the_reference_lists_every_command():
    assert set(re.findall(r"^## (\w+)", commands_page(), re.MULTILINE)) == set(PROGRAM.commands)


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_every_python_name_exists(page):
    text = page.read_text()
    packages = "|".join(each.name for each in pkgutil.iter_modules([REPOSITORY / "src/datakit"]))
    names = re.findall(rf"(?<![\w./])(?:datakit\.)?({packages})\.(\w+)\(", text)
    for package, imported in re.findall(r"from datakit\.(\w+) import (.+)", text):
        names += [(package, name) for name in imported.split(", ")]
    for package, name in names:
        # `manifest` is also what examples call a Manifest.
        owners = (importlib.import_module(f"datakit.{package}"), Manifest)
        assert any(hasattr(owner, name) for owner in owners), f"{package}.{name}"
