"""The arrays in a NumPy, IDX, HDF5 or CIFAR file: their headers, and their rows in blocks."""

import math
import posixpath
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from datakit.errors import InputError
from datakit.media.hdf5 import open_hdf5
from datakit.media.listing import list_archive
from datakit.media.members import Member, Spool, UnreadableMedia
from datakit.media.pickles import read_arrays
from datakit.media.pixels import Values
from datakit.media.scans import NUMPY_SIGNATURE, why_missing
from datakit.tables.streams import DAMAGE, check_expansion, decompressed

NUMPY, IDX, HDF5, CIFAR = "NumPy arrays", "IDX files", "HDF5 arrays", "CIFAR batches"
_NAMES = {
    NUMPY: re.compile(r"(?i).*\.np[yz]"),
    IDX: re.compile(r"(?i).*[-._](idx\d?([-._][a-z]+)?|ubyte)(\.gz)?"),
    HDF5: re.compile(r"(?i).*\.(h5|hdf5|hdf)"),
    CIFAR: re.compile(r"((train_)?data_batch_\d+|test_batch|train|test|val_data)(\.bin)?"),
}
# NumPy parses an array's header as Python source.
ARRAY_DAMAGE: tuple[type[Exception], ...] = (
    *DAMAGE,
    *(ValueError, TypeError, LookupError, OverflowError, SyntaxError, TokenError, struct.error),
    # The zip module's, for a password or an unknown compression.
    RuntimeError,
)
# `load_numpy` also allocates whatever size a header names.
UNLOADABLE: tuple[type[Exception], ...] = (*ARRAY_DAMAGE, MemoryError)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CIFAR_PICTURE = (3, 32, 32)
_CIFAR_KEYS = ("data", "labels", "fine_labels", "coarse_labels", "label_names", "fine_label_names")
_PICKLE_STARTS = (b"\x80", b"(d", b"}")
_ONE_SCAN = ("image", "img", "volume")
_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class StoredArray:
    """An array that is known by its header. `read` yields its rows, so many at a time."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int], Iterator[Values]]
    # The size of the file that holds it, and whether that is compressed.
    stored_bytes: int
    is_packed: bool = False

    @classmethod
    def of(cls, name: str, values: Values) -> "StoredArray":
        return cls(name, values.shape, values.dtype, partial(_in_blocks, values), values.nbytes)

    def require_whole(self) -> None:
        """Refuse a header that claims more than the file holds, before any memory is set aside."""
        shape = " × ".join(f"{side:,}" for side in self.shape)
        claim = ValueError(f"{self.name} claims {shape} values in {self.stored_bytes:,} bytes")
        size = math.prod(self.shape) * self.dtype.itemsize
        if not self.is_packed and size > self.stored_bytes:
            raise claim
        try:
            check_expansion(self.stored_bytes, size, name=self.name)
        except InputError as error:
            raise claim from error

    def chunks(self) -> Iterator[Values]:
        self.require_whole()
        return self.read(max(_BLOCK_VALUES // max(math.prod(self.shape[1:]), 1), 1))

    def load(self) -> Values:
        return np.concatenate([*self.chunks()])


def array_format(name: str) -> str | None:
    """The format of arrays that a file's name announces.

    >>> array_format("raw/t10k-images-idx3-ubyte.gz"), array_format("data_batch_2")
    ('IDX files', 'CIFAR batches')
    """
    base = posixpath.basename(name)
    return next((kind for kind, pattern in _NAMES.items() if pattern.fullmatch(base)), None)


def why_closed(name: str) -> str | None:
    """Why a file of arrays cannot be looked into, if its library is not installed."""
    is_hdf5 = array_format(name) == HDF5
    return why_missing("h5py", extra="hdf5", holds="an HDF5 file") if is_hdf5 else None


def _in_blocks(values: Any, step: int) -> Iterator[Values]:
    return (values[start : start + step] for start in range(0, len(values), step))


def _streamed(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], step: int
) -> Iterator[Values]:
    for start in range(0, shape[0], step):
        rows = (min(step, shape[0] - start), *shape[1:])
        size = math.prod(rows) * dtype.itemsize
        if len(data := stream.read(size)) < size:
            raise EOFError("it ends before its last row")
        yield np.frombuffer(data, dtype).reshape(rows)


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def load_numpy(stream: IO[bytes], *, size: int, name: str) -> Any:
    """`np.load` for a file of `size` bytes from outside. It refuses pickles and runaway sizes."""
    # NumPy takes anything else for a pickle, and advises loading it unsafely.
    if not stream.read(len(NUMPY_SIGNATURE)).startswith((NUMPY_SIGNATURE, b"PK\3\4", b"PK\5\6")):
        raise ValueError("it is damaged, or no .npy or .npz file")
    stream.seek(0)
    loaded = np.load(stream, allow_pickle=False)
    if not isinstance(loaded, np.ndarray):
        check_expansion(size, sum(part.file_size for part in loaded.zip.infolist()), name=name)
    return loaded


def open_npy(member: Member, name: str) -> StoredArray:
    with member.open() as stream:
        shape, is_fortran, dtype = read_npy_header(stream)

    def read(step: int) -> Iterator[Values]:
        with member.open() as stream:
            if is_fortran:
                # A row is then spread over the whole file.
                yield from _in_blocks(npy.read_array(stream, allow_pickle=False), step)
            else:
                read_npy_header(stream)
                yield from _streamed(stream, shape, dtype, step)

    return StoredArray(name, shape, dtype, read, member.size)


def _open_npz(member: Member, name: str) -> list[StoredArray]:
    try:
        parts = list_archive(member, name, Spool()).members
    except InputError as error:
        raise UnreadableMedia(f"a bad .npz. {error.cause.rstrip('.')}", file=name) from error
    return [open_npy(parts[part], part) for part in parts if part.endswith(".npy")]


def _open_idx(member: Member, name: str) -> list[StoredArray]:
    """MNIST's format: two zero bytes, the number type, the count of axes, and each one's length."""

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with member.open() as stream:
            yield decompressed(stream, size=member.size, name=name)

    with opened() as stream:
        zeros, code, axes = struct.unpack(">HBB", stream.read(4).ljust(4, b"\xff"))
        if zeros or code not in _IDX_TYPES or not axes:
            # Other programs call their indexes .idx too.
            if "ubyte" in posixpath.basename(name):
                raise ValueError("it does not start as an IDX file does")
            return []
        shape = tuple(np.frombuffer(stream.read(4 * axes), ">u4", axes).tolist())
    dtype = np.dtype(_IDX_TYPES[code])

    def read(step: int) -> Iterator[Values]:
        with opened() as stream:
            stream.read(4 + 4 * axes)
            yield from _streamed(stream, shape, dtype, step)
            # A gzip stream's checksum is compared only at its end.
            stream.read(1)

    role = "images" if axes > 2 else "labels"
    return [StoredArray(role, shape, dtype, read, member.size, is_packed=True)]


def _open_hdf5(member: Member, name: str) -> list[StoredArray]:
    import h5py

    member, arrays = Spool().seekable(member), []

    def read(path: str, step: int) -> Iterator[Values]:
        with open_hdf5(member) as file:
            stored = file[path]
            # HDF5 unpacks a whole chunk to read any part of it.
            chunk = stored.chunks or (1,)
            check_expansion(member.size, math.prod(chunk) * stored.dtype.itemsize, name=name)
            for rows in _in_blocks(stored, -(-step // chunk[0]) * chunk[0]):
                yield from _in_blocks(rows.astype("S") if rows.dtype.hasobject else rows, step)

    def note(path: str, item: Any) -> None:
        # The values of a virtual or external array lie in other files, anywhere on the disk.
        if isinstance(item, h5py.Dataset) and item.shape and not (item.is_virtual or item.external):
            dtype = np.dtype("S8") if h5py.check_string_dtype(item.dtype) else item.dtype
            rows = partial(read, path)
            arrays.append(StoredArray(str(path), item.shape, dtype, rows, member.size, True))

    with open_hdf5(member) as file:
        file.visititems(note)
    # With `image` in the singular and no value for each row, the file holds one patient's scan.
    scans = [array for array in arrays if array.name in _ONE_SCAN and len(array.shape) in (2, 3)]
    if scans and all(array.shape != scans[0].shape[:1] for array in arrays):
        return [replace(scans[0], name="image", shape=(1, *scans[0].shape), read=_whole(scans[0]))]
    return arrays


def _whole(array: StoredArray) -> Callable[[int], Iterator[Values]]:
    return lambda _: iter([array.load()[None]])


def _cifar_records(data: bytes, name: str) -> dict[str, Values]:
    """The binary version: a label, or CIFAR-100's two, before each picture."""
    keys = ["labels"] if "batch" in posixpath.basename(name) else ["coarse_labels", "fine_labels"]
    size = len(keys) + math.prod(_CIFAR_PICTURE)
    if len(data) % size:
        raise ValueError(f"it is no whole number of records of {size:,} bytes")
    records = np.frombuffer(data, np.uint8).reshape(-1, size)
    return {"data": records[:, len(keys) :], **dict(zip(keys, records.T, strict=False))}


