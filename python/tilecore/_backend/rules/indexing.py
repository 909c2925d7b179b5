"""Gathers and scatters. An index that is out of range fails a device-side assertion."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilecore._backend.builder import (
    Builder,
    Map,
    ResultType,
    Shape,
    Size,
    Tensor,
    UnsupportedError,
    convert_index,
    emit_assertion,
    emit_extract,
    emit_loop_index,
    emit_tm_tensor_op,
    get_broadcast_map,
    get_compute_dtype,
    get_static_size,
    multiply_sizes,
    replace_item,
)
from tilecore._backend.lowering import register
from tilecore._backend.rules.elementwise import convert_scalar
from tilecore._language import ir
from tilecore._language.ir import Value
from tilecore._language.tiles import Tile, where
from tilecore._language.types import i1, i32, i64


def _check_index(builder: Builder, index: Tile, size: Size, allows_negative: bool) -> Tile:
    """Returns `index` as an i64. With `allows_negative`, a negative one counts from the end."""
    index, limit = index.astype(i64), builder.emit_integer(size)
    if allows_negative:
        index = where(index < 0, index + limit, index)
    size_text = "its dimension" if get_static_size(size) is None else f"a dimension of size {size}"
    emit_assertion((index >= 0) & (index < limit), f"an index is out of range for {size_text}")
    return index


class _Subscript:
    """The index tensors of `x[indices]`, with None for each dimension that is taken whole."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        self.tensors = {dim: index for dim, index in enumerate(indices) if index is not None}
        if any(index.dtype not in (i32, i64) for index in self.tensors.values()):
            raise UnsupportedError("it has a mask as an index")
        self.dims = list(self.tensors)
        self.whole_dims = [dim for dim in range(x.rank) if dim not in self.tensors]
        rank = max(index.rank for index in self.tensors.values())
        self.shape: list[Size] = [1] * rank
        """The shape to which the index tensors broadcast."""
        for index in self.tensors.values():
            for dim, size in enumerate(index.shape, rank - index.rank):
                self.shape[dim] = self.shape[dim] if get_static_size(size) == 1 else size
        # As in NumPy, the index tensors' dimensions come first unless `dims` are adjacent.
        start = self.dims[0] if self.dims[-1] - self.dims[0] < len(self.dims) else 0
        self.loops = list(range(start, start + rank))
        """The dimensions of the result that the index tensors span."""
        self.whole_loops = [x + rank * (x >= start) for x in range(len(self.whole_dims))]
        whole_sizes = [x.shape[dim] for dim in self.whole_dims]
        self.result_shape = *whole_sizes[:start], *self.shape, *whole_sizes[start:]

    def get_map(self, index: Tensor) -> Map:
        results = get_broadcast_map(index.shape, self.shape)
        return [x if isinstance(x, str) else self.loops[x] for x in results]


def _emit_gather(
    builder: Builder, x: Tensor, indices: Sequence[Tensor | None], allows_negative: bool
) -> Tensor:
    subscript = _Subscript(x, indices)

    def gather(*elements: Tile) -> Tile:
        coordinates: dict[int, Value] = {
            dim: _check_index(builder, element, x.shape[dim], allows_negative)
            for dim, element in zip(subscript.dims, elements, strict=True)
        }
        coordinates |= zip(
            subscript.whole_dims, map(emit_loop_index, subscript.whole_loops), strict=True
        )
        return emit_extract(x, [coordinates[dim] for dim in range(x.rank)])

    inputs = [(index, subscript.get_map(index)) for index in subscript.tensors.values()]
    return builder.emit_mapped(ResultType(x.dtype, subscript.result_shape), gather, inputs)


@register("index.Tensor", "_unsafe_index.Tensor")
def _lower_index(
    builder: Builder, out: ResultType, x: Tensor, indices: Sequence[Tensor | None]
) -> Tensor:
    return _emit_gather(builder, x, indices, allows_negative=True)


@register("embedding")
def _lower_embedding(
    builder: Builder, out: ResultType, weight: Tensor, indices: Tensor, *args: Any
) -> Tensor:
    return _emit_gather(builder, weight, [indices], allows_negative=False)


def _require_dimensions(*tensors: Tensor) -> None:
    if any(not x.shape for x in tensors):
        raise UnsupportedError("an operand has rank 0")


@register("index_select")
def _lower_index_select(
    builder: Builder, out: ResultType, x: Tensor, dim: int, index: Tensor
) -> Tensor:
    _require_dimensions(x)
    indices = [*[None] * (dim % x.rank), index]
    return builder.emit_reshape(_emit_gather(builder, x, indices, allows_negative=False), out.shape)


@register("gather")
def _lower_gather(
    builder: Builder, out: ResultType, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False
) -> Tensor:
    _require_dimensions(x, index)

    def gather(element: Tile) -> Tile:
        loops = [emit_loop_index(loop) for loop in range(x.rank)]
        coordinate = _check_index(builder, element, x.shape[dim], allows_negative=False)
        return emit_extract(x, replace_item(loops, dim % x.rank, coordinate))

    return builder.emit_map(out, gather, index)


@register("flip", "prims::rev")
def _lower_flip(builder: Builder, out: ResultType, x: Tensor, dims: Sequence[int]) -> Tensor:
    def gather() -> Tile:
        indices = [emit_loop_index(loop) for loop in range(x.rank)]
        for dim in dims if x.shape else ():
            indices[dim] = builder.emit_integer(x.shape[dim] - 1) - convert_index(indices[dim])
        return emit_extract(x, indices)

    return builder.emit_map(out, gather)


