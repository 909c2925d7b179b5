"""Implements `for` and `while`, with `scf.for`, `scf.while` or `tile.for_tiles` if traced.

`jumps` has replaced each `break` with an assignment to a flag, which `flag_accessor` returns.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from types import CellType, FunctionType
from typing import Any

from tilecore._language import builders, ir
from tilecore._language.carried import Loop
from tilecore._language.ir import Block, Value
from tilecore._language.launch import Range, Tiles, is_in_launch, launch
from tilecore._language.python_numbers import set_origin
from tilecore._language.ranges import CountedRange, RangeBody, to_tile_bound
from tilecore._language.references import get_cells
from tilecore._language.statements import convert_to_yield, snapshot_frames
from tilecore._language.tiles import Tile, emit_elementwise
from tilecore._language.types import i1, i32


def _get_flag(flag_accessor: FunctionType) -> CellType:
    flags: list[CellType] = list(get_cells(flag_accessor).values())
    return flags[0]


def _iterate_tiles(loop: Loop, tiles: Tiles) -> Iterator[Any]:
    def get_origin() -> Any:
        for coordinate in loop.body.arguments:
            set_origin(coordinate, ir.Origin.COUNTER)
        return loop.body.arguments[0] if tiles.is_one_dimensional else tuple(loop.body.arguments)

    loop.can_carry = False
    bounds = [to_tile_bound(bound) for bound in tiles.bounds]
    # An exception in the body does not reach this generator, so it cannot use `with`.
    region = contextlib.nullcontext() if is_in_launch() else launch()
    region.__enter__()
    yield from loop.trace_body(lambda: Block([i32] * len(bounds)), get_origin)
    if loop.flag.cell_contents is not True:
        loop.raise_syntax_error(
            "cannot `break` out of tilecore.tiles, whose iterations run in parallel; use `continue`"
        )
    loop.body.__exit__()
    builders.for_tiles(bounds, tiles.steps, regions=[loop.body])
    ir.annotate_last_op("tile.scheduler", tiles.scheduler)
    loop.finish()
    region.__exit__(None, None, None)


def _emit_while(loop: Loop, operands: Sequence[Value], stop: Tile | None = None) -> None:
    """Emits the `scf.while` of `loop`, whose body is closed.

    The first argument is the flag. With `stop`, it is a counter, and the second is the flag.
    """
    flag_index = 0 if stop is None else 1
    with Block() as header:
        # `widening` gives equal names equal types.
        header.arguments = [header.create_value(x.type, x.name) for x in loop.body.arguments]
        condition = header.arguments[flag_index]
        if stop is not None:
            condition = condition & (header.arguments[0] < stop)
        ir.emit("scf.condition", [condition, *header.arguments])
    types = [operand.type for operand in operands]
    results = ir.emit("scf.while", operands, types, regions=[header, loop.body])
    loop.flag.cell_contents = results[flag_index]
    loop.finish(results[flag_index + 1 :])


def _iterate_range(loop: Loop, items: Range) -> Iterator[Any]:
    counted = CountedRange(*items.bounds)
    yield from loop.trace_body(
        lambda: RangeBody([counted.dtype]), lambda: counted.compute_item(loop.body)
    )
    if loop.flag.cell_contents is True:
        initial = loop.close_body()
        types = [value.type for value in initial]
        loop.finish(ir.emit("scf.for", [*counted.operands, *initial], types, regions=[loop.body]))
        return
    start, stop, step = counted.operands
    counter = emit_elementwise("arith.addi", loop.body.arguments[0], step)
    loop.body.arguments.append(loop.body.create_value(i1))
    initial = loop.close_body([counter, convert_to_yield(loop.flag.cell_contents, i1)])
    # As for the bound of `scf.for`, `widening` asserts that this operand fits its type.
    _emit_while(loop, [start, ir.emit_constant(True), *initial], stop.view(stop.dtype))


def _iterate_until_break(iterable: Iterable[Any], flag_accessor: FunctionType) -> Iterator[Any]:
    """Unrolls a loop. After a traced `break`, the rewritten body tests the flag itself."""
    iterator, end = iter(iterable), object()
    while (flag := flag_accessor()) is not False:
        item = next(iterator, end) if flag is True else _advance_speculatively(iterator, end)
        if item is end:
            return
        yield item


def _advance_speculatively(iterator: Iterator[Any], end: object) -> Any:
    """Returns `next(iterator, end)`, and raises if that has an observable effect."""
    snapshot, trace = snapshot_frames(), ir.get_trace()
    operation_count = trace.operation_count
    item = next(iterator, end)
    if snapshot.find_changes() or trace.operation_count != operation_count:
        raise TypeError(
            "a `break` on a traced condition cannot stop an iterator that has side effects or "
            "another reference; iterate over a list of its items"
        )
    return item


def iterate(
    iterable: Iterable[Any],
    jump_line: int | None,
    accessor: FunctionType,
    assigned: list[str],
    flag_accessor: FunctionType | None,
) -> Iterable[Any]:
    """Replaces the iterable of a `for`. `assigned` lists the variables that the body assigns."""
    if not isinstance(iterable, Range | Tiles):
        return iterable if flag_accessor is None else _iterate_until_break(iterable, flag_accessor)
    loop = Loop(jump_line, accessor, assigned, flag_accessor and _get_flag(flag_accessor))
    if isinstance(iterable, Tiles):
        return _iterate_tiles(loop, iterable)
    return _iterate_range(loop, iterable)


def iterate_while(
    jump_line: int | None, accessor: FunctionType, assigned: list[str], flag_accessor: FunctionType
) -> Iterator[None]:
    """Replaces a `while`, whose body ends by assigning the next condition to the flag.

    Iterations are unrolled until that condition is traced. One `scf.while` runs the rest.
    """
    while (condition := flag_accessor()) is True:
        yield None
    if condition is False:
        return
    if not is_in_launch():
        raise TypeError(
            f"the condition of this `while` is {condition!r}, so it must be inside a launch"
        )
    loop = Loop(jump_line, accessor, assigned, _get_flag(flag_accessor))
    yield from loop.trace_body(lambda: Block([i1]), lambda: None)
    initial = loop.close_body([convert_to_yield(loop.flag.cell_contents, i1)])
    _emit_while(loop, [condition, *initial])
