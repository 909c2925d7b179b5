"""Elementwise ops. As in eager PyTorch, each computes in f32 or wider, and rounds its result."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilecore._backend.builder import (
    Builder,
    ResultType,
    Tensor,
    UnsupportedError,
    convert_index,
    emit_assertion,
    emit_loop_index,
    get_compute_dtype,
)
from tilecore._backend.lowering import convert_dtype, register
from tilecore._language.elementwise import erf, exp, sigmoid, silu, tanh
from tilecore._language.tiles import ARRAY_FUNCTIONS, Tile, convert_to_type, where
from tilecore._language.types import DType, i1, i64


def convert_scalar(builder: Builder, scalar: Any, dtype: DType) -> Tile:
    """Converts a number, a symbolic integer or a traced scalar. An integer wraps around."""
    if isinstance(scalar, torch.SymInt):
        scalar = builder.emit_integer(scalar)
    if isinstance(scalar, Tile):
        return scalar.astype(dtype)
    if not isinstance(scalar, int | float):
        raise UnsupportedError(f"it has the operand {scalar!r}")
    if dtype.is_float or dtype == i1:
        return convert_to_type(scalar, dtype)
    return convert_to_type(
        (int(scalar) - dtype.min_integer) % 2**dtype.bits + dtype.min_integer, dtype
    )


def emit_elementwise_op(
    builder: Builder,
    out: ResultType,
    function: Callable[..., Any],
    operands: Sequence[Any],
    common_dtype: DType | None = None,
) -> Tensor:
    """Applies `function` to `operands`, which are tensors, scalars or None.

    Tensors are promoted to `common_dtype`, by default the result's type, and then widened. Scalars
    and tensors of rank 0 are rounded to that type only if it is given.
    """
    dtype = common_dtype or out.dtype
    compute_dtype = get_compute_dtype(dtype)

    def compute(*elements: Tile) -> Any:
        remaining, values = iter(elements), []
        for operand in operands:
            is_tensor = isinstance(operand, Tensor)
            value = next(remaining) if is_tensor else operand
            if value is not None:
                if common_dtype or (is_tensor and operand.shape):
                    value = convert_scalar(builder, value, dtype)
                value = convert_scalar(builder, value, compute_dtype)
            values.append(value)
        return function(*values)

    return builder.emit_map(out, compute, *[x for x in operands if isinstance(x, Tensor)])


def _register_function(names: str, function: Callable[..., Any], operand_count: int) -> None:
    """The arguments after the first `operand_count` reach `function` as they are."""

    @register(*names.split())
    def lower(builder: Builder, out: ResultType, *args: Any, **keywords: Any) -> Tensor:
        def compute(*values: Tile) -> Any:
            return function(*values, *args[operand_count:], **keywords)

        return emit_elementwise_op(builder, out, compute, args[:operand_count])


def _compute_gelu_gradient(gradient: Tile, x: Tile, approximate: str = "none") -> Tile:
    if approximate == "none":
        density = exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return gradient * (0.5 * (1 + erf(x * math.sqrt(0.5))) + x * density)
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    inner = tanh(scale * (x + cubic * x * x * x))
    slope = (1 - inner * inner) * scale * (1 + 3 * cubic * x * x)
    return gradient * (0.5 * (1 + inner) + 0.5 * x * slope)


def _compute_sign(x: Tile) -> Tile:
    """Unlike NumPy's, PyTorch's sign of a NaN is 0."""
    return x if x.dtype == i1 else where(x > 0, 1, where(x < 0, -1, 0))


_UNARY_FUNCTIONS = (
    "abs bitwise_not ceil cos cosh erf exp exp2 expm1 floor frac gelu hardsigmoid hardswish "
    "leaky_relu log log10 log1p log2 mish neg reciprocal relu round rsqrt sin sinh softplus sqrt "
    "tan tanh trunc"
)
_BINARY_FUNCTIONS = (
    "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor clamp_max "
    "clamp_min copysign fmax fmin logaddexp maximum minimum mul xlogy"
)
# The primitives that mean the same as the ATen op of their name.
_PRIMITIVES = (
    "abs bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos erf exp exp2 expm1 floor log "
    "log1p log2 maximum minimum mul neg reciprocal rsqrt sin sqrt tanh trunc"
)
for _names, _operand_count in ((_UNARY_FUNCTIONS, 1), (_BINARY_FUNCTIONS, 2)):
    for _name in _names.split():
        _aliases = f"{_name} prims::{_name}" if _name in _PRIMITIVES.split() else _name
        _register_function(_aliases, ARRAY_FUNCTIONS[_name], _operand_count)
_register_function("__lshift__", operator.lshift, 2)
_register_function("__rshift__", operator.rshift, 2)
_register_function("sign sgn", _compute_sign, 1)
_register_function("gelu_backward", _compute_gelu_gradient, 2)
_register_function("lerp", ARRAY_FUNCTIONS["lerp"], 3)


def _register_sum(names: str, function: Callable[[Tile, Tile], Tile], scaled_index: int) -> None:
    @register(*names.split())
    def lower(builder: Builder, out: ResultType, x: Any, y: Any, alpha: Any = 1) -> Tensor:
        if isinstance(alpha, int | float) and alpha == 1:
            return emit_elementwise_op(builder, out, function, [x, y])

        def compute(*values: Tile) -> Tile:
            terms = list(values[:2])
            terms[scaled_index] = terms[scaled_index] * values[2]
            return function(*terms)

        return emit_elementwise_op(builder, out, compute, [x, y, alpha])


_register_sum("add prims::add", operator.add, 1)
_register_sum("sub prims::sub", operator.sub, 1)
_register_sum("rsub", lambda x, y: y - x, 0)


def _register_logistic(
    name: str, approximation: Callable[[Tile], Tile], exact: Callable[[Tile], Tile]
) -> None:
    """The approximation has a relative error of 2^-16, which only a 16-bit result hides."""

    @register(name)
    def lower(builder: Builder, out: ResultType, x: Tensor) -> Tensor:
        function = approximation if out.dtype.bits == 16 else exact
        return emit_elementwise_op(builder, out, function, [x])


_register_logistic("sigmoid", sigmoid, lambda x: 1 / (1 + exp(-x)))
_register_logistic("silu", silu, lambda x: x / (1 + exp(-x)))


def _register_division(names: str, name: str) -> None:
    @register(*names.split())
    def lower(builder: Builder, out: ResultType, x: Any, y: Any, **keywords: Any) -> Tensor:
        def compute(dividend: Tile, divisor: Tile) -> Any:
            # Eager PyTorch raises on the CPU, and gives an unspecified value on a GPU.
            is_constant = isinstance(y, int) and y != 0
            if not out.dtype.is_float and not is_constant and builder.device.type == "cpu":
                emit_assertion(divisor != 0, "ZeroDivisionError: an integer divisor is 0")
            return ARRAY_FUNCTIONS[name](dividend, divisor, **keywords)

        return emit_elementwise_op(builder, out, compute, [x, y])


_register_division("div true_divide", "div")
_register_division("floor_divide", "floor_divide")
_register_division("remainder", "remainder")
_register_division("fmod", "fmod")


@register("prims::div")
def _lower_primitive_division(builder: Builder, out: ResultType, x: Any, y: Any) -> Tensor:
    if not out.dtype.is_float:
        raise UnsupportedError("prims.div of integers has no lowering")
    return emit_elementwise_op(builder, out, operator.truediv, [x, y])


@register("pow", "prims::pow")
def _lower_power(builder: Builder, out: ResultType, base: Any, exponent: Any) -> Tensor:
    is_special = isinstance(exponent, int | float) and exponent in (0.5, -0.5, -2, -1, 0, 1, 2, 3)
    if is_special or (isinstance(exponent, int) and not out.dtype.is_float):
        power = exponent if out.dtype.is_float else int(exponent)
        return emit_elementwise_op(builder, out, lambda x: x**power, [base])
    return emit_elementwise_op(builder, out, operator.pow, [base, exponent])


@register("clamp")
def _lower_clamp(
    builder: Builder, out: ResultType, x: Tensor, min: Any = None, max: Any = None
) -> Tensor:
    return emit_elementwise_op(builder, out, ARRAY_FUNCTIONS["clip"], [x, min, max])


def _promote_operands(operands: Sequence[Any]) -> DType:
    """Returns `torch.result_type` of two tensors or scalars."""

    def create_example(operand: Any) -> Any:
        if isinstance(operand, Tensor):
            dtype = getattr(torch, operand.dtype.name)
            return torch.empty([1] * operand.rank, dtype=dtype, device="meta")
        return (
            1.0
            if isinstance(operand, Tile)
            else 1
            if isinstance(operand, torch.SymInt)
            else operand
        )

    return convert_dtype(torch.result_type(*map(create_example, operands)))


def _register_comparison(name: str) -> None:
    @register(name, f"prims::{name}")
    def lower(builder: Builder, out: ResultType, *operands: Any) -> Tensor:
        dtype = _promote_operands(operands)
        return emit_elementwise_op(builder, out, getattr(operator, name), operands, dtype)


def _register_predicate(name: str) -> None:
    """The function takes the elements in their own types."""

    @register(name)
    def lower(builder: Builder, out: ResultType, *operands: Tensor) -> Tensor:
        return builder.emit_map(out, ARRAY_FUNCTIONS[name], *operands)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _register_comparison(_name)
for _name in ("logical_and", "logical_or", "logical_xor", "logical_not", "isnan"):
    _register_predicate(_name)


@register("where", "prims::where")
def _lower_where(builder: Builder, out: ResultType, condition: Tensor, x: Any, y: Any) -> Tensor:
    branches = [
        value
        if isinstance(value, Tensor)
        else _lower_scalar_tensor(builder, out._replace(shape=()), value)
        for value in (x, y)
    ]

    def select(is_true: Tile, first: Tile, second: Tile) -> Tile:
        return where(is_true, first.astype(out.dtype), second.astype(out.dtype))

    return builder.emit_map(out, select, condition, *branches)


@register("masked_fill")
def _lower_masked_fill(
    builder: Builder, out: ResultType, x: Tensor, mask: Tensor, value: Any
) -> Tensor:
    return _lower_where(builder, out, mask, value, x)


@register("scalar_tensor")
def _lower_scalar_tensor(builder: Builder, out: ResultType, value: Any, **options: Any) -> Tensor:
    if isinstance(value, Tensor):
        return builder.emit_cast(value, *out)
    is_zero = isinstance(value, int | float) and value == 0 and math.copysign(1, value) > 0
    return builder.emit_fill(*out, 0 if is_zero else convert_scalar(builder, value, out.dtype))


def _register_fill(names: str, get_value: Callable[..., Any]) -> None:
    """`get_value` takes the op's positional arguments. The result's type covers the others."""

    @register(*names.split())
    def lower(builder: Builder, out: ResultType, *args: Any, **options: Any) -> Tensor:
        return _lower_scalar_tensor(builder, out, get_value(*args))


_register_fill("zeros zeros_like new_zeros zero", lambda *args: 0)
_register_fill("empty empty_like empty_strided new_empty new_empty_strided", lambda *args: 0)
_register_fill("ones ones_like new_ones", lambda *args: 1)
_register_fill("full full_like new_full fill", lambda *args: args[-1])


@register("arange")
def _lower_arange(builder: Builder, out: ResultType, *args: Any, **options: Any) -> Tensor:
    start, _, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    is_integral = all(isinstance(x, int | torch.SymInt) for x in (start, step))
    if not is_integral and not out.dtype.is_float:
        raise UnsupportedError("it has float bounds and an integer result")
    dtype = i64 if is_integral else get_compute_dtype(out.dtype)

    def compute() -> Tile:
        index = convert_index(emit_loop_index(0)).astype(dtype)
        return convert_scalar(builder, start, dtype) + index * convert_scalar(builder, step, dtype)

    return builder.emit_map(out, compute)


@register("prims::iota")
def _lower_iota(
    builder: Builder, out: ResultType, length: Any, *, start: Any, step: Any, **options: Any
) -> Tensor:
    return _lower_arange(builder, out, start, None, step)
