"""The failure that is particular to splitting."""

from collections.abc import Iterator
from contextlib import contextmanager

from datakit.errors import DatakitError, InputError
from datakit.manifest import Manifest


class NoHonestSplit(InputError):
    """The data is readable, but no split of it keeps the promise that was asked for."""


@contextmanager
def naming(manifest: Manifest) -> Iterator[None]:
    """Name the manifest's file in any failure that names none."""
    try:
        yield
    except DatakitError as error:
        if error.file is None and manifest.file is not None:
            error.file = str(manifest.file)
        raise
