"""Dropout that stores no mask. `python dropout.py [TARGET]` checks it.

The same seed gives the same mask, so the gradient is the dropout of the output's gradient.
"""

import sys

import numpy as np

import tilecore as tc


@tc.kernel
def dropout(x: tc.View, p: float, seed: int, *, block: int = 2048) -> tc.View:
    out = tc.empty(x.shape, x.dtype)
    for i in tc.tiles(x.shape[0], block):
        scaled = 1 / (1 - p) * x.load(i, (block,))
        out.store(i, tc.where(tc.rand(seed, i + tc.arange(block)) >= p, scaled, 0))
    return out


def main(target: str | None = None) -> None:
    x = np.random.default_rng(0).uniform(1, 2, 10000).astype(np.float32)
    out = dropout(x, 0.25, 7, target=target)
    np.testing.assert_allclose(out[out != 0], x[out != 0] / 0.75, rtol=1e-6)
    assert abs(np.mean(out == 0) - 0.25) < 0.02
    np.testing.assert_array_equal(dropout(x, 0.25, 7, block=256, target=target), out)
    print("dropout matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
