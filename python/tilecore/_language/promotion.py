"""Type promotion: the element type in which an operator computes, from its operands' types."""

import functools
import math
from collections.abc import Sequence

from tilecore._language.types import (
    FP8_DTYPES,
    DType,
    bf16,
    e8m0,
    f16,
    f32,
    f64,
    i1,
    i32,
    i64,
    tf32,
    u8,
    u16,
    u32,
    u64,
)

HALF_FLOATS = (f16, bf16)
# Storage-only types, and the wider types in which kernels compute with them.
_COMPUTE_DTYPES = {**dict.fromkeys((*FP8_DTYPES, e8m0, tf32), f32), u8: i32, u16: i32}
# The significand bits, and the minimum and maximum `math.frexp` exponent of normal numbers.
_FLOAT_FORMATS = {f16: (11, -13, 16), bf16: (8, -125, 128), f32: (24, -125, 128)}
_UNSIGNED_OPS = {
    f"arith.{name}si": f"arith.{name}ui" for name in ("div", "rem", "ceildiv", "shr", "min", "max")
}


def adapt_op_to_dtype(name: str, dtype: DType) -> str:
    """Returns the op that does for `dtype` what `name` does for signed integers."""
    return _UNSIGNED_OPS.get(name, name) if dtype.is_unsigned else name


def get_compute_dtype(dtype: DType) -> DType:
    return _COMPUTE_DTYPES.get(dtype, dtype)


def get_default_float(dtype: DType, literal_float: DType) -> DType:
    """Returns the type of a float result, such as a quotient, for operands of `dtype`."""
    return dtype if dtype.is_float else f64 if dtype.bits == 64 else literal_float


def round_significand(number: float, dtype: DType) -> float:
    """Rounds to the precision of f16, bf16 or f32, with an unbounded exponent."""
    fraction, exponent = math.frexp(number)
    bit_count = _FLOAT_FORMATS[dtype][0]
    return math.ldexp(round(fraction * 2**bit_count), exponent - bit_count)


def is_outside_f32(number: float) -> bool:
    """Whether rounding to f32 would overflow or underflow. `CallInfo.cpp` makes the same test."""
    # Each limit is half a unit in the last place below a power of two.
    is_normal = 2.0**-126 - 2.0**-150 <= abs(number) < 2.0**128 - 2.0**103
    return math.isfinite(number) and number != 0 and not is_normal


def is_exact_in(operand: DType | float, dtype: DType) -> bool:
    """Whether a number, or every value of a type, converts exactly to the 16-bit float `dtype`."""
    if isinstance(operand, DType):
        return operand == dtype or operand.bits <= 8
    if operand == 0 or not math.isfinite(operand):
        return True
    _, min_exponent, max_exponent = _FLOAT_FORMATS[dtype]
    is_normal = min_exponent <= math.frexp(operand)[1] <= max_exponent
    return is_normal and round_significand(operand, dtype) == operand


def _promote_unsigned(unsigned: DType, other: DType) -> DType:
    """Promotes u32 or u64 with an integer type."""
    if other.min_integer == 0:
        return other if other.bits > unsigned.bits else unsigned
    if unsigned == u64:
        raise TypeError(f"no integer type holds both {u64!r} and {other!r}; use astype")
    return i64


def promote_dtypes(x: DType, y: DType) -> DType:
    if not x.is_float and not y.is_float and (x in (u32, u64) or y in (u32, u64)):
        return _promote_unsigned(x, y) if x in (u32, u64) else _promote_unsigned(y, x)
    if x != y and i1 not in (x, y):
        x, y = get_compute_dtype(x), get_compute_dtype(y)
    if x.is_float != y.is_float:
        return x if x.is_float else y
    return x if x == y or x.bits > y.bits else y if y.bits > x.bits else f32


def find_common_dtype(
    dtypes: Sequence[DType], literals: Sequence[float], literal_float: DType
) -> DType:
    """A literal takes the type of the traced operands, unless that type cannot hold it."""
    dtype = functools.reduce(promote_dtypes, dtypes, i1)
    if dtype.is_float or any(isinstance(literal, float) for literal in literals):
        return get_default_float(dtype, literal_float)
    for literal in literals:
        if dtype == i1 and not isinstance(literal, bool):
            dtype = i32
        if dtype in (u32, u64) and not dtype.can_hold(literal):
            dtype = _promote_unsigned(dtype, i64)
        elif not dtype.can_hold(literal):
            # i32 holds the product of a 16-bit integer and a literal below 2**16.
            dtype = i32 if abs(literal) < 2**16 else i64
    return dtype
