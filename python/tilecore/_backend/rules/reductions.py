"""Reductions, scans and sorts. Floats accumulate in f32 or f64."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilecore._backend.builder import (
    Builder,
    ResultType,
    Tensor,
    UnsupportedError,
    convert_index,
    emit_loop_index,
    emit_tm_tensor_op,
    get_compute_dtype,
    multiply_sizes,
)
from tilecore._backend.lowering import register
from tilecore._backend.rules.elementwise import convert_scalar
from tilecore._language.elementwise import maximum, minimum
from tilecore._language.tiles import Tile, where
from tilecore._language.types import DType, i1, i32, i64

Dims = Sequence[int] | int | None


def _list_reduced_dims(x: Tensor, dims: Dims) -> list[int]:
    """None and the empty list mean all dimensions."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted(dim % x.rank for dim in dims) if dims and x.rank else list(range(x.rank))


def _get_accumulator_dtype(dtype: DType) -> DType:
    return get_compute_dtype(dtype) if dtype.is_float or dtype.bits >= 32 else i32


def _emit_reduction(
    builder: Builder,
    x: Tensor,
    dims: Dims,
    initial_values: Sequence[tuple[DType, float]],
    combine: Callable[..., Sequence[Tile]],
) -> list[Tensor]:
    """`combine` takes an element and the accumulators. The results keep the reduced dimensions."""
    reduced_dims = _list_reduced_dims(x, dims)
    kept_dims = [dim for dim in range(x.rank) if dim not in reduced_dims]
    shape = [x.shape[dim] for dim in kept_dims]
    outputs = [
        (builder.emit_fill(dtype, shape, value), kept_dims) for dtype, value in initial_values
    ]
    results = builder.emit_generic([(x, range(x.rank))], outputs, x.rank, combine)
    unsqueezed = [1 if dim in reduced_dims else size for dim, size in enumerate(x.shape)]
    return [builder.emit_reshape(result, unsqueezed) for result in results]


def _emit_simple_reduction(
    builder: Builder,
    x: Tensor,
    dims: Dims,
    dtype: DType,
    identity: float,
    combine: Callable[[Tile, Tile], Tile],
) -> Tensor:
    def accumulate(element: Tile, accumulator: Tile) -> list[Tile]:
        return [combine(accumulator, element.astype(dtype))]

    return _emit_reduction(builder, x, dims, [(dtype, identity)], accumulate)[0]


def _emit_sum(builder: Builder, x: Tensor, dims: Dims, dtype: DType) -> Tensor:
    """Converts `x` to `dtype`, and returns its sums in the accumulator's type."""
    x, accumulator_dtype = builder.emit_cast(x, dtype), _get_accumulator_dtype(dtype)
    return _emit_simple_reduction(builder, x, dims, accumulator_dtype, 0, operator.add)


def _emit_mean(
    builder: Builder, x: Tensor, dims: Dims, dtype: DType, correction: Any = 0
) -> Tensor:
    total = _emit_sum(builder, x, dims, dtype)
    count = multiply_sizes([x.shape[dim] for dim in _list_reduced_dims(x, dims)])

    def divide(element: Tile) -> Tile:
        if isinstance(count, int):
            return element / max(count - correction, 0)
        return element / maximum(convert_scalar(builder, count, total.dtype) - correction, 0)

    return builder.emit_map(ResultType(total.dtype, total.shape), divide, total)


@register("sum", "prims::sum")
def _lower_sum(
    builder: Builder, out: ResultType, x: Tensor, dims: Dims = None, *args: Any, **options: Any
) -> Tensor:
    return builder.emit_reshape(_emit_sum(builder, x, dims, out.dtype), out.shape)


@register("mean")
def _lower_mean(
    builder: Builder, out: ResultType, x: Tensor, dims: Dims = None, *args: Any, **options: Any
) -> Tensor:
    return builder.emit_reshape(_emit_mean(builder, x, dims, out.dtype), out.shape)


@register("prod", "prims::prod")
def _lower_product(
    builder: Builder, out: ResultType, x: Tensor, dims: Dims = None, *args: Any, **options: Any
) -> Tensor:
    x, dtype = builder.emit_cast(x, out.dtype), _get_accumulator_dtype(out.dtype)
    product = _emit_simple_reduction(builder, x, dims, dtype, 1, operator.mul)
    return builder.emit_reshape(product, out.shape)


