"""The shapes of tiles: reshaping, slicing, broadcasting and concatenation.

The dialect's tiles are matrices. A tile of rank 1 is one row, and one of rank 3 has a row for each
pair of leading indices, so each function here maps its axes to rows and columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, TypeVar

from tilecore._language import builders, ir
from tilecore._language.ir import Value
from tilecore._language.types import DType, TileType, to_integer, to_tile_shape

ShapedT = TypeVar("ShapedT", bound="Shaped")


def get_tile_type(tile: object, name: str = "the operand", rank: int | None = 2) -> TileType:
    """Returns the type of `tile`, which must have `rank` unless that is None."""
    if not isinstance(tile, Shaped) or not isinstance(tile.type, TileType):
        raise TypeError(f"{name} must be a tile, not {tile!r}")
    if rank not in (None, tile.ndim):
        raise ValueError(f"{name} must be a tile of rank {rank}, not of shape {tile.shape}")
    return tile.type


def to_axis(axis: int, rank: int) -> int:
    if not -rank <= to_integer(axis, "axis") < rank:
        raise ValueError(f"axis must be {' or '.join(map(str, range(rank)))}, not {axis}")
    return axis % rank


def replace_size(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def split_at_axis(shape: Sequence[int], axis: int) -> tuple[tuple[int, int], int, int]:
    """Returns a matrix shape, the dimension of it that starts with `axis`, and that axis's step."""
    if axis == 0 and len(shape) > 1:
        return (math.prod(shape[:-1]), shape[-1]), 0, math.prod(shape[1:-1])
    return (math.prod(shape[:axis]), math.prod(shape[axis:])), 1, math.prod(shape[axis + 1 :])


class Shaped(Value):
    """The part of `Tile` that rearranges elements."""

    type: DType | TileType

    @property
    def dtype(self) -> DType:
        return self.type.dtype if isinstance(self.type, TileType) else self.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape if isinstance(self.type, TileType) else ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def apply_op(self, op: Callable[..., Any], shape: Sequence[int], *arguments: object) -> Self:
        """Emits `op` with a result of `shape`."""
        result: Self = op(self, *arguments, results=[TileType(tuple(shape), self.dtype)])
        return result

    def reshape(self, *shape: Any) -> Self:
        """Returns the same elements in row-major order. One size can be -1."""
        count = math.prod(get_tile_type(self, rank=None).shape)
        sizes = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape)
        sizes = [to_integer(size, "each size in shape") for size in sizes]
        if -1 in sizes and 0 not in sizes:
            sizes[sizes.index(-1)] = count // -math.prod(sizes)
        if math.prod(sizes) != count:
            raise ValueError(f"cannot reshape a tile of {self.shape} to {shape}")
        type = TileType(to_tile_shape(sizes), self.dtype)
        if str(type) != str(self.type):
            return self.apply_op(builders.reshape, sizes)
        ir.mark_used(self)
        alias: Self = self.block.create_value(type, self.name)
        return alias

    def to_matrix(self, shape: Sequence[int]) -> Self:
        """Like `reshape`, but keeps a layout if `shape` is the present one."""
        return self if self.shape == tuple(shape) else self.reshape(shape)

    def item(self) -> Self:
        """Returns the only element as a scalar."""
        if not self.shape:
            return self
        if math.prod(self.shape) != 1:
            raise ValueError(f"item requires a tile of one element, not of shape {self.shape}")
        result: Self = builders.item(self, results=[self.dtype])
        return result

    def broadcast_to(self, shape: Sequence[int]) -> Self:
        """Returns a tile of `shape`, by NumPy's rules."""
        shape = to_tile_shape(shape)
        if not self.shape:
            return self.apply_op(builders.splat, shape)
        source = (1,) * (len(shape) - self.ndim) + self.shape
        pairs = zip(source, shape, strict=False)
        if len(source) > len(shape) or any(size not in (1, goal) for size, goal in pairs):
            raise ValueError(f"cannot broadcast a tile of {self.shape} to {shape}")
        result = self.to_matrix(source)
        if len(shape) == 3 and source[0] < shape[0] and source[1] > 1:
            # The dialect repeats each element, so the leading axis gets its own dimension.
            result = result.broadcast_to((1, *shape[1:])).reshape(1, -1)
            return result.broadcast_to((shape[0], result.shape[1])).reshape(shape)
        return result if source == shape else result.apply_op(builders.broadcast, shape)

    def repeat(self, repeats: int, axis: int) -> Self:
        """Repeats each element `repeats` times along `axis`, as `numpy.repeat` does."""
        axis = to_axis(axis, len(get_tile_type(self, rank=None).shape))
        size = self.shape[axis] * to_integer(repeats, "repeats")
        shape = to_tile_shape(replace_size(self.shape, axis, size), "the repeated shape")
        if (self.ndim, axis) != (3, 0):
            return self.apply_op(builders.broadcast, shape)
        return self.reshape(self.shape[0], -1).repeat(repeats, 0).reshape(shape)

    @property
    def T(self) -> Self:
        """The tile with its last two axes swapped."""
        if len(get_tile_type(self, rank=None).shape) == 3:
            return concatenate([self[index].T[None] for index in range(self.shape[0])], 0)
        if self.ndim == 1:
            return self.reshape(self.shape)
        return self.apply_op(builders.transpose, self.shape[::-1])

    def _slice(self, axis: int, indices: range) -> Self:
        size, count, step = self.shape[axis], len(indices), indices.step
        shape = replace_size(self.shape, axis, count)
        if count > 1 and count * step > size:
            return concatenate(
                [self._slice(axis, indices[:-1]), self._slice(axis, indices[-1:])], axis
            )
        if count > 1 and step > 1:
            start = min(indices.start, size - count * step)
            inner_count = math.prod(self.shape[axis + 1 :])
            groups = self._slice(axis, range(start, start + count * step))
            offset = (indices.start - start) * inner_count
            selected = groups.reshape(-1, step * inner_count)[:, offset : offset + inner_count]
            return selected.reshape(shape)
        matrix_shape, dim, unit = split_at_axis(self.shape, axis)
        origin = replace_size((0, 0), dim, indices.start * unit)
        matrix = self.to_matrix(matrix_shape)
        part = matrix.apply_op(
            builders.extract, replace_size(matrix_shape, dim, count * unit), origin
        )
        return part.to_matrix(shape)

    def __getitem__(self, key: Any) -> Self:
        """Takes constant integers and slices, None and `...`, as in `x[:, 32:64]`."""
        rank = len(get_tile_type(self, rank=None).shape)
        parts = list(key) if isinstance(key, tuple) else [key]
        index_count = sum(part is not None and part is not ... for part in parts)
        ellipses = [index for index, part in enumerate(parts) if part is ...] or [len(parts)]
        if index_count > rank or len(ellipses) > 1:
            raise IndexError(f"{key!r} has too many indices for a tile of {self.shape}")
        parts[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (rank - index_count)
        result, shape, axes = self, [], iter(range(rank))
        for part in parts:
            if part is None:
                shape.append(1)
                continue
            axis = next(axes)
            indices = _to_range(part, self.shape[axis])
            if len(indices) < self.shape[axis]:
                result = result._slice(axis, indices)
            if isinstance(part, slice):
                shape.append(len(indices))
        return result.reshape(shape) if shape else result.item()

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self!r} cannot be iterated or unpacked")


