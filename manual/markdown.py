"""Writing Markdown that reads the same on a git host and on the site."""

import re
from collections.abc import Iterable, Sequence

_CODE = re.compile(r"(`[^`]+`)")


def anchor(title: str) -> str:
    return re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")


def prose(text: str) -> str:
    """One paragraph of a help text or a docstring. Outside backticks, nothing in it is markup."""
    pieces = _CODE.split(" ".join(text.split()))
    pieces[::2] = (re.sub(r"([*\[\]])", r"\\\1", p).replace("<", "&lt;") for p in pieces[::2])
    return "".join(pieces)


def paragraphs(text: str) -> list[str]:
    """A docstring's paragraphs. Those that are indented or begin with `>>>` are code."""
    blocks = (block.removeprefix("\b\n") for block in text.split("\n\n") if block.strip())
    return [code(b, "text") if b.startswith(("  ", ">>>")) else prose(b) for b in blocks]


def code(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [[_cell(cell) for cell in row] for row in rows]
    whole = [header, ["---"] * len(header), *lines] if lines else []
    return "\n".join(f"| {' | '.join(line)} |" for line in whole)


def _cell(text: str) -> str:
    # A bar ends a cell, and the two renderers disagree on how to escape one inside backticks.
    return _CODE.sub(lambda span: "&#124;".join(_spans(span[0])), text).replace("|", "&#124;")


def _spans(span: str) -> list[str]:
    return [f"`{piece.strip()}`" if piece.strip() else "" for piece in span[1:-1].split("|")]


def page(blocks: Iterable[str]) -> str:
    note = "<!-- Written by `make docs` from the code. Edit the help text or the docstring. -->"
    title, *rest = filter(None, blocks)
    return "\n\n".join([title, note, *rest]) + "\n"
