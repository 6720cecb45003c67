"""Links as a git host follows them. It makes anchors in its own way, and shows every page."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from manual.markdown import anchor
from manual.site import links, reachable

REPOSITORY = Path(__file__).resolve().parents[2]
MANUAL = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [*REPOSITORY.glob("*.md"), *MANUAL, *sorted(REPOSITORY.glob("studies/*/README.md"))]


def anchors(page):
    parsed = MarkdownIt().parse(page.read_text())
    return {anchor(parsed[n + 1].content) for n, t in enumerate(parsed) if t.type == "heading_open"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_link_leads_somewhere(page):
    wanted, broken = {}, []
    for target in links(page):
        name, _, section = target.partition("#")
        wanted.setdefault(page.parent / name if name else page, set()).update({section} - {""})
    for path, sections in wanted.items():
        if not path.exists():
            broken.append(path.name)
        elif sections:
            broken += (f"{path.name}#{section}" for section in sections - anchors(path))
    assert broken == []


def test_links_lead_from_the_readme_to_every_page():
    assert set(MANUAL) - reachable(REPOSITORY) == set()


def leaves(entry):
    if isinstance(entry, str):
        return [entry]
    inner = entry.values() if isinstance(entry, dict) else entry
    return [leaf for each in inner for leaf in leaves(each)]


def test_the_navigation_lists_every_page():
    listed = leaves(YAML(typ="safe").load(REPOSITORY / "mkdocs.yml")["nav"])
    assert sorted(REPOSITORY / name for name in listed if name.startswith("docs/")) == MANUAL
