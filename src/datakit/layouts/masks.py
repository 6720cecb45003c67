"""Write each sample's mask as segmentation loaders expect it: one band of class indices."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from PIL import Image

from datakit.ingest.record import IngestRecord
from datakit.manifest import Manifest
from datakit.media.kinds import IMAGE, kind_of
from datakit.media.masks import COLOUR, WHITE, Classes, class_value, encode_mask, read_masks
from datakit.runtime.files import write_text
from datakit.runtime.text import counted

# A value in a smaller share of the masks may be a slip of the brush.
_USUAL = 0.05


def is_drawn(mask_path: str) -> bool:
    """Tell whether a mask is an image, in a file or a table's cell, and not a scan."""
    return kind_of(mask_path) in (IMAGE, None)


@dataclass(frozen=True)
class MaskClasses:
    """The classes of a dataset's masks: each one's index by its value, and its name by index."""

    indices: dict[int, int]
    names: dict[int, str]

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Number colours, and shades of grey, from 0. Other values are indices already."""
        record = manifest.record(IngestRecord)
        declared = record.mask_names if record else {}
        masked = manifest.samples.drop_nulls("mask_sha256")["mask_classes"]
        occurring = sorted(masked.explode().drop_nulls().unique(), key=class_value)
        values = list(map(class_value, occurring))
        if masked.has_nulls():
            return cls({}, {})
        if max(values) >= COLOUR:
            legend = declared if any(name.startswith("#") for name in declared) else {}
            order = list(dict.fromkeys([*legend, *occurring]))
            names = [legend.get(name, name) for name in order]
            return cls({class_value(n): at for at, n in enumerate(order)}, dict(enumerate(names)))
        named = {class_value(value): name for value, name in declared.items()}
        # Beside other classes 255 means "ignore", as it does to the loaders.
        are_drawn = is_drawn(manifest.samples["mask_path"].drop_nulls()[0])
        if are_drawn and set(values) <= {0, WHITE} and len(named) <= 2:
            foreground = named.get(WHITE) or named.get(1, "foreground")
            return cls({0: 0, WHITE: 1}, {0: named.get(0, "background"), 1: foreground})
        if are_drawn and not named and (levels := _visible_levels(masked)):
            order = [*levels, *(name for name in occurring if name not in levels)]
            return cls({class_value(n): at for at, n in enumerate(order)}, dict(enumerate(order)))
        last = max((v for v in (*values, *named) if v != WHITE and v < COLOUR), default=-1)
        return cls({}, {value: named.get(value, str(value)) for value in range(last + 1)})

    def numbered(self, pixels: Classes) -> Classes:
        if not self.indices:
            return pixels
        values, indices = np.array(sorted(self.indices.items()), np.int32).T
        numbers: Classes = indices[np.searchsorted(values, pixels)]
        return numbers


def _visible_levels(masked: pl.Series) -> list[str]:
    """Find the usual values, if they run evenly from black to white, as 0, 128 and 255 do."""
    uses = masked.explode().drop_nulls().value_counts()
    usual = sorted((name for name, n in uses.rows() if n >= _USUAL * len(masked)), key=class_value)
    steps = np.linspace(0, WHITE, len(usual))
    is_even = len(usual) > 2 and np.allclose([*map(class_value, usual)], steps, atol=1.5)
    # Every value from 0 to 255 is even too, and is an index already.
    return usual if is_even and steps[1] > 2 else []


def write_masks(
    folder: Path, manifest: Manifest, targets: pl.Series, classes: MaskClasses
) -> list[str]:
    """Write each mask as a PNG of its image's size, with class_names.txt. Return notes."""
    wanted = manifest.filter(targets.is_not_null())
    sizes = wanted.samples.select("width", "height").iter_rows()
    for target, size, pixels in zip(targets.drop_nulls(), sizes, read_masks(wanted), strict=True):
        if pixels is not None:
            fitted = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            (folder / target).write_bytes(encode_mask(classes.numbered(fitted)))
    notes = []
    if classes.names:
        lines = (" ".join(name.splitlines()) + "\n" for name in classes.names.values())
        write_text(folder / "class_names.txt", "".join(lines))
    else:
        notes.append("The masks have too many values to be classes, so those are as they were.")
    if classes.indices:
        notes.append("The masks' values became class indices, which class_names.txt lists from 0.")
    if lacking := manifest.samples["mask_sha256"].null_count():
        notes.append(
            f"There is no mask for {counted(lacking, 'image')}. A loader that needs one for each "
            "can skip the rows of samples.csv that have no mask_path."
        )
    return notes
