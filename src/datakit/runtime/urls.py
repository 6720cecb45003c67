"""URLs where a path is expected. A `Path` carries one with a single slash after the scheme."""

import re
from pathlib import Path

# Two letters at least, as one is a Windows drive.
_URL = re.compile(r"([a-z][a-z0-9+]+):/+(.+)", re.DOTALL)


def url_of(location: Path | str) -> str | None:
    """
    >>> url_of(Path("s3://bucket/data")), url_of("file:///data"), url_of("data/raw")
    ('s3://bucket/data', 'file:///data', None)
    """
    if not (found := _URL.fullmatch(Path(location).as_posix())):
        return None
    scheme, rest = found.groups()
    return f"{scheme}:///{rest}" if scheme == "file" else f"{scheme}://{rest}"


def may_exist(location: Path) -> bool:
    """Whether a path exists. A URL is taken to, as asking would reach the network."""
    return url_of(location) is not None or location.exists()
