"""DICOM files: their pixels, and the ids of the patient, study and series in their headers."""

import io
import re
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from datakit.manifest.ids import PLACEHOLDERS
from datakit.media.kinds import SCAN, kind_of
from datakit.media.members import Member, UnreadableMedia
from datakit.media.pixels import Values
from datakit.media.scans import HEAD_BYTES, Scan, is_dicom, require_library, require_room
from datakit.media.stores import Store
from datakit.runtime.parallel import map_batches, slices
from datakit.tables.streams import DAMAGE

_DEFLATED = b"1.2.840.10008.1.2.1.99"
_BURNED_IN_TAG = 0x00280301
# Ultrasound, endoscopy, angiography and screen captures often have the name in their pixels.
_CAPTIONED = ("US", "IVUS", "ES", "XA", "RF", "XC", "OT")
_SCREEN_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# What de-identifying programs write for everyone alike.
_NOBODY = re.compile(
    r"(?i)[\W_]*((anon(ym[a-z]{0,4})?|de-?identified|removed|redacted|unknown|none|patient|name|id|no)"
    r"[\W_]*)*"
)
_BLOCK_BYTES, _BATCH_FILES = 1 << 16, 256
_ID_FIELDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID", "SeriesInstanceUID"),
    *("BurnedInAnnotation", "SOPClassUID", "Modality"),
)

# With `is_available` and `decode_frame`, this makes the module a decoding plugin of pydicom.
DECODER_DEPENDENCIES = dict.fromkeys(
    [f"1.2.840.10008.1.2.4.{number}" for number in (51, 57, 70, 80, 81, 201, 202, 203)],
    ("imagecodecs",),
)


class Identity(NamedTuple):
    """Whom a file shows, as its header says. None of this may be stored as it is.

    `personal` holds the patient's name and date of birth, as a path might spell them.
    """

    patient: str | None = None
    study: str | None = None
    series: str | None = None
    personal: Sequence[str] = ()
    may_show_text: bool = False


def is_available(uid: str) -> bool:
    return uid in DECODER_DEPENDENCIES


