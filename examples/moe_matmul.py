"""The matmul of a mixture of experts, which gathers its rows. `python moe_matmul.py [TARGET]`."""

import sys

import numpy as np

import tilecore as tc


@tc.kernel
def expert_matmul(
    x: tc.View, weights: tc.View, tokens: tc.View, experts: tc.View, *, m: int = 128, n: int = 256
) -> tc.View:
    """Returns `x[tokens[r]] @ weights[experts[r // m]]` for each r. The token -1 is padding."""
    out = tc.empty((tokens.shape[0], weights.shape[2]), x.dtype)
    for i, j in tc.tiles(out.shape, (m, n)):
        rows, expert = tokens.load(i, (m,))[:, None], experts[i // m]
        acc = tc.zeros((m, n))
        for k in range(0, x.shape[1], 64):
            acc += x[rows, k + tc.arange(64)] @ weights.load((expert, k, j), (64, n))
        out.store((i, j), acc)
    return out


def main(target: str | None = None) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((90, 200)).astype(np.float16)
    weights = random.standard_normal((3, 200, 72)).astype(np.float16)
    tokens, experts = random.integers(-1, 90, 128, np.int32), np.array([2, 0], np.int32)
    out = expert_matmul(x, weights, tokens, experts, m=64, n=64, target=target)
    rows = np.where(tokens[:, None] < 0, 0, x[tokens]).astype(np.float32).reshape(2, 64, -1)
    expected = (rows @ weights[experts]).reshape(out.shape)
    np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-3)
    print("the expert matmul matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
