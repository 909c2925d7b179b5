"""A split-K matmul with atomics. `python split_k.py [TARGET]` checks it.

The order of the additions varies, so the last bits of the result do too, unlike in `tc.matmul`.
"""

import sys

import numpy as np

import tilecore as tc


@tc.kernel
def split_k_matmul(
    a: tc.View, b: tc.View, splits: int, *, bm: int = 128, bn: int = 128, bk: int = 64
) -> tc.View:
    (m, k), n = a.shape, b.shape[1]
    tc.require(b.shape[0] == k, "b needs a row for each column of a")
    c, length = tc.empty((m, n), tc.f32), tc.cdiv(k, splits * bk) * bk
    for i, j in tc.tiles((m, n), (16, 128)):
        c.store((i, j), tc.zeros((16, 128)))
    for split, i, j in tc.tiles((splits, m, n), (1, bm, bn)):
        acc = tc.zeros((bm, bn))
        for p in range(split * length, tc.minimum((split + 1) * length, k), bk):
            acc += a.load((i, p), (bm, bk)) @ b.load((p, j), (bk, bn))
        c.atomic_add((i, j), acc)
    return c


def main(target: str | None = None) -> None:
    random = np.random.default_rng(0)
    a = random.standard_normal((150, 520)).astype(np.float16)
    b = random.standard_normal((520, 72)).astype(np.float16)
    c = split_k_matmul(a, b, 4, target=target)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
    print("split_k_matmul matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