@register("var_mean.correction")
def _lower_variance_and_mean(
    builder: Builder,
    out: Sequence[ResultType],
    x: Tensor,
    dims: Dims = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> list[Tensor]:
    dtype = get_compute_dtype(x.dtype)
    mean = _emit_mean(builder, x, dims, dtype)
    squares = builder.emit_map(
        ResultType(dtype, x.shape), lambda element, center: (element - center) ** 2, x, mean
    )
    variance = _emit_mean(builder, squares, dims, dtype, 1 if correction is None else correction)
    return [builder.emit_reshape(result, out[0].shape) for result in (variance, mean)]


@register("var.correction", "prims::var")
def _lower_variance(
    builder: Builder,
    out: ResultType,
    x: Tensor,
    dims: Dims = None,
    correction: Any = None,
    **options: Any,
) -> Tensor:
    return _lower_variance_and_mean(builder, [out], x, dims, correction=correction)[0]


def _get_extreme_identity(dtype: DType, is_max: bool) -> float:
    if dtype.is_float:
        return -math.inf if is_max else math.inf
    return dtype.min_integer if is_max else ~dtype.min_integer


def _emit_argument_reduction(builder: Builder, x: Tensor, dim: int, is_max: bool) -> list[Tensor]:
    """Returns the extreme values along `dim` and the index of the first of each."""
    dtype = _get_accumulator_dtype(x.dtype)
    x = builder.emit_reshape(builder.emit_cast(x, dtype), x.shape or (1,))

    def combine(element: Tile, value: Tile, index: Tile) -> list[Tile]:
        is_better = element > value if is_max else element < value
        extreme = (maximum if is_max else minimum)(element, value)
        return [extreme, where(is_better, convert_index(emit_loop_index(dim % x.rank)), index)]

    initial_values = [(dtype, _get_extreme_identity(dtype, is_max)), (i64, 0)]
    return _emit_reduction(builder, x, dim, initial_values, combine)


def _register_extremum(name: str, is_max: bool) -> None:
    @register(f"a{name}", f"{name}.default", f"prims::a{name}")
    def lower_values(
        builder: Builder, out: ResultType, x: Tensor, dims: Dims = None, *args: Any, **options: Any
    ) -> Tensor:
        dtype = _get_accumulator_dtype(x.dtype)
        identity, combine = _get_extreme_identity(dtype, is_max), maximum if is_max else minimum
        values = _emit_simple_reduction(builder, x, dims, dtype, identity, combine)
        return builder.emit_reshape(values, out.shape)

    @register(f"{name}.dim")
    def lower_values_and_indices(
        builder: Builder, out: Sequence[ResultType], x: Tensor, dim: int, keepdim: bool = False
    ) -> list[Tensor]:
        results = _emit_argument_reduction(builder, x, dim, is_max)
        return [builder.emit_reshape(result, out[0].shape) for result in results]

    @register(f"arg{name}")
    def lower_indices(
        builder: Builder, out: ResultType, x: Tensor, dim: int | None = None, keepdim: bool = False
    ) -> Tensor:
        if dim is None:
            x = builder.emit_reshape(x, [multiply_sizes(x.shape)])
        return lower_values_and_indices(builder, [out], x, dim or 0)[1]


_register_extremum("max", is_max=True)
_register_extremum("min", is_max=False)


def _register_quantifier(name: str, identity: bool, combine: Callable[[Tile, Tile], Tile]) -> None:
    @register(name)
    def lower(
        builder: Builder, out: ResultType, x: Tensor, dims: Dims = None, keepdim: bool = False
    ) -> Tensor:
        if dims is not None and not isinstance(dims, int) and not dims:
            return builder.emit_cast(x, i1)
        result = _emit_simple_reduction(builder, x, dims, i1, identity, combine)
        return builder.emit_reshape(result, out.shape)


_register_quantifier("any", False, operator.or_)
_register_quantifier("all", True, operator.and_)


def _register_scan(name: str, combine: Callable[[Tile, Tile], Tile]) -> None:
    @register(name)
    def lower(builder: Builder, out: ResultType, x: Tensor, dim: int, **options: Any) -> Tensor:
        dtype = _get_accumulator_dtype(out.dtype)
        x = builder.emit_cast(builder.emit_cast(x, out.dtype), dtype)
        if not x.shape:
            return x
        dim %= x.rank
        total_shape = [size for index, size in enumerate(x.shape) if index != dim]
        outputs = [builder.emit_empty(dtype, shape) for shape in (x.shape, total_shape)]
        attributes = {"dimension": f"{dim} : i64", "inclusive": "true"}
        return emit_tm_tensor_op("scan", [x], outputs, [dtype] * 2, combine, **attributes)[0]


_register_scan("cumsum", operator.add)
_register_scan("cumprod", operator.mul)


@register("sort.default", "sort.stable")
def _lower_sort(
    builder: Builder,
    out: Sequence[ResultType],
    x: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = None,
) -> list[Tensor]:
    if not x.shape:
        raise UnsupportedError("its operand has rank 0")
    dim, x = dim % x.rank, builder.emit_cast(x, _get_accumulator_dtype(x.dtype))
    indices = builder.emit_iota(x.shape, dim)
    compare = operator.ge if descending else operator.le
    return emit_tm_tensor_op(
        "sort",
        [],
        [x, indices],
        [x.dtype, x.dtype, i64, i64],
        lambda first, second, *_: compare(first, second),
        dimension=f"{dim} : i64",
    )
