"""A finished audit, and its forms: lines, a page, a notebook view and a folder."""

import html
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from datakit import lineage
from datakit.auditing import advice, wording
from datakit.auditing.mending import Mended
from datakit.auditing.report.page import render
from datakit.auditing.summary import Summary, Verdict
from datakit.errors import InputError
from datakit.manifest import Manifest, is_manifest, write_manifest
from datakit.runtime import atomic_path, listed, refuse_overwrite, write_csv, write_text

_SUMMARY, _MANIFEST = "summary.json", "manifest.parquet"
_REPLACED = (_SUMMARY, "report.html", advice.REPAIRED, "split.csv", "manifest.links.parquet")


def require_audit_folder(folder: Path, *inputs: Path) -> None:
    """Stop unless all that an audit would replace in `folder` is an earlier audit's."""
    if folder.is_file():
        raise InputError("This is a file.", remedy="Name a folder for the audit.", file=folder)
    refuse_overwrite(folder, *inputs)
    present = [name for name in (*_REPLACED, _MANIFEST) if (folder / name).exists()]
    if present and not is_manifest(folder / _MANIFEST):
        cause = f"It holds {listed(present)}, which no audit wrote and this one would replace."
        raise InputError(cause, remedy="Choose another folder with --out.", file=folder)


@dataclass(frozen=True, repr=False)
class Audit:
    """`manifest` has every sample as published, with its family. `examined` has the published
    split or, where there is none, the random one. A table without media is not `linked`.
    """

    request: advice.Request
    summary: Summary
    manifest: Manifest
    linked: lineage.LinkResult | None
    examined: Manifest
    mended: Mended | None
    thumbnails: bool = True
    folder: Path | None = None

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    @property
    def repaired(self) -> Manifest | None:
        """The samples under a split that does not leak, where one exists."""
        return self.mended.manifest if self.mended else None

    @property
    def headline(self) -> str:
        return wording.headline(self.summary)

    @property
    def lines(self) -> list[wording.Line]:
        """The verdict and, once it is written, the next command."""
        found = wording.lines(self.summary)
        if self.folder is not None:
            found += advice.next_steps(self.request, self.summary, self.repaired, self.folder)
        return found

    def html(self) -> str:
        """The report, as one page that needs nothing else."""
        return render(self.summary, self.linked, self.examined, self.thumbnails)

    def write(self, out: str | Path) -> Self:
        """Write the report, the summary, the manifest and the clean split into a folder."""
        folder = Path(out)
        require_audit_folder(folder, *self.manifest.inputs)
        page = self.html()
        summary = json.dumps(self.summary.model_dump(mode="json"), indent=2, ensure_ascii=False)
        # The summary goes first and comes back last, so a folder that has one is whole. Its
        # draft stays open meanwhile, so that audits into one folder take turns.
        with atomic_path(folder / _SUMMARY) as draft:
            for name in _REPLACED:
                (folder / name).unlink(missing_ok=True)
            write_manifest(self.manifest, folder / _MANIFEST)
            if self.linked:
                lineage.write_links(self.linked, folder / _MANIFEST)
            if self.mended:
                write_manifest(self.mended.manifest, folder / advice.REPAIRED)
                write_csv(folder / "split.csv", self.mended.changes)
            write_text(folder / "report.html", page)
            draft.write_bytes(f"{summary}\n".encode())
        return replace(self, folder=folder)

    def __repr__(self) -> str:
        lines = (f"{line.topic:<13}{line.text}" for line in self.lines)
        return "\n".join([f"{self.summary.dataset}: {self.headline}", *lines])

    def _repr_html_(self) -> str:
        # In a frame, so that the report's styles and the notebook's leave each other alone.
        return (
            f'<iframe title="datakit audit" sandbox srcdoc="{html.escape(self.html())}" '
            'style="width: 100%; height: 44rem; border: 0"></iframe>'
        )
