"""The one piece of EXIF that must survive: which way is up."""

import io
import struct
import warnings

from PIL import ExifTags, Image

EXIF_PREFIX = b"Exif\0\0"


def orientation_exif(data: bytes) -> bytes | None:
    """A TIFF block with the image's orientation and nothing else, or None if it is upright.

    Read through Pillow, which also finds it in XMP and in PNG text, as it does when decoding.
    """
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation not in range(2, 9):
        return None
    one_short = (ExifTags.Base.Orientation, 3, 1, int(orientation))
    return b"MM\0*" + struct.pack(">IH HHIH2x I", 8, 1, *one_short, 0)
