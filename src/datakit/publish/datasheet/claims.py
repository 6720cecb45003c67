"""What a score on a split does and does not support, worked out from its check report."""

from dataclasses import dataclass, field

import polars as pl

from datakit.checks.report import COPIES
from datakit.manifest.ids import GROUP_KEYS
from datakit.publish.datasheet.composition import count_bases, count_groups
from datakit.publish.datasheet.evidence import SplitEvidence, Studies
from datakit.runtime.text import counted

# With fewer held-out people than this, who they happen to be decides much of the score.
_FEW_SIGNERS = 10
# What is new about a test sample when the key is disjoint, and what it shares when it is not.
_MEANINGS = {
    "signer_id": ("New people", "signer"),
    "recording_id": ("New recordings", "recording"),
    "source_id": ("New photos or clips", "source"),
    "lineage_id": ("Pictures unlike those trained on", "family of near-identical pictures"),
    COPIES: ("Files not seen in training", "exact content"),
}


@dataclass
class Claims:
    """What a score does and does not support, in sentences."""

    supported: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)


def claims_for(split: SplitEvidence, studies: Studies) -> Claims:
    claims, report = Claims(), split.report
    if report.leaky:
        claims.unsupported.append(
            "Any claim about a model. This split is leaky on purpose, to show what a leak is worth."
        )
    elif not report.passed:
        claims.unsupported.append("Any claim about a model. This split fails its checks.")
    is_inferred = "similar" in count_bases(split.manifest, "source_id")
    further = [key for key in report.covered if key not in _MEANINGS]
    for key in (*reversed(GROUP_KEYS), *further, COPIES):
        subject, group = _MEANINGS.get(key, (f"New values of {key}", key))
        if key == "source_id" and is_inferred and not studies.has_source_groups:
            subject, group = "Pictures outside the trained-on similarity groups", "similarity group"
        if key == "scene_id" and split.manifest.has_inferred_scenes:
            subject, group = "New scenes, which need not be new people", "scene"
        holds, reason = _judge(split, key, group)
        if holds and report.passed:
            claims.supported.append(f"{subject}: {reason}{_qualifier(split, key)}")
        elif not holds:
            claims.unsupported.append(f"{subject}: {reason}")
    claims.unsupported.append(
        "Other cameras, places or populations: every part is drawn from this one collection."
    )
    return claims


def _judge(split: SplitEvidence, key: str, group: str) -> tuple[bool, str]:
    """Tell whether a key is disjoint between the splits, and give the reason."""
    overlap = split.report.overlaps.get(key)
    if overlap is None:
        return False, f"the {group} is unknown for every sample, so nothing could be checked."
    if overlap.leaked_rows:
        share = _share(overlap.leaked_rows, overlap.held_out_rows)
        return False, f"{share} of held-out samples share their {group} with a training sample."
    if overlap.shared_groups:
        shared = counted(overlap.shared_groups, "group")
        return (
            False,
            f"{shared} by {group} span held-out parts, so tuning on one leaks into another.",
        )
    if overlap.unknown_rows and (key != COPIES or key in split.report.partial):
        unknown = counted(overlap.unknown_rows, "sample")
        return False, f"no known {group} is in two parts, but it is unknown for {unknown}."
    return True, f"no {group} is in two parts."


def _share(part: int, whole: int) -> str:
    """Format a share as a percentage, never rounded to none or to all."""
    if part == whole:
        return "100%"
    return "under 0.1%" if part / whole < 0.001 else f"{min(part / whole, 0.999):.1%}"


def _qualifier(split: SplitEvidence, key: str) -> str:
    notes = []
    if key not in split.report.covered:
        notes.append("This holds in this version, and is not promised for later ones.")
    if key != COPIES and (
        inferred := set(count_bases(split.manifest, key)) - {"recorded", "unstated"}
    ):
        how = "traced" if inferred == {"traced"} else "inferred"
        notes.append(
            f"The ids are {how} from pixels, so a wrong or missed match could hide a leak."
        )
    if key == "signer_id":
        notes.append(_held_out_people(split.placed))
    return "".join(f" {note}" for note in notes)


def _held_out_people(placed: pl.DataFrame) -> str:
    tested = pl.col("split") == "test" if "test" in placed["split"] else pl.col("split") != "train"
    people = count_groups(placed.filter(tested), "signer_id")
    is_few = people < _FEW_SIGNERS
    caution = ", so another choice of people could move it a long way" if is_few else ""
    return f"The score rests on {counted(people, 'held-out signer')}{caution}."
