"""The settings of linking and calibration, and the records of their results."""

import re
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from pydantic import field_validator, model_validator

from datakit.manifest.model import Record
from datakit.runtime.settings import Settings, option

ALIGN = "align"
MAX_BITS = 16

# The precision from which groups found in pixels may be called source groups.
SOURCE_PRECISION = 0.99

CAVEAT = (
    "Made derivatives only stand in for the edits that this dataset really went through, "
    "which may be stronger or of other kinds."
)


class HashRule(NamedTuple):
    """Same-label images whose hashes in `column` differ in at most `bits` bits are linked."""

    column: str
    bits: int


def hash_rule(rule: str) -> HashRule:
    """Parse a hash rule.

    >>> hash_rule("dct:2")
    HashRule(column='dct_hash', bits=2)
    """
    found = re.fullmatch(r"(phash|dct):([0-9]{1,2})", rule)
    if not found or int(found[2]) > MAX_BITS:
        raise ValueError(
            f"use align, module:function, phash:BITS or dct:BITS, with BITS from 0 to {MAX_BITS}"
        )
    return HashRule("phash" if found[1] == "phash" else "dct_hash", int(found[2]))


def is_own_linker(rule: str) -> bool:
    """Whether a rule names a user's function, as `module:function`."""
    module, _, function = rule.partition(":")
    return all(name.isidentifier() for name in f"{module}.{function}".split("."))


class LinkSettings(Settings):
    """How to link. `align` verifies pairs by geometry, and the hash rules only compare hashes."""

    rule: str = option(
        ALIGN, "How copies are found: align, phash:BITS, dct:BITS, or your module:function."
    )
    scenes: bool = option(True, "Also find samples that appear to share a person and place.")
    embed: str | None = option(
        None, "Add a timm model's evidence on scenes, as in resnet18.a1_in1k.", metavar="MODEL"
    )
    embeddings: Path | None = option(
        None, "Add your own embeddings as evidence on scenes.", metavar="FILE"
    )

    @property
    def finds_scenes(self) -> bool:
        """Whether scenes are sought. A hash rule reads no pixels, so it finds none."""
        return self.scenes and (self.rule == ALIGN or is_own_linker(self.rule))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.embed and self.embeddings:
            raise ValueError("give only one of embed and embeddings")
        return self

    @model_validator(mode="after")
    def _uses_embeddings(self) -> Self:
        if (self.embed or self.embeddings) and not self.finds_scenes:
            raise ValueError("embeddings only help to find scenes, which these settings turn off")
        return self

    @field_validator("rule")
    @classmethod
    def _known(cls, rule: str) -> str:
        rule = rule.replace(" ", "")
        if is_own_linker(rule):
            return rule
        rule = rule.lower()
        if rule != ALIGN:
            hash_rule(rule)
        return rule


class CalibrateSettings(Settings):
    """How many edited copies calibration makes."""

    images: int = option(400, "How many images to edit, at most.", ge=2, le=100_000)
    copies: int = option(5, "How many derivatives to make of each.", ge=1, le=50)
    seed: int = option(0, "The same seed gives the same result.", ge=0)


class LinkRecord(Record):
    """How a manifest was linked, and what that found. Samples that were set aside do not count."""

    section: ClassVar[str] = "link"

    rule: str
    samples: int
    families: int
    singletons: int
    samples_in_families: int
    median_family: float
    largest_family: int
    families_across_splits: int
    sources: int
    links: int
    label_conflicts: int
    across_people: int
    decisions: int


class TraceRecord(Record):
    """Which originals a manifest was traced to, and how many of its samples found one."""

    section: ClassVar[str] = "trace"

    sources: str
    originals: int
    samples: int
    traced: int
    abstained: int
    close_calls: int
    originals_found: int


class RuleScore(Settings):
    """A rule's groups against known sources, over pairs of images. Shares run from 0 to 1.

    Specificity is over pairs with one label, as only those are hard. A share with no pair to
    count is null. `false_mergers` of the `groups` hold several sources, and `split_sources` of
    the `sources` lie in several groups.
    """

    rule: str
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    false_mergers: int
    groups: int
    split_sources: int
    sources: int
    passes: bool


class Calibration(Settings):
    """How well each linking rule finds edited copies, and any sources that are recorded.

    `align` is the rule behind `source_id`, and `align (lineage)` the one behind `lineage_id`.
    `already_linked` of the `originals` share a source with another one by `align`. They count as
    errors, although they may be copies that the dataset does not record.
    """

    originals: int
    derivatives: int
    already_linked: int
    made: tuple[RuleScore, ...]
    recorded: tuple[RuleScore, ...]
    source_groups: bool
    verdict: str
    caveat: str = CAVEAT
