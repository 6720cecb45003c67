"""Finding a column by the name that a person would call it."""

import re
import unicodedata

import polars as pl

from datakit.errors import InputError


def repeated_name(name: str, occurrence: int) -> str:
    """What a column is called when an earlier one has its header."""
    return f"{name} ({occurrence})"


def _spelling(header: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", header)).casefold()


def find_column(frame: pl.DataFrame, header: str) -> str | None:
    """The column called `header`, whatever its case, spaces, hyphens and underscores.

    >>> find_column(pl.DataFrame({"Signer ID": []}), "signer_id")
    'Signer ID'
    """
    wanted = _spelling(header)
    found = [header] if header in frame else [c for c in frame.columns if _spelling(c) == wanted]
    if not found:
        return None
    if repeated_name(found[0], 2) in frame:
        found.append(repeated_name(found[0], 2))
    if not all(frame[name].equals(frame[found[0]]) for name in found[1:]):
        raise InputError(
            f"The columns {found[0]!r} and {found[-1]!r} differ, and either could be {header!r}.",
            remedy="Rename or remove one of them.",
        )
    return found[0]
