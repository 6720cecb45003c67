"""Keys that two tables spell differently: which can be matched, and why the others cannot."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import polars as pl

from datakit.manifest import loose_ids


def _loose(keys: Iterable[str]) -> dict[str, list[str]]:
    """The keys that each loose spelling stands for."""
    given = pl.DataFrame({"key": sorted(keys)}, schema={"key": pl.String})
    loose = given.select(pl.col("key").str.replace_all(r"(\S)[_-]", "$1")).select(loose_ids("key"))
    found: dict[str, list[str]] = defaultdict(list)
    for key, spelling in zip(given["key"], loose["key"], strict=True):
        found[spelling or key].append(key)
    return found


def respellings(wanted: set[str], offered: set[str]) -> dict[str, str]:
    """Only where one key on each side has the spelling: `7` and `007` may be two people."""
    if wanted <= offered:
        return {}
    theirs = _loose(offered)
    return {
        ours[0]: theirs[spelling][0]
        for spelling, ours in _loose(wanted).items()
        if len(ours) == 1 and len(theirs.get(spelling, ())) == 1 and ours[0] not in offered
    }


def spelling_difference(ours: str, theirs: str) -> str:
    if ours.lstrip("0") == theirs.lstrip("0"):
        return "leading zeros"
    return "case" if ours.casefold() == theirs.casefold() else "spacing, case or zeros"


def _without_variant(key: str) -> str:
    return re.sub(r"(?<=[^\W\d])[ _-]?\d{1,2}$", "", key)


def _without_prefix(key: str) -> str:
    return re.sub(r"^\D+(?=\d+$)", "", key)


def _without_path(key: str) -> str:
    return re.sub(r"^.*[/\\]|\.[A-Za-z]\w{1,3}$", "", key)


_NEAR_MISSES: dict[str, Callable[[str], str]] = {
    "several keys differ only in case, spacing or zeros": str,
    "a folder or file extension on one side": _without_path,
    "a prefix before the number on one side": _without_prefix,
    "numbered variants, of which none can be chosen": _without_variant,
}


def likely_causes(missing: set[str], offered: set[str]) -> dict[str, str]:
    causes: dict[str, str] = {}
    for cause, bare in _NEAR_MISSES.items() if missing else ():
        known = _loose(set(map(bare, offered)))
        ours = _loose(set(map(bare, missing)))
        near = {key for spelling in ours.keys() & known.keys() for key in ours[spelling]}
        # P7 and P8 are two people, and no variants of P: one side must be without the addition.
        plain = {key for spelling in ours.keys() & _loose(offered).keys() for key in ours[spelling]}
        found = (key for key in missing if bare(key) in (near if bare(key) == key else plain))
        causes = dict.fromkeys(found, cause) | causes
    return dict.fromkeys(missing, "not in the table") | causes
