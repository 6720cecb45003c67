"""What an audit's folder remembers: how to audit again, and the clean split to stay close to."""

import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from typing import Self

from pydantic import JsonValue

from datakit.auditing import folder as files
from datakit.auditing.repair import CleanSplit
from datakit.auditing.settings import AuditSettings
from datakit.errors import InputError, without_credentials
from datakit.lineage.decisions import find_decisions, read_decisions, without_samples
from datakit.manifest import Manifest
from datakit.manifest.storage import read_manifest
from datakit.runtime.files import atomic_folder, local_folder, write_text
from datakit.runtime.paths import LOCAL_FOLDER
from datakit.runtime.settings import Settings
from datakit.splits import open_manifest
from datakit.splits.versions.withdrawals import Withdrawals
from datakit.tables.reading import read_text

# Among the local files, since it holds this machine's paths.
_REQUEST = "request.json"


class Request(Settings):
    """What an audit was asked, and in which `directory`."""

    path: str
    directory: Path
    options: dict[str, JsonValue]

    @classmethod
    def of(cls, path: str, settings: AuditSettings) -> Self:
        options = settings.model_dump(mode="json", exclude_defaults=True)
        return cls(path=without_credentials(path), directory=Path.cwd(), options=options)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with suppress(OSError, ValueError):
            return cls.model_validate_json((folder / LOCAL_FOLDER / _REQUEST).read_bytes())
        return None

    def write(self, folder: Path) -> None:
        write_text(local_folder(folder) / _REQUEST, json.dumps(self.model_dump(), default=str))

    def repeat(self, folder: Path) -> None:
        """Audit again into `folder`. Meanwhile the whole process works in `directory`."""
        from datakit.auditing.pipeline import audit

        folder = folder.absolute()
        with chdir(self.directory):
            audit(self.path, AuditSettings.model_validate(self.options), out=folder)


def retire_withdrawn_decisions(folder: Path, manifest: Manifest, withdrawals: Withdrawals) -> None:
    """Comment out the folder's decisions on withdrawn samples, which an audit leaves out."""
    if not (withdrawals.entries and (file := find_decisions(folder))):
        return
    before = read_text(file)
    text = without_samples(before, manifest.samples, withdrawals.matches(manifest))
    # Only the last audit still knows the samples whose files have been deleted since.
    with suppress(InputError):
        last = read_manifest(files.last_finished(folder) / files.MANIFEST)
        is_deleted = ~last.samples["sample_id"].is_in(manifest.samples["sample_id"].implode())
        text = without_samples(text, last.samples, withdrawals.matches(last) & is_deleted)
    if text != before:
        write_text(file.resolve(), text)


def keep_split(folder: Path) -> None:
    """Copy a finished audit's clean split aside, so that a killed audit cannot lose it."""
    request = Request.read(folder)
    if request and all((folder / name).is_file() for name in files.KEPT):
        with atomic_folder(files.kept_folder(folder)) as draft:
            request.write(draft)
            for name in files.KEPT:
                shutil.copyfile(folder / name, draft / name)


def split_to_revise(
    folder: Path, request: Request, manifest: Manifest
) -> tuple[Manifest, CleanSplit] | None:
    """The folder's clean split, if there are decisions and the data and options are the same."""
    last = files.last_finished(folder)
    asked, decisions = Request.read(last), find_decisions(folder)
    if not (asked and asked.options == request.options and decisions):
        return None
    if not read_decisions(decisions, manifest.samples):
        return None
    # A missing or damaged file only means that the split is made anew.
    with suppress(InputError, OSError, ValueError, KeyError):
        clean = CleanSplit(**json.loads((last / files.SUMMARY).read_bytes())["clean"] or {})
        if _is_same_data(open_manifest(last / files.MANIFEST), manifest):
            return open_manifest(last / files.REPAIRED), clean
    return None


def _is_same_data(earlier: Manifest, manifest: Manifest) -> bool:
    old, new = (
        each.samples.select("sample_id", "sha256", "split").sort("sample_id")
        for each in (earlier, manifest)
    )
    # A sample that a decision has set aside has no split to compare.
    return old.drop("split").equals(new.drop("split")) and not (old["split"] != new["split"]).any()
