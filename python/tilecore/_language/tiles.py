"""Tiles and scalars, with NumPy's operators and its rules for broadcasting."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from tilecore._language import builders, ir
from tilecore._language.ir import Origin, Value
from tilecore._language.promotion import (
    HALF_FLOATS,
    adapt_op_to_dtype,
    find_common_dtype,
    get_compute_dtype,
    get_default_float,
    is_exact_in,
    is_outside_f32,
    round_significand,
)
from tilecore._language.reductions import Reducible, create_indices
from tilecore._language.schedule import OpSchedule, schedule_last_op
from tilecore._language.shapes import concatenate
from tilecore._language.shapes import get_tile_type as get_tile_type
from tilecore._language.types import (
    FP8_DTYPES,
    DType,
    TileType,
    bf16,
    e8m0,
    f16,
    f32,
    f64,
    i1,
    i8,
    i32,
    i64,
    tf32,
    to_dtype,
    to_integer,
    to_tile_shape,
    u8,
    u32,
    u64,
)

# The predicates of arith.cmpi and of arith.cmpf. As in Python, only != is true for a NaN.
PREDICATES = {
    "eq": (0, 1),
    "ne": (1, 13),
    "lt": (2, 4),
    "le": (3, 5),
    "gt": (4, 2),
    "ge": (5, 3),
}
_UNSIGNED_PREDICATE_OFFSET = 4
# Out of bounds for every view, also when negated. Adding a tile size to it cannot overflow i32.
MAX_INDEX = 3 << 29

# The implementations of NumPy's and PyTorch's functions on tiles, by function name.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {}

BinaryOperator = Callable[[Any, Any], "Tile"]


def emit_elementwise(name: str, *operands: Tile) -> Tile:
    """Emits the elementwise op `name`, whose result has the type of its last operand."""
    last = operands[-1]
    result: Tile = ir.emit(adapt_op_to_dtype(name, last.dtype), operands, [last.type])[0]
    return result


def compute_in_floats(function: Callable[..., Tile], *operands: object) -> Tile:
    """Applies `function` in f32 or f64, and rounds its result to the operands' float type."""
    values = [to_number(operand) for operand in operands]
    dtype = get_default_float(get_compute_dtype(_find_common_dtype(values)), ir.get_literal_float())
    return _convert(function(*_convert_all(values, f64 if dtype == f64 else f32)), dtype)


def _is_kernel_scalar(operand: Tile | float) -> bool:
    """A kernel's scalars behave as Python numbers; those of an epilogue or modifier as arrays."""
    return not (isinstance(operand, Tile) and operand.shape) and bool(ir.get_trace().target)


def _make_arithmetic(integer_op: str, float_op: str, boolean_op: str = "") -> BinaryOperator:
    def compute(x: Any, y: Any) -> Tile:
        values = [to_number(x), to_number(y)]
        dtype = _find_common_dtype(values)
        if dtype == i1 and boolean_op and not all(_is_kernel_scalar(n) for n in values):
            return emit_elementwise(boolean_op, *unify_types(*values))
        # As in PyTorch, only the result is rounded to 16 bits.
        if dtype in HALF_FLOATS and not all(
            is_exact_in(n.dtype if isinstance(n, Tile) else n, dtype) for n in values
        ):
            return compute_in_floats(lambda x, y: emit_elementwise(float_op, x, y), *values)
        x, y = unify_types(*values, at_least="integer" if integer_op else "float")
        return emit_elementwise(float_op if x.dtype.is_float else integer_op, x, y)

    return compute


def _make_bitwise(name: str, is_shift: bool = False) -> BinaryOperator:
    def compute(x: Any, y: Any) -> Tile:
        values = [to_number(x), to_number(y)]
        dtype = _find_common_dtype(values)
        if dtype.is_float:
            raise TypeError(f"bitwise operators take integers and booleans, not {dtype}")
        operands = (
            unify_types(*values, at_least="integer") if is_shift else _convert_all(values, dtype)
        )
        return emit_elementwise(name, *operands)

    return compute


