"""Views of memory, which kernels load tiles from and store tiles to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol

from tilecore._language import builders, ir
from tilecore._language.ir import Operand, Origin, Value
from tilecore._language.python_numbers import set_origin
from tilecore._language.schedule import OpSchedule, schedule_last_op
from tilecore._language.tiles import (
    Tile,
    broadcast_together,
    convert_to_type,
    iota,
    to_index,
    to_number,
    where,
)
from tilecore._language.types import (
    MAX_SIZE,
    DType,
    Shape,
    TileType,
    ViewType,
    i32,
    to_integer,
    to_tile_shape,
)

MemoryOrder = Literal["relaxed", "acquire", "release", "acq_rel"]
MemoryScope = Literal["block", "device", "system"]


class _AtomicMethod(Protocol):
    def __call__(
        self, *operands: Any, order: MemoryOrder | None = None, scope: MemoryScope = "device"
    ) -> Tile: ...


def _make_atomic(kind: str, is_indexed: bool) -> Any:
    value_count = 2 if kind == "compare_exchange" else 1

    def update(
        view: "View",
        *operands: Any,
        order: MemoryOrder | None = None,
        scope: MemoryScope = "device",
    ) -> Tile:
        """Takes an origin or indices, then the values, and returns the previous elements."""
        location_count = view.ndim if is_indexed else 1
        if len(operands) != location_count + value_count:
            location = f"{view.ndim} indices" if is_indexed else "an origin"
            values = "values" if value_count == 1 else "the expected values and the new values"
            raise TypeError(
                f"this atomic takes {location} and {values}, not {len(operands)} arguments"
            )
        coordinates = view._to_origin(operands[:location_count] if is_indexed else operands[0])
        return view._update(kind, coordinates, is_indexed, operands[location_count:], order, scope)

    return update


class View(Value):
    """An array argument of a kernel, or a buffer that it allocated."""

    type: ViewType
    shape: tuple[Any, ...]
    """Each size is an int where it is constant, and otherwise a traced i32."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    def __init__(self, name: str, type: ViewType, block: ir.Block) -> None:
        super().__init__(name, type, block)
        self.shape = type.shape

    def _with_shape(self, shape: Sequence[Any]) -> "View":
        self.shape = tuple(shape)
        return self

    def query_shape(self) -> "View":
        """Emits a `tile.dim` for each dynamic size, and stores the results in `shape`."""
        sizes = enumerate(self.type.shape)
        return self._with_shape([self._query_size(dim) if n is None else n for dim, n in sizes])

    def _query_size(self, dim: int) -> Value:
        size: Value = builders.dim(self, dim, results=[i32])
        size.max_value = MAX_SIZE
        set_origin(size, Origin.ARGUMENT)
        return size

    def _to_origin(self, origin: Sequence[Operand] | Operand) -> Sequence[Tile]:
        coordinates = origin if isinstance(origin, Sequence) else [origin]
        if len(coordinates) != self.ndim:
            raise ValueError(f"the view requires {self.ndim} coordinates, not {len(coordinates)}")
        return [to_index(coordinate, "a coordinate") for coordinate in coordinates]

    def _list_indices(self, origin: Sequence[Tile], shape: Sequence[int]) -> list[Tile]:
        """Returns the coordinates of each element of a tile that spans the last dimensions."""
        if any(size != 1 for size in shape[: -self.ndim]):
            raise ValueError(f"a tile of {shape} does not fit a view of rank {self.ndim}")
        return [
            start if -axis > len(shape) else iota(shape, axis) + start
            for axis, start in enumerate(origin, -self.ndim)
        ]

    def load(
        self,
        origin: Sequence[Operand] | Operand | None = None,
        shape: Sequence[int] | None = None,
        *,
        fill: object = None,
        schedule: OpSchedule | None = None,
    ) -> Tile:
        """Loads the tile that starts at `origin` and spans the last dimensions.

        Out-of-bounds elements read as `fill`, or as zero. A buffer in shared or tensor memory is
        loaded entirely by default.
        """
        coordinates = self._to_origin([0] * self.ndim if origin is None else origin)
        size = to_tile_shape(self.type.shape if shape is None else shape)
        if _spans_planes(size):
            tile = self[self._list_indices(coordinates, size)]
        else:
            type = TileType(size, self.dtype.storage_dtype)
            tile = builders.load(self, coordinates, results=[type])
            schedule_last_op(schedule)
            tile = tile.astype(self.dtype)
        return tile if fill is None else self._fill_out_of_bounds(tile, coordinates, fill)

    def _fill_out_of_bounds(self, tile: Tile, origin: Sequence[Tile], fill: object) -> Tile:
        """Returns `tile` with `fill` outside the view. Interior tiles skip the comparisons."""
        is_interior: Any = True
        sizes = ((1,) * self.ndim + tile.shape)[-self.ndim :]
        for start, size, extent in zip(origin, sizes, self.shape, strict=True):
            is_interior = is_interior & (start >= 0) & (start <= extent - size)
        with ir.Block() as boundary_block:
            in_bounds: Any = True
            indices = self._list_indices(origin, tile.shape)
            for index, extent in zip(indices, self.shape, strict=True):
                in_bounds = in_bounds & (index >= 0) & (index < extent)
            filled = where(in_bounds, tile, fill)
            ir.emit("scf.yield", [filled])
        with ir.Block() as interior_block:
            ir.emit("scf.yield", [convert_to_type(tile, filled.type)])
        regions = [interior_block, boundary_block]
        result: Tile = ir.emit("scf.if", [is_interior], [filled.type], regions=regions)[0]
        return result

    def load_scales(self, origin: Sequence[Operand], shape: Shape) -> Tile:
        """Loads and unpacks the output of `pack_scales`. `origin` counts 128 x 4 atoms."""
        type = TileType(to_tile_shape(shape), self.dtype)
        tile: Tile = builders.load_scales(self, self._to_origin([*origin, 0]), results=[type])
        return tile

    def _to_elements(self, values: object) -> Tile:
        """Converts a tile or a number to the type in which the view stores it."""
        number = to_number(values)
        if not isinstance(number, Tile):
            is_truncated = (
                isinstance(number, float) and self.dtype.bits > 1 and not self.dtype.is_float
            )
            number = convert_to_type(int(number) if is_truncated else number, self.dtype)
        return number.astype(self.dtype).astype(self.dtype.storage_dtype)

    def store(
        self,
        origin: Sequence[Operand] | Operand,
        tile: Tile | float,
        *,
        schedule: OpSchedule | None = None,
    ) -> None:
        """Converts a tile or a scalar to the view's type, and writes it unless out of bounds."""
        elements, coordinates = self._to_elements(tile), self._to_origin(origin)
        if _spans_planes(elements.shape):
            self[self._list_indices(coordinates, elements.shape)] = tile
            return
        builders.store(_to_nonscalar(elements), self, coordinates)
        schedule_last_op(schedule)

    def __getitem__(self, indices: Sequence[Operand] | Operand) -> Tile:
        """Gathers elements, with zero out of bounds. Each index is an integer scalar or tile."""
        coordinates = broadcast_together(self._to_origin(indices))
        result: Tile = builders.gather(
            self, coordinates, results=[coordinates[0].get_type_with(self.dtype.storage_dtype)]
        )
        return result.astype(self.dtype)

    def __setitem__(self, indices: Sequence[Operand] | Operand, values: Tile | float) -> None:
        """Scatters `values`, which broadcast with the indices. Out-of-bounds ones are dropped."""
        *coordinates, elements = broadcast_together(
            [*self._to_origin(indices), self._to_elements(values)]
        )
        builders.scatter(_to_nonscalar(elements), self, coordinates)

    def _update(
        self,
        kind: Any,
        coordinates: Sequence[Tile],
        is_indexed: bool,
        values: Sequence[object],
        order: MemoryOrder | None,
        scope: MemoryScope,
    ) -> Tile:
        tiles = broadcast_together([self._to_elements(value) for value in values])
        if not is_indexed and _spans_planes(tiles[0].shape):
            coordinates, is_indexed = self._list_indices(coordinates, tiles[0].shape), True
        if is_indexed:
            operands = broadcast_together([*coordinates, *tiles])
            coordinates, tiles = operands[: self.ndim], operands[self.ndim :]
        is_scalar = not tiles[0].shape
        *expected, value = map(_to_nonscalar, tiles)
        previous: Tile = (builders.atomic_at if is_indexed else builders.atomic)(
            f"u{kind}" if self.dtype.is_unsigned and kind in ("min", "max") else kind,  # type: ignore[arg-type]
            value,
            self,
            coordinates,
            expected[0] if expected else None,
            # A scalar is usually a counter or a flag for other data, and a tile is the data.
            order or ("acq_rel" if is_scalar else "relaxed"),
            scope,
            results=[value.type],
        )
        return previous.item() if is_scalar else previous

    atomic_add: _AtomicMethod = _make_atomic("add", is_indexed=False)
    atomic_add_at: _AtomicMethod = _make_atomic("add", is_indexed=True)
    atomic_min: _AtomicMethod = _make_atomic("min", is_indexed=False)
    atomic_min_at: _AtomicMethod = _make_atomic("min", is_indexed=True)
    atomic_max: _AtomicMethod = _make_atomic("max", is_indexed=False)
    atomic_max_at: _AtomicMethod = _make_atomic("max", is_indexed=True)
    atomic_and: _AtomicMethod = _make_atomic("and", is_indexed=False)
    atomic_and_at: _AtomicMethod = _make_atomic("and", is_indexed=True)
    atomic_or: _AtomicMethod = _make_atomic("or", is_indexed=False)
    atomic_or_at: _AtomicMethod = _make_atomic("or", is_indexed=True)
    atomic_xor: _AtomicMethod = _make_atomic("xor", is_indexed=False)
    atomic_xor_at: _AtomicMethod = _make_atomic("xor", is_indexed=True)
    atomic_exchange: _AtomicMethod = _make_atomic("exchange", is_indexed=False)
    atomic_exchange_at: _AtomicMethod = _make_atomic("exchange", is_indexed=True)
    atomic_cas: _AtomicMethod = _make_atomic("compare_exchange", is_indexed=False)
    atomic_cas_at: _AtomicMethod = _make_atomic("compare_exchange", is_indexed=True)

    def wait_until(
        self,
        indices: Sequence[Operand] | Operand,
        minimum: Operand,
        *,
        scope: MemoryScope = "device",
    ) -> None:
        """Waits until atomics have raised an int32 element to `minimum`, and acquires."""
        builders.poll(self, self._to_origin(indices), to_index(minimum, "minimum"), scope)

    def permute(self, *order: int) -> "View":
        """Returns a view of the same memory, whose dimension `i` is this view's `order[i]`."""
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"order must be a permutation of 0 to {self.ndim - 1}, not {order}")
        shape = tuple(self.type.shape[dim] for dim in order)
        type = replace(self.type, shape=shape, contiguous=order.index(self.type.contiguous))
        view: View = builders.permute(self, order, results=[type])
        return view._with_shape([self.shape[dim] for dim in order])

    @property
    def T(self) -> "View":
        """The view with its last two dimensions swapped."""
        return self.permute(*range(self.ndim - 2), self.ndim - 1, self.ndim - 2)

    def shrink(self, dim: int, size: Operand) -> "View":
        """Returns the view with the extent of `dim` clamped to `size`."""
        dim = range(self.ndim)[to_integer(dim, "dim")]
        shape = tuple(
            None if other == dim else extent for other, extent in enumerate(self.type.shape)
        )
        view: View = builders.shrink(
            self, dim, to_index(size, "size"), results=[replace(self.type, shape=shape)]
        )
        return view.query_shape()


Value.classes[ViewType] = View


def _spans_planes(shape: Sequence[int]) -> bool:
    """Whether a tile spans three dimensions of its view, so that only indices can address it."""
    return len(shape) == 3 and shape[0] > 1


def _to_nonscalar(tile: Tile) -> Tile:
    return tile if tile.shape else tile.broadcast_to((1, 1))


def empty(shape: Sequence[Operand], dtype: object) -> View:
    """Allocates an array in global memory. If the kernel returns it, it is a result of the call."""
    static = tuple(None if isinstance(n, Value) else to_integer(n, "each size") for n in shape)
    type = ViewType(static, ir.use_dtype(dtype), len(static) - 1)
    sizes = [to_index(n, "each size") if isinstance(n, Value) else n for n in shape]
    view: View = builders.alloc([size for size in sizes if isinstance(size, Value)], results=[type])
    return view._with_shape(sizes)


def require(condition: object, message: str) -> None:
    """Rejects a call with `ValueError(message)` if its sizes and integers violate `condition`."""
    if isinstance(condition, Value):
        ir.emit(
            "cf.assert", [condition], [], {"msg": ir.format_string_attribute("message", message)}
        )
    elif not condition:
        raise ValueError(message)
