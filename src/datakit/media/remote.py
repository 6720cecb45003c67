"""Files behind a URL, through fsspec."""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, ClassVar

from datakit.errors import DatakitError, InputError, Unreachable
from datakit.media.archived import Spool, Window
from datakit.media.listing import Listing
from datakit.media.members import InMemory, Member, Unreadable, UnreadableMedia, within_limit
from datakit.runtime import require_extra

# A request mostly waits, so these take no cores.
_REQUESTS_AT_ONCE = 16
_BYTES_A_REQUEST = 8 << 20


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    """A store that does not answer must stop the run, and not pass for a damaged file."""
    try:
        yield
    except (FileNotFoundError, DatakitError):
        raise
    except Exception as error:  # Each store's client has errors of its own.
        raise Unreachable(
            f"It could not be reached: {error}",
            remedy="Check the address, the network and your credentials, and run it again.",
            file=url,
        ) from error


# fsspec would open a session for each thread, which takes longer than a hundred requests.
@lru_cache(maxsize=8)
def _locate(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    if url.startswith("s3:"):
        require_extra("s3fs", extra="cluster", needed_by="Reading from S3")
    try:
        # A listing that is remembered would hide files that were added since.
        system, path = url_to_fs(url, use_listings_cache=False)
    except (ValueError, ImportError) as error:
        remedy = "Give a URL that fsspec knows, and install the package that it needs."
        raise InputError(f"{error}.", remedy=remedy, file=url) from error
    return system, path


@dataclass(slots=True)
class RemoteFile(Member):
    """`path` in the file system of `root`. Each process finds its own credentials for it."""

    is_remote: ClassVar[bool] = True

    root: str
    path: str
    length: int
    revision: str | None

    @property
    def size(self) -> int:
        return self.length

    @property
    def tag(self) -> str | None:
        return self.revision and f"{self.root} {self.path} {self.length} {self.revision}"

    def open(self) -> IO[bytes]:
        if self.length <= _BYTES_A_REQUEST:
            return io.BytesIO(self._read())
        return io.BufferedReader(Window(self), _BYTES_A_REQUEST)

    def read_at(self, offset: int, count: int) -> bytes:
        return self._request(offset, offset + count) if count else b""

    def _read(self) -> bytes:
        within_limit(self.length)
        return self._request(None, None)

    def _request(self, start: int | None, end: int | None) -> bytes:
        try:
            with _reaching(self.root):
                return bytes(_locate(self.root)[0].cat_file(self.path, start=start, end=end))
        except FileNotFoundError as error:
            raise Unreachable(
                f"{self.path} was listed, and is gone.",
                remedy="Run it again when nothing is changing the dataset.",
                file=self.root,
            ) from error


def _revision(details: dict[str, Any]) -> str | None:
    """S3's ETag changes with the content, and the time tells when an earlier one is put back."""
    is_known = details.get("ETag") and details.get("LastModified")
    return f"{details['ETag']} {details['LastModified']}" if is_known else None


def open_url(url: str, spool: Spool) -> Listing | Member:
    """The files below a URL, or the one file that it names, downloaded into `spool`."""
    system, top = _locate(url)
    top, listing = top.rstrip("/"), Listing()
    try:
        with _reaching(url):
            if system.info(top)["type"] == "file":
                # A web server need not serve parts of a file, and without a block size none is.
                whole = {"block_size": 0} if url.startswith("http") else {}
                with system.open(top, "rb", **whole) as stream:
                    return spool.copy(stream)
            found = system.find(top, detail=True)
    except FileNotFoundError as error:
        raise InputError("Nothing is there.", remedy="Check the URL.", file=url) from error
    for path, details in sorted(found.items()):
        # An object store's console marks a folder with an empty object.
        if not path.endswith("/") and details["type"] != "directory":
            file = RemoteFile(url, path, details["size"], _revision(details))
            listing.add(path.removeprefix(f"{top}/"), file)
    return listing


def _fetch(member: Member) -> Member:
    try:
        return InMemory(member.read()) if member.is_remote else member
    except UnreadableMedia as problem:
        return Unreadable(problem.reason)


def fetched(members: Sequence[Member]) -> Sequence[Member]:
    """The members, with the remote ones downloaded side by side."""
    if not any(member.is_remote for member in members):
        return members
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        # The first alone, as it opens the session that the others share.
        return [_fetch(members[0]), *pool.map(_fetch, members[1:])]
