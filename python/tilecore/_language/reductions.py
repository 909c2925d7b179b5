"""Reductions, scans and sorting along an axis of a tile."""

from __future__ import annotations

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from tilecore._language import builders, ir
from tilecore._language.promotion import adapt_op_to_dtype, get_compute_dtype
from tilecore._language.shapes import Shaped, get_tile_type, replace_size, to_axis
from tilecore._language.types import TileType, f32, i1, i32, to_integer

# Takes an element of each tile at a lower index, then one of each at a higher index.
Combiner = Callable[..., Sequence[ir.Value]]
_EXTREMA = {"max": ("arith.maxsi", "arith.maximumf"), "min": ("arith.minsi", "arith.minimumf")}


def _select(condition: ir.Value, x: ir.Value, y: ir.Value) -> Any:
    return ir.emit("arith.select", [condition, x, y], [x.type])[0]


def _make_combiner(kind: str) -> Combiner:
    def combine(x: Any, y: Any) -> Sequence[ir.Value]:
        if kind not in _EXTREMA:
            return [x + y if kind == "add" else x * y]
        name = adapt_op_to_dtype(_EXTREMA[kind][x.dtype.is_float], x.dtype)
        return ir.emit(name, [x, y], [x.type])

    return combine


def _make_index_combiner(is_better: Callable[[Any, Any], Any]) -> Combiner:
    """As in NumPy, a NaN beats every number, and the lower index wins a tie."""

    def combine(x: Any, x_index: Any, y: Any, y_index: Any) -> Sequence[ir.Value]:
        is_first = x_index < y_index
        keeps_x = is_better(x, y) | ((x == y) & is_first)
        if x.dtype.is_float:
            keeps_x = keeps_x | ((x != x) & ((y == y) | is_first))
        return _select(keeps_x, x, y), _select(keeps_x, x_index, y_index)

    return combine


def _get_matrix_axis(shape: tuple[int, ...], axis: int) -> tuple[tuple[int, int], int]:
    """Returns a matrix shape, and the dimension of it whose segments are `axis`."""
    if axis == len(shape) - 1:
        return (math.prod(shape[:-1]), shape[-1]), 1
    return (math.prod(shape[: axis + 1]), math.prod(shape[axis + 1 :])), 0


def _trace_combiner(tiles: Sequence[Shaped], combine: Combiner) -> ir.Block:
    with ir.Block([tile.dtype for tile in tiles] * 2) as body:
        builders.yield_(combine(*body.arguments))
    return body


