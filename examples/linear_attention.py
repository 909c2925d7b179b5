"""Causal linear attention in chunks. `python linear_attention.py [TARGET]` checks it."""

import sys

import numpy as np

import tilecore as tc


@tc.kernel
def linear_attention(
    q: tc.View, k: tc.View, v: tc.View,
    *, head_dim: int, chunk: int = 64, columns: int = 64, stages: int | None = None,
) -> tc.View:  # fmt: skip
    """Returns `tril(q @ k.T) @ v`, for arrays of [heads, length, head_dim]."""
    heads, length, value_dim = v.shape
    tc.require(q.shape[2] <= head_dim, "head_dim must cover a row of q")
    out = tc.empty(v.shape, v.dtype)
    with tc.launch(stages=stages):
        for head, j in tc.tiles((heads, value_dim), (1, columns)):
            # The sum of k.T @ v over the earlier chunks.
            state = tc.zeros((head_dim, columns))
            is_visible = tc.iota((chunk, chunk), 1) <= tc.iota((chunk, chunk), 0)
            for i in range(0, length, chunk):
                queries, keys = (x.load((head, i, 0), (chunk, head_dim)) for x in (q, k))
                values = v.load((head, i, j), (chunk, columns))
                scores = tc.where(is_visible, queries @ keys.T, 0).astype(v.dtype)
                out.store((head, i, j), queries @ state.astype(q.dtype) + scores @ values)
                state += keys.T @ values
    return out


def main(target: str | None = None) -> None:
    q, k, v = (np.random.default_rng(0).standard_normal((3, 2, 150, 64)) / 4).astype(np.float16)
    expected = np.tril(q.astype(float) @ k.astype(float).mT) @ v.astype(float)
    np.testing.assert_allclose(
        linear_attention(q, k, v, head_dim=64, target=target), expected, atol=1e-2
    )
    print("linear_attention matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
