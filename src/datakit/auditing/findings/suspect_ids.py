"""Recorded ids that the pixels contradict. They are reported, and still decide the verdict."""

from collections.abc import Iterator
from typing import Self

from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.report.gallery import Gallery
from datakit.manifest.ids import known_ids
from datakit.runtime.text import listed
from datakit.scenes.result import SuspectId

_MAX_SHOWN, _MAX_LOOKS = 12, 4

_SUSPECTS = """
<p>The ids are recorded, and decide the verdict. The pixels suggest that these are wrong, which is
inferred: people who share a studio can look alike, and one person can look different on another
day. Each row of pictures is one id, or one of its looks.</p>
{% for suspect, rows in shown %}
<details{{ " open" if loop.index <= 2 }}>
<summary><b>{{ suspect.ids | join(" and ") }}</b>
{{ "look like one person" if suspect.kind == "one person"
  else "looks like several people or sittings" }} · {{ suspect.samples | counted("sample") }}
{% if suspect.crosses %} · <span class="bad">in different parts</span>{% endif %}</summary>
{% for row in rows %}{{ parts.strip(row) }}{% endfor %}
</details>
{% endfor %}
{% if finding.suspect_ids | length > shown | length %}
<p class="note">summary.json lists all {{ finding.suspect_ids | length | number }}.</p>
{% endif %}
"""


class Suspect(SuspectId):
    """A suspect `signer_id`. It `crosses` if two ids of one person lie in different splits."""

    crosses: bool


class SuspectIds(Finding):
    suspect_ids: tuple[Suspect, ...] = ()

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        if subject.scenes is None:
            return cls()
        samples, found = subject.manifest.samples, []
        for each in subject.scenes.suspect_ids(samples):
            splits = samples.filter(known_ids("signer_id").is_in(each.ids))["split"].drop_nulls()
            found.append(Suspect(**dict(each), crosses=len(each.ids) > 1 and splits.n_unique() > 1))
        return cls(suspect_ids=tuple(found))

    def lines(self, subject: Subject) -> Iterator[Line]:
        same = [each for each in self.suspect_ids if each.kind == "one person"]
        pairs = [
            " and ".join(each.ids) + (" (in different parts)" if each.crosses else "")
            for each in same
        ]
        if pairs:
            yield Line("Suspect ids", f"Look like one person: {listed(pairs, most=3)}.")
        if several := [each.ids[0] for each in self.suspect_ids if each not in same]:
            yield Line("Suspect ids", f"Look like several people or sittings: {listed(several)}.")

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        shown = [
            (each, [gallery.samples(row) for row in each.examples[:_MAX_LOOKS]])
            for each in self.suspect_ids[:_MAX_SHOWN]
        ]
        if shown:
            yield Section("suspect-ids", "Suspect ids", _SUSPECTS, {"shown": shown})
