"""Maps Python's `range` to `scf.for`, which requires a positive step and no overflow."""

from typing import Any

from tilecore._language import ir
from tilecore._language.launch import BranchBlock, count_host_blocks
from tilecore._language.python_numbers import set_origin
from tilecore._language.tiles import (
    MAX_INDEX,
    Tile,
    convert_to_type,
    emit_elementwise,
    to_index,
    to_number,
    where,
)
from tilecore._language.types import DType, i32
from tilecore._language.views import require


def _to_bound(bound: Any) -> Any:
    number = to_number(bound)
    is_float = number.dtype.is_float if isinstance(number, Tile) else isinstance(number, float)
    if is_float or (isinstance(number, Tile) and number.shape):
        raise TypeError(f"the bounds and the step of a range must be integers, not {bound!r}")
    return number if isinstance(number, Tile) else int(number)


def to_tile_bound(bound: Any) -> Tile:
    """Converts a bound of `tilecore.tiles` to i32, and rejects a 64-bit one that is too large."""
    number = _to_bound(bound)
    if not isinstance(number, Tile) or number.dtype.bits > 32:
        require(number <= MAX_INDEX, f"a bound of tilecore.tiles must be at most {MAX_INDEX}")
    return to_index(number)


def _require_nonzero_step(step: Tile) -> None:
    """Checks on the host if that computes `step` and no branch skips the loop, else on the GPU."""
    trace = ir.get_trace()
    blocks, depth = trace.blocks, count_host_blocks()
    if step.block in blocks[:depth] and not any(isinstance(x, BranchBlock) for x in blocks[depth:]):
        trace.blocks = blocks[:depth]
    require(step != 0, "the step of a range must not be zero")
    trace.blocks = blocks


class RangeBody(ir.Block):
    """The body of the `scf.for` of a `range`, or of its `scf.while` if it has a `break`."""

    bounds: tuple[Tile, Tile, Tile]
    """The start, stop and step of the `range`."""
    item_name: str
    """The SSA name of the loop's variable."""


class CountedRange:
    """The operands of an `scf.for` that has one iteration for each item of a `range`."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        start, stop, step = bounds = [_to_bound(bound) for bound in (start, stop, step)]
        dtypes = [bound.dtype for bound in bounds if isinstance(bound, Tile)]
        dtypes += [ir.get_natural_dtype(bound) for bound in bounds if isinstance(bound, int)]
        self.dtype: DType = max([i32, *dtypes], key=lambda dtype: dtype.bits)
        limit = 2 ** (self.dtype.bits - 1)
        # The arithmetic below relies on wrapping.
        self.start, self.step, self.stop = (
            convert_to_type(bound, self.dtype).drop_origin() for bound in (start, step, stop)
        )
        self.first_counter: int | None = None
        """None if the counter of the `scf.for` is the item itself."""
        max_stop = stop if isinstance(stop, int) else min(stop.max_value or limit, limit - 1)
        if isinstance(step, int) and step > 0 and max_stop - 1 + step < limit:
            self.operands = [self.start, self.stop, self.step]
            return
        if isinstance(step, Tile):
            _require_nonzero_step(step)
        # The trip count is unsigned. If it can exceed `limit`, so must the counter's range.
        self.first_counter = 0 if isinstance(step, int) and abs(step) > 2 else -limit
        first = convert_to_type(self.first_counter, self.dtype)
        last = emit_elementwise("arith.addi", first, self._count_trips(step))
        self.operands = [first, last, convert_to_type(1, self.dtype)]

    def _count_trips(self, step: Any) -> Tile:
        stop = self.stop
        if isinstance(step, int):
            low, high = (self.start, stop) if step > 0 else (stop, self.start)
            stride = self.step if step > 0 else -self.step
        else:
            is_ascending = self.step > 0
            low, high = where(is_ascending, self.start, stop), where(is_ascending, stop, self.start)
            stride = where(is_ascending, self.step, where(self.step == 0, 1, -self.step))
        return where(low < high, emit_elementwise("arith.divui", high - low - 1, stride) + 1, 0)

    def compute_item(self, body: ir.Block) -> Tile:
        """Returns the loop's variable, and describes the `range` in `body`."""
        assert isinstance(body, RangeBody)
        item: Tile = body.arguments[0]
        if self.first_counter is not None:
            index = item - self.first_counter if self.first_counter else item
            item = self.start + index * self.step
        body.bounds, body.item_name = (self.start, self.stop, self.step), item.name
        set_origin(item := item.copy(), ir.Origin.COUNTER)
        return item
