"""Where one file's bytes are: on disk, in memory or in an archive. Any worker can read them."""

import hashlib
import io
import os
import struct
import sys
import tempfile
import threading
import weakref
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, ClassVar, Protocol, cast

from datakit.errors import InputError, Unreachable
from datakit.runtime.files import NO_ROOM
from datakit.tables.streams import DAMAGE

MAX_FILE_BYTES = 2 << 30
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SPOOL_IN_MEMORY = 64 << 20
_ZIP_LOCAL_HEADER = struct.Struct("<4s22xHH")


class UnreadableMedia(InputError):
    """One file cannot be used. A run over many files lists its `reason` and goes on."""

    def __init__(self, reason: str, *, file: str | None = None) -> None:
        remedy = "Replace the file with a good, readable copy, or remove it."
        super().__init__(f"It cannot be read: {reason}.", remedy=remedy, file=file)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason,), self.__dict__


def damaged(error: BaseException, *, file: str | None = None) -> UnreadableMedia:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        # A temporary copy failed. The file is whole, and the run must not go on without it.
        raise error
    if isinstance(error, OSError) and error.strerror:
        return UnreadableMedia(error.strerror.lower(), file=file)
    return UnreadableMedia(f"corrupt or truncated ({str(error).strip()})", file=file)


def changed(file: str) -> Unreachable:
    """The error for a file that changed while it was read, which must stop the run."""
    remedy = "Run it again when nothing is changing the dataset."
    return Unreachable("It changed, or was removed, while being read.", remedy=remedy, file=file)


class Member(ABC):
    """One file of a dataset. It is small and picklable."""

    __slots__ = ()

    is_remote: ClassVar[bool] = False

    @property
    def tag(self) -> str | None:
        """The store's own mark of this content, such as an ETag, known without a download."""
        return None

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    def confirm(self) -> None:  # noqa: B027 (only a file on disk needs asking)
        """Stop if the file is gone, or is not as it was when it was first opened."""

    def read(self) -> bytes:
        try:
            return self._read()
        except DAMAGE as error:
            raise damaged(error) from error

    def sha256(self) -> str:
        """Hash the file as a stream, since it may not fit in memory."""
        try:
            with self.open() as stream:
                return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest()
        except DAMAGE as error:
            raise damaged(error) from error

    def _read(self) -> bytes:
        with self.open() as stream:
            return stream.read(within_limit(self.size))


