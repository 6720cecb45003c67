"""Find reprints: whole images that were saved again, resized, inverted or given another backdrop.

They are compared in place and with their paint on, since masking takes other parts of a page or
a screen for paint once a JPEG has roughened them.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from datakit.lineage.arrays import Bytes, Integers
from datakit.lineage.images import verification
from datakit.lineage.images.candidates import AS_IT_IS, descriptors
from datakit.lineage.images.closeups import CONTRARY, SLIGHT, SecondLook
from datakit.lineage.images.pictures import MIN_SIDE, SMALL_AREA, Pictures, grown
from datakit.lineage.kernels.grids import HIDDEN
from datakit.lineage.neighbours import Neighbours

# Squared distances between descriptors, whose own squared length is 512², that are worth trying.
_NEAR, _NEAR_OUTLINE = 6_000, 20_000
_PARTNERS = 3
# Within these limits, and with no contrary patch, a pair needs no ample detail.
_MISMATCH, _MIN_PATCHES = 0.05, 3
# Small print aliases once it is shrunk. If close-ups agree, this much mismatch is put down to
# that, overall and in the worst block. A further word mostly leaves more there.
_ALIASED, _ALIASED_BLOCK = 0.15, 0.35
_WHITE, _BACKDROP = 253, 0.1
# The cells of detail inside a cut-out from which agreement is no longer chance.
_AMPLE_INSIDE = 200.0


def find_reprints(pictures: Pictures, roots: Integers, look: SecondLook) -> Iterator[pl.DataFrame]:
    """Yield the links, as `verify` gives them, between reprints that have different `roots`."""
    bare = pictures.bare
    rows = np.flatnonzero(bare.shortest_sides >= MIN_SIDE)
    if len(rows) < 2:
        return
    known = descriptors(bare, rows, AS_IT_IS)
    index = Neighbours(known)

    def pairs(asking: Integers, described: Bytes, limit: float) -> pl.DataFrame:
        distances, nearest = index.nearest(described, _PARTNERS + 1)
        children, parents = np.broadcast_arrays(asking[:, None], rows[nearest])
        is_near = (nearest >= 0) & (distances <= limit) & (roots[children] != roots[parents])
        return verification.in_place(children[is_near], parents[is_near])

    large = bare.areas[rows] > SMALL_AREA
    if large.any():
        yield pictures.framed(_saved_again(bare, pairs(rows[large], known[large], _NEAR), look))
    # A negative's edges face the other way, and the descriptor lists its eight directions in turn.
    negatives = pairs(rows, np.roll(known, known.shape[1] // 2, axis=1), _NEAR)
    yield pictures.framed(_retouched(bare, negatives, _negative).filter(verification.certain()))
    on_white = np.array([row for row in rows[large].tolist() if _is_on_white(bare[row])], np.int64)
    if len(on_white):
        blackened = Pictures.unmasked(_with_backdrop(bare[row], 1) for row in on_white.tolist())
        described = descriptors(blackened, np.arange(len(on_white)), AS_IT_IS)
        cut_outs = pairs(on_white, described, _NEAR_OUTLINE)
        cut_outs = cut_outs.filter(~pl.col("parent").is_in(on_white.tolist()))
        # The outline is hidden, so the detail that is compared is the thing's own.
        inside = _retouched(bare, cut_outs, _without_backdrop).with_columns(ample=_AMPLE_INSIDE)
        yield pictures.framed(inside.filter(verification.certain()))


def _saved_again(bare: Pictures, pairs: pl.DataFrame, look: SecondLook) -> pl.DataFrame:
    """Verify pairs that stand out from a crowd, or of which a close-up bears out every patch."""
    either_way = pl.concat([pairs, verification.in_place(*pairs["parent", "child"].to_numpy().T)])
    verified = verification.verify(bare, either_way.unique(maintain_order=True), close=True)
    is_close = pl.col("mismatch") <= _MISMATCH
    may_alias = (pl.col("mismatch") <= _ALIASED) & (pl.col("worst") <= _ALIASED_BLOCK)
    verified = verified.filter(is_close | may_alias)
    # As they lie, since a strip's pose drifts along it.
    lying = verification.in_place(verified["child"].to_numpy(), verified["parent"].to_numpy())
    verified = verified.with_columns(lying["pose"])
    looks = look.look(verified)
    gaps = looks["worst"]
    is_borne_out = (gaps <= CONTRARY) | pl.Series(look.are_resaved(verified, looks))
    agrees = (is_close & is_borne_out) | (gaps <= SLIGHT)
    measured = verified.with_columns(
        pl.when(is_close).then("mismatch").otherwise(gaps).alias("mismatch"), ample=pl.lit(0.0)
    )
    return measured.filter(verified.select(agrees).to_series(), looks["compared"] >= _MIN_PATCHES)


def _retouched(
    bare: Pictures, pairs: pl.DataFrame, retouch: Callable[[Bytes], Bytes]
) -> pl.DataFrame:
    """Verify each parent against its child, once that is retouched."""
    ends = pairs.select("child", "parent").rows()
    drawn = ((retouch(bare[child]), bare[parent]) for child, parent in ends)
    return verification.verify_in_place(pairs, drawn)


def _negative(picture: Bytes) -> Bytes:
    return np.maximum(~picture, HIDDEN + 1)


def _is_on_white(picture: Bytes) -> bool:
    corners = picture[:: picture.shape[0] - 1, :: picture.shape[1] - 1]
    if np.count_nonzero(corners >= _WHITE) < 2:
        return False
    return bool(np.count_nonzero(picture >= _WHITE) >= _BACKDROP * picture.size)


def _without_backdrop(picture: Bytes) -> Bytes:
    return _with_backdrop(picture, HIDDEN, rim=2)


def _with_backdrop(picture: Bytes, level: int, rim: int = 1) -> Bytes:
    """Replace white, which is what transparency is read as, and the rim that is part white."""
    return np.where(grown(picture >= _WHITE, rim), np.uint8(level), picture)
