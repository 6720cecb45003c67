"""What `datakit practice` can be told."""

from pathlib import Path

from datakit.browser.settings import ServerSettings
from datakit.runtime.settings import option


class PracticeSettings(ServerSettings):
    """Where the templates come from, and when a letter counts."""

    manifest: Path | None = option(
        None, "The split that the model was trained on, if it is not found.", metavar="MANIFEST"
    )
    test: str | None = option(
        None, "The part or fold that the model never saw, to calibrate on.", metavar="PART"
    )
    no_sign: tuple[str, ...] = option(
        ("no sign", "no_event", "nothing"), "A label that is no letter.", metavar="LABEL"
    )
    hold: float | None = option(
        None, "How long a letter must be seen before it counts.", metavar="SECONDS", gt=0, le=5
    )
    progress: Path | None = option(
        None, "Keep progress in this file, as for a second learner.", metavar="FILE"
    )
