"""Rotary embedding with an append to a KV cache. `python rope.py [TARGET]` checks it."""

import sys

import numpy as np

import tilecore as tc


@tc.kernel
def rope_and_append(
    q: tc.View, k: tc.View, v: tc.View, cos_sin: tc.View, positions: tc.View, slots: tc.View,
    k_cache: tc.View, v_cache: tc.View, *, heads: int, kv_heads: int, head_dim: int,
) -> tc.View:  # fmt: skip
    """Returns the rotated `q`. Token `t` goes to `slots[t]` of the caches, unless that is -1.

    `q`, `k` and `v` are [tokens, heads, head_dim]. A row of `cos_sin` has a position's cosines,
    then its sines.
    """
    out, half = tc.empty(q.shape, q.dtype), head_dim // 2
    for token in tc.tiles(q.shape[0], 1):
        slot, position = slots[token], positions[token]
        cos, sin = (cos_sin.load((position, j), (half,)).astype(tc.f32) for j in (0, half))
        # No load moves past a store, so all of them come first.
        queries = [q.load((token, 0, j), (heads, half)) for j in (0, half)]
        keys = [k.load((token, 0, j), (kv_heads, half)) for j in (0, half)]
        v_cache.store((slot, 0, 0), v.load((token, 0, 0), (kv_heads, head_dim)))
        for (x, y), destination, row in ((queries, out, token), (keys, k_cache, slot)):
            destination.store((row, 0, 0), x * cos - y * sin)
            destination.store((row, 0, half), y * cos + x * sin)
    return out


def main(target: str | None = None) -> None:
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((5, heads, 64)).astype(np.float32) for heads in (6, 2, 2))
    positions, slots = np.array([0, 9, 3, 40, 7]), np.array([4, 0, -1, 7, 2])
    angles = np.arange(50)[:, None] * 10000.0 ** (-np.arange(32) / 32)
    cos_sin = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    caches = np.zeros((2, 8, 2, 64), np.float32)
    sizes = {"heads": 6, "kv_heads": 2, "head_dim": 64}
    out = rope_and_append(q, k, v, cos_sin, positions, slots, *caches, **sizes, target=target)

    def rotate(x: np.ndarray) -> np.ndarray:
        rotated = (x[..., :32] + 1j * x[..., 32:]) * np.exp(1j * angles[positions, None])
        return np.concatenate([rotated.real, rotated.imag], -1)

    expected = np.zeros_like(caches)
    expected[:, slots[slots >= 0]] = np.stack([rotate(k), v])[:, slots >= 0]
    np.testing.assert_allclose(out, rotate(q), atol=1e-6)
    np.testing.assert_allclose(caches, expected, atol=1e-6)
    print("rope_and_append matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
