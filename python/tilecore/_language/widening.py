"""Makes a kernel's Python integers exact, without slowing the calls in which they cannot overflow.

The trace computes them in their nominal type, usually i32. Where `IntervalAnalysis` cannot prove
that this suffices for a call's sizes and arguments, the call runs a second version of the trace.
That one computes the affected values in i64, and asserts where even that or a consumer overflows.
"""

import bisect
import copy
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilecore._language.intervals import (
    TRANSFER_FUNCTIONS,
    Interval,
    IntervalAnalysis,
    get_limits,
    is_python_integer,
)
from tilecore._language.ir import Block, Operation, Value, quote_string
from tilecore._language.tiles import MAX_INDEX, PREDICATES
from tilecore._language.types import DType, TileType, Type, i1, i64

# These treat a coordinate outside i32 like any other that is out of bounds.
_COORDINATE_OPS = ("tile.load", "tile.store", "tile.gather", "tile.scatter", "tile.shrink")
# The lower bounds of the intervals into which a call's sizes and arguments are classified.
_BUCKETS = sorted({0, *(sign << bits for sign in (-1, 1) for bits in range(64))})
_MAX_CACHED_BUCKET_COUNT = 256


class _Widener:
    """Copies a function, with the values in `overflow_bits` computed in i64."""

    def __init__(self, overflow_bits: Mapping[str, int]) -> None:
        self.overflow_bits = overflow_bits
        self.widened: dict[str, Value] = {}
        """By SSA name: the i64 scalar that replaces a scalar, or a splat of one."""
        self.names = (f"%widened{index}" for index in itertools.count())
        self.block: Block
        self.location = ""

    def rewrite_block(self, block: Block, results: Sequence[Value] = ()) -> Block:
        """`results` are those of the op to which `block` yields."""
        outer, location = getattr(self, "block", block), self.location
        self.block = result = copy.copy(block)
        result.operations, result.arguments = [], self._define_all(block.arguments)
        for operation in block.operations:
            self.location = operation.location
            if operation.name == "scf.yield":
                self._clone(operation, self._convert_all(operation.operands, results), [])
            elif operation.name == "scf.condition":
                condition, *forwarded = operation.operands
                self._clone(operation, [condition, *self._convert_all(forwarded, results)], [])
            else:
                self._rewrite(operation)
        self.block, self.location = outer, location
        return result

    def _define_all(self, values: Sequence[Value]) -> list[Value]:
        for value in values:
            if value.name in self.overflow_bits:
                self.widened[value.name] = Value(next(self.names), i64, self.block)
        return [self.widened.get(value.name, value) for value in values]

    def _convert_all(self, values: Sequence[Value], destinations: Sequence[Value]) -> list[Value]:
        return [
            self._widen(value) if destination.name in self.overflow_bits else self._narrow(value)
            for value, destination in zip(values, destinations, strict=True)
        ]

    def _rewrite(self, operation: Operation) -> None:
        name, operands, results = operation.name, operation.operands, operation.results
        has_widened_operand = any(operand.name in self.widened for operand in operands)
        if name in ("scf.for", "scf.while"):
            bound_count = len(operands) - len(results)
            bounds = map(self._narrow, operands[:bound_count])
            converted = [*bounds, *self._convert_all(operands[bound_count:], results)]
            self._clone(operation, converted, self._define_all(results))
        elif name == "scf.if":
            self._clone(operation, operands, self._define_all(results))
        elif has_widened_operand and name in ("tile.splat", "arith.extsi"):
            self.widened[results[0].name] = self.widened[operands[0].name]
        elif has_widened_operand and name in ("arith.cmpi", "arith.sitofp"):
            self._clone(operation, list(map(self._widen, operands)), results)
        elif (
            name in TRANSFER_FUNCTIONS
            and is_python_integer(results[0])
            and (has_widened_operand or results[0].name in self.overflow_bits)
        ):
            self._rewrite_arithmetic(operation)
        else:
            is_coordinate = name in _COORDINATE_OPS
            converted = [
                self._narrow(x, saturates=is_coordinate and index > 0)
                for index, x in enumerate(operands)
            ]
            self._clone(operation, converted, results)

    def _rewrite_arithmetic(self, operation: Operation) -> None:
        (original,) = operation.results
        operands = [x if x.type == i1 else self._widen(x) for x in operation.operands]
        result = self._emit(operation.name, operands, i64)
        if self.overflow_bits.get(original.name) == 64:
            is_exact = self._check_exactness(operation.name, operands, result)
            self._assert(is_exact, "a Python integer overflows int64")
        if original.name in self.overflow_bits or original.type == i64:
            self.widened[original.name] = result
        else:
            self._append("arith.trunci", [result], [original])

    def _check_exactness(self, name: str, operands: Sequence[Value], result: Value) -> Value:
        """Returns an i1 that is true unless the i64 `result` of the op `name` has wrapped."""
        x, y, zero = operands[0], operands[-1], self._emit_constant(0)
        if name in ("arith.addi", "arith.subi"):
            low, high = (x, result) if name == "arith.addi" else (result, x)
            order = [self._compare("le", low, high), self._compare("gt", low, high)]
            return self._emit("arith.select", [self._compare("ge", y, zero), *order], i1)
        if name == "arith.shli":
            return self._compare("eq", self._emit("arith.shrsi", [result, y], i64), x)
        # Negating the minimum gives the minimum, which no division detects.
        is_exact = self._compare("ne", result, self._emit_constant(i64.min_integer))
        if name != "arith.muli":
            return is_exact
        is_inverse = self._compare("eq", self._emit("arith.divsi", [result, y], i64), x)
        is_inverse = self._emit("arith.ori", [is_inverse, self._compare("eq", y, zero)], i1)
        return self._emit("arith.andi", [is_exact, is_inverse], i1)

    def _widen(self, value: Value) -> Value:
        type = replace(value.type, dtype=i64) if isinstance(value.type, TileType) else i64
        if (scalar := self.widened.get(value.name)) is not None:
            return self._broadcast(scalar, type)
        return value if value.type == type else self._emit("arith.extsi", [value], type)

    def _narrow(self, value: Value, saturates: bool = False) -> Value:
        """Returns `value` in its nominal type, and asserts that this type can represent it."""
        if (scalar := self.widened.get(value.name)) is None:
            return value
        dtype = value.type.dtype if isinstance(value.type, TileType) else value.type
        assert isinstance(dtype, DType)
        if dtype != i64:
            limits = Interval(-MAX_INDEX, MAX_INDEX) if saturates else get_limits(dtype)
            low, high = map(self._emit_constant, limits)
            clamped = self._emit("arith.minsi", [scalar, high], i64)
            clamped = self._emit("arith.maxsi", [clamped, low], i64)
            if not saturates:
                self._assert(
                    self._compare("eq", clamped, scalar),
                    f"a Python integer does not fit {dtype.name}; use .astype(tilecore.i64)",
                )
            scalar = self._emit("arith.trunci", [clamped], dtype)
        return self._broadcast(scalar, value.type)

    def _broadcast(self, scalar: Value, type: Type) -> Value:
        return self._emit("tile.splat", [scalar], type) if isinstance(type, TileType) else scalar

    def _clone(
        self, operation: Operation, operands: Sequence[Value], results: Sequence[Value]
    ) -> None:
        regions = [x and self.rewrite_block(x, operation.results) for x in operation.regions]
        clone = Operation(
            operation.name, operands, results, operation.attributes, regions, operation.location
        )
        clone.discardable_attributes = operation.discardable_attributes
        clone.required_value = operation.required_value
        self.block.operations.append(clone)

    def _append(
        self, name: str, operands: Sequence[Value], results: Sequence[Value], **attributes: str
    ) -> None:
        operation = Operation(name, operands, results, attributes, (), self.location)
        self.block.operations.append(operation)

    def _emit(self, name: str, operands: Sequence[Value], type: Type, **attributes: str) -> Value:
        result = Value(next(self.names), type, self.block)
        self._append(name, operands, [result], **attributes)
        return result

    def _emit_constant(self, number: int) -> Value:
        return self._emit("arith.constant", [], i64, value=f"{number} : i64")

    def _compare(self, predicate: str, x: Value, y: Value) -> Value:
        return self._emit("arith.cmpi", [x, y], i1, predicate=f"{PREDICATES[predicate][0]} : i64")

    def _assert(self, condition: Value, message: str) -> None:
        self._append("cf.assert", [condition], [], msg=quote_string(message))


