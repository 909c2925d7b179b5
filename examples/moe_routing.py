"""Routes tokens to experts, and back. `python moe_routing.py [TARGET]` checks it."""

import math
import sys

import numpy as np

import tilecore as tc


@tc.kernel
def dispatch(
    x: tc.View, logits: tc.View, *, k: int, experts: int, width: int = 1024
) -> tuple[tc.View, tc.View, tc.View, tc.View]:
    """Sends each row of `x` to its `k` best experts. `experts` is at least their count.

    Returns the rows grouped by expert, each group's end, and for each token the weights and the
    row indices of its copies. The order within a group varies.
    """
    m, n = x.shape
    grouped, counts = tc.empty((m * k, n), x.dtype), tc.empty((experts,), tc.i32)
    ends, weights = tc.empty(logits.shape[1:], tc.i32), tc.empty((m, k), tc.f32)
    choices, ranks, rows = (tc.empty((m, k), tc.i32) for _ in range(3))
    with tc.launch():
        counts.store(0, tc.zeros((experts,), tc.i32))
    for i in tc.tiles(m, 16):
        scores, chosen = logits.load((i, 0), (16, experts), fill=-math.inf).topk(k)
        exponentials = tc.exp(scores.astype(tc.f32) - scores[:, :1])
        weights.store((i, 0), exponentials / exponentials.sum(1))
        choices.store((i, 0), chosen)
        is_token = i + tc.iota((16, 1), 0) < m
        ranks.store((i, 0), counts.atomic_add_at(tc.where(is_token, chosen, -1), 1))
    for i, j in tc.tiles((m, n), (1, width)):
        sizes = counts.load(0, (experts,))
        is_earlier = tc.arange(experts) < choices.load((i, 0), (k,))[:, None]
        indices = tc.where(is_earlier, sizes, 0).sum(1) + ranks.load((i, 0), (k,))[:, None]
        grouped[indices, j + tc.arange(width)] = x.load((i, j), (width,))
        if j == 0:
            rows.store((i, 0), indices.T)
            if i == 0:
                ends.store(0, sizes.cumsum(0))
    return grouped, ends, weights, rows


@tc.kernel
def combine(
    grouped: tc.View, weights: tc.View, rows: tc.View, *, k: int, width: int = 1024
) -> tc.View:
    """Returns the weighted sum of each token's rows of `grouped`."""
    out = tc.empty((rows.shape[0], grouped.shape[1]), grouped.dtype)
    for i, j in tc.tiles(out.shape, (1, width)):
        copies = [grouped[rows[i, c], j + tc.arange(width)] * weights[i, c] for c in range(k)]
        out.store((i, j), sum(copy.astype(tc.f32) for copy in copies))
    return out


def main(target: str | None = None) -> None:
    random = np.random.default_rng(0)
    x, logits = (random.standard_normal((37, n)).astype(np.float32) for n in (72, 12))
    grouped, ends, weights, rows = dispatch(x, logits, k=3, experts=16, width=64, target=target)
    chosen = np.argsort(-logits)[:, :3]
    exponentials = np.exp(np.take_along_axis(logits, chosen, 1))
    np.testing.assert_allclose(
        weights, exponentials / exponentials.sum(1, keepdims=True), atol=1e-6
    )
    np.testing.assert_array_equal(np.searchsorted(ends, rows, side="right"), chosen)
    # Expert e multiplies its rows by e.
    grouped *= np.repeat(np.arange(12), np.diff(ends, prepend=0))[:, None]
    out = combine(grouped, weights, rows, k=3, width=64, target=target)
    np.testing.assert_allclose(out, x * (weights * chosen).sum(1, keepdims=True), atol=1e-5)
    print("the routing matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
