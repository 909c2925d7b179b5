"""Interval analysis of a kernel's integer scalars, which proves the absence of overflow."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilecore._language.ir import Block, Operation, Origin, Value
from tilecore._language.ranges import RangeBody
from tilecore._language.tiles import PREDICATES
from tilecore._language.types import MAX_SIZE, DType, i1, i64


class Interval(NamedTuple):
    """Both bounds are inclusive."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def contains(self, other: "Interval") -> bool:
        return self.low <= other.low and other.high <= self.high

    def clamp(self, limits: "Interval") -> "Interval":
        return Interval(*(max(limits.low, min(bound, limits.high)) for bound in self))

    def add(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def negate(self) -> "Interval":
        return Interval(-self.high, -self.low)


_ZERO = Interval(0, 0)
# More iterations than a GPU runs in two years. A counter of them needs no check for overflow.
_MAX_TRIP_COUNT = 1 << 56


def get_limits(dtype: DType) -> Interval:
    return Interval(dtype.min_integer, dtype.min_integer + (1 << dtype.bits) - 1)


def _join(*intervals: Interval | None) -> Interval:
    bounds = [bound for interval in intervals if interval for bound in interval]
    return Interval(min(bounds), max(bounds))


def _join_corners(function: Callable[[int, int], int], x: Interval, y: Interval) -> Interval:
    """Returns the range of a `function` that is monotonic in each argument."""
    corners = list(itertools.starmap(function, itertools.product(x, y)))
    return Interval(min(corners), max(corners))


def _bound_quotient(x: Interval, y: Interval, is_ceiling: bool) -> Interval:
    def divide(dividend: int, divisor: int) -> int:
        rounds_up = is_ceiling or (dividend < 0) != (divisor < 0)
        return -(-dividend // divisor) if rounds_up else dividend // divisor

    divisors = Interval(y.low, min(y.high, -1)), Interval(max(y.low, 1), y.high)
    quotients = [_join_corners(divide, x, d) for d in divisors if d.low <= d.high]
    return _join(*quotients, _ZERO if y.contains(_ZERO) else None)


def _bound_remainder(x: Interval, y: Interval) -> Interval:
    limit = max(y.magnitude - 1, 0)
    return _join(x, _ZERO).clamp(Interval(-limit, limit))


def _bound_bitwise(x: Interval, y: Interval) -> Interval:
    limit = 1 << max((bound if bound >= 0 else ~bound).bit_length() for bound in (*x, *y))
    return Interval(-limit if min(x.low, y.low) < 0 else 0, limit - 1)


def _bound_and(x: Interval, y: Interval) -> Interval:
    masks = [operand.high for operand in (x, y) if operand.low >= 0]
    return Interval(0, min(masks)) if masks else _bound_bitwise(x, y)


def _bound_shift(function: Callable[[int, int], int], x: Interval, y: Interval) -> Interval:
    """A negative amount gives 0, or -1 for a negative `x`."""
    for_negative = Interval(-(x.low < 0), 0) if y.low < 0 else None
    return _join(_join_corners(function, x, y.clamp(Interval(0, 64))), for_negative)


# The exact range of each op's result, from those of its integer operands.
TRANSFER_FUNCTIONS: dict[str, Callable[..., Interval]] = {
    "arith.addi": Interval.add,
    "arith.subi": lambda x, y: x.add(y.negate()),
    "arith.muli": lambda x, y: _join_corners(operator.mul, x, y),
    "arith.divsi": lambda x, y: _bound_quotient(x, y, is_ceiling=False),
    "arith.ceildivsi": lambda x, y: _bound_quotient(x, y, is_ceiling=True),
    "arith.remsi": _bound_remainder,
    "arith.minsi": lambda x, y: _join_corners(min, x, y),
    "arith.maxsi": lambda x, y: _join_corners(max, x, y),
    "arith.andi": _bound_and,
    "arith.ori": _bound_bitwise,
    "arith.xori": _bound_bitwise,
    "arith.shli": lambda x, y: _bound_shift(operator.lshift, x, y),
    "arith.shrsi": lambda x, y: _bound_shift(operator.rshift, x, y),
    "arith.select": _join,
    "arith.extsi": _join,
    "math.absi": lambda x: Interval(0, x.magnitude),
}
# These have only tile results, and regions that use no outer value.
_COMBINER_OPS = ("tile.generic_reduce", "tile.scan")


def is_integer(value: Value) -> bool:
    return isinstance(value.type, DType) and not value.type.is_float and value.type.bits > 1


def is_python_integer(value: Value) -> bool:
    return value.origin != Origin.ARRAY and is_integer(value)


# The ranges, by SSA name, that hold if a condition has some outcome; None if it never has that.
_Facts = dict[str, Interval] | None
# By the predicate of `arith.cmpi`: whether its operands are swapped, and the least difference.
_ORDERS = {
    f"{PREDICATES[name][0]} : i64": order
    for name, order in {
        "lt": (False, 1),
        "le": (False, 0),
        "gt": (True, 1),
        "ge": (True, 0),
    }.items()
}


def _intersect_facts(first: _Facts, second: _Facts) -> _Facts:
    if first is None or second is None:
        return None
    return first | {name: x.clamp(first.get(name, x)) for name, x in second.items()}


def _join_facts(first: _Facts, second: _Facts) -> _Facts:
    if first is None or second is None:
        return second if first is None else first
    return {name: _join(x, second[name]) for name, x in first.items() if name in second}


class _Increment(NamedTuple):
    """A value is a loop's carried argument plus `delta`, or else is in `reset`."""

    delta: Interval
    reset: Interval | None = None

    def shift(self, offset: Interval) -> "_Increment":
        return _Increment(self.delta.add(offset), self.reset and self.reset.add(offset))

    def repeat(self, count: int) -> "_Increment":
        """Returns the effect of up to `count` iterations."""
        delta = Interval(count * min(self.delta.low, 0), count * max(self.delta.high, 0))
        return _Increment(delta, self.reset and self.reset.add(delta))

    def apply(self, start: Interval) -> Interval:
        return _join(start.add(self.delta), self.reset)


class IntervalAnalysis:
    """Bounds each integer scalar of a function, with Python's unbounded integers as the model."""

    def __init__(self, body: Block, inputs: Mapping[str, Interval]) -> None:
        """`inputs` has the ranges of the sizes and the scalar arguments, by SSA name."""
        self._known = dict(inputs)
        self._intervals: dict[str, Interval] = {}
        self._increments: dict[str, dict[str, _Increment]] = {}
        """By a value's name, then by the name of a loop's argument."""
        self._facts: dict[str, tuple[_Facts, _Facts]] = {}
        """By the name of an i1: what holds if it is false, and if it is true."""
        self.overflow_bits: dict[str, int] = {}
        """For each Python integer that may overflow its type: 64 if it may also overflow i64."""
        for argument in filter(is_integer, body.arguments):
            self._define(argument, None)
        self._visit_block(body)

    def _get(self, value: Value) -> Interval:
        return self._intervals[value.name]

    def _define(
        self,
        value: Value,
        interval: Interval | None,
        increments: dict[str, _Increment] | None = None,
    ) -> None:
        assert isinstance(value.type, DType)
        limits = get_limits(value.type)
        interval = self._known.get(value.name, interval or limits)
        self.overflow_bits.pop(value.name, None)
        if limits.contains(interval):
            pass
        elif value.origin == Origin.ARRAY:  # It wraps.
            interval, increments = limits, None
        else:
            clamped = interval.clamp(get_limits(i64))
            self.overflow_bits[value.name] = 32 if clamped == interval else 64
            interval = clamped
        self._intervals[value.name], self._increments[value.name] = interval, increments or {}

    def _visit_block(self, block: Block) -> None:
        for operation in block.operations:
            if operation.name in ("scf.for", "scf.while"):
                self._visit_loop(operation)
            elif operation.name == "scf.if":
                self._visit_branch(operation)
            elif operation.regions and operation.name not in _COMBINER_OPS:
                self._visit_regions(operation)
            elif [result.type for result in operation.results] == [i1]:
                self._facts[operation.results[0].name] = self._find_facts(operation)
            else:
                for result in filter(is_integer, operation.results):
                    self._visit_result(operation, result)

    def _visit_result(self, operation: Operation, result: Value) -> None:
        name, operands = operation.name, list(filter(is_integer, operation.operands))
        if name in TRANSFER_FUNCTIONS:
            interval = TRANSFER_FUNCTIONS[name](*map(self._get, operands))
            self._define(result, interval, self._find_increments(name, operands))
        elif result.constant is not None:
            self._define(result, Interval(int(result.constant), int(result.constant)))
        elif name == "arith.extui":
            self._define(result, self._get(operands[0]) if operands else Interval(0, 1))
        else:
            self._define(result, Interval(0, MAX_SIZE) if name == "tile.dim" else None)

    def _find_increments(self, name: str, operands: Sequence[Value]) -> dict[str, _Increment]:
        if name in ("arith.select", "arith.minsi", "arith.maxsi"):
            return self._merge_increments(operands)
        if name not in ("arith.addi", "arith.subi"):
            return {}
        x, y = operands
        if name == "arith.subi":
            terms = [(x, self._get(y).negate())]
        else:
            terms = [(y, self._get(x)), (x, self._get(y))]
        return {
            base: increment.shift(offset)
            for value, offset in terms
            for base, increment in self._increments[value.name].items()
        }

    def _merge_increments(self, values: Sequence[Value]) -> dict[str, _Increment]:
        """Returns the increments of a value that equals one of `values`."""
        merged = {}
        for base in {base for value in values for base in self._increments[value.name]}:
            increments = [self._increments[value.name].get(base) for value in values]
            pairs = zip(increments, values, strict=True)
            resets = [x.reset if x else self._get(value) for x, value in pairs]
            delta = _join(*(x.delta for x in increments if x))
            merged[base] = _Increment(delta, _join(*resets) if any(resets) else None)
        return merged

    def _get_facts(self, condition: Value) -> tuple[_Facts, _Facts]:
        return self._facts.get(condition.name, ({}, {}))

    def _assume_order(self, smaller: Value, larger: Value, difference: int) -> _Facts:
        x, y = self._get(smaller), self._get(larger)
        return {
            smaller.name: Interval(x.low, y.high - difference).clamp(x),
            larger.name: Interval(x.low + difference, y.high).clamp(y),
        }

    def _find_facts(self, operation: Operation) -> tuple[_Facts, _Facts]:
        """Returns what holds if the i1 result of `operation` is false, and if it is true."""
        name, operands, constant = operation.name, operation.operands, operation.results[0].constant
        if constant is not None:
            return (None, {}) if constant else ({}, None)
        order = _ORDERS.get(operation.attributes.get("predicate") or "")
        if name == "arith.cmpi" and order and all(map(is_integer, operands)):
            (x, y), difference = operands[:: -1 if order[0] else 1], order[1]
            return self._assume_order(y, x, 1 - difference), self._assume_order(x, y, difference)
        if name not in ("arith.andi", "arith.ori", "arith.xori"):
            return {}, {}
        (x_false, x_true), (y_false, y_true) = map(self._get_facts, operands)
        if name == "arith.andi":
            return _join_facts(x_false, y_false), _intersect_facts(x_true, y_true)
        if name == "arith.ori":
            return _intersect_facts(x_false, y_false), _join_facts(x_true, y_true)
        return (x_true, x_false) if y_false is None else ({}, {})

    def _visit_branch(self, operation: Operation) -> None:
        """Visits each arm with the ranges that its outcome of the condition implies."""
        results = operation.results
        ranges: list[dict[str, Interval]] = []
        outcomes: dict[tuple[str, int], _Facts] = {}
        arms = [block for block in operation.regions if block]
        for arm, assumed in zip(arms, self._get_facts(operation.operands[0])[::-1], strict=True):
            outer = {name: self._intervals[name] for name in assumed or {}}
            self._intervals |= _intersect_facts(outer, assumed) or {}
            self._visit_block(arm)
            pairs = list(zip(results, arm.operations[-1].operands, strict=True))
            ranges.append({x.name: self._get(y) for x, y in pairs if is_integer(x)})
            self._intervals |= outer
            for result, yielded in pairs:
                for outcome, facts in enumerate(self._get_facts(yielded)):
                    if (facts := _intersect_facts(assumed, facts)) is not None:
                        renamed = {x.name: facts[y.name] for x, y in pairs if y.name in facts}
                        facts = facts | (_intersect_facts(ranges[-1], renamed) or {})
                    key = result.name, outcome
                    outcomes[key] = _join_facts(outcomes.get(key), facts)
        for index, result in enumerate(results):
            if result.type == i1:
                self._facts[result.name] = outcomes[result.name, 0], outcomes[result.name, 1]
            elif is_integer(result):
                increments = self._merge_increments(
                    [x.operations[-1].operands[index] for x in arms]
                )
                self._define(result, _join(*(x[result.name] for x in ranges)), increments)

    def _visit_regions(self, operation: Operation) -> None:
        for block in filter(None, operation.regions):
            # Only the block of `tile.for_tiles` has arguments, each of which is below its bound.
            for origin, bound in zip(block.arguments, operation.operands, strict=False):
                self._define(origin, Interval(0, min(max(self._get(bound).high, 1), 2**31) - 1))
            self._visit_block(block)
        for result in filter(is_integer, operation.results):
            self._define(result, None)

    def _bound_counter(self, body: RangeBody) -> int:
        """Records the range of the loop's variable, and returns the maximum trip count."""
        assert isinstance(body.arguments[0].type, DType)
        limits = get_limits(body.arguments[0].type)
        start, stop, step = (self._get(bound).clamp(limits) for bound in body.bounds)
        low = min(start.low, stop.low + 1) if step.low < 0 else start.low
        high = max(start.high, stop.high - 1) if step.high > 0 else start.high
        self._known[body.item_name] = Interval(low, high)
        self._define(body.arguments[0], None)
        return (high - low) // max(step.low, -step.high, 1) + 1

    def _visit_loop(self, operation: Operation) -> None:
        body = operation.regions[-1]
        assert body is not None
        is_counted = isinstance(body, RangeBody)
        trip_count = self._bound_counter(body) if isinstance(body, RangeBody) else _MAX_TRIP_COUNT
        yielded = body.operations[-1].operands
        # Each of these ends with the carried values.
        columns = body.arguments, operation.operands, yielded, operation.results
        count = len(body.arguments) - is_counted
        rows = zip(*(column[len(column) - count :] for column in columns), strict=True)
        carried = []
        for row in rows:
            if is_python_integer(row[0]):
                carried.append(_Carried(*row))
            elif is_integer(row[0]):
                self._define(row[0], None)
                self._define(row[3], None)

        def visit_body(assumed: Sequence[Interval]) -> list[Interval]:
            nonlocal trip_count
            for entry, interval in zip(carried, assumed, strict=True):
                self._define(entry.argument, interval, {entry.argument.name: _Increment(_ZERO)})
            self._visit_block(body)
            if is_counted:
                return [self._bound_carried(entry, trip_count - 1) for entry in carried]
            trip_count, ranges = self._bound_while(carried, operation.operands[0], yielded[0])
            return ranges

        # Iterates to a fixed point. From the second round on, a range that grows becomes unbounded.
        assumed, is_widened = [self._get(entry.initial) for entry in carried], False
        for round_index in itertools.count():
            required = visit_body(assumed)
            if all(map(Interval.contains, assumed, required)):
                break
            is_widened = round_index > 0
            assumed = [
                old if old.contains(new) else get_limits(i64) if is_widened else new
                for old, new in zip(assumed, required, strict=True)
            ]
        if is_widened:
            visit_body(required)
        for entry in carried:
            self._define_loop_result(entry, trip_count)

    def _bound_while(
        self, carried: Sequence["_Carried"], first_condition: Value, next_condition: Value
    ) -> tuple[int, list[Interval]]:
        """Returns a `while` loop's maximum trip count, and the ranges of `carried` in its body."""

        def refine(value: Value, condition: Value) -> Interval:
            interval = self._get(value)
            return (self._get_facts(condition)[1] or {}).get(value.name, interval).clamp(interval)

        trip_count, ranges = _MAX_TRIP_COUNT, []
        for entry in carried:
            initial = refine(entry.initial, first_condition)
            ranges.append(limits := _join(initial, refine(entry.final, next_condition)))
            increment = self._increments[entry.final.name].get(entry.argument.name)
            if increment and not increment.reset and not increment.delta.contains(_ZERO):
                min_step = min(map(abs, increment.delta))
                trip_count = min(trip_count, (limits.high - limits.low) // min_step + 1)
        bounds = [self._bound_carried(entry, trip_count - 1) for entry in carried]
        return trip_count, list(map(Interval.clamp, ranges, bounds))

    def _bound_carried(self, entry: "_Carried", iteration_count: int) -> Interval:
        """Returns the range of a carried integer after up to `iteration_count` iterations."""
        initial = self._get(entry.initial)
        if increment := self._increments[entry.final.name].get(entry.argument.name):
            return increment.repeat(iteration_count).apply(initial).clamp(get_limits(i64))
        return _join(initial, self._get(entry.final))

    def _define_loop_result(self, entry: "_Carried", trip_count: int) -> None:
        increments = {}
        if increment := self._increments[entry.final.name].get(entry.argument.name):
            delta, reset = increment.repeat(trip_count)
            for base, outer in self._increments[entry.initial.name].items():
                outer = outer.shift(delta)
                resets = reset, outer.reset
                increments[base] = _Increment(outer.delta, _join(*resets) if any(resets) else None)
        limits = _join(self._get(entry.initial), self._get(entry.final))
        self._define(entry.result, self._bound_carried(entry, trip_count).clamp(limits), increments)
        # A loop's argument and its result must have the same type.
        names = entry.argument.name, entry.result.name
        if any(name in self.overflow_bits for name in names):
            self.overflow_bits.update(dict.fromkeys(names, 32))


class _Carried(NamedTuple):
    argument: Value
    initial: Value
    final: Value
    result: Value