class IntegerWidths:
    """Selects the version of a traced function that is exact for a call."""

    def __init__(self, body: Block, inputs: Mapping[str, Interval]) -> None:
        """`inputs` has the widest range of each size and integer argument, by SSA name."""
        self._body, self._inputs = body, inputs
        self._overflow_bits = IntervalAnalysis(body, inputs).overflow_bits
        self._may_overflow = functools.lru_cache(_MAX_CACHED_BUCKET_COUNT)(self._analyze)

    def _analyze(self, intervals: tuple[Interval, ...]) -> bool:
        pairs = zip(self._inputs.items(), intervals, strict=True)
        inputs = {name: interval.clamp(limits) for (name, limits), interval in pairs}
        return bool(IntervalAnalysis(self._body, inputs).overflow_bits)

    @functools.cached_property
    def _max_magnitude(self) -> int:
        """The greatest power of two that all inputs can reach at once without overflow, or 0."""

        def may_overflow(bits: int) -> bool:
            return self._analyze((Interval(-1 << bits, 1 << bits),) * len(self._inputs))

        return (1 << bisect.bisect_left(range(63), True, key=may_overflow)) >> 1

    def requires_widening(self, values: Sequence[int]) -> bool:
        """Returns whether a Python integer may overflow when the inputs have `values`."""
        if not self._overflow_bits or not (limit := self._max_magnitude):
            return bool(self._overflow_bits)
        if all(-limit <= value <= limit for value in values):
            return False
        indices = [bisect.bisect_right(_BUCKETS, value) for value in values]
        return self._may_overflow(
            tuple(Interval(_BUCKETS[i - 1], _BUCKETS[i] - 1) for i in indices)
        )

    def create_widened_body(self) -> Block:
        """Returns the version that is exact for all inputs."""
        return _Widener(self._overflow_bits).rewrite_block(self._body)
