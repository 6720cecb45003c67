"""Writing many small files as one output."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from datakit.runtime import atomic_folder, atomic_path

AddFile = Callable[[str, bytes], None]


@contextmanager
def file_writer(path: Path) -> Iterator[AddFile]:
    """Yield `add(name, data)`, which fills a new zip or folder, as the suffix of `path` says."""
    if path.suffix == ".zip":
        with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            # A bare ZipInfo has a fixed date, so the same files give the same archive.
            yield lambda name, data: archive.writestr(zipfile.ZipInfo(name), data)
        return
    with atomic_folder(path) as folder:

        def add(name: str, data: bytes) -> None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

        yield add
