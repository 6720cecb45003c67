"""Which copies, recordings and people lie in more than one split."""

from collections.abc import Iterator
from typing import Self

import polars as pl

from datakit.auditing.findings.concerns import (
    ADD_SAMPLES,
    MAX_EXAMPLES,
    USE_THE_CLEAN_SPLIT,
    Concern,
    paths_of,
)
from datakit.auditing.findings.finding import Finding, Line, Section, Subject
from datakit.auditing.leakage import FAMILY_KEYS, RANDOM_TEST_SHARE, Leakage, crossing_rows
from datakit.auditing.report.gallery import Gallery
from datakit.manifest.schema import TEST, TRAIN
from datakit.runtime.text import counted

MAX_SPLITS_NAMED = 3

_PAIRS = """
<p>Images that are leaked across the {{ subject.protocol }} split, one pair for each family. The
most doubtful come first, and exact copies only if there is room. The third picture is what still
differs once one is aligned onto the other and tone is removed. Simple shapes can agree by chance.
To separate two, write <code>not same A B</code> with their paths in decisions.txt, beside this
report, and audit again.</p>
{{ parts.pair_list(pairs) }}
"""
_OVERLAP = """
<p>Under the {{ subject.protocol }} split:
{% for name, size in finding.leakage.splits.items() %}
{{ name }} {{ size | number }}{{ "." if loop.last else "," }}
{% endfor %}</p>
{% call parts.table("Overlap between parts",
  ["Key", "Groups", "In several parts", "Unknown samples", "Shared between"]) %}
{% for key, overlap in finding.leakage.overlaps.items() %}
<tr><th scope="row">{{ subject.key_name(key) }}
{% if subject.key_name(key) != key %}<code>{{ key }}</code>{% endif %}</th>
<td>{{ overlap.groups | number }}</td>
<td{% if overlap.shared_groups %} class="bad"{% endif %}>{{ overlap.shared_groups | number }}</td>
<td>{{ overlap.unknown_rows | number }}</td>
<td class="text">{% for pair in overlap.pairs[:10] %}
{{ pair.first }} and {{ pair.second }}: {{ pair.groups | number }}{{ ";" if not loop.last }}
{% endfor %}</td></tr>
{% endfor %}
{% endcall %}
{% for key, groups in shared.items() if groups %}
<h3>The largest {{ subject.key_name(key) }} in several parts</h3>
{{ parts.group_list(groups, named=true) }}
{% endfor %}
"""


class Overlap(Finding):
    leakage: Leakage

    @classmethod
    def measure(cls, subject: Subject) -> Self:
        return cls(leakage=subject.leakage)

    @property
    def leaks(self) -> bool:
        return self.leakage.published and bool(self.leakage.leaking)

    @property
    def _extent(self) -> str:
        exposed = [exposure for exposure in self.leakage.exposures if exposure.touched]
        touches = [f"{share(each.touched, each.samples)} {each.split} samples" for each in exposed]
        if (more := len(touches) - MAX_SPLITS_NAMED + 1) > 1:
            touches[-more:] = [f"samples of {more} more parts"]
        samples = " and ".join(touches)
        if self.leakage.published:
            return f"{samples} are leaked"
        return f"With {RANDOM_TEST_SHARE:.0%} held out at random, {samples} would be leaked"

    def concerns(self, subject: Subject) -> Iterator[Concern]:
        if not (keys := self.leakage.leaking):
            return
        samples = subject.examined.samples.drop_nulls("split")
        # Exact copies are the first key, and the worst leak.
        crossing = (samples.filter(crossing_rows(samples, [key])) for key in keys)
        leaked = pl.concat(rows.filter(pl.col("split") != TRAIN)["sample_id"] for rows in crossing)
        widest = max(keys, key=lambda key: self.leakage.overlaps[key].rows)
        message = f"{self._extent}, most through {subject.key_name(widest)}."
        section = "pairs" if widest in FAMILY_KEYS and _leaked_links(subject).height else "overlap"
        yield leak_concern(subject, message, section, leaked.unique(maintain_order=True))

    def lines(self, subject: Subject) -> Iterator[Line]:
        leakage = self.leakage
        topic = "Overlap" if leakage.published else "If random"
        if not leakage.leaking:
            keys = subject.key_names(leakage.keys)
            yield Line(topic, f"Nothing crosses the parts through {keys}.")
            return
        yield Line(topic, f"{self._extent}, through:")
        exposed = [exposure for exposure in leakage.exposures if exposure.touched]
        said = set()
        for key in leakage.leaking:
            overlap = leakage.overlaps[key]
            # An exact copy is also its own source and family, and is named once.
            extent = (key in FAMILY_KEYS or key, overlap.shared_groups, overlap.rows)
            if extent in said:
                continue
            said.add(extent)
            groups = f"{overlap.shared_groups:,} of {overlap.groups:,} cross"
            if key in FAMILY_KEYS:
                groups = counted(overlap.shared_groups, "group crosses", "groups cross")
            first = next(each for each in exposed if each.by_key[key])
            rows = counted(first.by_key[key], f"{first.split} sample")
            yield Line("", f"{subject.key_name(key)}: {groups}, with {rows}")

    def sections(self, subject: Subject, gallery: Gallery) -> Iterator[Section]:
        if (links := _leaked_links(subject)).height:
            yield Section("pairs", "Leaked pairs", _PAIRS, {"pairs": gallery.pairs(links)})
        crosses = pl.col("split").drop_nulls().n_unique() > 1
        shared = {key: gallery.groups(key, crosses) for key in self.leakage.recorded_keys}
        yield Section("overlap", "Overlap between parts", _OVERLAP, {"shared": shared})


def leak_concern(subject: Subject, message: str, section: str, leaked: pl.Series) -> Concern:
    """A leak of the published split or, where there is none, of the kind `split`, a random one."""
    is_published = subject.leakage.published
    return Concern(
        kind="leak" if is_published else "split",
        severity="error" if is_published else "warning",
        message=message,
        advice=USE_THE_CLEAN_SPLIT if subject.repair else ADD_SAMPLES,
        section=section,
        samples=len(leaked),
        paths=paths_of(subject.examined.samples, leaked.head(MAX_EXAMPLES)),
    )


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({100 * part / whole:.1f}%)"


def _leaked_links(subject: Subject) -> pl.DataFrame:
    """The links that join two splits: those that touch the test split, if any do."""
    if subject.linked is None:
        return pl.DataFrame()
    links, samples = subject.linked.links, subject.examined.samples
    for side in ("first", "second"):
        links = links.join(samples.select(**{side: "sample_id", f"{side}_split": "split"}), side)
    links = links.filter(pl.col("first_split") != pl.col("second_split"))
    tested = links.filter(pl.any_horizontal(pl.col("first_split", "second_split") == TEST))
    return links if tested.is_empty() else tested
