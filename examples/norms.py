"""RMSNorm and LayerNorm, with their gradients. `python norms.py [TARGET]` checks them.

A `bias` of None selects RMSNorm. A tile holds `rows` whole rows, so `width` must cover a row.
"""

import sys
from typing import Any

import numpy as np

import tilecore as tc


@tc.kernel
def normalize(x: tc.Tile, n: tc.Tile, eps: float, *, centers: bool) -> tuple[tc.Tile, tc.Tile]:
    """Returns the normalized rows, which are zero past column `n`, and each row's factor."""
    x = x.astype(tc.f32)
    if centers:
        x = tc.where(tc.arange(x.shape[1]) < n, x - x.sum(1) / n, 0)
    scale = tc.rsqrt((x * x).sum(1) / n + eps)
    return x * scale, scale


@tc.kernel
def norm(
    x: tc.View, weight: tc.View, bias: tc.View | None, eps: float, *, rows: int, width: int
) -> tc.View:
    m, n = x.shape
    tc.require(n <= width, "width must cover a row")
    out = tc.empty((m, n), x.dtype)
    for i in tc.tiles(m, rows):
        y, _ = normalize(x.load((i, 0), (rows, width)), n, eps, centers=bias is not None)
        y = y * weight.load(0, (width,))
        out.store((i, 0), y if bias is None else y + bias.load(0, (width,)))
    return out


@tc.kernel
def norm_backward(
    grad: tc.View, x: tc.View, weight: tc.View, eps: float, blocks: int = 264,
    *, rows: int, width: int, centers: bool,
) -> tuple[tc.View, tc.View]:  # fmt: skip
    """Returns the gradient of `x`, and in float32 those of the weight and of LayerNorm's bias."""
    m, n = x.shape
    tc.require(n <= width, "width must cover a row")
    x_grad, parameter_grads = tc.empty((m, n), x.dtype), tc.empty((1 + centers, n), tc.f32)
    for j in tc.tiles(n, 256):
        parameter_grads.store((0, j), tc.zeros((2, 256)))
    with tc.launch(blocks=blocks):
        weight_grad = bias_grad = tc.zeros((rows, width))
        weights, inverse_n, prefetch = weight.load(0, (width,)), 1 / n, tc.OpSchedule(stage=-1)
        for i in range(tc.block_id() * rows, m, blocks * rows):
            dy, inputs = (a.load((i, 0), (rows, width), schedule=prefetch) for a in (grad, x))
            y, scale = normalize(inputs, n, eps, centers=centers)
            weight_grad, bias_grad = weight_grad + dy * y, bias_grad + dy
            dy = dy.astype(tc.f32) * weights
            dx = dy - y * ((dy * y).sum(1) * inverse_n)
            x_grad.store((i, 0), (dx - dy.sum(1) * inverse_n if centers else dx) * scale)
        for index, total in enumerate([weight_grad, bias_grad][: 1 + centers]):
            parameter_grads.atomic_add((index, 0), total.sum(0))
    return x_grad, parameter_grads


def choose_width(n: int) -> int:
    """Returns the least `width` for rows of `n` elements that gives each thread whole vectors."""
    return min(tc.next_power_of_2(n), -(-n // 1024) * 1024)


def main(target: str | None = None) -> None:
    random = np.random.default_rng(0)
    x, grad = random.standard_normal((2, 37, 200)).astype(np.float32) + 1
    weight, bias = random.standard_normal((2, 200)).astype(np.float32)
    for centers in (False, True):
        shifted = x.astype(float) - centers * x.mean(1, keepdims=True, dtype=float)
        scale = ((shifted**2).mean(1, keepdims=True) + 1e-5) ** -0.5
        y, dy = shifted * scale, grad * weight
        dx = dy - y * (dy * y).mean(1, keepdims=True) - centers * dy.mean(1, keepdims=True)
        options: dict[str, Any] = {"rows": 4, "width": choose_width(200), "target": target}
        out = norm(x, weight, bias if centers else None, 1e-5, **options)
        x_grad, grads = norm_backward(grad, x, weight, 1e-5, 3, centers=centers, **options)
        np.testing.assert_allclose(out, y * weight + centers * bias, atol=1e-5)
        np.testing.assert_allclose(x_grad, dx * scale, atol=1e-5)
        np.testing.assert_allclose(
            grads, [(grad * y).sum(0), grad.sum(0)][: 1 + centers], atol=1e-4
        )
    print("each norm matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
