"""Cross-entropy and its gradient in one launch. `python cross_entropy.py [TARGET]` checks it."""

import functools
import math
import sys

import numpy as np

import tilecore as tc

exp = functools.partial(tc.exp, approximate=True)


@tc.kernel
def cross_entropy(
    logits: tc.View, labels: tc.View, *, block: int = 8192
) -> tuple[tc.View, tc.View]:
    """Returns each row's loss, and its gradient. A negative label gives zeros.

    The blocks of a row keep its logits in registers, and exchange their maxima and sums.
    """
    (m, n), block_count = logits.shape, tc.cdiv(logits.shape[1], block)
    tc.require(block_count <= 32, "a row must have at most 32 blocks")
    losses, grad = tc.empty((m,), tc.f32), tc.empty((m, n), logits.dtype)
    partials, counts = tc.empty((2, m, block_count), tc.f32), tc.empty((m,), tc.i32)
    for i in tc.tiles(m, 512):
        counts.store(i, tc.zeros((512,), tc.i32))
    with tc.launch(warps=4):
        for i, j in tc.tiles((m, n), (1, block)):
            x = logits.load((i, j), (block,), fill=-math.inf).astype(tc.f32)
            weights = exp(x - (block_max := tc.maximum(x.max(0), -3.4028235e38)))
            partials.store((0, i, j // block), block_max)
            partials.store((1, i, j // block), weights.sum(0))
            counts.atomic_add(i, 1, order="release")
            counts.wait_until(i, block_count)
            maxima = partials.load((0, i, 0), (32,), fill=-math.inf)
            row_max, label = maxima.max(0), labels[i].astype(tc.i32)
            log_sum = tc.log((partials.load((1, i, 0), (32,)) * exp(maxima - row_max)).sum(0))
            grad.store((i, j), weights * tc.where(label < 0, 0, exp(block_max - row_max - log_sum)))
            if tc.clip(label, 0, n - 1) // block == j // block:
                loss = tc.where(label < 0, 0, row_max - logits[i, label] + log_sum)
                losses.store(i, loss)
                grad[i, label] = tc.expm1(-loss)
    return losses, grad


def choose_block(n: int) -> int:
    """Returns `block` for rows of `n` logits. The more blocks a row has, the longer they wait."""
    return 8192 if n <= 65536 else 16384


def main(target: str | None = None) -> None:
    logits = (np.random.default_rng(0).standard_normal((6, 1500)) * 4).astype(np.float32)
    labels = np.array([3, 1499, -100, 0, 512, 77])
    losses, grad = cross_entropy(logits, labels, block=512, target=target)
    probabilities = np.exp(logits.astype(float))
    probabilities /= probabilities.sum(1, keepdims=True)
    is_label = np.arange(1500) == labels[:, None]
    np.testing.assert_allclose(losses, -(np.log(probabilities) * is_label).sum(1), rtol=1e-5)
    np.testing.assert_allclose(grad, (probabilities - is_label) * (labels >= 0)[:, None], atol=1e-6)
    print("cross_entropy matches NumPy")


if __name__ == "__main__":
    main(*sys.argv[1:])
