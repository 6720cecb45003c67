import json
import re
from pathlib import Path

import pytest

from manual.reference import reference_pages, settings_reference
from manual.settings import description
from manual.site import build_site

REPOSITORY = Path(__file__).parents[2]


def test_the_reference_is_that_of_todays_code():
    pages = reference_pages().items()
    stale = [name for name, text in pages if (REPOSITORY / name).read_text("utf-8") != text]
    assert not stale, "Run `make docs`, and commit what it changes."


def test_every_setting_says_what_it_means():
    fields = ((kind, name) for kind in settings_reference().titles for name in kind.model_fields)
    assert [f"{kind.__name__}.{name}" for kind, name in fields if not description(kind, name)] == []


def test_the_site_builds_with_search_and_loads_nothing_from_other_hosts(tmp_path):
    assert build_site(REPOSITORY, tmp_path)
    index = json.loads((tmp_path / "site/search.json").read_text())
    assert any("glossary" in item["location"] for item in index["items"])
    for page in (tmp_path / "site").rglob("*.html"):
        assert not re.findall(r'<(?:script|link|img)\b[^>]*="(?:https?:)?//', page.read_text()), (
            page
        )


@pytest.mark.parametrize(
    ("target", "builds"),
    [("a.md#there", True), ("a.md#missing", False), ("missing.md", False)],
)
def test_a_broken_link_or_anchor_fails_the_build(target, builds, tmp_path):
    settings = (REPOSITORY / "mkdocs.yml").read_text()
    (tmp_path / "mkdocs.yml").write_text(settings.partition("\nnav:")[0])
    (tmp_path / "README.md").write_text(f"# Home\n\n[A link]({target})\n")
    (tmp_path / "a.md").write_text("# There\n")
    assert build_site(tmp_path, tmp_path / "out") == builds
