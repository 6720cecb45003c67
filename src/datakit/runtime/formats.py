"""The format number of what datakit stores."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from datakit.errors import InputError, NewerFormat
from datakit.runtime.settings import describe_invalid

Stored = TypeVar("Stored", bound=BaseModel)

# One number for every file that datakit stores and reads again. Each format holds the one before.
FORMAT = 2


def refuse_newer(stored: object, *, file: Path | str, key: str = "format") -> None:
    """Refuse what a later release stored, before its unknown parts are taken for damage.

    `stored` is a mapping, or its JSON text. Anything else is for its parser to report.
    """
    if isinstance(stored, str | bytes):
        with suppress(ValueError, RecursionError):
            stored = json.loads(stored)
    number = stored.get(key) if isinstance(stored, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise NewerFormat(
            f"It has format {number}, and this datakit reads up to {FORMAT}.",
            remedy="Upgrade datakit.",
            file=file,
        )


def parse_stored(
    kind: type[Stored],
    text: str | bytes,
    *,
    file: Path | str,
    cause: str,
    remedy: str,
    key: str = "format",
) -> Stored:
    """Parse JSON that datakit stored. If it is damaged, the error gives `cause` and `remedy`."""
    refuse_newer(text, file=file, key=key)
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{cause}: {describe_invalid(error)}", remedy=remedy, file=file) from error
