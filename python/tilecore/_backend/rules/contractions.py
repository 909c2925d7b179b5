"""Matmuls and convolutions. The bias is added to the accumulator, before it is rounded."""

from collections.abc import Sequence
from typing import Any

import torch

from tilecore._backend.builder import (
    Builder,
    Map,
    ResultType,
    Shape,
    Tensor,
    UnsupportedError,
    get_compute_dtype,
    get_static_size,
)
from tilecore._backend.lowering import register
from tilecore._backend.rules.elementwise import emit_elementwise_op
from tilecore._backend.rules.shapes import lower_pad
from tilecore._language.tiles import Tile
from tilecore._language.types import DType, f32, i32, tf32

# By the ranks of A and B: their loops. The last loop is the reduction.
_MATMUL_MAPS = {
    (1, 1): ([0], [0]),
    (2, 1): ([0, 1], [1]),
    (2, 2): ([0, 2], [2, 1]),
    (3, 3): ([0, 1, 3], [0, 3, 2]),
}


def _emit_contraction(
    builder: Builder,
    operands: Sequence[tuple[Tensor, Map]],
    dtype: DType,
    shape: Shape,
    loop_count: int,
) -> Tensor:
    """Returns the accumulator for a result of `dtype`. Its dimensions are the leading loops."""
    dtype = get_compute_dtype(dtype) if dtype.is_float or dtype.bits >= 32 else i32

    def accumulate(a: Tile, b: Tile, accumulator: Tile) -> list[Tile]:
        return [accumulator + a.astype(dtype) * b.astype(dtype)]

    zeros = builder.emit_fill(dtype, shape, 0)
    return builder.emit_generic(operands, [(zeros, range(len(shape)))], loop_count, accumulate)[0]


def _allows_tf32(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return is_nvidia and torch.backends.cuda.matmul.fp32_precision == "tf32"


@register("mm", "bmm", "mv", "dot", "_int_mm")
def _lower_matmul(builder: Builder, out: ResultType, a: Tensor, b: Tensor, *args: Any) -> Tensor:
    if a.dtype == f32 and b.rank > 1 and _allows_tf32(builder.device):
        # An outer product, such as that of rotary angles, is exact without the tensor cores.
        is_outer_product = get_static_size(a.shape[-1]) == 1
        a, b = [x if is_outer_product else builder.emit_cast(x, tf32) for x in (a, b)]
    a_map, b_map = _MATMUL_MAPS[a.rank, b.rank]
    return _emit_contraction(builder, [(a, a_map), (b, b_map)], *out, len(out.shape) + 1)


@register("addmm.default", "baddbmm.default", "addmv")
def _lower_matmul_with_bias(
    builder: Builder,
    out: ResultType,
    bias: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    beta: Any = 1,
    alpha: Any = 1,
) -> Tensor:
    product = _lower_matmul(builder, out, a, b)
    accumulator_type = out._replace(dtype=product.dtype)

    def scale(tensor: Tensor, factor: Any) -> Tensor:
        if factor == 1:
            return tensor
        return emit_elementwise_op(builder, accumulator_type, lambda x, y: x * y, [tensor, factor])

    if beta == 0:  # PyTorch then ignores a NaN in the bias.
        return scale(product, alpha)
    return builder.emit_map(out, lambda x, y: x + y, scale(product, alpha), scale(bias, beta))


@register("convolution")
def _lower_convolution(
    builder: Builder,
    out: ResultType,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Sequence[Any],
    padding: Sequence[Any],
    dilations: Sequence[Any],
    is_transposed: bool,
    output_padding: Sequence[Any],
    group_count: Any,
) -> Tensor:
    if is_transposed:
        raise UnsupportedError("a transposed convolution has no lowering")
    if None in map(get_static_size, (*strides, *dilations, group_count)):
        raise UnsupportedError("its strides, dilations or group count are dynamic")
    rank = x.rank - 2
    strides, padding, dilations = [
        list(x) * (rank // len(x)) for x in (strides, padding, dilations)
    ]
    padded_sizes = [size + 2 * amount for size, amount in zip(x.shape[2:], padding, strict=True)]
    amounts = [amount for amount in reversed(padding) for _ in range(2)]
    x = lower_pad(builder, ResultType(x.dtype, (*x.shape[:2], *padded_sizes)), x, amounts)

    # The loops are batch, group, output channel, output position, input channel and window.
    group_shape = group_count, weight.shape[0] // group_count
    x = builder.emit_reshape(x, (x.shape[0], group_count, weight.shape[1], *padded_sizes))
    weight = builder.emit_reshape(weight, (*group_shape, *weight.shape[1:]))
    channel = 3 + rank
    positions = [
        f"d{3 + dim} * {strides[dim]} + d{channel + 1 + dim} * {dilations[dim]}"
        for dim in range(rank)
    ]
    operands: list[tuple[Tensor, Map]] = [
        (x, [0, 1, channel, *positions]),
        (weight, [1, 2, *range(channel, channel + 1 + rank)]),
    ]
    shape = out.shape[0], *group_shape, *out.shape[2:]
    accumulator = _emit_contraction(builder, operands, out.dtype, shape, channel + 1 + rank)
    accumulator = builder.emit_reshape(accumulator, out.shape)
    if bias is None:
        return accumulator
    bias = builder.emit_reshape(bias, (out.shape[1], *[1] * rank))
    return builder.emit_map(out, lambda x, y: x + y, accumulator, bias)
