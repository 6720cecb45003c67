import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def targets(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    found = (each.attrs.get("href") or each.attrs.get("src") for each in inline)
    return [target for target in found if target and "://" not in target]


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[n + 1].content for n, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for target in targets(page):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(target)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target.partition("#")[0] for target in targets(PAGES[0])}
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in listed] == []
