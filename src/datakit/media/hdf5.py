"""Opening HDF5 files, some damage in which would make their library loop for ever."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from datakit.media.members import Member

# Text of any length is stored in global heaps. A heap and each object in it have a header of 16
# bytes. An object's starts with its number, and both have their size in the second half.
_HEAP = b"GCOL\x01"
_HEADER = struct.Struct("<H6xI4x")


class _HeapChecker(io.RawIOBase):
    """A file that checks each global heap as the library reads its start."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        start, data = self._stream.tell(), self._stream.read(len(buffer))
        if data.startswith(_HEAP):
            self._check(start)
            self._stream.seek(start + len(data))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def _check(self, start: int) -> None:
        at, end = start + _HEADER.size, start + self._header(start)[1]
        while at + _HEADER.size <= end:
            number, size = self._header(at)
            # Object 0 is the free space, and its size includes its header.
            if not (step := _HEADER.size + size + -size % 8 if number else size):
                raise ValueError("its text is damaged")
            at += step

    def _header(self, at: int) -> tuple[int, ...]:
        self._stream.seek(at)
        return _HEADER.unpack(self._stream.read(_HEADER.size))


@contextmanager
def open_hdf5(member: Member) -> Iterator[Any]:
    """Yield a seekable member as an `h5py.File`. Damage raises `ValueError` or `OSError`."""
    import h5py

    try:
        with member.open() as stream, h5py.File(_HeapChecker(stream), "r") as file:
            yield file
    except (RuntimeError, KeyError, TypeError, OverflowError, struct.error) as error:
        raise ValueError(error) from error
