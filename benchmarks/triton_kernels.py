"""The Triton kernels that kernels.py times the examples against. All operands are contiguous."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# The longest row that a block holds in registers, and the chunk in which it reads longer ones.
MAX_WIDTH, CHUNK = 32768, 8192
NORM_GRADIENT_BLOCKS = 264


def launch(kernel: Any, grid: tuple[int, ...], *arguments: object, **constants: object) -> None:
    kernel[grid](*arguments, **constants)


@triton.jit
def _softmax_of_short_rows(
    x: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    mask = (i < m) & (j < n)
    scores = tl.load(x + i * n + j, mask, other=-float("inf")).to(tl.float32)
    weights = tl.exp(scores - tl.max(scores, 1, keep_dims=True))
    tl.store(out + i * n + j, weights * (1 / tl.sum(weights, 1, keep_dims=True)), mask)


@triton.jit
def _softmax_of_long_rows(
    x: tl.tensor, labels: tl.tensor, losses: tl.tensor, out: tl.tensor, n: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """With `labels`, stores the cross-entropy and its gradient."""
    i, columns = tl.program_id(0), tl.arange(0, WIDTH)
    x, out = x + i * n, out + i * n
    row_max, row_sum = -float("inf"), 0.0
    for j in range(0, n, WIDTH):
        scores = tl.load(x + j + columns, j + columns < n, other=-float("inf")).to(tl.float32)
        new_max = tl.maximum(row_max, tl.max(scores))
        row_sum = row_sum * tl.exp(row_max - new_max) + tl.sum(tl.exp(scores - new_max))
        row_max = new_max
    if labels is not None:
        label = tl.load(labels + i).to(tl.int32)
        tl.store(losses + i, row_max - tl.load(x + label).to(tl.float32) + tl.log(row_sum))
    for chunk in range(tl.cdiv(n, WIDTH) - 1, -1, -1):
        indices = chunk * WIDTH + columns
        result = tl.exp(tl.load(x + indices, indices < n).to(tl.float32) - row_max) * (1 / row_sum)
        if labels is not None:
            result = tl.where(indices == label, result - 1, result)
        tl.store(out + indices, result, indices < n)


def softmax(x: Tensor, *, warps: int) -> Tensor:
    (m, n), out = x.shape, torch.empty_like(x)
    if n > MAX_WIDTH:
        launch(_softmax_of_long_rows, (m,), x, None, None, out, n, CHUNK, num_warps=warps)
        return out
    width = triton.next_power_of_2(n)
    rows = max(2048 // width, 1)
    grid = (triton.cdiv(m, rows),)
    launch(_softmax_of_short_rows, grid, x, out, m, n, rows, width, num_warps=warps)
    return out


def cross_entropy(logits: Tensor, labels: Tensor, *, warps: int) -> Tensor:
    (m, n), grad = logits.shape, torch.empty_like(logits)
    losses = logits.new_empty(m, dtype=torch.float32)
    launch(_softmax_of_long_rows, (m,), logits, labels, losses, grad, n, CHUNK, num_warps=warps)
    return grad


@triton.jit
def _norm(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, out: tl.tensor, n: tl.tensor, eps: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    j = tl.arange(0, WIDTH)
    offsets, mask = tl.program_id(0) * n + j, j < n
    row = tl.load(x + offsets, mask, other=0).to(tl.float32)
    if bias is not None:
        row = tl.where(mask, row - tl.sum(row) / n, 0)
    row = row * tl.rsqrt(tl.sum(row * row) / n + eps) * tl.load(weight + j, mask)
    if bias is not None:
        row += tl.load(bias + j, mask)
    tl.store(out + offsets, row, mask)


def norm(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, eps: float, warps: int
) -> Tensor:
    (m, n), out = x.shape, torch.empty_like(x)
    launch(_norm, (m,), x, weight, bias, out, n, eps, triton.next_power_of_2(n), num_warps=warps)
    return out


@triton.jit
def _norm_backward(
    grad: tl.tensor, x: tl.tensor, weight: tl.tensor, x_grad: tl.tensor, weight_grad: tl.tensor,
    m: tl.tensor, n: tl.tensor, eps: tl.tensor, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    j = tl.arange(0, WIDTH)
    mask, total = j < n, tl.zeros((WIDTH,), tl.float32)
    weights = tl.load(weight + j, mask, other=0)
    for i in range(tl.program_id(0), m, tl.num_programs(0)):
        dy = tl.load(grad + i * n + j, mask, other=0).to(tl.float32)
        row = tl.load(x + i * n + j, mask, other=0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(row * row) / n + eps)
        y = row * scale
        total += dy * y
        dy *= weights
        tl.store(x_grad + i * n + j, (dy - y * (tl.sum(dy * y) / n)) * scale, mask)
    tl.atomic_add(weight_grad + j, total, mask, sem="relaxed")


def norm_backward(grad: Tensor, x: Tensor, weight: Tensor, *, eps: float, warps: int) -> Tensor:
    (m, n), x_grad = x.shape, torch.empty_like(x)
    arguments = grad, x, weight, x_grad, x.new_zeros(n, dtype=torch.float32), m, n, eps
    grid = (min(m, NORM_GRADIENT_BLOCKS),)
    launch(_norm_backward, grid, *arguments, triton.next_power_of_2(n), num_warps=warps)
    return x_grad


@triton.jit
def _dropout(
    x: tl.tensor, out: tl.tensor, n: tl.tensor, p: tl.tensor, seed: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Uses all four words of each Philox block."""
    a, b, c, d = tl.rand4x(seed, tl.program_id(0) * (BLOCK // 4) + tl.arange(0, BLOCK // 4))
    is_kept = tl.interleave(tl.interleave(a, b), tl.interleave(c, d)) >= p
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.where(is_kept, tl.load(x + i, i < n) * (1 / (1 - p)), 0), i < n)


def dropout(x: Tensor, *, p: float, seed: int, warps: int) -> Tensor:
    out, block = torch.empty_like(x), 256 * warps
    launch(_dropout, (triton.cdiv(len(x), block),), x, out, len(x), p, seed, block, num_warps=warps)
    return out


@triton.jit
def _rotate(
    source: tl.tensor, destination: tl.tensor, cos_sin: tl.tensor, HEADS: tl.constexpr,
    HALF: tl.constexpr,
) -> None:  # fmt: skip
    j = tl.arange(0, HALF)[None, :]
    cos, sin = tl.load(cos_sin + j).to(tl.float32), tl.load(cos_sin + HALF + j).to(tl.float32)
    offsets = tl.arange(0, HEADS)[:, None] * 2 * HALF + j
    x, y = tl.load(source + offsets), tl.load(source + HALF + offsets)
    tl.store(destination + offsets, x * cos - y * sin)
    tl.store(destination + HALF + offsets, y * cos + x * sin)


@triton.jit
def _rope_and_append(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, cos_sin: tl.tensor, positions: tl.tensor,
    slots: tl.tensor, k_cache: tl.tensor, v_cache: tl.tensor, out: tl.tensor,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, DIM: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    cos_sin += tl.load(positions + token) * DIM
    _rotate(q + token * HEADS * DIM, out + token * HEADS * DIM, cos_sin, HEADS, DIM // 2)
    if slot >= 0:
        source, destination = token * KV_HEADS * DIM, slot * KV_HEADS * DIM
        _rotate(k + source, k_cache + destination, cos_sin, KV_HEADS, DIM // 2)
        j = tl.arange(0, KV_HEADS * DIM)
        tl.store(v_cache + destination + j, tl.load(v + source + j))


def rope_and_append(q: Tensor, k: Tensor, *operands: Tensor, warps: int) -> Tensor:
    out = torch.empty_like(q)
    sizes = q.shape[1], *k.shape[1:]
    launch(_rope_and_append, (len(q),), q, k, *operands, out, *sizes, num_warps=warps)
    return out


@triton.jit
def _split_k_matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, k: tl.tensor, length: tl.tensor,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """`b` is column-major. The tile divides the sizes."""
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    j = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    acc = tl.zeros((ROWS, 128), tl.float32)
    for step in range(0, length, 64):
        p = tl.program_id(2) * length + step + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + i * k + p[None, :]), tl.load(b + j * k + p[:, None]), acc)
    tl.atomic_add(c + i * n + j, acc, sem="relaxed")


def split_k_matmul(a: Tensor, b: Tensor, *, splits: int, rows: int, warps: int) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c, grid = a.new_zeros((m, n), dtype=torch.float32), (m // rows, n // 128, splits)
    launch(_split_k_matmul, grid, a, b, c, n, k, k // splits, rows, num_warps=warps, num_stages=4)
    return c


@triton.jit
def _choose_experts(
    logits: tl.tensor, counts: tl.tensor, weights: tl.tensor, choices: tl.tensor, ranks: tl.tensor,
    m: tl.tensor, K: tl.constexpr, EXPERTS: tl.constexpr,
) -> None:  # fmt: skip
    i = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]
    experts, copies = tl.arange(0, EXPERTS)[None, :], tl.arange(0, K)[None, :]
    scores = tl.load(logits + i * EXPERTS + experts, i < m).to(tl.float32)
    best, chosen = tl.zeros((16, K), tl.float32), tl.zeros((16, K), tl.int32)
    for copy in tl.static_range(K):
        score, expert = tl.max(scores, 1, return_indices=True, keep_dims=True)
        best = tl.where(copies == copy, score, best)
        chosen = tl.where(copies == copy, expert, chosen)
        scores = tl.where(experts == expert, -float("inf"), scores)
    best, mask = tl.exp(best - tl.max(best, 1, keep_dims=True)), (i < m) & (copies < K)
    tl.store(weights + i * K + copies, best / tl.sum(best, 1, keep_dims=True), mask)
    tl.store(choices + i * K + copies, chosen, mask)
    tl.store(ranks + i * K + copies, tl.atomic_add(counts + chosen, 1, mask, sem="relaxed"), mask)


@triton.jit
def _scatter_rows(
    x: tl.tensor, counts: tl.tensor, choices: tl.tensor, ranks: tl.tensor, rows: tl.tensor,
    grouped: tl.tensor, n: tl.tensor, K: tl.constexpr, EXPERTS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    i, j = tl.program_id(1), tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    experts, row = tl.arange(0, EXPERTS), tl.load(x + i * n + j, j < n)
    sizes = tl.load(counts + experts)
    for copy in tl.static_range(K):
        is_earlier = experts < tl.load(choices + i * K + copy)
        index = tl.sum(tl.where(is_earlier, sizes, 0)) + tl.load(ranks + i * K + copy)
        tl.store(grouped + index * n + j, row, j < n)
        tl.store(rows + i * K + copy, index, tl.program_id(0) == 0)


@triton.jit
def _gather_rows(
    grouped: tl.tensor, weights: tl.tensor, rows: tl.tensor, out: tl.tensor, n: tl.tensor,
    K: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    i, j = tl.program_id(1), tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    total = tl.zeros((WIDTH,), tl.float32)
    for copy in tl.static_range(K):
        row = tl.load(grouped + tl.load(rows + i * K + copy) * n + j, j < n)
        total += row * tl.load(weights + i * K + copy)
    tl.store(out + i * n + j, total, j < n)


def route(x: Tensor, logits: Tensor, *, k: int, warps: int) -> Tensor:
    """Groups the rows of `x` by expert, and combines them again."""
    (m, n), experts, width = x.shape, logits.shape[1], 256 * warps
    counts = x.new_zeros(experts, dtype=torch.int32)
    weights = x.new_empty((m, k), dtype=torch.float32)
    choices, ranks, rows = (x.new_empty((m, k), dtype=torch.int32) for _ in range(3))
    grouped, out = x.new_empty((m * k, n)), torch.empty_like(x)
    arguments = logits, counts, weights, choices, ranks, m, k, experts
    launch(_choose_experts, (triton.cdiv(m, 16),), *arguments)
    grid, options = (triton.cdiv(n, width), m), {"WIDTH": width, "num_warps": warps}
    launch(_scatter_rows, grid, x, counts, choices, ranks, rows, grouped, n, k, experts, **options)
    launch(_gather_rows, grid, grouped, weights, rows, out, n, k, **options)
    return out


@triton.jit
def _linear_attention(
    q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, length: tl.tensor, DIM: tl.constexpr
) -> None:
    """`length` and `DIM` are multiples of 64."""
    rows, state = tl.arange(0, 64), tl.zeros((DIM, 64), tl.float32)
    for i in range(0, length, 64):
        starts = (tl.program_id(1) * length + i + rows[:, None]) * DIM
        vectors = starts + tl.arange(0, DIM)[None, :]
        queries, keys = tl.load(q + vectors), tl.load(k + vectors)
        offsets = starts + tl.program_id(0) * 64 + rows[None, :]
        values = tl.load(v + offsets)
        scores = tl.where(rows[None, :] <= rows[:, None], tl.dot(queries, keys.T), 0)
        result = tl.dot(scores.to(values.dtype), values, tl.dot(queries, state.to(queries.dtype)))
        tl.store(out + offsets, result)
        state = tl.dot(keys.T, values, state)


def linear_attention(q: Tensor, k: Tensor, v: Tensor, *, warps: int) -> Tensor:
    (heads, length, dim), out = v.shape, torch.empty_like(v)
    launch(_linear_attention, (dim // 64, heads), q, k, v, out, length, dim, num_warps=warps)
    return out
