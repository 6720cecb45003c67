"""What a file's name says, and the one spelling of each name."""

import posixpath
import re
import unicodedata
from collections.abc import Collection

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif"),
)
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")

_JUNK = re.compile(
    r"/(?:\.[^/]*|~\$[^/]*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information"
    r"|[Tt]humbs\.db|ehthumbs\.db|[Dd]esktop\.ini|Icon\r)(?=/|$)"
)
# Prose for people. A text file named like a list of samples or classes is data.
_NOTE = re.compile(
    r"(?:readme|licen[cs]e|copying|citation|changelog|authors)(?:\.(?:cff|bib))?"
    r"|.*\.(?:md|rst|pdf|html?|docx?|rtf|url|log|py|ipynb|sh)"
    r"|(?!.*(?:label|class|categor|name|train|val|test|split|list|anno)).*\.txt",
    re.IGNORECASE,
)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def archive_stem(name: str) -> str:
    return next(name[: -len(end)] for end in ARCHIVE_SUFFIXES if name.lower().endswith(end))


def junk_part(name: str) -> str | None:
    """The name up to its first part that is hidden or a system's own, if any is."""
    found = _JUNK.search("/" + name)
    return name[: found.end() - 1] if found else None


def decode_name(raw: bytes) -> str:
    """A name with no stated encoding: UTF-8 as Linux and macOS write it, else zip's default."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp437")


def member_name(text: str) -> str | None:
    r"""A path as a store spells it, or None when it points outside the dataset.

    >>> member_name(".\\user_3\\A0.jpg"), member_name("../secret.png")
    ('user_3/A0.jpg', None)
    """
    name = posixpath.normpath(unicodedata.normalize("NFC", text).replace("\\", "/"))
    outside = name == ".." or name.startswith(("/", "../")) or name[1:3] == ":/"
    return None if outside else name


def wrapping_folder(names: Collection[str]) -> str:
    """The leading folders that all files share, notes beside them aside.

    All of them count, because nothing tells the folder that a zip adds from one that was there.

    >>> wrapping_folder(["data/README.md", "data/v1/cat/1.png", "data/v1/dog/1.png"])
    'data/v1'
    """
    folders = {name.rpartition("/")[0] for name in names}
    wrapper = ""
    while True:
        prefix = f"{wrapper}/" if wrapper else ""
        below = {
            f[len(prefix) :].partition("/")[0] for f in folders - {wrapper} if f.startswith(prefix)
        }
        if len(below) != 1:
            return wrapper
        if wrapper in folders:
            beside = (n[len(prefix) :] for n in names if n.rpartition("/")[0] == wrapper)
            if not all(_NOTE.fullmatch(name) for name in beside):
                return wrapper
        wrapper = prefix + below.pop()
