"""TIFF: copy the first page's strips or tiles under a directory of structural tags alone."""

import io
import struct
import warnings
from itertools import accumulate

from PIL import TiffTags
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

_STRUCTURE = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.SampleFormat),
    *(Tag.Compression, Tag.Predictor, Tag.T4Options, Tag.T6Options, Tag.JPEGTables, Tag.FillOrder),
    *(Tag.PlanarConfiguration, Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength, Tag.ExtraSamples),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.InkSet, Tag.InterColorProfile),
    *(Tag.YCbCrCoefficients, Tag.YCbCrSubSampling, Tag.YCbCrPositioning, Tag.ReferenceBlackWhite),
    *(Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit),
)
_OLD_JPEG = 6
_HEADER_SIZE = 8


def scrub_tiff(data: bytes) -> bytes:
    """Later pages are left out: they are previews, or pictures that no check has seen."""
    with warnings.catch_warnings(action="ignore"), TiffImageFile(io.BytesIO(data)) as image:
        tags, orientation = image.tag_v2, image.getexif().get(Tag.Orientation, 1)
        if tags.get(Tag.Compression) == _OLD_JPEG:
            raise ValueError("it is a TIFF with the obsolete kind of JPEG compression")
        directory = ImageFileDirectory_v2(prefix=tags.prefix)
        for tag in filter(tags.__contains__, _STRUCTURE):
            directory.tagtype[tag] = tags.tagtype[tag]
            directory[tag] = tags[tag]
        is_tiled = Tag.StripOffsets not in tags
        offsets = Tag.TileOffsets if is_tiled else Tag.StripOffsets
        sizes = Tag.TileByteCounts if is_tiled else Tag.StripByteCounts
        parts = [data[at : at + size] for at, size in zip(tags[offsets], tags[sizes], strict=True)]
    if orientation in range(2, 9):
        directory[Tag.Orientation] = int(orientation)
    directory.tagtype[offsets] = directory.tagtype[sizes] = TiffTags.LONG
    directory[sizes] = tuple(map(len, parts))
    directory[offsets] = starts = tuple(accumulate(map(len, parts[:-1]), initial=0))
    if is_tiled:
        # Pillow moves strip offsets past the directory by itself, but not tile offsets.
        first = _HEADER_SIZE + len(directory.tobytes(_HEADER_SIZE))
        directory[offsets] = tuple(first + start for start in starts)
    header = struct.pack("<2sHI" if data[:2] == b"II" else ">2sHI", data[:2], 42, _HEADER_SIZE)
    return b"".join([header, directory.tobytes(_HEADER_SIZE), *parts])
