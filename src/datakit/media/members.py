"""Where one file's bytes are. A member is small and picklable, so any worker can read it."""

import io
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import IO, Any, ClassVar

from datakit.errors import InputError
from datakit.runtime import NO_ROOM
from datakit.tables import DAMAGE

MAX_FILE_BYTES = 2 << 30
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class UnreadableMedia(InputError):
    """One file cannot be used. A run over many files lists its `reason` and goes on."""

    def __init__(self, reason: str, *, file: str | None = None) -> None:
        remedy = "Replace the file with a good copy, or remove it."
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
    return UnreadableMedia(f"corrupt or truncated ({error})", file=file)


class Member(ABC):
    __slots__ = ()

    is_remote: ClassVar[bool] = False

    @property
    def tag(self) -> str | None:
        """What the file's store has to tell one content from another, without a download."""
        return None

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def open(self) -> IO[bytes]: ...

    def read(self) -> bytes:
        try:
            return self._read()
        except DAMAGE as error:
            raise damaged(error) from error

    def _read(self) -> bytes:
        with self.open() as stream:
            return stream.read(within_limit(self.size))


def within_limit(size: int) -> int:
    if size > MAX_FILE_BYTES:
        raise UnreadableMedia(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB a file")
    return size


@dataclass(slots=True)
class DiskFile(Member):
    path: str

    @property
    def size(self) -> int:
        return os.stat(self.path).st_size  # noqa: PTH116 (a Path costs more than the call)

    def open(self) -> IO[bytes]:
        return open(self.path, "rb")  # noqa: PTH123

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