def open_cifar(member: Member, name: str) -> list[StoredArray]:
    """The arrays of a batch, or of the `meta` file that names the batches' classes."""
    with member.open() as stream:
        is_pickle = stream.read(2).startswith(_PICKLE_STARTS)
    if name.endswith(".bin"):
        is_cifar = "batch" in name or member.size % (2 + math.prod(_CIFAR_PICTURE)) == 0
        found = _cifar_records(member.read(), name) if is_cifar else {}
    else:
        found = read_arrays(member.read(), _CIFAR_KEYS) if is_pickle else {}
    if (pictures := found.get("data")) is not None and pictures.ndim == 2:
        side = math.isqrt(pictures.shape[1] // 3)
        found["data"] = pictures.reshape(len(pictures), 3, side, side)
    split = "train_" if "data_batch" in posixpath.basename(name) else ""
    return [StoredArray.of(split + key.removeprefix("fine_"), found[key]) for key in found]


def open_array_file(member: Member, name: str) -> list[StoredArray]:
    """The arrays in a file that has an `array_format`, in the order of their names."""
    if name.lower().endswith(".npy"):
        return [open_npy(member, posixpath.basename(name))]
    readers = {NUMPY: _open_npz, IDX: _open_idx, HDF5: _open_hdf5, CIFAR: open_cifar}
    arrays = [] if why_closed(name) else readers[array_format(name) or NUMPY](member, name)
    if len(arrays) == 1 and re.search("(?i)label|target", posixpath.basename(name)):
        # Saved without a name, the array is known by its file's.
        return [replace(arrays[0], name="labels") if "arr_0" in arrays[0].name else arrays[0]]
    return sorted(arrays, key=lambda array: array.name)
