"""The gate for a local copy, which stops only what would spoil a score."""

from datakit import checks
from datakit.errors import CheckFailed
from datakit.manifest import Manifest

# Not leaks, but signs that rows were edited after datakit wrote them.
_ALTERED = (
    *("ids-known", "ids-unique", "labels-mapped", "label-index"),
    *("derivative-split", "derivative-label"),
)


def pass_gate(manifest: Manifest) -> list[str]:
    """Refuse a leak or an alteration. Returns the gate's other failures, as notes."""
    settings = checks.project_settings(manifest.file) if manifest.file else checks.CheckSettings()
    built_in = settings.model_copy(update={"expectations": ()})
    name = manifest.file.as_posix() if manifest.file else None
    report = checks.check_manifest(manifest, settings=built_in, name=name, engine="polars")
    if any(finding.leak or finding.check in _ALTERED for finding in report.failures):
        raise CheckFailed(
            f"It leaks or was altered, so it is not laid out.\n{checks.report_text(report)}",
            remedy="To lay it out all the same, add --allow-leaky.",
            file=manifest.file,
        )
    return [f"Fails the check '{each.title}'. {each.message}" for each in report.failures]
