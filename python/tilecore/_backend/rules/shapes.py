"""Views, copies and concatenations. Tensors are values here, so a view equals a copy."""

import itertools
from collections.abc import Sequence
from typing import Any

from tilecore._backend.builder import (
    Builder,
    ResultType,
    Size,
    Tensor,
    get_static_size,
    replace_item,
)
from tilecore._backend.lowering import register
from tilecore._backend.rules.elementwise import convert_scalar


@register("alias", "detach", "clone", "lift_fresh_copy", "_to_copy", "expand")
@register("prims::convert_element_type", "prims::view_of", "prims::clone")
def _lower_conversion(
    builder: Builder, out: ResultType, x: Tensor, *args: Any, **options: Any
) -> Tensor:
    return builder.emit_cast(x, *out)


@register("copy")
def _lower_copy(
    builder: Builder,
    out: ResultType,
    destination: Tensor,
    source: Tensor,
    non_blocking: bool = False,
) -> Tensor:
    return builder.emit_cast(source, *out)


@register("view.default", "_unsafe_view", "squeeze", "unsqueeze")
@register("prims::squeeze", "prims::split_dim", "prims::collapse_view", "prims::reshape")
def _lower_reshape(builder: Builder, out: ResultType, x: Tensor, *args: Any) -> Tensor:
    return builder.emit_reshape(x, out.shape)


@register("prims::broadcast_in_dim")
def _lower_broadcast(
    builder: Builder, out: ResultType, x: Tensor, shape: Any, dims: Sequence[int]
) -> Tensor:
    sizes = dict(zip(dims, x.shape, strict=True))
    unsqueezed = builder.emit_reshape(x, [sizes.get(dim, 1) for dim in range(len(out.shape))])
    return builder.emit_cast(unsqueezed, *out)


@register("permute", "prims::transpose")
def _lower_permute(builder: Builder, out: ResultType, x: Tensor, dims: Sequence[int]) -> Tensor:
    return builder.emit_permute(x, [dim % x.rank for dim in dims])


@register("transpose.int", "t")
def _lower_transpose(
    builder: Builder, out: ResultType, x: Tensor, first: int = 0, second: int = -1
) -> Tensor:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return builder.emit_permute(x, order)


def _get_slice_offset(start: Size | None, size: Size) -> Size:
    """PyTorch has guarded on these comparisons, to compute the size of the slice."""
    if start is None:
        return 0
    if start < 0:
        return start + size if start + size >= 0 else 0
    return start if start <= size else size


@register("slice.Tensor")
def _lower_slice(
    builder: Builder,
    out: ResultType,
    x: Tensor,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Tensor:
    offset = _get_slice_offset(start, x.shape[dim])
    return builder.emit_slice(x, dim % x.rank, offset, out.shape[dim], step)


@register("select.int")
def _lower_select(builder: Builder, out: ResultType, x: Tensor, dim: int, index: Size) -> Tensor:
    row = builder.emit_slice(x, dim % x.rank, _get_slice_offset(index, x.shape[dim]), 1)
    return builder.emit_reshape(row, out.shape)


@register("split.Tensor", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def _lower_split(
    builder: Builder, out: Sequence[ResultType], x: Tensor, sizes: Any, dim: int = 0
) -> list[Tensor]:
    lengths = [piece.shape[dim] for piece in out]
    pieces = zip(itertools.accumulate(lengths, initial=0), lengths, strict=False)
    return [builder.emit_slice(x, dim % x.rank, offset, length) for offset, length in pieces]


@register("unbind.int")
def _lower_unbind(
    builder: Builder, out: Sequence[ResultType], x: Tensor, dim: int = 0
) -> list[Tensor]:
    return [_lower_select(builder, row, x, dim, index) for index, row in enumerate(out)]


@register("cat", "prims::cat")
def _lower_concat(
    builder: Builder, out: ResultType, tensors: Sequence[Tensor], dim: int = 0
) -> Tensor:
    # An input of shape (0,) may have another rank than the result.
    inputs = [
        builder.emit_cast(x, out.dtype) for x in tensors if 0 not in map(get_static_size, x.shape)
    ]
    if len(inputs) == 1:
        return inputs[0]
    values = [x.value for x in inputs]
    return builder.emit_op("tensor.concat", values, *out, dim=f"{dim % len(out.shape)} : i64")


@register("slice_scatter")
def _lower_slice_scatter(
    builder: Builder,
    out: ResultType,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Tensor:
    dim, length = dim % x.rank, source.shape[dim]
    offset, source = _get_slice_offset(start, x.shape[dim]), builder.emit_cast(source, out.dtype)
    if get_static_size(length) == 0:
        return x
    # The gradient of a slice pads it with zeros, which is a concatenation.
    if x.is_zero and get_static_size(step) == 1 and get_static_size(x.shape[dim]) is not None:
        before, after = [
            builder.emit_fill(out.dtype, replace_item(out.shape, dim, size), 0)
            for size in (offset, x.shape[dim] - offset - length)
        ]
        return _lower_concat(builder, out, [before, source, after], dim)
    offsets, steps = replace_item([0] * x.rank, dim, offset), replace_item([1] * x.rank, dim, step)
    return builder.emit_insert(source, x, offsets, steps)


@register("select_scatter")
def _lower_select_scatter(
    builder: Builder, out: ResultType, x: Tensor, source: Tensor, dim: int, index: Size
) -> Tensor:
    row = builder.emit_reshape(source, replace_item(x.shape, dim % x.rank, 1))
    return _lower_slice_scatter(builder, out, x, row, dim, index)


@register("constant_pad_nd")
def lower_pad(
    builder: Builder, out: ResultType, x: Tensor, padding: Sequence[Size], value: Any = 0
) -> Tensor:
    """`padding` has the amounts before and after each dimension, from the last one backwards."""
    offsets = [0] * x.rank
    for dim, before, after in zip(
        reversed(range(x.rank)), padding[::2], padding[1::2], strict=False
    ):
        cropped_before, cropped_after = [-amount if amount < 0 else 0 for amount in (before, after)]
        x = builder.emit_slice(
            x, dim, cropped_before, x.shape[dim] - cropped_before - cropped_after
        )
        offsets[dim] = before + cropped_before
    background = builder.emit_fill(*out, convert_scalar(builder, value, out.dtype))
    return builder.emit_insert(x, background, offsets)