def decode_frame(src: bytes, runner: Any) -> bytes:
    """Decode lossless and 12-bit JPEG, JPEG-LS and HTJ2K, for which pydicom has no codec."""
    import imagecodecs
    from pydicom import uid

    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    options = {}
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        decode: Any = imagecodecs.jpegls_decode
    elif runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        decode = imagecodecs.jpeg2k_decode
    else:
        # pydicom converts the colours itself.
        decode = imagecodecs.jpeg8_decode
        options = dict.fromkeys(("colorspace", "outcolorspace"), "RGB") if shape[2] == 3 else {}
    # A frame that is larger than the header says does not fit in this, and so is refused.
    room = bytearray(int(np.prod(shape)) * max(runner.bits_allocated // 8, 1))
    frame = decode(src, out=room, **options).reshape(shape)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytes(frame.tobytes())


@cache
def _add_codecs() -> None:
    from pydicom.pixels import get_decoder

    for syntax in DECODER_DEPENDENCIES:
        # Raised where another thread has just added it.
        with suppress(ValueError):
            get_decoder(syntax).add_plugin("datakit", (__name__, "decode_frame"))


def _require_room_to_inflate(data: bytes) -> None:
    """pydicom inflates a deflated file whole, whatever that takes."""
    start = 144 + int.from_bytes(data[140:144], "little")
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 1
    for at in range(start, len(data), _BLOCK_BYTES):
        size += len(inflater.decompress(data[at : at + _BLOCK_BYTES]))
        require_room((size,), np.dtype(np.uint8), packed=len(data))


def _read(data: bytes, *, last_tag: int = 1 << 32) -> Any:
    require_library("pydicom", extra="medical", holds="a DICOM file")
    from pydicom.filereader import read_partial

    try:
        if _DEFLATED in data[:1024]:
            _require_room_to_inflate(data)
        header = read_partial(io.BytesIO(data), lambda tag, *_: tag > last_tag, force=True)
        # pydicom parses a value only when it is asked for, so damage would show later.
        for keyword in _ID_FIELDS:
            header.get(keyword)
        return header
    except (UnreadableMedia, MemoryError):
        raise
    except Exception:
        # Without pydicom's message, which may quote the header.
        raise UnreadableMedia("corrupt or truncated (its DICOM header is damaged)") from None


def _known(header: Any, keyword: str) -> str | None:
    text = str(header.get(keyword) or "").strip()
    return None if text.lower() in PLACEHOLDERS or _NOBODY.fullmatch(text) else text


def _may_show_text(header: Any) -> bool:
    if (answer := header.get("BurnedInAnnotation")) in ("YES", "NO"):
        return bool(answer == "YES")
    is_capture = str(header.get("SOPClassUID", "")).startswith(_SCREEN_CAPTURE)
    return is_capture or header.get("Modality") in _CAPTIONED


def _identity(member: Member) -> Identity | None:
    with suppress(UnreadableMedia, *DAMAGE):
        with member.open() as stream:
            head = stream.read(HEAD_BYTES)
        if is_dicom(head):
            header = _read(member.read(), last_tag=_BURNED_IN_TAG)
            name, born = _known(header, "PatientName"), _known(header, "PatientBirthDate")
            patient = _known(header, "PatientID")
            # A name with a digit in it, such as `Case^0012`, is a code.
            is_code = name == patient or any(map(str.isdigit, name or ""))
            return Identity(
                patient or name,
                _known(header, "StudyInstanceUID"),
                _known(header, "SeriesInstanceUID"),
                [text for text in (None if is_code else name, born) if text],
                _may_show_text(header),
            )
    return None


def _identities(members: Sequence[Member]) -> list[Identity | None]:
    with warnings.catch_warnings(action="ignore"):
        return [*map(_identity, members)]


def read_identities(store: Store, names: Sequence[str]) -> dict[str, Identity]:
    """Read the header of each DICOM file among `names`, even if its pixels cannot be decoded.

    Nothing of this is cached, since a cache may be shared along with a report.
    """
    names = [n for n in names if kind_of(n) in (SCAN, None) and ".nii" not in n[-7:].lower()]
    if not names:
        return {}
    batches = [[*map(store.find, names[part])] for part in slices(len(names), _BATCH_FILES)]
    found = chain.from_iterable(map_batches(_identities, batches, description="Reading headers"))
    return {name: identity for name, identity in zip(names, found, strict=True) if identity}


def _frames(header: Any, packed: int) -> Values:
    from pydicom import uid
    from pydicom.pixels import apply_color_lut, pixel_array

    if "TransferSyntaxUID" not in header.file_meta:
        is_implicit, _ = header.original_encoding
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        header.file_meta.TransferSyntaxUID = syntax
    is_palette = header.get("PhotometricInterpretation") == "PALETTE COLOR"
    bands = 3 if is_palette else header.get("SamplesPerPixel") or 1
    shape = (int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns, bands)
    size = 2 if is_palette else max(header.BitsAllocated // 8, 1)
    require_room(shape, np.dtype(f"V{size}"), packed=packed)
    _add_codecs()
    frames = pixel_array(header)
    frames = apply_color_lut(frames, header) if is_palette else frames
    return frames.reshape(-1, *shape[1 : 3 if bands == 1 else 4])


def _rescale(header: Any) -> tuple[float, float]:
    """The slope and intercept, which a file of many frames keeps in a group that they share."""
    for group in header.get("SharedFunctionalGroupsSequence") or ():
        header = next(iter(group.get("PixelValueTransformationSequence") or ()), header)
    return float(header.get("RescaleSlope") or 1), float(header.get("RescaleIntercept") or 0)


def open_dicom(data: bytes) -> Scan:
    """Decode a DICOM file. Its frames are the slices of one sample."""
    header = _read(data)
    if not any(keyword in header for keyword in _PIXEL_DATA):
        raise UnreadableMedia("a DICOM file without pixels, such as a report, or a truncated one")
    try:
        frames, rescale = _frames(header, len(data)), _rescale(header)
    except (UnreadableMedia, MemoryError):
        raise
    except Exception:
        syntax = getattr(header.file_meta.get("TransferSyntaxUID"), "name", "")
        coding = f" as {syntax}" if syntax[:1].isalpha() and syntax.isprintable() else ""
        raise UnreadableMedia(f"a DICOM file whose pixels cannot be decoded{coding}") from None
    is_negative = header.get("PhotometricInterpretation") == "MONOCHROME1"
    return Scan("DICOM", frames, rescale=rescale, is_negative=is_negative)
