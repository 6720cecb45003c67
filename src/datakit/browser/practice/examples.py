"""The samples that the page may show: templates of each letter, and held-out attempts at it."""

import polars as pl

from datakit.browser.practice.recogniser import Recogniser
from datakit.manifest import Manifest

_TEMPLATES, _ATTEMPTS = 3, 12


class Examples:
    """Chooses the samples to show, among those of a recogniser's course."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._course = recogniser.course
        self._ranked = recogniser.examples.taken((-recogniser.typicality()).argsort(kind="stable"))

    def templates(self, letter: str) -> Manifest:
        """The most typical training samples of a letter, each by another signer."""
        signer = pl.coalesce("signer_id", "lineage_id", "sample_id")
        samples = self._ranked.samples.filter(label=letter).filter(signer.is_first_distinct())
        return self._ranked.with_samples(samples.head(_TEMPLATES))

    def attempts(self, letter: str) -> Manifest:
        """Held-out samples of a letter, in no order of merit, to stand in for a camera."""
        held_out = self._course.held_out
        return held_out.with_samples(held_out.samples.filter(label=letter).head(_ATTEMPTS))
