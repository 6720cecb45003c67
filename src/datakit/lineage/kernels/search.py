"""The inner loops of a search for nearest neighbours, in whole numbers.

Vectors are stored in blocks of `LANES`, interleaved two bytes at a time, so that one instruction
advances the products of a query with all of them. A gap is a squared distance less the query's own
norm. A hit is a gap in the upper half of 64 bits and a row in the lower, so hits sort by both.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from datakit.lineage.arrays import Bytes, Flags, Integers
from datakit.lineage.kernels.compiling import kernel

Words = NDArray[np.int32]

LANES = 16
# Further than any vector, and its row is -1.
NO_HIT = (1 << 62) - 1
# The norm of an empty lane, which is then further still.
NO_VECTOR = (1 << 31) - 1
# So many queries share each load of a block.
_TILE = 4


@intrinsic
def _within_reach(_: object, block: object, arrays: Any) -> object:
    """Measure the gaps from a tile of queries to a block. Returns a bit for each within reach."""
    word = ir.IntType(32)
    words, wide = ir.VectorType(word, LANES), ir.VectorType(word, 2 * LANES)
    shorts, packed = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 8))

    def generate(context: Any, builder: ir.IRBuilder, _: object, given: Any) -> ir.Value:
        blocks, norms, tile, reach, gaps = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(arrays, cgutils.unpack_tuple(builder, given[1]), strict=True)
        )
        steps = builder.extract_value(blocks.shape, 1)

        def at(array: Any, kind: ir.Type, index: ir.Value) -> ir.Value:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        def picked(vector: ir.Value, lanes: Any) -> ir.Value:
            return builder.shuffle_vector(vector, vector, words(list(lanes)))

        def spread(pointer: ir.Value) -> ir.Value:
            first = builder.insert_element(words(None), builder.load(pointer), word(0))
            return picked(first, [0] * LANES)

        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in range(_TILE)]
        with cgutils.for_range(builder, steps) as loop:

            def step_of(row: ir.Value) -> ir.Value:
                return builder.add(builder.mul(row, steps), loop.index)

            theirs = builder.zext(
                builder.load(at(blocks, packed, step_of(given[0])), align=1), wide
            )
            for query, total in enumerate(sums):
                ours = builder.bitcast(spread(at(tile, word, step_of(steps.type(query)))), shorts)
                # LLVM knows this pattern as one multiply-and-add of pairs.
                products = builder.mul(builder.zext(theirs, wide), builder.sext(ours, wide))
                pairs = builder.add(*(picked(products, range(n, 2 * LANES, 2)) for n in (0, 1)))
                builder.store(builder.add(builder.load(total), pairs), total)
        own, bits = builder.load(at(norms, words, given[0]), align=4), ir.IntType(64)(0)
        for query, total in enumerate(map(builder.load, sums)):
            gap = builder.sub(own, builder.add(total, total))
            builder.store(gap, at(gaps, words, word(query)), align=4)
            near = builder.icmp_signed("<=", gap, spread(at(reach, word, word(query))))
            near = builder.zext(builder.bitcast(near, ir.IntType(LANES)), bits.type)
            bits = builder.or_(bits, builder.shl(near, bits.type(query * LANES)))
        return bits

    return types.int64(types.int64, arrays), generate


@kernel
def fill_blocks(
    vectors: Bytes, cells: Integers, starts: Integers, stored: tuple[Bytes, Words, Words]
) -> None:
    """Store each vector with its norm and its row, in the blocks from the start of its cell."""
    blocks, norms, rows = stored
    free = np.empty(len(starts), np.int64)
    for cell in range(len(starts)):
        free[cell] = starts[cell] * LANES
    for row in range(len(vectors)):
        place, norm = free[cells[row]], 0
        free[cells[row]] += 1
        for k in range(vectors.shape[1]):
            blocks[place // LANES, k // 2, 2 * (place % LANES) + k % 2] = vectors[row, k]
            norm += np.int64(vectors[row, k]) ** 2
        norms[place], rows[place] = norm, row


@kernel
def _by_cell(probed: Words, cells: int) -> tuple[Integers, Integers]:
    """List the probes of each cell: the number of its first, and of the one after each, or -1."""
    heads, following = np.empty(cells, np.int64), np.empty(probed.size, np.int64)
    for cell in range(cells):
        heads[cell] = -1
    for query in range(len(probed)):
        for turn in range(probed.shape[1]):
            probe, cell = query * probed.shape[1] + turn, probed[query, turn]
            following[probe], heads[cell] = heads[cell], probe
    return heads, following


@kernel
def search_cells(
    queries: Bytes,
    probed: Words,
    starts: Integers,
    stored: tuple[Bytes, Words, Words],
    hits: Integers,
) -> None:
    """Merge into each query's sorted `hits` the vectors of the cells that it `probed`."""
    blocks, norms, rows = stored
    heads, following = _by_cell(probed, len(starts))
    tile, asking = np.empty((_TILE, queries.shape[1]), np.int16), np.empty(_TILE, np.int64)
    reach, gaps = np.empty(_TILE, np.int32), np.empty(_TILE * LANES, np.int32)
    last, arrays = hits.shape[1] - 1, (blocks, norms, tile, reach, gaps)
    for cell in range(len(starts) - 1):
        probe = heads[cell]
        while probe >= 0:
            for seat in range(_TILE):
                reach[seat] = -NO_VECTOR
                if probe >= 0:
                    query, probe = probe // probed.shape[1], following[probe]
                    asking[seat], reach[seat] = query, hits[query, last] >> 32
                    for k in range(queries.shape[1]):
                        tile[seat, k] = queries[query, k]
            for block in range(starts[cell], starts[cell + 1]):
                near: int = _within_reach(block, arrays)  # type: ignore[call-arg]
                while near:
                    bit = trailing_zeros(near)
                    near &= near - 1
                    seat, query = bit // LANES, asking[bit // LANES]
                    hit = np.int64(gaps[bit]) << 32 | rows[block * LANES + bit % LANES]
                    # Without a branch, which the processor could not predict.
                    for at in range(last + 1):
                        hits[query, at], hit = min(hits[query, at], hit), max(hits[query, at], hit)
                    reach[seat] = hits[query, last] >> 32


@kernel
def within_budget(first: Integers, second: Integers, eligible: Flags, budget: int) -> Flags:
    """The eligible pairs that are among the first `budget` of either of their two ends."""
    chosen = np.zeros(len(first), np.bool_)
    if len(first):
        seen = np.zeros(max(first.max(), second.max()) + 1, np.int32)
        for i in range(len(first)):
            if eligible[i]:
                chosen[i] = min(seen[first[i]], seen[second[i]]) < budget
                seen[first[i]] += 1
                seen[second[i]] += 1
    return chosen
