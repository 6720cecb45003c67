"""A project's raw data: linking it in, copying it under DVC, and saying why it is missing."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from datakit.errors import InputError, concerning
from datakit.media.listing import (
    Listing,
    is_archive,
    junk_part,
    list_archive,
    list_folder,
    member_name,
)
from datakit.media.members import DiskFile, Member, Spool, damaged
from datakit.media.remote import download, open_url
from datakit.project.params import Params
from datakit.runtime.files import NO_ROOM, scratch_for
from datakit.runtime.outputs import lies_in
from datakit.runtime.parsing import read_yaml
from datakit.runtime.paths import may_exist, url_of
from datakit.runtime.text import listed
from datakit.tables.streams import DAMAGE

RAW = "data/raw"
TRACKING_FILE = "data/raw.dvc"
_WRITTEN_FOLDERS = ("data", "manifests", "results", "datasheets")
# DVC would take these for part of the pipeline, and refuse the folder.
_DVC_FILES = ("*.dvc", "dvc.yaml", "dvc.lock")


def name_of(data: Path) -> str:
    """The last part of a path or a URL, without the query of a signed link."""
    url = url_of(data)
    return PurePosixPath(unquote(urlsplit(url).path)).name if url else data.resolve().name


def raw_path(data: Path) -> str:
    # A file's name is part of its samples' ids.
    return RAW if data.is_dir() else f"{RAW}/{data.name}"


def is_linked(raw: Path) -> bool:
    """Whether `raw` is a place that `init` gives to data, which git does not carry."""
    return raw.is_absolute() or raw.parts[:1] == ("..",) or raw.is_relative_to(RAW)


def _require_apart(data: Path, directory: Path) -> None:
    if not data.exists():
        raise InputError("There is no such folder or file.", remedy="Check the path.", file=data)
    for written in (directory, *(directory / name for name in _WRITTEN_FOLDERS)):
        if lies_in(written, data):
            remedy = "Put the project beside the data, which is only ever read."
            raise InputError(f"The project would write into {data}.", remedy=remedy, file=written)


def _occupied(place: Path) -> InputError:
    remedy = "Move it away, or leave --data out and set `raw` in params.yaml."
    return InputError("Other data is already there.", remedy=remedy, file=place)


def link_data(data: Path, directory: Path) -> str:
    """Link the data into the project if links are allowed, and return its path from there.

    An absolute path would land in dvc.lock.
    """
    if url_of(data):
        remedy = "Add --track to download it into the project."
        raise InputError("A URL cannot be linked.", remedy=remedy, file=name_of(data))
    if (directory / TRACKING_FILE).exists():
        remedy = "Run `dvc pull` to get it. Without a remote, add --track to copy it in."
        raise InputError("DVC tracks this project's data.", remedy=remedy, file=directory / RAW)
    _require_apart(data, directory)
    raw = raw_path(data)
    link = directory / raw
    if link.exists() and link.samefile(data):
        return raw
    if link.exists():
        raise _occupied(link)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    with suppress(OSError):
        link.symlink_to(data.resolve(), target_is_directory=data.is_dir())
        return raw
    # Windows allows links only to administrators and in Developer Mode, and some disks have none.
    with suppress(ValueError):
        return Path(os.path.relpath(data.resolve(), directory.resolve())).as_posix()
    # No relative path leads to another drive.
    return data.resolve().as_posix()


def copy_data(data: Path, directory: Path, *, unpack: bool) -> str:
    """Copy a folder, a file or a download into `RAW`, and return the dataset's path.

    DVC stores each file once, so an archive that is unpacked grows by its new files alone. The copy
    takes the place of a link that `init` made. Hidden and system files are left behind.
    """
    folder, spool = directory / RAW, Spool()
    if not url_of(data):
        _require_apart(data, directory)
        there = directory / raw_path(data)
        is_own = there.exists() and not (there.is_symlink() or folder.is_symlink())
        if is_own and there.samefile(data):
            return raw_path(data)
    # Links hold nothing, so only they may be replaced.
    links = [folder] if folder.is_symlink() else sorted(folder.glob("*"))
    if folder.is_file() or not all(link.is_symlink() for link in links):
        raise _occupied(folder)
    if any(link.exists() and not (data.exists() and link.samefile(data)) for link in links):
        raise _occupied(folder)
    found, raw = _open(data, spool), RAW
    name = member_name(name_of(data) if url_of(data) else data.name) or "download"
    if isinstance(found, Member) and unpack and (is_archive(name) or "." not in name):
        found = list_archive(found, name, spool)
    elif isinstance(found, Member):
        found, raw = Listing({name: found}), f"{RAW}/{name}"
    _require_whole(found, name)
    with scratch_for(folder) as scratch:
        _write_files(found, scratch.draft)
        for link in links:
            link.unlink()
        with suppress(FileNotFoundError):
            folder.rmdir()
        scratch.draft.replace(folder)
    return raw


def _open(data: Path, spool: Spool) -> Listing | Member:
    if url := url_of(data):
        return (download if url.startswith(("http:", "https:")) else open_url)(url, spool)
    return list_folder(data) if data.is_dir() else DiskFile(str(data.resolve()))


def _require_whole(listing: Listing, name: str) -> None:
    """Refuse a copy that would lack a file, since it may become the only one."""
    skipped = listing.skipped.items()
    lost = [f"{file} ({why})" for file, why in skipped if not junk_part(member_name(file) or "")]
    if lost:
        cause = f"These cannot be copied: {listed(lost, most=3)}."
        raise InputError(cause, remedy="Mend or remove them, and run this again.", file=name)
    if not listing.members:
        raise InputError("It holds no files.", remedy="Check the path.", file=name)


def _write_files(listing: Listing, folder: Path) -> None:
    folder.mkdir()
    for name, member in listing.members.items():
        if any(map(PurePosixPath(name).match, _DVC_FILES)):
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with concerning(name), member.open() as source, (folder / name).open("xb") as copy:
            try:
                shutil.copyfileobj(source, copy)
            except DAMAGE as error:
                if getattr(error, "errno", None) in NO_ROOM:
                    raise
                raise damaged(error) from error


def add_to_dvc(directory: Path) -> Path:
    """Put `RAW` under DVC, and return the file that records it."""
    command = [sys.executable, "-P", "-m", "dvc", "add", RAW]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(
            f"It is in place, but DVC did not add it: {done.stderr.strip()}",
            remedy=f"Mend that, and run `dvc add {RAW}`.",
            file=directory / RAW,
        )
    return directory / TRACKING_FILE


def explain_missing_data(params: Params) -> Iterator[str]:
    """Say how a clone gets its data. It is an error where no stage could still make it."""
    if may_exist(params.raw) or not is_linked(params.raw):
        return
    if Path(TRACKING_FILE).exists():
        yield f"{params.raw} is missing, as in a new clone. Run `dvc pull` to get it."
        return
    missing = InputError(
        "The data is missing. Git does not carry it, and DVC does not track it.",
        remedy="Give your copy with `datakit init --data PATH`. To share it through `dvc pull` "
        "instead, run `datakit init --track` where it is.",
        file=params.raw,
    )
    # DVC also runs the pipelines of subfolders, where a stage depends on what they write.
    pipelines: Any = map(read_yaml, (Path("dvc.yaml"), *Path().glob("*/dvc.yaml")))
    stages = (stage for each in pipelines for stage in each.get("stages", {}).values())
    if all(str(stage.get("do", stage).get("cmd")).startswith("datakit ") for stage in stages):
        raise missing
    yield f"Unless a stage of yours writes {params.raw}, it is missing. {missing.remedy}"
