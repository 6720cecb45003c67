"""The results of calibration, light enough for a report to import."""

from datakit.runtime import Settings

# The precision from which groups found in pixels may be called source groups.
SOURCE_PRECISION = 0.99

CAVEAT = (
    "Made derivatives only stand in for the edits that this dataset really went through, "
    "which may be stronger or of other kinds."
)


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
    """Each rule on made derivatives and, where the manifest records sources, on those.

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
