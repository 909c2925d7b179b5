# RUN: %pytest
"""Seeded differential tests of the operators and math functions against NumPy."""

import math
import operator

import numpy as np
import pytest
from elementwise import FLOATS, INTEGERS, assert_matches, evaluate, is_float, make_operands
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import tilecore as tc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
LOGICAL = [np.logical_and, np.logical_or, np.logical_xor]
BITWISE = [operator.and_, operator.or_, operator.xor]
DIVISIONS = [operator.floordiv, operator.mod, np.fmod]
EXTREMA = [np.maximum, np.minimum]
ARITHMETIC = [operator.add, operator.sub, operator.mul]
# The compute type of each storage-only type.
COMPUTE_DTYPES = {np.uint8: np.int32, float8_e4m3fn: np.float32, float8_e5m2: np.float32}


def apply_to_first(function):
    def apply(x, y):
        return function(x)

    apply.__name__ = function.__name__
    return apply


def list_cases(dtypes):
    """Every type runs on both vendors, and the widest ones on the other architectures too."""
    widest = [dtype for dtype in dtypes if np.dtype(dtype).itemsize == 8]
    return [(dtype, target) for dtype in dtypes for target in ("sm_90a", "gfx1201")] + [
        (dtype, target) for dtype in widest for target in ("sm_100a", "gfx1100")
    ]


@pytest.mark.parametrize(("dtype", "target"), list_cases([np.bool_, *INTEGERS]))
def test_integer_operators(dtype, target):
    functions = [operator.add, operator.mul, *COMPARISONS, *LOGICAL, *BITWISE, *EXTREMA]
    unary = [np.logical_not, abs, np.floor, np.isnan, np.isfinite]
    if dtype is not np.bool_:
        functions += [operator.sub, operator.lshift, operator.rshift, *DIVISIONS]
        functions.append(lambda x, y: x ** (y & 127))
        unary += [operator.neg, np.sign, np.square, np.rint]
    functions += map(apply_to_first, unary)
    x, y = make_operands(dtype, dtype)
    promoted = [array.astype(COMPUTE_DTYPES.get(dtype, dtype)) for array in (x, y)]
    inverted, *results = evaluate([apply_to_first(np.invert), *functions], x, y, target)
    np.testing.assert_array_equal(inverted, ~x, strict=True)
    for function, actual in zip(functions, results, strict=True):
        assert_matches(function.__name__, actual, function(*promoted), (x, y))


@pytest.mark.parametrize(("dtype", "target"), list_cases([*FLOATS, float8_e5m2]))
def test_float_operators(dtype, target):
    functions = [*ARITHMETIC, operator.truediv, *DIVISIONS, *COMPARISONS, *LOGICAL]
    # NumPy's maximum of -0.0 and 0.0 depends on their order.
    functions += [lambda x, y, function=function: function(x, y) + 0 for function in EXTREMA]
    unary = [operator.neg, abs, np.floor, np.ceil, np.rint, np.trunc, np.sqrt, np.logical_not]
    functions += map(apply_to_first, [*unary, np.isnan, np.isinf, np.isfinite, np.square])
    x, y = make_operands(dtype, dtype)
    # NumPy computes 16-bit floats in float32 too, and rounds the result.
    promoted = [array.astype(np.promote_types(dtype, np.float32)) for array in (x, y)]
    for function, actual in zip(functions, evaluate(functions, x, y, target), strict=True):
        assert actual.dtype in (np.bool_, COMPUTE_DTYPES.get(dtype, dtype))
        assert_matches(function.__name__, actual, function(*promoted), (x, y))


def compute_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def compute_erf(x):
    return np.vectorize(math.erf)(x.astype(np.float64))


