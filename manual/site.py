"""The site: the README, and every file of the repository that its links lead to."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt


def links(page: Path) -> Iterator[str]:
    """The targets of a page's links and pictures, without those on other hosts."""
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        for child in token.children or ():
            target = str(child.attrs.get("href") or child.attrs.get("src") or "")
            if target and not urlsplit(target).scheme:
                yield unquote(target)


def reachable(repository: Path) -> set[Path]:
    found, waiting = set(), [repository.resolve() / "README.md"]
    while waiting:
        if (file := waiting.pop()).is_file() and file not in found:
            found.add(file)
            targets = links(file) if file.suffix == ".md" else ()
            waiting += ((file.parent / each.partition("#")[0]).resolve() for each in targets)
    return found


def build_site(repository: Path, out: Path) -> bool:
    """Build `out/site`, and say whether every link and anchor leads somewhere.

    The pages keep their places in the repository, so one link works here and on a git host.
    """
    shutil.rmtree(out / "pages", ignore_errors=True)
    for file in reachable(repository):
        copy = out / "pages" / file.relative_to(repository.resolve())
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    shutil.copy(repository / "mkdocs.yml", out)
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    return subprocess.run(command, cwd=out).returncode == 0
