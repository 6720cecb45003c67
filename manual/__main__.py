"""`make docs`: write the reference pages, and build the site into dist/manual/site."""

import sys
from pathlib import Path

from manual.reference import reference_pages
from manual.site import build_site

repository = Path(__file__).parents[1]
for name, text in reference_pages().items():
    (repository / name).write_text(text, encoding="utf-8")
sys.exit(0 if build_site(repository, repository / "dist/manual") else 1)