def _to_range(part: Any, size: int) -> range:
    """Returns the indices that the integer or slice `part` selects from an axis of `size`."""
    if not isinstance(part, slice):
        index = to_integer(part, "an index of a tile")
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for an axis of size {size}")
        return range(index % size, index % size + 1)
    indices = range(size)[part]
    if not indices or indices.step < 0:
        raise ValueError(f"a slice of a tile must be non-empty, with a positive step, not {part!r}")
    return indices


def concatenate(tiles: Sequence[ShapedT], axis: int) -> ShapedT:
    """Joins tiles of one element type along `axis`."""
    first = tiles[0]
    axis = to_axis(axis, len(get_tile_type(first, "each operand", rank=None).shape))
    for tile in tiles:
        get_tile_type(tile, "each operand", first.ndim)
        if replace_size(tile.shape, axis, 0) != replace_size(first.shape, axis, 0):
            raise ValueError(f"cannot concatenate {first.shape} and {tile.shape} along axis {axis}")
    shape = replace_size(first.shape, axis, sum(tile.shape[axis] for tile in tiles))
    matrix_shape, dim, _ = split_at_axis(shape, axis)
    matrices = [tile.to_matrix(split_at_axis(tile.shape, axis)[0]) for tile in tiles]
    if dim == 1 and len(tiles) == 2 and matrices[0].type == matrices[1].type:
        return matrices[0].apply_op(builders.concat, matrix_shape, matrices[1]).to_matrix(shape)
    result: ShapedT = ir.emit_constant(0, TileType(matrix_shape, first.dtype))
    offset = 0
    for matrix in matrices:
        origin = replace_size((0, 0), dim, offset)
        result = matrix.apply_op(builders.insert, matrix_shape, result, origin)
        offset += matrix.shape[dim]
    return result.to_matrix(shape)
