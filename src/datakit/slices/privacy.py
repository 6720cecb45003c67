"""What of a slice report may be published."""

from datakit.slices.groupings import is_identifier
from datakit.slices.reports import SliceReport

FEWEST_SHOWN = 3


def publishable(report: SliceReport) -> SliceReport:
    """Without ids, notes (which quote keys), and columns' values that single out a person or two.

    Labels count as ids, as in some datasets they are people.
    """

    def shown(column: str, *signers: int) -> bool:
        few = any(0 < count < FEWEST_SHOWN for count in signers)
        return not few and not any(map(is_identifier, column.split(" + ")))

    kept = {
        "slices": tuple(s for s in report.slices if shown(s.column, s.signers)),
        "gaps": tuple(g for g in report.gaps if shown(g.column, *g.signers)),
        "composition": tuple(
            part
            for part in report.composition
            if part.column == "all" or shown(part.column, part.signers)
        ),
    }
    return report.model_copy(update=kept | {"signers": (), "parity": (), "joins": (), "notes": ()})
