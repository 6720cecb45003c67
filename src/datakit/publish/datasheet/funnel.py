"""How many clips each rule of curation left."""

from datakit.curation import CurateRecord
from datakit.publish.datasheet.evidence import Evidence
from datakit.publish.datasheet.page import Page
from datakit.publish.datasheet.plots import Bar, bar_chart


def describe_curation(page: Page, evidence: Evidence) -> None:
    record = evidence.manifest.record(CurateRecord)
    if record is None:
        return
    page.heading(3, "Curation")
    title = "Clips left after each rule"
    bars = [Bar(step.rule, step.left, f"{step.left:,}") for step in record.steps]
    page.plot("funnel", title, bar_chart(title, bars))
    page.table(record.header, record.rows())
    page.say("The raw files were not altered.", *record.notes)
