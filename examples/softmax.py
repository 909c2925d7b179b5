"""The softmax of rows of any length. `python softmax.py [TARGET]` checks it."""

import functools
import math
import sys
from typing import Any

import numpy as np

import tilecore as tc

exp = functools.partial(tc.exp, approximate=True)


@tc.kernel
def softmax(x: tc.View, *, rows: int = 8, columns: int = 256, fits: bool = False) -> tc.View:
    """If a row `fits` into a tile, it is read once. Otherwise it is read twice."""
    m, n = x.shape
    if fits:
        tc.require(n <= columns, "columns must cover a row")
    out = tc.empty((m, n), x.dtype)
    for i in tc.tiles(m, rows):
        tile = x.load((i, 0), (rows, columns), fill=-math.inf).astype(tc.f32)
        row_max = tc.maximum(tile.max(1), -3.4028235e38)
        weights = exp(tile - row_max)
        row_sum = weights.sum(1)
        if fits:
            out.store((i, 0), weights * (1 / row_sum))
        else:
            for j in range(columns, n, columns):
                tile = x.load((i, j), (rows, columns), fill=-math.inf).astype(tc.f32)
                previous_max, row_max = row_max, tc.maximum(row_max, tile.max(1))
                row_sum = row_sum * exp(previous_max - row_max) + exp(tile - row_max).sum(1)
            # In reverse, so that the columns that are still in the L2 cache come first.
            for j in range((n - 1) // columns * columns, -1, -columns):
                out.store((i, j), exp(x.load((i, j), (rows, columns)) - row_max) * (1 / row_sum))
    return out


def choose_constants(n: int) -> dict[str, Any]:
    """Returns the constants for rows of `n` elements."""
    columns = tc.next_power_of_2(n) if n <= 32768 else 8192
    return {"rows": max(2048 // columns, 1), "columns": columns, "fits": n <= columns}


def main(target: str | None = None) -> None:
    x = (np.random.default_rng(0).standard_normal((21, 600)) * 5 - 200).astype(np.float32)
    x[3, :300] = -np.inf
    expected = np.exp(x.astype(float) - x.max(axis=1, keepdims=True))
    expected /= expected.sum(axis=1, keepdims=True)
    for constants in ({}, choose_constants(600)):
        np.testing.assert_allclose(softmax(x, **constants, target=target), expected, rtol=1e-4)
    print("softmax matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