def _to_list(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def reduce_tiles(
    tiles: Sequence[Shaped], axis: int | None, combine: Combiner, is_commutative: bool
) -> list[Any]:
    """Reduces `axis` to size 1, or else all axes to a scalar. The tiles have one shape."""
    if axis is None:
        rows = [tile.reshape(-1) for tile in tiles]
        return [total.item() for total in reduce_tiles(rows, 0, combine, is_commutative)]
    shape = tiles[0].shape
    axis = to_axis(axis, len(shape))
    matrix_shape, dim = _get_matrix_axis(shape, axis)
    result_shape = replace_size(matrix_shape, dim, matrix_shape[dim] // shape[axis])
    matrices = [tile.to_matrix(matrix_shape) for tile in tiles]
    results = builders.generic_reduce(
        matrices,
        dim,
        is_commutative,
        results=[TileType(result_shape, tile.dtype) for tile in tiles],
        regions=[_trace_combiner(tiles, combine)],
    )
    return [total.to_matrix(replace_size(shape, axis, 1)) for total in _to_list(results)]


def scan_tiles(tiles: Sequence[Shaped], axis: int, combine: Combiner, reverse: bool) -> list[Any]:
    shape = tiles[0].shape
    axis = to_axis(axis, len(shape))
    matrix_shape, dim = _get_matrix_axis(shape, axis)
    matrices = [tile.to_matrix(matrix_shape) for tile in tiles]
    results = builders.scan(
        matrices,
        dim,
        shape[axis],
        reverse,
        results=[matrix.type for matrix in matrices],
        regions=[_trace_combiner(tiles, combine)],
    )
    return [result.to_matrix(shape) for result in _to_list(results)]


def remove_axis(total: Any, axis: int | None, keepdims: bool) -> Any:
    """Removes the reduced `axis` of `total`, unless `keepdims` is true."""
    if keepdims or axis is None:
        return total
    return total[(slice(None),) * to_axis(axis, total.ndim) + (0,)]


class Reducible(Shaped):
    """The part of `Tile` that combines or orders the elements along an axis.

    A reduced axis stays, with size 1, unless `keepdims` is false. With no axis, the result is a
    scalar. All compute in at least 32 bits.
    """

    @abstractmethod
    def astype(self, dtype: object) -> Self: ...

    def _widen(self) -> Self:
        dtype = get_tile_type(self, rank=None).dtype
        return self.astype(dtype if dtype.bits >= 32 else f32 if dtype.is_float else i32)

    def _reduce(self, kind: Literal["add", "max", "min"], axis: int | None, keepdims: bool) -> Self:
        tile = self._widen()
        if axis is None:
            return tile.reshape(-1)._reduce(kind, 0, keepdims).item()
        axis = to_axis(axis, self.ndim)
        matrix_shape, dim = _get_matrix_axis(self.shape, axis)
        if matrix_shape[dim] != self.shape[axis] or (tile.dtype.is_unsigned and kind != "add"):
            (total,) = reduce_tiles([tile], axis, _make_combiner(kind), is_commutative=True)
        else:
            total = tile.to_matrix(matrix_shape).apply_op(
                builders.reduce, replace_size(matrix_shape, dim, 1), kind, dim
            )
            total = total.to_matrix(replace_size(self.shape, axis, 1))
        result: Self = remove_axis(total, axis, keepdims)
        return result

    def sum(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self._reduce("add", axis, keepdims)

    def max(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self._reduce("max", axis, keepdims)

    def min(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self._reduce("min", axis, keepdims)

    def prod(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        (total,) = reduce_tiles([self._widen()], axis, _make_combiner("mul"), is_commutative=True)
        result: Self = remove_axis(total, axis, keepdims)
        return result

    def any(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self.astype(i1).max(axis, keepdims=keepdims).astype(i1)

    def all(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self.astype(i1).min(axis, keepdims=keepdims).astype(i1)

    def _find_index(
        self, is_better: Callable[[Any, Any], Any], axis: int | None, keepdims: bool
    ) -> Self:
        if axis is None:
            return self.reshape(-1)._find_index(is_better, 0, keepdims).item()
        tiles = [self._widen(), create_indices(self.shape, axis)]
        _, index = reduce_tiles(tiles, axis, _make_index_combiner(is_better), is_commutative=True)
        result: Self = remove_axis(index, axis, keepdims)
        return result

    def argmax(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        """Returns the first index of the maximum, or of a NaN, as i32."""
        return self._find_index(operator.gt, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = True) -> Self:
        return self._find_index(operator.lt, axis, keepdims)

    def cumsum(self, axis: int, *, reverse: bool = False) -> Self:
        result: Self = scan_tiles([self._widen()], axis, _make_combiner("add"), reverse)[0]
        return result

    def cumprod(self, axis: int, *, reverse: bool = False) -> Self:
        result: Self = scan_tiles([self._widen()], axis, _make_combiner("mul"), reverse)[0]
        return result

    def _sort(self, axis: int, descending: bool) -> tuple[Self, Self]:
        axis = to_axis(axis, len(get_tile_type(self, rank=None).shape))
        matrix_shape, dim = _get_matrix_axis(self.shape, axis)
        if matrix_shape[dim] != self.shape[axis]:
            values, indices = self.T._sort(-1, descending)
            return values.T, indices.T
        keys: Any = self.astype(i32 if self.dtype == i1 else get_compute_dtype(self.dtype))
        # The dialect orders integers as signed.
        sign_bit = 1 << keys.dtype.bits - 1 if keys.dtype.is_unsigned else 0
        keys = (keys ^ sign_bit if sign_bit else keys).to_matrix(matrix_shape)
        types = [keys.type, keys.get_type_with(i32)]
        keys, indices = builders.sort(keys, dim, descending, results=types)
        values = (keys ^ sign_bit if sign_bit else keys).astype(self.dtype)
        return values.to_matrix(self.shape), indices.to_matrix(self.shape)

    def sort(self, axis: int = -1, *, descending: bool = False) -> Self:
        """Returns the sorted tile. NaN is greater than every number."""
        return self._sort(axis, descending)[0]

    def argsort(self, axis: int = -1, *, descending: bool = False) -> Self:
        """Returns the i32 indices that sort the tile. Equal elements keep their order."""
        return self._sort(axis, descending)[1]

    def topk(self, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Self, Self]:
        """Returns the `k` largest elements in descending order, and their indices."""
        values, indices = self._sort(axis, largest)
        if not 0 < to_integer(k, "k") <= self.shape[axis]:
            raise ValueError(f"k must be from 1 to {self.shape[axis]}, not {k}")
        key = (slice(None),) * to_axis(axis, self.ndim) + (slice(k),)
        return values[key], indices[key]


def create_indices(shape: tuple[int, ...], axis: int) -> Any:
    """Returns an i32 tile of each element's index along `axis`."""
    axis = to_axis(axis, len(shape))
    is_last = axis == len(shape) - 1
    indices = builders.iota(int(is_last), results=[TileType(shape, i32)])
    if is_last or len(shape) == 2:
        return indices
    size = ir.emit_constant(shape[1], indices.type)
    return ir.emit("arith.remui" if axis else "arith.divui", [indices, size], [indices.type])[0]
