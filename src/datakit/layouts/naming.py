"""Names that are safe, and distinct, on every file system."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
# Of a name's 255 bytes, the rest is left for a mark and an extension.
_MOST_BYTES = 200


def safe_name(text: str) -> str:
    """One part of a path.

    >>> safe_name("../up"), safe_name("NUL"), safe_name("привет")
    ('_._up', '_NUL', 'привет')
    """
    short = unicodedata.normalize("NFC", text).encode()[:_MOST_BYTES].decode(errors="ignore")
    name = _FORBIDDEN.sub("_", short)
    return f"_{name}" if not name or _WINDOWS_DEVICE.match(name) else name


def distinct_names(
    texts: Sequence[str], *, identities: Sequence[str], folders: Sequence[str]
) -> list[str]:
    """A safe name for each text. Those that meet in a folder, in any case, each get a mark.

    The mark comes from the identity, so it does not depend on the order.
    """
    names = [safe_name(text) for text in texts]
    keys = [(folder, name.casefold()) for folder, name in zip(folders, names, strict=True)]
    counts = Counter(keys)
    for at, (folder, _) in enumerate(keys):
        if counts[keys[at]] == 1:
            continue
        mark = identities[at]
        while True:
            mark = hashlib.sha256(mark.encode()).hexdigest()[:8]
            if (marked := (folder, f"{names[at]}-{mark}".casefold())) not in counts:
                break
        counts[marked] = 1
        names[at] += f"-{mark}"
    return names


def folder_names(texts: Iterable[str]) -> dict[str, str]:
    """A folder for each label or split."""
    texts = list(texts)
    names = distinct_names(texts, identities=texts, folders=[""] * len(texts))
    return dict(zip(texts, names, strict=True))
