"""Elementwise functions of tiles and scalars."""

import math
from collections.abc import Callable
from typing import Any

from tilecore._language import ir
from tilecore._language.tiles import (
    Tile,
    compute_in_floats,
    emit_elementwise,
    to_number,
    to_tile,
    unify_types,
)
from tilecore._language.types import f32, i1


def _make_float_function(name: str) -> Callable[[object], Tile]:
    def compute(x: object) -> Tile:
        return emit_elementwise(f"math.{name}", *unify_types(x, at_least="float"))

    compute.__name__ = compute.__qualname__ = name
    return compute


def _make_rounding(name: str, op_name: str) -> Callable[[object], Tile]:
    def compute(x: object) -> Tile:
        tile = to_tile(x)
        return emit_elementwise(op_name, *unify_types(tile)) if tile.dtype.is_float else tile.copy()

    compute.__name__ = compute.__qualname__ = name
    return compute


def _make_extremum(boolean_op: str, integer_op: str, float_op: str) -> Callable[..., Tile]:
    def compute(x: object, y: object) -> Tile:
        left, right = unify_types(x, y)
        name = float_op if left.dtype.is_float else integer_op
        return emit_elementwise(boolean_op if left.dtype == i1 else name, left, right)

    return compute


cos = _make_float_function("cos")
erf = _make_float_function("erf")
exp2 = _make_float_function("exp2")
expm1 = _make_float_function("expm1")
log = _make_float_function("log")
log1p = _make_float_function("log1p")
log2 = _make_float_function("log2")
rsqrt = _make_float_function("rsqrt")
sin = _make_float_function("sin")
sqrt = _make_float_function("sqrt")
tanh = _make_float_function("tanh")

ceil = _make_rounding("ceil", "math.ceil")
floor = _make_rounding("floor", "math.floor")
rint = _make_rounding("rint", "math.roundeven")
trunc = _make_rounding("trunc", "math.trunc")

maximum = _make_extremum("arith.ori", "arith.maxsi", "arith.maximumf")
minimum = _make_extremum("arith.andi", "arith.minsi", "arith.minimumf")


def _get_approximation_flags(x: Tile) -> dict[str, str | None]:
    return {"fastmath": "#arith.fastmath<afn>" if x.dtype == f32 else None}


def exp(x: object, *, approximate: bool = False) -> Tile:
    """With `approximate`, f32 has a relative error of 2^-16, and results below 2^-126 are 0."""
    (tile,) = unify_types(x, at_least="float")
    flags = _get_approximation_flags(tile) if approximate else None
    result: Tile = ir.emit("math.exp", [tile], [tile.type], flags)[0]
    return result


def fma(x: object, y: object, z: object) -> Tile:
    """Returns `x * y + z` with a single rounding."""
    return compute_in_floats(lambda *operands: emit_elementwise("math.fma", *operands), x, y, z)


def pow(x: object, y: object) -> Tile:
    """Returns `x ** y`. Either can be a constant."""
    base, exponent = to_number(x), to_number(y)
    return base**exponent if isinstance(exponent, Tile) else to_tile(base) ** exponent


def fmod(x: object, y: object) -> Tile:
    """Returns the remainder of `x / y` that has the sign of `x`."""
    left, right = unify_types(x, y, at_least="integer")
    return emit_elementwise("arith.remf" if left.dtype.is_float else "arith.remsi", left, right)


def cdiv(x: Any, y: Any) -> Any:
    """Returns the integer quotient `x / y`, rounded up. Constants give a constant."""
    if isinstance(x, int) and isinstance(y, int):
        return -(-x // y)
    return emit_elementwise("arith.ceildivsi", *unify_types(x, y, at_least="integer"))


def clip(x: object, min: object = None, max: object = None) -> Tile:
    lower_bounded = to_tile(x).copy() if min is None else maximum(x, min)
    return lower_bounded if max is None else minimum(lower_bounded, max)


def relu(x: object) -> Tile:
    return maximum(x, 0)


def _multiply_by_sigmoid(value: object, x: Tile) -> Tile:
    """Returns `value * sigmoid(x)`. In f32, the exponential and the division are approximate."""
    left, right = unify_types(value, 1 + exp(-x, approximate=True))
    result: Tile = ir.emit("arith.divf", [left, right], [left.type], _get_approximation_flags(x))[0]
    return result


def sigmoid(x: object) -> Tile:
    return compute_in_floats(lambda x: _multiply_by_sigmoid(1, x), x)


def silu(x: object) -> Tile:
    return compute_in_floats(lambda x: _multiply_by_sigmoid(x, x), x)


def gelu(x: object, approximate: str = "none") -> Tile:
    """The exact form, with erf, or with `approximate="tanh"` PyTorch's approximation."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")

    def compute(x: Tile) -> Tile:
        if approximate == "tanh":
            return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))

    return compute_in_floats(compute, x)
