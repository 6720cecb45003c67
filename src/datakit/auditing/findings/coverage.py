"""What the verdict does not cover: unknown ids, suspected keys, and files that were not read."""

from collections.abc import Iterator
from typing import Self

from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.leakage import FAMILY_KEYS, crossing_by_hint, people_keys
from datakit.auditing.report.gallery import Gallery
from datakit.ingest.record import Hint
from datakit.media.kinds import is_visual
from datakit.runtime.text import counted, listed

_MAX_FILES = 200

_FILES = """
{% set record = subject.record %}
<p>{{ record.not_read | length | counted("file") }}, of which
{{ record.damaged | length | number }} corrupt or missing.
{% if record.not_read | length > files | length %}
The first {{ files | length }} are shown, and summary.json lists them all.
{% endif %}</p>
<details{{ " open" if files | length <= 30 }}>
<summary>Each file and its reason</summary>
{% call parts.table("Files not read", ["File", "Reason"]) %}
{% for file in files %}
<tr><th scope="row">{{ file.name }}</th>
<td class="text{{ ' bad' if file.may_hold_samples }}">{{ file.reason }}</td></tr>
{% endfor %}
{% endcall %}
</details>
"""


class Coverage(Finding):
    unchecked: tuple[str, ...]

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        keys = () if subject.is_one_set else _key_gaps(subject)
        compared = subject.comparison.gaps if subject.comparison else ()
        return cls(unchecked=(*keys, *compared, *_sample_gaps(subject)))

    def lines(self, subject: Subject) -> Iterator[Line]:
        return (Line("Not checked", gap) for gap in self.unchecked)

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        files = sorted(
            subject.record.not_read, key=lambda f: (not f.damaged, not f.may_hold_samples)
        )
        if files:
            yield Section("files", "Files not read", _FILES, {"files": files[:_MAX_FILES]})


def _key_gaps(subject: Subject) -> Iterator[str]:
    leakage = subject.leakage
    if not (people_keys(list(leakage.overlaps)) or subject.suspects_people):
        yield "Nothing says who is in each sample, so one person may be on both sides."
    for key in leakage.keys:
        if key not in FAMILY_KEYS and (rows := leakage.overlaps[key].unknown_rows):
            yield f"{key} is unknown for {counted(rows, 'sample')}."
    for key in leakage.uncovered:
        yield f"{key} crosses the parts, and --by left it out."
    for hint in subject.hints:
        yield _measured(hint, subject)


def _measured(hint: Hint, subject: Subject) -> str:
    """A hint, with how far its ids cross the split. That decides nothing."""
    samples = subject.examined.samples.drop_nulls("split")
    held_out = subject.leakage.exposures[0].split
    crossing = crossing_by_hint(samples, hint).filter(samples["split"] == held_out)
    if not crossing.any():
        return str(hint)
    shared = f"{int(crossing.sum()):,} of {counted(len(crossing), f'{held_out} sample')}"
    split = "the parts" if subject.leakage.published else "a random split"
    return f"{hint.column or 'An id in the paths'} crosses {split}, in {shared}. {hint}"


def _sample_gaps(subject: Subject) -> Iterator[str]:
    samples, record = subject.examined.samples, subject.record
    if undecoded := samples["pixel_sha256"].null_count():
        copies = "Copies" if samples["sha256"].has_nulls() else "Edited copies"
        yield f"{copies} were not sought for {counted(undecoded, 'sample')} without an image."
    if blank := int(samples["blank"].sum()):
        yield f"Only equal files were sought for {counted(blank, 'blank image')}."
    if subject.leakage.published and (unsplit := samples["split"].null_count()):
        yield f"No part is published for {counted(unsplit, 'sample')}."
    unopened = [file.name for file in record.unopened]
    if damaged := len({file.name for file in record.damaged} - {*unopened}):
        yield f"{counted(damaged, 'corrupt or missing file')} could not be read."
    others = [file.name for file in record.unread if not file.damaged or file.name in unopened]
    pictures = {name for name in others if is_visual(name)}
    if rest := [name for name in others if name not in pictures]:
        yield f"More samples may be in {listed(rest, most=3)}. The report says why."
    if pictures:
        files = counted(len(pictures), "image or video is", "images or videos are")
        yield f"{files} not among the samples. The report says why."
