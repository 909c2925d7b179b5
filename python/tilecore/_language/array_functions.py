"""The functions of NumPy and PyTorch that can be traced, by name."""

import math
import operator
from collections.abc import Callable
from typing import Any

from tilecore._language import elementwise, ir
from tilecore._language.activations import ACTIVATIONS, round_once
from tilecore._language.elementwise import cos, exp, expm1, log, log1p, log2, sin
from tilecore._language.tiles import (
    ARRAY_FUNCTIONS,
    Tile,
    compute_in_floats,
    convert_to_type,
    emit_elementwise,
    full,
    to_number,
    to_tile,
    unify_types,
    where,
)
from tilecore._language.types import DType, bf16, f16, f32, f64, i1, i8, i16, i32, i64, u8


def _wrap_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Traces the operands first, so that an array's own operator is not called again."""
    return lambda *operands: function(*[to_number(operand) for operand in operands])


def _wrap_logical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*[to_tile(operand).astype(i1) for operand in operands])


def _invert(x: Any) -> Any:
    """PyTorch 2.11's `torch.compile` cannot trace `~` on an instance of a user-defined class."""
    return x.__invert__()


def _add(x: object, y: object, *, alpha: float = 1) -> Any:
    return to_number(x) + (to_number(y) if alpha == 1 else to_number(y) * alpha)


def _subtract(x: object, y: object, *, alpha: float = 1) -> Any:
    return to_number(x) - (to_number(y) if alpha == 1 else to_number(y) * alpha)


def _divide(x: object, y: object, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode not in (None, "floor", "trunc"):
        raise ValueError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}")
    if rounding_mode == "floor":
        return to_number(x) // to_number(y)
    if rounding_mode is None:
        return to_number(x) / to_number(y)
    left, right = unify_types(x, y, at_least="integer")
    return (
        elementwise.trunc(left / right)
        if left.dtype.is_float
        else emit_elementwise("arith.divsi", left, right)
    )


def _is_nan(x: object) -> Any:
    tile = to_tile(x)
    return tile != tile


def _get_sign(x: object) -> Tile:
    (tile,) = unify_types(x, at_least="integer")
    return where(tile > 0, 1, where(tile < 0, -1, where(tile == 0, 0, tile)))


def _copy_sign(x: object, y: object) -> Tile:
    return emit_elementwise("math.copysign", *unify_types(x, y, at_least="float"))


def _round(x: object, decimals: int = 0) -> Tile:
    if decimals == 0:
        return elementwise.rint(x)
    return compute_in_floats(lambda x: elementwise.rint(x * 10.0**decimals) / 10.0**decimals, x)


def _cosh(x: Tile) -> Tile:
    root = exp(abs(x) * 0.5)  # `exp(x)` overflows before the result does.
    half = root * 0.5 * root
    return half + 0.25 / half


def _sinh(x: Tile) -> Tile:
    power = expm1(abs(x))
    return _copy_sign(where(abs(x) > 20, _cosh(x), 0.5 * (power + power / (power + 1))), x)


def _logit(x: Tile, eps: float | None = None) -> Tile:
    clamped = x if eps is None else elementwise.clip(x, eps, 1 - eps)
    return log(clamped / (1 - clamped))


def _log_add_exp(x: Tile, y: Tile) -> Tile:
    # The difference of equal infinities is NaN.
    return elementwise.maximum(x, y) + log1p(exp(where(x == y, 0, -abs(x - y))))


def _interpolate(start: Tile, end: Tile, weight: Tile) -> Tile:
    span = end - start
    return where(abs(weight) < 0.5, start + weight * span, end - (1 - weight) * span)


# The greatest finite value of each type that has arithmetic.
_MAX_FLOATS = {
    f16: 65504.0,
    bf16: (2 - 2.0**-7) * 2.0**127,
    f32: (2 - 2.0**-23) * 2.0**127,
    f64: (2 - 2.0**-52) * 2.0**1023,
}


