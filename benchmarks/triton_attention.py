"""The Triton attention that TileCore is timed against: FlashAttention-2, for whole tiles."""

import math

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

QUERIES = 128
# For each head dimension: the keys per tile, the warp count and the stage count.
CONFIGS = {64: (64, 4, 3), 128: (128, 8, 3), 256: (64, 8, 2)}


@triton.jit
def locate_rows(first_row: tl.tensor, rows: tl.constexpr, HEAD_DIM: tl.constexpr) -> tl.tensor:
    return (first_row + tl.arange(0, rows))[:, None] * HEAD_DIM + tl.arange(0, HEAD_DIM)


@triton.jit
def read_rows(
    array: tl.tensor, first_row: tl.tensor, rows: tl.constexpr, HEAD_DIM: tl.constexpr
) -> tl.tensor:
    """`array` is a tensor map or a pointer."""
    if isinstance(array, tl.tensor_descriptor):
        return array.load([first_row, 0])
    else:
        return tl.load(array + locate_rows(first_row, rows, HEAD_DIM))


@triton.jit(do_not_specialize=["length", "group"])
def kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    group: tl.tensor,
    scale: tl.tensor,
    CAUSAL: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
    HEAD_DIM: tl.constexpr,
) -> None:
    # The longest rows start first.
    first_row = (tl.num_programs(0) - 1 - tl.program_id(0)) * TM
    head = tl.program_id(1)
    queries = read_rows(q, head * length + first_row, TM, HEAD_DIM)
    row_max = tl.full((TM,), float("-inf"), tl.float32)
    row_sum = tl.zeros((TM,), tl.float32)
    acc = tl.zeros((TM, HEAD_DIM), tl.float32)
    # The second phase is the diagonal, which alone needs a mask.
    for phase in tl.static_range(2 if CAUSAL else 1):
        stop = first_row + phase * TM if CAUSAL else length
        for key in tl.range(first_row * phase, stop, TN):
            row = head // group * length + key
            scores = tl.dot(queries, read_rows(k, row, TN, HEAD_DIM).T)
            if phase == 1:
                is_unmasked = (
                    first_row + tl.arange(0, TM)[:, None] >= key + tl.arange(0, TN)[None, :]
                )
                scores = tl.where(is_unmasked, scores, float("-inf"))
            new_row_max = tl.maximum(row_max, tl.max(scores, 1) * scale)
            probabilities = tl.exp2(scores * scale - new_row_max[:, None])
            correction = tl.exp2(row_max - new_row_max)
            row_sum = row_sum * correction + tl.sum(probabilities, 1)
            values = read_rows(v, row, TN, HEAD_DIM)
            acc = tl.dot(probabilities.to(values.dtype), values, acc * correction[:, None])
            row_max = new_row_max
    result = (acc / row_sum[:, None]).to(queries.dtype)
    if isinstance(out, tl.tensor_descriptor):
        out.store([head * length + first_row, 0], result)
    else:
        tl.store(out + locate_rows(head * length + first_row, TM, HEAD_DIM), result)


def supports_shape(queries: int, keys: int, head_dim: int) -> bool:
    return queries == keys and queries % QUERIES == 0 and head_dim in CONFIGS


def run_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    batch, heads, length, head_dim = q.shape
    keys, warps, stages = CONFIGS[head_dim]
    out = torch.empty_like(q)
    maps = [
        TensorDescriptor.from_tensor(x.view(-1, head_dim), [rows, head_dim])
        for x, rows in ((q, QUERIES), (k, keys), (v, keys), (out, QUERIES))
    ]
    scalars = length, heads // k.shape[1], math.log2(math.e) / math.sqrt(head_dim)
    kernel[length // QUERIES, batch * heads](
        *maps, *scalars, causal, QUERIES, keys, head_dim, num_warps=warps, num_stages=stages
    )
    return out