def _make_comparison(name: str) -> Callable[[Any, Any], Any]:
    def compute(x: Tile, y: Any) -> Any:
        y = to_number(y)
        if not isinstance(y, Tile) and not x.dtype.is_float:
            # An integer is compared with a literal exactly, in its own type.
            if isinstance(y, float) and math.isfinite(y):
                if y % 1 != 0 and name in ("eq", "ne"):
                    return convert_to_type(name == "ne", x.get_type_with(i1))
                y = math.ceil(y) if name in ("lt", "ge") else math.floor(y)
            if not x.dtype.can_hold(y):
                return convert_to_type(getattr(operator, name)(0, y), x.get_type_with(i1))
        elif isinstance(y, Tile) and x.dtype.is_float != y.dtype.is_float:
            # The integer must not be rounded to a shorter float.
            has_64_bits = 64 in (x.dtype.bits, y.dtype.bits)
            x, y = _convert_all([x, y], f64 if has_64_bits else ir.get_literal_float())
        x, y = unify_types(x, y, at_least="integer")
        integer_op, float_op = PREDICATES[name]
        op, code = ("arith.cmpf", float_op) if x.dtype.is_float else ("arith.cmpi", integer_op)
        if x.dtype.is_unsigned and name not in ("eq", "ne"):
            code += _UNSIGNED_PREDICATE_OFFSET
        return ir.emit(op, [x, y], [x.get_type_with(i1)], {"predicate": f"{code} : i64"})[0]

    return compute


def _floor_divide_floats(x: Tile, y: Tile) -> Tile:
    """NumPy's algorithm. `floor(x / y)` is too large if the quotient rounds up to an integer."""
    remainder = emit_elementwise("arith.remf", x, y)
    quotient = (x - remainder) / y
    quotient = where((remainder != 0) & ((remainder < 0) != (y < 0)), quotient - 1, quotient)
    integral = emit_elementwise("math.floor", quotient)
    integral = where(quotient - integral > 0.5, integral + 1, integral)
    ratio = x / y
    return where(y == 0, ratio, emit_elementwise("math.copysign", integral, ratio))


def _compute_float_modulo(x: Tile, y: Tile) -> Tile:
    remainder = emit_elementwise("arith.remf", x, y)
    return emit_elementwise(
        "math.copysign",
        where((remainder != 0) & ((remainder < 0) != (y < 0)), remainder + y, remainder),
        y,
    )


def _make_floor_division(returns_remainder: bool) -> BinaryOperator:
    def compute(x: Any, y: Any) -> Tile:
        values = [to_number(x), to_number(y)]
        dtype = get_compute_dtype(_find_common_dtype(values))
        if dtype.is_float:
            operands = [n if isinstance(n, Tile) else convert_to_type(n, dtype) for n in values]
            function = _compute_float_modulo if returns_remainder else _floor_divide_floats
            return compute_in_floats(function, *operands)
        # The host code supports only the truncating division ops.
        x, y = unify_types(*values, at_least="integer")
        remainder = emit_elementwise("arith.remsi", x, y)
        rounded_up = (remainder != 0) & ((remainder ^ y) < 0)
        if returns_remainder:
            return where(rounded_up, remainder + y, remainder)
        quotient = emit_elementwise("arith.divsi", x, y)
        return where(rounded_up, quotient - 1, quotient)

    return compute