def _replace_non_finite(
    x: object, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tile:
    (tile,) = unify_types(x)
    if not tile.dtype.is_float:
        return tile.copy()
    limit = _MAX_FLOATS[tile.dtype]
    result = where(tile == math.inf, limit if posinf is None else posinf, tile)
    result = where(tile == -math.inf, -limit if neginf is None else neginf, result)
    return where(tile != tile, nan, result)


def _make_extremum(function: Callable[..., Tile], name: str) -> Callable[..., Tile]:
    """PyTorch's `max` and `min` are elementwise if their second argument is a tensor."""

    def compute(x: object, other: object = None, **keywords: object) -> Tile:
        if other is None or isinstance(other, int) or keywords:
            raise TypeError(
                f"{name} can be traced only with two operands; reduce with x.{name}(axis)"
            )
        return function(x, other)

    return compute


def _ignore_nan(function: Callable[..., Tile]) -> Callable[..., Tile]:
    return lambda x, y: where(_is_nan(x), y, where(_is_nan(y), x, function(x, y)))


def _fill_like(x: object, fill_value: Any, dtype: object = None, device: object = None) -> Tile:
    tile = to_tile(x)
    type = tile.type if dtype is None else tile.get_type_with(ir.use_dtype(dtype))
    return convert_to_type(to_number(fill_value), type).astype(dtype or tile.dtype)


def _fill_new(
    x: Tile, size: Any, fill_value: Any, dtype: object = None, device: object = None
) -> Tile:
    element = x.dtype if dtype is None else ir.use_dtype(dtype)
    if len(size) == 0:
        return convert_to_type(to_number(fill_value), element).astype(element)
    return full(size, fill_value, element)


def _make_conversion(dtype: DType) -> Callable[[Tile], Tile]:
    return lambda x: x.astype(dtype)


_OPERATORS: dict[Callable[..., Any], str] = {
    operator.mul: "mul multiply",
    operator.floordiv: "floordiv floor_divide",
    operator.mod: "mod remainder",
    divmod: "divmod",
    operator.pow: "pow power",
    operator.pos: "pos positive",
    operator.neg: "neg negative",
    operator.abs: "abs absolute",
    _invert: "invert bitwise_not",
    operator.and_: "and bitwise_and",
    operator.or_: "or bitwise_or",
    operator.xor: "xor bitwise_xor",
    operator.lshift: "lshift left_shift bitwise_left_shift",
    operator.rshift: "rshift right_shift bitwise_right_shift",
    operator.eq: "eq equal",
    operator.ne: "ne not_equal",
    operator.lt: "lt less",
    operator.le: "le less_equal",
    operator.gt: "gt greater",
    operator.ge: "ge greater_equal",
}
_MATH_FUNCTIONS = (
    "ceil clip cos erf exp exp2 expm1 floor fmod gelu log log1p log2 maximum minimum relu rint "
    "rsqrt sigmoid silu sin sqrt tanh trunc"
)
# These take one f32 or f64 operand, and any constants.
_FLOAT_FUNCTIONS: dict[str, Callable[..., Tile]] = {
    "cosh": _cosh,
    "deg2rad": lambda x: x * (math.pi / 180),
    "frac": lambda x: x - elementwise.trunc(x),
    "log10": lambda x: log2(x) * math.log10(2),
    "logit": _logit,
    "rad2deg": lambda x: x * (180 / math.pi),
    "reciprocal": lambda x: 1 / x,
    "sinh": _sinh,
    "tan": lambda x: sin(x) / cos(x),
}
_OTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "addcdiv": lambda x, y, z, *, value=1: compute_in_floats(
        lambda x, y, z: x + value * y / z, x, y, z
    ),
    "addcmul": lambda x, y, z, *, value=1: to_number(x) + value * to_tile(y) * z,
    "clamp_max": lambda x, max: elementwise.minimum(x, max),
    "clamp_min": lambda x, min: elementwise.maximum(x, min),
    "copysign": _copy_sign,
    "detach": lambda x: to_tile(x).copy(),
    "div": _divide,
    "fmax": _ignore_nan(elementwise.maximum),
    "fmin": _ignore_nan(elementwise.minimum),
    "full_like": _fill_like,
    "isfinite": lambda x: abs(to_tile(x)) < math.inf,
    "isinf": lambda x: abs(to_tile(x)) == math.inf,
    "isnan": _is_nan,
    "isneginf": lambda x: to_tile(x) == -math.inf,
    "isposinf": lambda x: to_tile(x) == math.inf,
    "lerp": lambda x, end, weight: compute_in_floats(_interpolate, x, end, weight),
    "logaddexp": lambda x, y: compute_in_floats(_log_add_exp, x, y),
    "logical_and": _wrap_logical(operator.and_),
    "logical_not": _wrap_logical(_invert),
    "logical_or": _wrap_logical(operator.or_),
    "logical_xor": _wrap_logical(operator.xor),
    "masked_fill": lambda x, mask, value: where(mask, value, x).astype(to_tile(x).dtype),
    "max": _make_extremum(elementwise.maximum, "max"),
    "min": _make_extremum(elementwise.minimum, "min"),
    "nan_to_num": _replace_non_finite,
    "new_full": _fill_new,
    "new_ones": lambda x, size, **keywords: _fill_new(x, size, 1, **keywords),
    "new_zeros": lambda x, size, **keywords: _fill_new(x, size, 0, **keywords),
    "ones_like": lambda x, **keywords: _fill_like(x, 1, **keywords),
    "round": _round,
    "rsub": lambda x, y, *, alpha=1: _subtract(y, x, alpha=alpha),
    "sign": _get_sign,
    "signbit": lambda x: _copy_sign(1, x) < 0,
    "square": lambda x: to_tile(x) ** 2,
    "sub": _subtract,
    "type_as": lambda x, other: to_tile(x).astype(other.dtype),
    "where": where,
    "xlogy": lambda x, y: compute_in_floats(
        lambda x, y: where((x == 0) & (y == y), 0, x * log(y)), x, y
    ),
    "zeros_like": lambda x, **keywords: _fill_like(x, 0, **keywords),
}
# PyTorch's methods that convert a tensor.
_CONVERSIONS = {
    "bool": i1, "byte": u8, "char": i8, "short": i16, "int": i32, "long": i64,
    "half": f16, "bfloat16": bf16, "float": f32, "double": f64,
}  # fmt: skip
# The other names of each function. `torch.special.erf` has the name `special_erf`.
_ALIASES = {
    "abs": "fabs",
    "clip": "clamp",
    "detach": "clone contiguous",
    "div": "divide truediv true_divide",
    "sigmoid": "special_expit",
    "sign": "sgn",
    "sub": "subtract",
    "trunc": "fix",
    **{name: f"special_{name}" for name in ("erf", "exp2", "expm1", "log1p", "logit", "xlogy")},
}


def register_functions() -> None:
    for function, names in _OPERATORS.items():
        ARRAY_FUNCTIONS.update(dict.fromkeys(names.split(), _wrap_operator(function)))
    ARRAY_FUNCTIONS.update({name: getattr(elementwise, name) for name in _MATH_FUNCTIONS.split()})
    ARRAY_FUNCTIONS.update({name: round_once(x) for name, x in _FLOAT_FUNCTIONS.items()})
    ARRAY_FUNCTIONS.update({name: _make_conversion(dtype) for name, dtype in _CONVERSIONS.items()})
    ARRAY_FUNCTIONS.update(_OTHER_FUNCTIONS | ACTIVATIONS)
    for name, aliases in _ALIASES.items():
        ARRAY_FUNCTIONS.update(dict.fromkeys(aliases.split(), ARRAY_FUNCTIONS[name]))
