# REQUIRES: full
# RUN: env PYTHONPATH=%build/triton:%build/python TRITON_HOME=%t %host-python %s
"""TMA's gather4 and scatter4, as Triton compiles them, move the right rows with no report."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tilecore as tc

TILE_ROWS, ROW_COUNT, COLUMN_COUNT, FIRST_COLUMN = 32, 48, 128, 16


@triton.jit
def move_rows(source, destination, loaded, from_rows, to_rows, column, ROWS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS), tl.arange(0, source.block_shape[1])
    tile = source.gather(tl.load(from_rows + rows), column)
    # Threads access the tile, so a wrong swizzle cannot cancel between the two copies.
    tl.store(loaded + rows[:, None] * source.block_shape[1] + columns[None, :], tile)
    destination.scatter(tile + 1, tl.load(to_rows + rows), column)


random = np.random.default_rng(0)
# The swizzles are 32, 64 and 128 bytes wide. The last tile has two boxes, and ends out of bounds.
for target, width in [("sm_100a", 16), ("sm_103a", 32), ("sm_100a", 128)]:
    source = random.integers(1, 1000, (ROW_COUNT, COLUMN_COUNT)).astype(np.float16)
    destination, loaded = np.zeros_like(source), np.ones((TILE_ROWS, width), np.float16)
    from_rows = random.integers(-8, ROW_COUNT + 8, TILE_ROWS, np.int32)
    to_rows = random.permutation(ROW_COUNT + 8)[:TILE_ROWS].astype(np.int32)
    descriptors = [
        TensorDescriptor.from_tensor(tc.triton.wrap_array(array), [1, width])
        for array in (source, destination)
    ]
    arguments = *descriptors, loaded, from_rows, to_rows, FIRST_COLUMN, TILE_ROWS
    code = tc.triton.run(move_rows, (1,), *arguments, target=target).kernel.asm["ptx"]
    assert "tile::gather4" in code and "tile::scatter4" in code

    # Negative indices select the padding too.
    padded = np.pad(source, ((0, 8), (0, width)))
    columns = slice(FIRST_COLUMN, FIRST_COLUMN + width)
    np.testing.assert_array_equal(loaded, padded[from_rows, columns])
    expected = np.zeros_like(padded)
    expected[to_rows, columns] = loaded + 1
    np.testing.assert_array_equal(destination, expected[:ROW_COUNT, :COLUMN_COUNT])
