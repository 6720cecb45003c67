"""Paths, URLs and project roots. A `Path` carries a URL with one slash after the scheme."""

import os
import re
from pathlib import Path

# Two letters at least, as one is a Windows drive.
_URL = re.compile(r"([a-z][a-z0-9+]+):/+(.+)", re.DOTALL)
# Stands for a slash that a `Path` would drop. No URL holds this private-use character.
_KEPT_SLASH = "\ue02f"
_DOUBLED_SLASH = re.compile("/(?=/)")
LOCAL_FOLDER = ".datakit"


def as_path(location: Path | str) -> Path:
    """A path or URL as a `Path`, from which `url_of` gives back a web address as it was typed.

    >>> url_of(as_path("https://example.org/a.zip?from=s3://bucket/./a/"))
    'https://example.org/a.zip?from=s3://bucket/./a/'
    """
    if isinstance(location, str) and location.startswith(("http://", "https://")):
        scheme, _, rest = location.partition("://")
        address, mark, query = rest.partition("?")
        address = _DOUBLED_SLASH.sub(_KEPT_SLASH, address)
        return Path(f"{scheme}://{address}{mark}{query.replace('/', _KEPT_SLASH)}")
    return Path(location)


def url_of(location: Path | str) -> str | None:
    """The URL that a location stands for, or None for a place on disk.

    >>> url_of(Path("s3://bucket/data")), url_of("file:///data"), url_of("data/raw")
    ('s3://bucket/data', 'file:///data', None)
    """
    if not (found := _URL.fullmatch(Path(location).as_posix())):
        return None
    scheme, rest = found.groups()
    rest = rest.replace(_KEPT_SLASH, "/")
    return f"{scheme}:///{rest}" if scheme == "file" else f"{scheme}://{rest}"


def user_folder() -> Path:
    """The folder for the user's own secrets, which no project or output folder may hold."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "datakit")


def may_exist(location: Path) -> bool:
    """Whether a path exists. A URL is taken to, as asking would reach the network."""
    return url_of(location) is not None or location.exists()


def project_root(start: Path) -> Path | None:
    """The nearest folder, from `start` upward, that holds a DVC project or a git checkout."""
    start = Path(os.path.abspath(start))  # noqa: PTH100 (resolve() would follow data links)
    for folder in (start, *start.parents):
        if (folder / "dvc.yaml").is_file() or (folder / ".git").exists():
            return folder
    return None
