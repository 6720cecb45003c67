"""Pseudonyms for people's ids, and the secret key behind them, which never goes into git."""

import hmac
import json
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from datakit.errors import InputError
from datakit.runtime.files import atomic_path, local_folder, write_json
from datakit.runtime.paths import project_root, user_folder

KEY_FILE = "pseudonym.key"
# Committed, so that a clone without the key knows that there is one.
MARKER_FILE = "pseudonyms.json"
KEY_VARIABLE = "DATAKIT_KEY"
_KEY_BYTES = 32
HEX_DIGITS = 20
_REMEDY = (
    "Restore the key from your backup, or name it with --key. To give everyone a new pseudonym "
    f"instead, delete {MARKER_FILE} and export with --replace."
)
_INGEST_REMEDY = (
    f"Ask whoever committed {MARKER_FILE} for their .datakit/{KEY_FILE}, by a private channel. "
    f"Put it in the same place, or name it in {KEY_VARIABLE}. Another key would give every "
    "patient a new id."
)


@dataclass(frozen=True)
class Pseudonyms:
    """Stable pseudonyms: the HMAC of each id under a secret key."""

    secret: bytes = field(repr=False)
    file: Path

    @property
    def key_id(self) -> str:
        return hmac.digest(self.secret, b"key id", "sha256").hex()[:16]

    def of(self, kind: str, real: str) -> str:
        """Make one id's pseudonym. Each kind has its own, so signer 7 is not tied to sample 7."""
        digest = hmac.digest(self.secret, f"{kind}\0{real}".encode(), "sha256")
        return f"{kind}-{digest.hex()[:HEX_DIGITS]}"

    def column(self, ids: pl.Series) -> pl.Series:
        kind = "sample" if ids.name == "parent_id" else ids.name.removesuffix("_id")
        real = ids.drop_nulls().unique()
        fake = pl.Series([self.of(kind, text) for text in real], dtype=pl.String)
        return ids.replace_strict(real, fake, default=None, return_dtype=pl.String)


def open_pseudonyms(
    folders: Sequence[Path], *, key: Path | None = None, exported_with: str | None = None
) -> Pseudonyms:
    """Open the key of the project that holds the split `folders`, or else the folders' own.

    It is made only if none was ever used. `exported_with` is the id of the key behind the export
    that is being updated.
    """
    homes = list(dict.fromkeys(project_root(folder) or folder for folder in folders))
    return _open_key(homes, key, exported_with)


def dataset_pseudonyms(dataset: Path) -> Pseudonyms:
    """Open the key that hides the ids in a dataset's files: the current project's, or the user's.

    A checkout that is the dataset itself is no project, as a dataset is never written to.
    """
    home = project_root(Path.cwd())
    if home is None or (
        home.resolve().is_relative_to(dataset.resolve()) and not (home / MARKER_FILE).exists()
    ):
        home = user_folder()
    try:
        return _open_key([home], None, None)
    except InputError as error:
        remedy = _INGEST_REMEDY if error.remedy == _REMEDY else error.remedy
        raise InputError(error.cause, remedy=remedy, file=error.file) from error


def _open_key(homes: Sequence[Path], key: Path | None, exported_with: str | None) -> Pseudonyms:
    if not key and (named := os.environ.get(KEY_VARIABLE)):
        key = Path(named)
    markers = [home / MARKER_FILE for home in homes]
    used = {_marked_id(path): str(path) for path in markers if path.is_file()}
    if exported_with:
        used.setdefault(exported_with, "export.json in the output folder")
    places = [key] if key else [local_folder(home) / KEY_FILE for home in homes]
    if not key and not used and not any(place.exists() for place in places):
        _make_key(places[0])
    found = _read_key(next((place for place in places if place.exists()), places[0]), used)
    for key_id, witness in used.items():
        if key_id != found.key_id:
            cause = f"This is not the key that made the earlier pseudonyms (see {witness})."
            raise InputError(cause, remedy=_REMEDY, file=found.file)
    for marker in markers:
        if not marker.exists():
            write_json(marker, {"key_id": found.key_id})
    return found


def _marked_id(path: Path) -> str:
    try:
        return str(json.loads(path.read_bytes())["key_id"])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            "This file is damaged.", remedy="Restore it from git.", file=path
        ) from error


def _make_key(path: Path) -> None:
    with atomic_path(path) as draft:
        draft.touch(mode=0o600)
        # Of two runs at once, the second keeps the key of the first.
        key = path.read_bytes() if path.exists() else f"{secrets.token_hex(_KEY_BYTES)}\n".encode()
        draft.write_bytes(key)


def _read_key(path: Path, used: dict[str, str]) -> Pseudonyms:
    if not path.is_file():
        cause = "The pseudonym key is missing"
        if used:
            cause += f", and an earlier run used one (see {next(iter(used.values()))})"
        raise InputError(f"{cause}.", remedy=_REMEDY, file=path)
    with suppress(ValueError):
        secret = bytes.fromhex(path.read_text(encoding="utf-8-sig"))
        if len(secret) == _KEY_BYTES:
            return Pseudonyms(secret, path)
    raise InputError("This is not a pseudonym key of 64 hex digits.", remedy=_REMEDY, file=path)