def typical_size(members: Sequence[Member]) -> int:
    sizes = []
    for member in members[:: len(members) // 64 + 1]:
        with suppress(OSError):
            sizes.append(member.size)
    return max(sum(sizes) // max(len(sizes), 1), 1)


def version_of(status: os.stat_result) -> tuple[int, ...]:
    # A program can set back the time of the last write, but not that of the last change.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def within_limit(size: int) -> int:
    if size > MAX_FILE_BYTES:
        raise UnreadableMedia(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB a file")
    return size


class _ConfirmedOnClose(io.FileIO):
    def __init__(self, path: str, confirm: Callable[[], None]) -> None:
        self._confirm = confirm
        super().__init__(path)

    def close(self) -> None:
        if not self.closed:
            super().close()
            # A reader that was abandoned may be collected long after its file has gone.
            if not isinstance(sys.exception(), GeneratorExit):
                self._confirm()


@dataclass(slots=True)
class DiskFile(Member):
    """A file on disk. However often it is opened, it must hold the same content."""

    path: str
    version: tuple[int, ...] | None = None

    @property
    def size(self) -> int:
        return os.stat(self.path).st_size  # noqa: PTH116 (a Path costs more than the call)

    def open(self) -> IO[bytes]:
        # A file that is absent is only unreadable, as a worker of a cluster may lack this disk.
        # By path, as in `confirm`: on Windows, `fstat` and `stat` give different `st_ctime`.
        version = version_of(os.stat(self.path))  # noqa: PTH116
        self.version = self.version or version
        if version != self.version:
            raise changed(self.path)
        return io.BufferedReader(_ConfirmedOnClose(self.path, self.confirm))

    def confirm(self) -> None:
        try:
            version = version_of(os.stat(self.path))  # noqa: PTH116
        except FileNotFoundError as error:
            raise changed(self.path) from error
        except PermissionError:
            version = None
        if self.version not in (None, version):
            raise changed(self.path)

    def _read(self) -> bytes:
        # A file object makes twice the system calls, which is most of the time for a tiny file.
        descriptor = os.open(self.path, _READ_BINARY)
        try:
            size = within_limit(os.fstat(descriptor).st_size)
            data = os.read(descriptor, size)
            while len(data) < size and (more := os.read(descriptor, size)):
                data += more
            return data
        finally:
            os.close(descriptor)


@dataclass(slots=True)
class InMemory(Member):
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.data)

    def _read(self) -> bytes:
        return self.data


@dataclass(slots=True)
class Unreadable(Member):
    reason: str

    @property
    def size(self) -> int:
        return 0

    def open(self) -> IO[bytes]:
        raise UnreadableMedia(self.reason)


class Stretch(Protocol):
    @property
    def size(self) -> int: ...

    def read_at(self, offset: int, count: int) -> bytes: ...


class Window(io.RawIOBase):
    """A stretch of a file, with a position of its own."""

    def __init__(self, source: Stretch) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._source.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._source.size - self._position), 0)
        data = self._source.read_at(self._position, count)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Spool(Member):
    """Bytes that could be read only in order, kept for random access.

    They move from memory to a nameless temporary file as they grow, so even a killed run leaves
    nothing behind.
    """

    def __init__(self, in_memory: int | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(in_memory or _SPOOL_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._size = 0
        weakref.finalize(self, self._file.close)

    @property
    def size(self) -> int:
        return self._size

    def append(self, data: bytes) -> "Slice":
        with self._lock:
            start = self._file.seek(self._size)
            try:
                self._size += self._file.write(data)
            except OSError as error:
                raise Unreachable(
                    f"A temporary file could not be written: {error.strerror}.",
                    remedy="Free some space there, or set TMPDIR to a larger disk.",
                    file=tempfile.gettempdir(),
                ) from error
        return Slice(self, start, len(data))

    def copy(self, stream: IO[bytes]) -> "Slice":
        """Append the rest of a stream. One thread at a time may do so."""
        start = self._size
        while chunk := stream.read(1 << 20):
            self.append(chunk)
        return Slice(self, start, self._size - start)

    def seekable(self, member: Member) -> Member:
        """The same bytes, where jumping about in them is cheap."""
        if not isinstance(member, Zipped) and not member.is_remote:
            return member
        if isinstance(member, Zipped) and member.info.compress_type == zipfile.ZIP_STORED:
            return member.as_slice()
        with member.open() as stream:
            return self.copy(stream)

    def read_at(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(Window(self))


@dataclass(slots=True)
class _Archived(Member):
    archive: Member

    def confirm(self) -> None:
        self.archive.confirm()

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Another process cannot reach a spool, so it is sent the bytes.
        if isinstance(self.archive, DiskFile):
            return object.__reduce_ex__(self, protocol)
        try:
            return InMemory, (self.read(),)
        except UnreadableMedia as problem:
            return Unreadable, (problem.reason,)


@dataclass(slots=True)
class Slice(_Archived):
    """A file stored as it is inside another, as in a tar."""

    offset: int
    length: int

    @property
    def size(self) -> int:
        return self.length

    def read_at(self, offset: int, count: int) -> bytes:
        if isinstance(self.archive, Slice | Spool):
            return self.archive.read_at(self.offset + offset, count)
        with self.archive.open() as file:
            file.seek(self.offset + offset)
            return file.read(count)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(Window(self))

    def _read(self) -> bytes:
        return self.read_at(0, within_limit(self.length))


@dataclass(slots=True)
class Zipped(_Archived):
    """A file in a zip, read from its offset, so that no worker parses the zip's directory."""

    info: zipfile.ZipInfo

    @property
    def size(self) -> int:
        return self.info.file_size

    def _skip_header(self, file: IO[bytes]) -> int:
        file.seek(self.info.header_offset)
        header = file.read(_ZIP_LOCAL_HEADER.size).ljust(_ZIP_LOCAL_HEADER.size)
        signature, name_length, extra_length = _ZIP_LOCAL_HEADER.unpack(header)
        if signature != b"PK\x03\x04":
            file.close()
            raise zipfile.BadZipFile("bad header in the zip")
        return file.seek(name_length + extra_length, os.SEEK_CUR)

    def open(self) -> IO[bytes]:
        file = self.archive.open()
        self._skip_header(file)
        return zipfile.ZipExtFile(file, "r", self.info, close_fileobj=True)  # type: ignore[return-value]

    def as_slice(self) -> Slice:
        """The stretch of the zip that holds this file, which must be uncompressed."""
        with self.archive.open() as file:
            return Slice(self.archive, self._skip_header(file), self.size)