def _power_by_squaring(x: Tile, exponent: int) -> Tile:
    if exponent <= 1:
        return x.copy() if exponent else convert_to_type(1, x.type)
    root = _power_by_squaring(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _power_of_integers(x: Tile, y: Tile) -> Tile:
    """As in PyTorch, a negative exponent gives 0 unless the base is 1 or -1."""
    result, square = convert_to_type(1, x.type), x
    for bit in range(x.dtype.bits - (not x.dtype.is_unsigned)):
        is_set = y & (1 << bit)
        if Origin.ARRAY in (x.origin, y.origin):
            result, square = where(is_set, result * square, result), square * square
        else:  # Python integers are checked for overflow, so no unused product may overflow.
            result = result * where(is_set, square, 1)
            square = square * where(y >> bit > 1, square, 1)
    return where((y < 0) & (abs(x) != 1), 0, result)


def _power_of_floats(base: Tile | float, exponent: Tile | float) -> Tile:
    """A power magnifies the rounding of a constant, so one that f32 cannot hold requires f64."""
    operands = [base, exponent]
    constants = [x for x in operands if not isinstance(x, Tile) and math.isfinite(x)]
    is_exact = all(round_significand(x, f32) == x and not is_outside_f32(x) for x in constants)
    dtype = _find_common_dtype(operands) if is_exact else f64
    return emit_elementwise("math.powf", *_convert_all(operands, dtype))


def _power_of_constant(base: float, exponent: Tile) -> Tile:
    if base == 2:
        return emit_elementwise("math.exp2", exponent)
    if exponent.dtype == f64 or base == 1 or not 0 < base < math.inf:
        return _power_of_floats(float(base), exponent)
    # The logarithm is split in two, and the residual of its product corrects the power.
    high = round_significand(math.log2(base), f32)
    product = exponent * high
    residual = emit_elementwise("math.fma", *unify_types(exponent, high, -product))
    residual = residual + exponent * (math.log2(base) - high)
    return emit_elementwise("math.exp2", product) * where(
        abs(product) < 256, 1 + residual * math.log(2), 1
    )


def _compute_power(x: Any, y: Any) -> Tile:
    x, y = to_number(x), to_number(y)
    is_float = _find_common_dtype([x, y]).is_float
    if not isinstance(x, Tile):
        # As in Python, 2 ** -1 is 0.5, so the result is a float even for integers.
        result = compute_in_floats(lambda y: _power_of_constant(x, y), y)
        return (
            result if is_float else where(y < 0, result, emit_elementwise("math.roundeven", result))
        )
    if isinstance(y, Tile):
        if is_float:
            return compute_in_floats(_power_of_floats, x, y)
        return _power_of_integers(*unify_types(x, y, at_least="integer"))
    if not is_float and y >= 0:
        return _power_by_squaring(unify_types(x, at_least="integer")[0], y)
    if abs(y) == 0.5:
        return emit_elementwise(
            "math.sqrt" if y > 0 else "math.rsqrt", *unify_types(x, at_least="float")
        )
    # The error of repeated squaring grows with the exponent.
    if abs(y) <= 16 and y % 1 == 0:
        return compute_in_floats(
            lambda x: _power_by_squaring(1 / x if y < 0 else x, abs(int(y))), x
        )
    return compute_in_floats(lambda x: _power_of_floats(x, float(y)), x)


def _keep_dtype(target: Tile, result: Tile) -> Tile:
    """An in-place result has the type of its target, if both are floats or both integers."""
    is_same_kind = result.dtype.is_float == target.dtype.is_float and target.dtype != i1
    is_low_precision = target.dtype.is_float and get_compute_dtype(target.dtype) != target.dtype
    is_index = not target.shape and not target.dtype.is_float
    keeps_dtype = is_same_kind and not is_low_precision and not is_index
    return _convert(result, target.dtype) if keeps_dtype else result


def _make_operators(
    compute: BinaryOperator,
) -> tuple[BinaryOperator, BinaryOperator, BinaryOperator]:
    """Returns the operator, its reflected form and its augmented assignment."""

    def update(target: Tile, operand: Any) -> Tile:
        if _is_kernel_scalar(target):
            return compute(target, operand)
        result = _keep_dtype(target, compute(target, operand))
        # NumPy would update the other references to `target`, so using them is an error.
        if target.block is result.block and not target.is_constant:
            target.is_overwritten = True
        return result

    return compute, lambda x, y: compute(y, x), update


_add = _make_arithmetic("arith.addi", "arith.addf", "arith.ori")


def _add_or_accumulate(x: Any, y: Any) -> Tile:
    for product, acc in ((y, x), (x, y)):
        if not isinstance(product, Tile) or not isinstance(acc, Tile) or not product.mma_operands:
            continue
        if acc.type == product.type and ir.is_in_scope(product) and not product.is_overwritten:
            return mma(*product.mma_operands, acc)
    return _add(x, y)


class Tile(Reducible):
    """A tile, which has one to three constant sizes, or a scalar, whose shape is `()`."""

    mma_operands: tuple[Tile, Tile] | None = None
    """Set on `a @ b`, so that `acc + a @ b` is one MMA."""
    device = None
    """For PyTorch code that passes it to a factory function, as FlexAttention's masks do."""
    is_constant = False
    """Set by `zeros` and `full`, whose result can be the initial value of several variables."""

    def get_type_with(self, dtype: DType) -> DType | TileType:
        return replace(self.type, dtype=dtype) if isinstance(self.type, TileType) else dtype

    __add__, __radd__, __iadd__ = _make_operators(_add_or_accumulate)
    __sub__, __rsub__, __isub__ = _make_operators(_make_arithmetic("arith.subi", "arith.subf"))
    __mul__, __rmul__, __imul__ = _make_operators(
        _make_arithmetic("arith.muli", "arith.mulf", "arith.andi")
    )
    __truediv__, __rtruediv__, __itruediv__ = _make_operators(_make_arithmetic("", "arith.divf"))
    __floordiv__, __rfloordiv__, __ifloordiv__ = _make_operators(_make_floor_division(False))
    __mod__, __rmod__, __imod__ = _make_operators(_make_floor_division(True))
    __pow__, __rpow__, __ipow__ = _make_operators(_compute_power)
    __and__, __rand__, __iand__ = _make_operators(_make_bitwise("arith.andi"))
    __or__, __ror__, __ior__ = _make_operators(_make_bitwise("arith.ori"))
    __xor__, __rxor__, __ixor__ = _make_operators(_make_bitwise("arith.xori"))
    __lshift__, __rlshift__, __ilshift__ = _make_operators(
        _make_bitwise("arith.shli", is_shift=True)
    )
    __rshift__, __rrshift__, __irshift__ = _make_operators(
        _make_bitwise("arith.shrsi", is_shift=True)
    )
    __eq__, __ne__ = _make_comparison("eq"), _make_comparison("ne")
    __lt__, __le__ = _make_comparison("lt"), _make_comparison("le")
    __gt__, __ge__ = _make_comparison("gt"), _make_comparison("ge")

    def __divmod__(self, other: object) -> tuple[Tile, Tile]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Tile, Tile]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def copy(self) -> Tile:
        """Returns an alias that in-place operations on this tile do not affect."""
        ir.mark_used(self)
        result: Tile = self.block.create_value(self.type, self.name)
        result.origin, result.has_python_type = self.origin, self.has_python_type
        return result

    def clone(self) -> Tile:
        return self.copy()

    __pos__ = clone

    def drop_origin(self) -> Tile:
        """Returns an alias of a Python number that has a fixed type, and so wraps on overflow."""
        if self.origin == Origin.ARRAY:
            return self
        result: Tile = self.block.create_value(self.type, self.name)
        ir.mark_used(self)
        return result

    def __neg__(self) -> Tile:
        return (
            emit_elementwise("arith.negf", *unify_types(self)) if self.dtype.is_float else 0 - self
        )

    def __invert__(self) -> Tile:
        all_ones = (1 << self.dtype.bits) - 1 if self.dtype.is_unsigned else -1
        return self ^ (True if self.dtype == i1 else all_ones)

    def __abs__(self) -> Tile:
        (x,) = unify_types(self, at_least="integer")
        if x.dtype.is_unsigned:
            return x.copy()
        return emit_elementwise("math.absf" if x.dtype.is_float else "math.absi", x)

    def __matmul__(self, other: Tile) -> Tile:
        if isinstance(other, Tile) and 3 in (self.ndim, other.ndim):
            return _multiply_batches(self, other)
        product = mma(self, other)
        product.mma_operands = self.copy(), other.copy()
        product.block.operations[-1].required_value = product
        return product

    def astype(self, dtype: object) -> Tile:
        """Floats round to nearest, fp8 saturates, and floats become integers towards zero."""
        destination = ir.use_dtype(dtype)
        is_unchanged = destination == self.dtype and not self.mma_operands
        return (self.copy() if is_unchanged else _convert(self, destination)).drop_origin()

    to = astype

    def view(self, dtype: object) -> Tile:
        """Returns the same bits as `dtype`, which must have the same bit width."""
        destination = to_dtype(dtype)
        if destination.bits != self.dtype.bits:
            raise TypeError(
                f"{self!r} cannot be viewed as {destination!r}, which has {destination.bits} bits"
            )
        result: Tile = ir.emit("arith.bitcast", [self], [self.get_type_with(destination)])[0]
        return result

    def dequantize(self, scales: Tile | None = None, dtype: object = bf16) -> Tile:
        """Widens fp8, or bytes of fp4 pairs, and applies 8-bit `scales` as `mma` does to `a`."""
        rows, columns = get_tile_type(self).shape
        shape = rows, columns if self.dtype.is_float else 2 * columns
        result: Tile = builders.dequantize(self, scales, results=[TileType(shape, to_dtype(dtype))])
        return result

    def dequantize_groups(
        self,
        encoding: str,
        scales: Tile | None = None,
        zero_points: Tile | None = None,
        dtype: object = bf16,
    ) -> Tile:
        """Returns `(codes - zero_points) * scales` as float16 or bfloat16.

        `encoding` is "int4", "uint4", "int8", "uint8" or "e2m1". The tile holds bytes, or the int32
        words of `pack_weights`. `scales` and `zero_points` have an element for each block.
        """
        rows, columns = get_tile_type(self).shape
        shape = rows, columns * self.dtype.bits // (8 if encoding in ("int8", "uint8") else 4)
        result: Tile = builders.dequantize_groups(
            self,
            encoding,
            scales,
            zero_points,
            packing=int(self.dtype.bits == 32),
            results=[TileType(shape, to_dtype(dtype))],
        )
        return result

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """PyTorch's methods, such as `x.tanh()`."""
            if name.removesuffix("_") not in ARRAY_FUNCTIONS:
                raise AttributeError(f"a tile has no attribute '{name}'")
            if name == "where":
                return lambda condition, other: where(condition, self, other)
            return lambda *args, **keywords: _call_array_function(name, (self, *args), keywords)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **keywords: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        return _call_array_function(function.__name__, args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _call_array_function(function.__name__, args, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        if function.__name__ == "where" and "Tensor" in getattr(function, "__qualname__", ""):
            args = (*args[1:2], args[0], *args[2:])
        return _call_array_function(function.__name__, args, kwargs or {})


Value.classes.update({DType: Tile, TileType: Tile})


def _multiply_batches(a: Tile, b: Tile) -> Tile:
    """Multiplies tiles of which one or both have a leading batch axis."""
    counts = {x.shape[0] for x in (a, b) if x.ndim == 3}
    if len(counts - {1}) > 1:
        raise ValueError(f"cannot multiply tiles of {a.shape} and {b.shape}")
    products = [
        mma(*(x[index % x.shape[0]] if x.ndim == 3 else x for x in (a, b)))[None]
        for index in range(max(counts))
    ]
    return concatenate(products, 0)


def _find_intermediate_dtype(source: DType, destination: DType) -> DType | None:
    """Returns the intermediate type of a conversion that no single op performs."""
    if source.is_float and not destination.is_float and destination.bits < 32:
        return i32
    if destination == u64 and source.min_integer and source != i64:
        return i64
    pair, both_float = {source, destination}, source.is_float and destination.is_float
    needs_f32 = pair & {e8m0, tf32} or (
        source.bits == destination.bits if both_float else pair & set(FP8_DTYPES)
    )
    return f32 if needs_f32 and f32 not in pair else None


def _convert(tile: Tile, destination: DType) -> Tile:
    source = tile.dtype
    if destination == source:
        return tile
    if destination == i1:
        return unify_types(tile != 0)[0]
    if destination.mlir == source.mlir:
        return tile.view(destination)
    if intermediate := _find_intermediate_dtype(source, destination):
        return _convert(_convert(tile, intermediate), destination)
    if source.is_float == destination.is_float:
        widening = "extf" if source.is_float else "extsi" if source.min_integer else "extui"
        name = (
            widening
            if destination.bits > source.bits
            else "truncf"
            if source.is_float
            else "trunci"
        )
    else:
        sign = "si" if (destination if source.is_float else source).min_integer else "ui"
        name = f"fpto{sign}" if source.is_float else f"{sign}tofp"
    result: Tile = ir.emit(f"arith.{name}", [tile], [tile.get_type_with(destination)])[0]
    return result


def _call_array_function(name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Calls a function of NumPy or PyTorch, or its form with `out`, `inplace` or a trailing `_`."""
    function = ARRAY_FUNCTIONS.get(name.strip("_"))
    if function is None:
        raise TypeError(f"{name} cannot be traced; use tilecore's functions")
    target = keywords.get("out")
    if keywords.get("inplace") or (name.endswith("_") and not name.startswith("_")):
        target = args[0]
    elif isinstance(target, tuple) and len(target) == 1:
        target = target[0]
    other_keywords = {
        key: value for key, value in keywords.items() if key not in ("out", "inplace")
    }
    if target is None:
        return function(*args, **other_keywords)
    if not isinstance(target, Tile):
        raise TypeError(f"{name} cannot write to an array; only traced values can be updated")
    result = _keep_dtype(target, function(*args, **other_keywords))
    if target.block is not result.block:
        raise TypeError(
            f"{name} cannot update {target!r} in place from inside a loop or a branch; "
            "call the form that returns a new value, and assign it"
        )
    if ir.get_trace().target:
        # A kernel's loops and branches refer to their values by name.
        target.is_overwritten = True
        return result
    target.name, target.type = result.name, result.type
    return target


def to_number(operand: object) -> Tile | float:
    """Returns `operand` as a traced value or as a built-in Python number."""
    if isinstance(operand, Tile):
        return operand
    if isinstance(operand, int | float):
        number: Tile | float = ir.resolve_number(operand)
        return number
    if isinstance(operand, Value):
        raise TypeError(f"expected a tile or a number, not {operand!r}; load a view's tiles first")
    if hasattr(operand, "item") and not hasattr(operand, "__len__"):  # A NumPy scalar.
        return to_number(operand.item())
    captured: Tile = ir.get_trace().capture(operand)
    return captured


def to_tile(operand: object) -> Tile:
    number = to_number(operand)
    result: Tile = number if isinstance(number, Tile) else ir.emit_constant(number)
    return result


def to_index(operand: object, name: str = "an index") -> Tile:
    """Converts an integer to i32. A value outside that range stays out of bounds for every view."""
    number = to_number(operand)
    if isinstance(number, int):
        return convert_to_type(max(-MAX_INDEX, min(number, MAX_INDEX)), i32)
    if not isinstance(number, Tile) or number.dtype.is_float:
        raise TypeError(f"{name} must be an integer, not {number!r}")
    if number.dtype in (i64, u32, u64):
        number = emit_elementwise("arith.minsi", *unify_types(number, MAX_INDEX))
    if number.dtype == i64:
        number = emit_elementwise("arith.maxsi", *unify_types(number, -MAX_INDEX))
    return _convert(number, i32)


def convert_to_type(operand: Tile | float, type: DType | TileType) -> Tile:
    """Converts `operand` to the element type of `type`, and broadcasts it to the shape."""
    if not isinstance(operand, Tile):
        dtype = type if isinstance(type, DType) else type.dtype
        # Low-precision floats have no literals for what lies outside their range.
        is_low_precision = dtype in (*FP8_DTYPES, tf32) and operand != 0
        operand = ir.emit_constant(operand, f32 if is_low_precision else type)
    assert isinstance(operand, Tile)
    if isinstance(type, DType):
        if operand.shape:
            raise TypeError(f"expected a scalar, not {operand!r}")
        return _convert(operand, type)
    result = _convert(operand, type.dtype)
    if not result.shape:
        result = builders.splat(result, results=[type])
    if result.shape != type.shape:
        result = result.broadcast_to(type.shape)
    if result.type != type:
        result = builders.convert_layout(result, results=[type])
    return result


def _find_common_type(operands: Sequence[Tile | float], dtype: DType) -> DType | TileType:
    tiles = [x.type for x in operands if isinstance(x, Tile) and isinstance(x.type, TileType)]
    if not tiles:
        return dtype
    rank = max([len(tile.shape) for tile in tiles])
    shapes = [(1,) * (rank - len(tile.shape)) + tile.shape for tile in tiles]
    shape = tuple(max(sizes) for sizes in zip(*shapes, strict=True))
    layouts = [tile.layout for tile in tiles if tile.layout and tile.shape == shape]
    return TileType(shape, dtype, layouts[0] if layouts else "")


def _find_common_dtype(operands: Sequence[Tile | float]) -> DType:
    tiles = [x for x in operands if isinstance(x, Tile)]
    literals = [x for x in operands if not isinstance(x, Tile)]
    dtype = find_common_dtype([x.dtype for x in tiles], literals, ir.get_literal_float())
    # Among scalars, such as a slope and an index, a 16-bit float would round the integer.
    if dtype in HALF_FLOATS and not any(x.shape for x in tiles):
        return dtype if all(is_exact_in(x.dtype, dtype) for x in tiles) else f32
    return dtype


def _convert_all(operands: Sequence[Tile | float], dtype: DType) -> list[Tile]:
    type = _find_common_type(operands, dtype)
    return [convert_to_type(operand, type) for operand in operands]


def broadcast_together(tiles: Sequence[Tile]) -> list[Tile]:
    """Broadcasts `tiles` to a common shape, and keeps their element types."""
    return [convert_to_type(tile, _find_common_type(tiles, tile.dtype)) for tile in tiles]


def unify_types(*operands: object, at_least: Literal["", "integer", "float"] = "") -> list[Tile]:
    """Promotes and broadcasts `operands` to a common type."""
    values = [to_number(operand) for operand in operands]
    dtype = get_compute_dtype(_find_common_dtype(values))
    if at_least == "float":
        dtype = get_default_float(dtype, ir.get_literal_float())
    elif at_least == "integer" and dtype == i1:
        dtype = i32
    return _convert_all(values, dtype)


def where(condition: object, x: object, y: object) -> Tile:
    """Returns `x` where `condition` is true, and `y` elsewhere."""
    values = [to_number(operand) for operand in (condition, x, y)]
    type = _find_common_type(values, _find_common_dtype(values[1:]))
    mask = convert_to_type(values[0], _find_common_type(values, i1))
    return emit_elementwise(
        "arith.select", mask, convert_to_type(values[1], type), convert_to_type(values[2], type)
    )


def full(shape: Sequence[int], value: object, dtype: object = None) -> Tile:
    """Returns a tile filled with `value`: a number, a scalar or a tile to broadcast."""
    number = to_number(value)
    element = _find_common_dtype([number]) if dtype is None else ir.use_dtype(dtype)
    result = convert_to_type(number, TileType(to_tile_shape(shape), element)).copy()
    result.is_constant = not isinstance(number, Tile)
    return result


def zeros(shape: Sequence[int], dtype: object = f32) -> Tile:
    return full(shape, 0, dtype)


def iota(shape: Sequence[int], axis: int) -> Tile:
    """Returns an i32 tile of each element's index along `axis`."""
    result: Tile = create_indices(to_tile_shape(shape), axis)
    return result


def arange(size: int) -> Tile:
    """Returns the i32 tile of rank 1 from 0 to `size - 1`."""
    return iota((to_integer(size, "size"),), 0)


def concat(left: Tile | Sequence[Tile], right: Tile | None = None, *, axis: int = -1) -> Tile:
    """Concatenates two tiles, or a sequence of tiles, along `axis`."""
    tiles = [*(left if isinstance(left, Sequence) else [left]), *([] if right is None else [right])]
    if not tiles:
        raise ValueError("concat requires at least one tile")
    for tile in tiles:
        get_tile_type(tile, "each operand", rank=None)
    dtype = _find_common_dtype(tiles)
    return concatenate([_convert(tile, dtype) for tile in tiles], axis)


def _multiply_unsigned(a: Tile, b: Tile, acc: Tile, schedule: OpSchedule | None) -> Tile:
    """Multiplies 8-bit integers as f16. f32 holds every sum of 256 of their products exactly."""
    if not {a.dtype, b.dtype} <= {u8, i8}:
        raise TypeError(f"a and b must hold uint8 or int8, not {a.dtype.name} and {b.dtype.name}")
    a, b, k_extent = a.astype(f16), b.astype(f16), a.shape[1]
    if k_extent <= 256 or k_extent != b.shape[0]:
        return acc + mma(a, b, schedule=schedule).astype(i32)
    for k in range(0, k_extent, 256):
        acc = acc + mma(a[:, k : k + 256], b[k : k + 256], schedule=schedule).astype(i32)
    return acc


def mma(
    a: Tile,
    b: Tile,
    acc: Tile | None = None,
    *,
    a_scale: Tile | None = None,
    b_scale: Tile | None = None,
    schedule: OpSchedule | None = None,
) -> Tile:
    """Returns `acc + a @ b`, on the tensor cores. Floats accumulate in f32, and i8 in i32.

    A scale has a row for each block of rows of `a`, or of columns of `b`, and a column for each
    block along K. A scaled uint8 operand holds pairs of fp4 along K. With an i32 `acc` and no
    scales, it holds unsigned integers.
    """
    shape = get_tile_type(a, "a").shape[0], get_tile_type(b, "b").shape[1]
    is_unscaled = a_scale is None and b_scale is None
    if is_unscaled and u8 in (a.dtype, b.dtype) and isinstance(acc, Tile) and acc.dtype == i32:
        if acc.shape != shape:
            raise ValueError(f"acc must have the shape {shape}, not {acc.shape}")
        return _multiply_unsigned(a, b, acc, schedule)
    for name, operand, scale in (("a", a, a_scale), ("b", b, b_scale)):
        if operand.dtype == u8 and scale is None:
            raise TypeError(
                f"{name} holds bytes, which are pairs of fp4, so it requires {name}_scale; "
                "for unsigned integers, call tilecore.mma with an int32 acc"
            )
    if acc is None:
        acc = zeros(shape, i32 if a.dtype == i8 and a_scale is None else f32)
    result: Tile = builders.mma(a, b, acc, a_scale, b_scale, results=[get_tile_type(acc, "acc")])
    schedule_last_op(schedule)
    return result