@pytest.mark.parametrize(("dtype", "target"), list_cases(FLOATS))
def test_math_functions(dtype, target):
    functions = [np.exp, np.exp2, np.expm1, np.log, np.log2, np.log1p, np.tanh, np.sin, np.cos]
    functions += [lambda x: 2**x, lambda x: x**3, lambda x: x**-2]
    cases = [(function, function) for function in functions]
    cases += [(tc.erf, compute_erf), (tc.rsqrt, lambda x: 1 / np.sqrt(x))]
    x, _ = make_operands(dtype, np.bool_, 2048)
    # These cover the range in which the exponentials are finite.
    limit = 1100 if dtype is np.float64 else 160
    x = np.concatenate([x, np.random.default_rng(1).uniform(-limit, limit, 1024).astype(dtype)])
    results = evaluate([apply_to_first(function) for function, _ in cases], x, x, target)
    for (function, reference), actual in zip(cases, results, strict=True):
        expected = reference(x.astype(np.float64))
        assert_matches(function.__name__, actual, expected, [x], 1 if x.itemsize == 2 else 4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_and_activations(dtype):
    powers = [operator.pow, lambda x, y: 10**x, lambda x, y: 0.3**x, lambda x, y: (-2) ** x]
    powers += [lambda x, y: x**1.7, lambda x, y: x**41, lambda x, y: x**0]
    x, y = make_operands(dtype, dtype)
    promoted = x.astype(np.float64), y.astype(np.float64)
    *results, sigmoid, silu = evaluate(
        [*powers, apply_to_first(tc.sigmoid), apply_to_first(tc.silu)], x, y
    )
    for index, (function, actual) in enumerate(zip(powers, results, strict=True)):
        # In f64, the exponent multiplies the rounding error of the mantissa's logarithm.
        exponents = [promoted[1], promoted[0], promoted[0], promoted[0], 1.7, 41, 0][index]
        ulps = 4 + (np.fmin(abs(exponents), 2 * 1074) if dtype is np.float64 else 0)
        assert_matches(f"power {index}", actual, function(*promoted), (x, y), ulps)
    # In f32, the exponent x * log2(e) is rounded, and it is up to 128.
    ulps = 128 if dtype is np.float32 else 4
    gate = compute_sigmoid(promoted[0])
    assert_matches("sigmoid", sigmoid, gate, [x], ulps, atol=2**-125)
    assert_matches("silu", silu, promoted[0] * gate, [x], ulps, atol=2**-118)


@pytest.mark.parametrize(("dtype", "target"), list_cases([np.bool_, *INTEGERS, *FLOATS]))
def test_conversions(dtype, target):
    x, _ = make_operands(dtype, np.bool_)
    destinations = [np.bool_, *INTEGERS, *FLOATS]
    results = evaluate([lambda x, y, to=to: x.astype(to) for to in destinations], x, x, target)
    for destination, actual in zip(destinations, results, strict=True):
        source = x
        if is_float(dtype) and destination in INTEGERS:
            # NumPy leaves values outside the range undefined. They saturate in 32 or 64 bits.
            info = np.iinfo(np.promote_types(destination, np.int32))
            finite = np.nan_to_num(x.astype(np.float64)).tolist()
            source = np.array([max(info.min, min(int(value), info.max)) for value in finite])
        assert actual.dtype == destination
        # ml_dtypes rounds twice, through float32.
        ulps = int(destination is bfloat16 and x.itemsize >= 4 and dtype is not np.float32)
        assert_matches(str(actual.dtype), actual, source.astype(destination), [x], ulps)


def test_shifts_read_all_64_bits_of_the_amount():
    """In this kernel, LLVM folds a select of the shifted value into the shift."""
    x, y = make_operands(np.int64, np.int64)
    assert_matches("<<", evaluate([np.fmod, operator.lshift], x, y)[1], x << y, (x, y))


def test_float64_rounds_once_to_fp8():
    x = np.array([1.0625 + 2**-40, 1.0625, 1.1875 - 2**-40, -1e300, 1e-300, np.nan])
    truncated, extended = evaluate(
        [lambda x, y: x.astype(tc.e4m3), lambda x, y: x.astype(tc.e4m3).astype(tc.f64)], x, x
    )
    for actual in (truncated.astype(np.float64), extended):
        np.testing.assert_array_equal(actual, [1.125, 1, 1.125, -448, 0, np.nan])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_literals_give_python_results(dtype):
    limit = np.iinfo(dtype).max + 1
    literals = [limit, 2 * limit - 1, -limit - 1, 2**70, 2.5, -0.5, 2.0**24, math.inf, math.nan]
    cases = [(function, literal) for function in COMPARISONS for literal in literals]
    if dtype is not np.int64:
        functions = [*ARITHMETIC, *BITWISE, operator.floordiv, operator.mod, *EXTREMA]
        cases += [(function, literal) for function in functions for literal in literals[:3]]
    x, _ = make_operands(dtype, np.bool_, 64)
    results = evaluate(
        [lambda x, y, f=f, literal=literal: f(x, literal) for f, literal in cases], x, x
    )
    for (function, literal), actual in zip(cases, results, strict=True):
        expected = function(x.astype(object), literal)
        assert actual.tolist() == expected.tolist(), (function, literal)


def test_rejects_out_of_range_literals():
    x = np.zeros(4, np.int8)
    with pytest.raises(ValueError, match="200 does not fit i8"):
        evaluate([lambda x, y: tc.full(x.shape, 200, tc.i8)], x, x)
    with pytest.raises(ValueError, match=f"{2**63} does not fit i64"):
        evaluate([lambda x, y: x + 2**63], x, x)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_16_bit_floats_with_other_operands(dtype):
    x, y = make_operands(dtype, np.int32)
    functions = [
        lambda x, y, n: x / n,
        lambda x, y, n: x * y,
        lambda x, y, n: x + y,
        lambda x, y, n: x * 1e5,
        lambda x, y, n: 1e-9 / x,
        lambda x, y, n: x % y,
        lambda x, y, n: x < y,
        lambda x, y, n: x == y,
    ]
    promoted = x.astype(np.float32), y.astype(np.float32), np.float32(70001)
    results = evaluate(functions, x, y, scalar=70001)
    for index, (function, actual) in enumerate(zip(functions, results, strict=True)):
        assert actual.dtype in (dtype, np.bool_)
        assert_matches(f"function {index}", actual, function(*promoted), (x, y))
    # In these, NumPy and PyTorch both round the literal first.
    equal, remainder = evaluate([lambda x, y: x == 0.1, lambda x, y: x % 0.01], x, y)
    assert_matches("==", equal, x == dtype(0.1), [x])
    assert_matches("%", remainder, promoted[0] % np.float32(dtype(0.01)), [x])


def test_int64_with_floats_is_not_truncated():
    x, y = make_operands(np.int64, np.float32)
    functions = [*COMPARISONS, lambda x, y: x / 3, lambda x, y: x * 0.5, lambda x, y: x - 1.7e9]
    for function, actual in zip(functions, evaluate(functions, x, y), strict=True):
        assert actual.dtype == function(x, y).dtype
        assert_matches(function.__name__, actual, function(x, y), (x, y))
