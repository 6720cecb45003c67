"""Families of copies, whether or not they cross the splits, and how well they are found."""

from collections.abc import Iterator
from typing import Self

import polars as pl

from datakit.auditing.findings.concerns import MAX_EXAMPLES, Concern, paths_of
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.report.gallery import Gallery
from datakit.checks.report import COPIES
from datakit.lineage import Calibration
from datakit.lineage.settings import LinkRecord
from datakit.runtime.text import counted

_FAMILIES = """
<p>A family holds copies and near-identical frames, which no split may separate. They are found
from pixels, not recorded. {{ finding.link.samples_in_families | number }} of
{{ subject.manifest | length | counted("sample") }} have a relative.</p>
{{ parts.group_list(families) }}
{% if across_people %}
<h3>Links between different people</h3>
<p>The pixels match, yet the records name two people. One of the two may be wrong.</p>
{{ parts.pair_list(across_people) }}
{% endif %}
"""
_CONFLICTS = """
<p>{{ finding.link.label_conflicts | counted("family has", "families have") }} more than one
label.</p>
{{ parts.group_list(conflicts) }}
"""
_CALIBRATION = """
{% macro rule_table(caption, rules) %}
<h3>{{ caption }}</h3>
{% call parts.table(caption, ["Rule", "Sensitivity", "Specificity", "Precision", "False mergers",
  "Split sources", "99% precise"]) %}
{% for rule in rules %}
<tr><th scope="row">{{ rule.rule }}</th><td>{{ rule.sensitivity | percent }}</td>
<td>{{ rule.specificity | percent }}</td><td>{{ rule.precision | percent }}</td>
<td>{{ rule.false_mergers | number }} of {{ rule.groups | number }}</td>
<td>{{ rule.split_sources | number }} of {{ rule.sources | number }}</td>
<td>{{ "yes" if rule.passes else "no" }}</td></tr>
{% endfor %}
{% endcall %}
{% endmacro %}
<p>{{ finding.calibration.verdict }} {{ finding.calibration.caveat }}</p>
{{ rule_table("On edited copies made from these images", finding.calibration.made) }}
{% if finding.calibration.recorded %}
{{ rule_table("Against the recorded sources", finding.calibration.recorded) }}
{% endif %}
"""


class Families(Finding):
    """The families of copies. `link` and `calibration` are null for a table without media."""

    runs_aside = True

    inferred_sources: bool
    link: LinkRecord | None
    calibration: Calibration | None

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        return cls(
            inferred_sources=subject.has_inferred_sources,
            link=subject.manifest.record(LinkRecord),
            calibration=subject.calibration,
        )

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        if subject.linked and (conflicts := subject.linked.label_conflicts).height:
            samples = subject.manifest.samples
            ids = samples.join(conflicts, "lineage_id", "semi").sort("lineage_id", "sample_id")
            families = counted(conflicts.height, "family", "families")
            yield Concern(
                kind="conflict",
                severity="note",
                message=f"Look-alikes have different labels in {families}.",
                advice="Decide which label of each such family is right.",
                section="conflicts",
                samples=ids.height,
                paths=paths_of(samples, ids["sample_id"].head(MAX_EXAMPLES)),
            )

    def lines(self, subject: Subject) -> Iterator[Line]:
        if copies := subject.leakage.overlaps.get(COPIES):
            hashed = sum(subject.leakage.splits.values()) - copies.unknown_rows
            if repeats := hashed - copies.groups:
                yield Line("Copies", f"Exact copies of another sample: {repeats:,}.")
        if self.link and (count := self.link.label_conflicts):
            yield Line("Copies", f"Families of look-alikes whose labels differ: {count:,}.")

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if (linked := subject.linked) is None:
            return
        shown = {
            "families": gallery.groups("lineage_id"),
            "across_people": gallery.pairs(linked.across_people),
        }
        if any(shown.values()):
            yield Section("families", "The largest families", _FAMILIES, shown)
        conflicting = linked.label_conflicts["lineage_id"].to_list()
        conflicts = gallery.groups("lineage_id", pl.col("lineage_id").first().is_in(conflicting))
        if conflicts:
            yield Section("conflicts", "Label conflicts", _CONFLICTS, {"conflicts": conflicts})
        if self.calibration:
            yield Section("calibration", "Calibration", _CALIBRATION)