def _emit_scatter(
    builder: Builder,
    x: Tensor,
    dims: Sequence[int],
    coordinates: Tensor,
    updates: Tensor,
    accumulates: bool,
) -> Tensor:
    """Writes row `i` of `updates` to `x` where `dims` have the indices in row `i` of `coordinates`.

    The other dimensions of `updates` are those of `x` that are not in `dims`.
    """
    dtype = get_compute_dtype(x.dtype) if accumulates else x.dtype
    window = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    updates = builder.emit_reshape(builder.emit_cast(updates, dtype), (updates.shape[0], *window))
    combine: Callable[[Tile, Tile], Tile] = operator.add if accumulates else lambda new, old: new
    return emit_tm_tensor_op(
        "scatter",
        [updates, coordinates],
        [builder.emit_cast(x, dtype)],
        [dtype] * 2,
        combine,
        dimension_map=ir.format_array_attribute("dims", dims),
        # With repeated indices, PyTorch stores any one of the values.
        unique_indices="false" if accumulates else "true",
    )[0]


def _emit_coordinates(builder: Builder, shape: Shape, columns: Sequence[Tensor]) -> Tensor:
    """Returns a row for each element of `shape`, with the elements of the broadcast `columns`."""
    row_count = multiply_sizes(shape)
    values = [
        builder.emit_reshape(builder.emit_cast(x, i64, shape), (row_count, 1)) for x in columns
    ]
    if len(values) == 1:
        return values[0]
    shape = row_count, len(values)
    return builder.emit_op("tensor.concat", [x.value for x in values], i64, shape, dim="1 : i64")


def _emit_checked_indices(
    builder: Builder, indices: Tensor, size: Size, allows_negative: bool
) -> Tensor:
    out = ResultType(i64, indices.shape)
    return builder.emit_map(out, lambda x: _check_index(builder, x, size, allows_negative), indices)


def _emit_index_put(
    builder: Builder,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulates: bool,
    allows_negative: bool,
) -> Tensor:
    subscript = _Subscript(x, indices)
    columns = [
        _emit_checked_indices(builder, index, x.shape[dim], allows_negative)
        for dim, index in subscript.tensors.items()
    ]
    coordinates = _emit_coordinates(builder, subscript.shape, columns)
    shape = subscript.result_shape
    values = builder.emit_reshape(values, values.shape[max(values.rank - len(shape), 0) :])
    values = builder.emit_cast(values, values.dtype, shape)
    values = builder.emit_permute(values, subscript.loops + subscript.whole_loops)
    updates_shape = coordinates.shape[0], *[x.shape[dim] for dim in subscript.whole_dims]
    updates = builder.emit_reshape(values, updates_shape)
    return _emit_scatter(builder, x, subscript.dims, coordinates, updates, accumulates)


@register("index_put", "_unsafe_index_put")
def _lower_index_put(
    builder: Builder,
    out: ResultType,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> Tensor:
    mask = indices[0] if len(indices) == 1 else None
    is_scalar = all(get_static_size(size) == 1 for size in values.shape)
    if mask is not None and mask.dtype == i1 and is_scalar and not accumulate:
        mask = builder.emit_reshape(mask, (*mask.shape, *[1] * (x.rank - mask.rank)))
        return builder.emit_map(out, where, mask, builder.emit_reshape(values, ()), x)
    return _emit_index_put(builder, x, indices, values, accumulate, allows_negative=True)


def _register_index_update(name: str, accumulates: bool) -> None:
    @register(name)
    def lower(
        builder: Builder,
        out: ResultType,
        x: Tensor,
        dim: int,
        index: Tensor,
        source: Tensor,
        alpha: Any = 1,
    ) -> Tensor:
        _require_dimensions(x, source)
        if alpha != 1:
            dtype = get_compute_dtype(x.dtype)
            source = builder.emit_map(
                ResultType(x.dtype, source.shape),
                lambda element: element * convert_scalar(builder, alpha, dtype),
                source,
            )
        indices = [*[None] * (dim % x.rank), builder.emit_reshape(index, index.shape or (1,))]
        return _emit_index_put(builder, x, indices, source, accumulates, allows_negative=False)


_register_index_update("index_copy", accumulates=False)
_register_index_update("index_add", accumulates=True)


def _register_element_scatter(names: str, accumulates: bool) -> None:
    @register(*names.split())
    def lower(
        builder: Builder, out: ResultType, x: Tensor, dim: int, index: Tensor, source: Any
    ) -> Tensor:
        _require_dimensions(x, index)
        if not isinstance(source, Tensor):
            source = builder.emit_fill(
                x.dtype, index.shape, convert_scalar(builder, source, x.dtype)
            )
        columns = []
        for loop, size in enumerate(index.shape):
            source = builder.emit_slice(source, loop, 0, size)
            columns.append(
                _emit_checked_indices(builder, index, x.shape[dim], allows_negative=False)
                if loop == dim % x.rank
                else builder.emit_iota(index.shape, loop)
            )
        coordinates = _emit_coordinates(builder, index.shape, columns)
        updates = builder.emit_reshape(source, coordinates.shape[:1])
        return _emit_scatter(builder, x, range(x.rank), coordinates, updates, accumulates)


_register_element_scatter("scatter.src scatter.value", accumulates=False)
_register_element_scatter("scatter_add", accumulates=True)
