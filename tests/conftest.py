import gc
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from markdown_it import MarkdownIt
from ruamel.yaml import YAML
from typer.testing import CliRunner

# As in the program itself. With torch and the like loaded, frequent collections are slow.
gc.set_threshold(200_000)
# Idle threads of OpenMP and OpenBLAS spin, on cores that pytest's other workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # What was imported stays to the end, so no collection needs to look at it again.
    gc.freeze()


@dataclass
class Outcome:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture(scope="session")
def datakit():
    """Run the command line in this process. An unexplained exception fails the test."""
    from datakit.cli.app import app

    def run(*arguments):
        result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("DATAKIT_DATA"):
        pytest.skip("DATAKIT_DATA is unset: it names the folder of real datasets")
    return Path(os.environ["DATAKIT_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """A small drawn dataset: `<split>/<label>/<name>.png` and `metadata.csv`. Read only."""
    from datakit.project.demo import DemoSettings, draw_demo

    folder = tmp_path_factory.mktemp("drawn") / "demo"
    draw_demo(folder, DemoSettings(signers=5, letters=4))
    return folder


@pytest.fixture(scope="session")
def chromium():
    """Launch headless Chromium with further flags. It makes no requests of its own."""
    from playwright.sync_api import expect, sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    # A page may take long on a busy machine, and only a failing test waits to the end.
    expect.set_options(timeout=60_000)

    @contextmanager
    def launch(*flags):
        with sync_playwright() as playwright:
            path = shutil.which("chromium")
            yield playwright.chromium.launch(executable_path=path, args=[*quiet, *flags])

    return launch


@pytest.fixture(scope="module")
def browser(chromium):
    with chromium() as browser:
        yield browser


class Reader:
    """Follows a walkthrough of the manual.

    A `text` block must be what the commands above it print, but for its figures. Any other block
    goes into the file that the paragraph above it names last.
    """

    def __init__(self, datakit):
        self.datakit, self.printed = datakit, ""

    def follow(self, name):
        """Yield each command after it ran."""
        tokens = MarkdownIt().parse((Path(__file__).parents[1] / "docs" / name).read_text())
        for at, block in ((at, each) for at, each in enumerate(tokens) if each.type == "fence"):
            if block.info == "sh":
                self.printed = ""
                for line in block.content.splitlines():
                    self.run(line)
                    yield line
            elif block.info == "text":
                for line in set(map(str.strip, block.content.splitlines())) - {"..."}:
                    assert self.words(line) in self.words(self.printed), f"{line}\n{self.printed}"
            else:
                self.save(re.findall(r"`(\S+\.\w+)`", tokens[at - 2].content)[-1], block.content)

    def run(self, line):
        """datakit and DVC stay in this process, as starting them takes most of the time."""
        from dvc.cli import main as dvc

        program, *arguments = shlex.split(line, comments=True)
        if program == "cd":
            os.chdir(arguments[0])
        elif program == "datakit":
            outcome = self.datakit(*arguments)
            assert outcome.exit_code == ("# exits 1" in line), f"{line}\n{outcome}"
            self.printed += outcome.stdout + outcome.stderr
        elif program == "dvc":
            assert dvc(arguments) == 0, line
        elif program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            subprocess.run(line, shell=True, check=True)

    @staticmethod
    def save(name, text):
        file = Path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():
            YAML().dump({**YAML().load(file), **YAML().load(text)}, file)
        else:
            file.write_text(text)

    @staticmethod
    def words(text):
        return " ".join(re.sub(r"\d[\d.,]*", "0", text).split())


@pytest.fixture
def follow(datakit, tmp_path, monkeypatch):
    """`Reader.follow`, in an empty folder."""
    from dvc.stage import run as stage_runner

    reader = Reader(datakit)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stage_runner, "_run", lambda executable, command, **_: reader.run(command))
    monkeypatch.delenv("DATAKIT_CACHE", raising=False)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site"))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    return reader.follow
