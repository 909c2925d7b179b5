# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""The functions that are built from others, against NumPy over their whole range."""

import math

import numpy as np
import pytest
from function import format_map, run_function

TYPES = {np.float16: "f16", np.float32: "f32", np.float64: "f64"}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compute(op, *operands, target="sm_80"):
    types = [f"tensor<?x{TYPES.get(x.dtype.type, 'i64')}>" for x in operands]
    parameters = ", ".join(f"%x{index}: {type}" for index, type in enumerate(types))
    names = ", ".join(f"%x{index}" for index in range(len(operands)))
    text = f"""func.func @f({parameters}) -> {types[0]} {{
      %y = math.{op} {names} : {", ".join(dict.fromkeys(types))}
      return %y : {types[0]}
    }}"""
    return run_function(text, *operands, target=target)[0]


def list_edge_values(dtype):
    limits = np.finfo(dtype)
    magnitudes = [0, limits.smallest_subnormal, limits.tiny, 0.25, 0.5, 1, 1.5, 2, 3, 5, 10000]
    magnitudes += [np.nextafter(dtype(0.5), dtype(0)), limits.max, np.inf, np.nan]
    return np.concatenate([dtype(magnitudes), -dtype(magnitudes)])


def sample_bits(dtype, count):
    """Every exponent is equally likely."""
    return np.frombuffer(np.random.default_rng(0).bytes(count * dtype().itemsize), dtype)


def assert_within_ulps(actual, exact, ulps):
    expected, limits = exact.astype(actual.dtype), np.finfo(actual.dtype)
    np.testing.assert_allclose(
        actual.astype(np.float64),
        expected.astype(np.float64),
        rtol=ulps * float(limits.eps),
        atol=ulps * float(limits.smallest_subnormal),
    )
    is_zero = (expected == 0) & (actual == 0)
    assert (np.signbit(actual) == np.signbit(expected))[is_zero].all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("op", "target"), [("sin", "sm_80"), ("cos", "gfx1100"), ("tan", "sm_100a")]
)
def test_trigonometric_function(op, target, dtype):
    # The last two are the f32 and the f64 that are nearest to a multiple of pi / 2.
    worst_cases = [
        *np.nextafter(dtype([2**20, 2**40]), dtype(0)),
        *np.linspace(0, 2**20, 500),
        *np.pi * np.arange(2**18, 2**18 + 500),
        2**20,
        2**40,
        1e9,
        1e20,
        *np.arange(1, 50) * np.pi / 2,
        16367173 * 2.0**72,
        6381956970095103 * 2.0**797,
    ]
    x = np.concatenate([sample_bits(dtype, 2000), list_edge_values(dtype), dtype(worst_cases)])
    assert_within_ulps(
        compute(op, x, target=target), getattr(np, op)(np.longdouble(x)), 4 if op == "tan" else 2
    )


@pytest.mark.parametrize("dtype", TYPES)
def test_power(dtype):
    edges = [x.ravel() for x in np.meshgrid(list_edge_values(dtype), list_edge_values(dtype))]
    random, limit = np.random.default_rng(0), np.log(float(np.finfo(dtype).max))
    bases = np.concatenate([np.abs(sample_bits(dtype, 1000)), dtype(random.uniform(0.5, 2, 1000))])
    # The results span the type's range.
    exponents = dtype(random.uniform(-1.1, 1.1, 2000) * limit / np.log(np.float64(bases)))
    x, y = np.concatenate([edges[0], bases]), np.concatenate([edges[1], exponents])
    # The logarithm has 6 extra bits, and that of an f64 result is up to 2^9.5.
    assert_within_ulps(
        compute("powf", x, y),
        np.longdouble(x) ** np.longdouble(y),
        16 if dtype == np.float64 else 4,
    )


def test_power_of_index():
    text = format_map("%y = math.fpowi %element, %i : f32, index", "f32", 4)
    np.testing.assert_allclose(run_function(text, np.float32([-2] * 4))[0], [1, -2, 4, -8], 1e-6)


def test_integer_power_keeps_its_parity():
    x, y = np.float32([-1, -1, -2, -0.0]), np.int64([2**24 + 1, 2**40, -149, -3])
    assert compute("fpowi", x, y).tolist() == [-1, 1, -(2.0**-149), -np.inf]


@pytest.mark.parametrize("dtype", TYPES)
def test_cosh(dtype):
    limit = np.log(float(np.finfo(dtype).max)) + 1
    x = np.concatenate([dtype(np.linspace(-limit, limit, 4000)), list_edge_values(dtype)])
    assert_within_ulps(compute("cosh", x, target="gfx1201"), np.cosh(np.longdouble(x)), 4)


ODD_FUNCTIONS = {"erf": np.vectorize(math.erf), "tanh": np.tanh}


def sample_f32(limit):
    ranges = [np.linspace(-limit, limit, 3000), np.linspace(0.4, 0.7, 1000)]
    parts = [*map(np.float32, ranges), sample_bits(np.float32, 1000), list_edge_values(np.float32)]
    return np.concatenate(parts)


@pytest.mark.parametrize("target", ["sm_100a", "gfx1201"])
@pytest.mark.parametrize("op", [*ODD_FUNCTIONS, "exp"])
def test_function_built_from_exp2(op, target):
    x = sample_f32(110 if op == "exp" else 10)
    exact = ODD_FUNCTIONS.get(op, np.exp)(np.float64(x))
    assert_within_ulps(compute(op, x, target=target), exact, 2)


@pytest.mark.parametrize("op", ODD_FUNCTIONS)
def test_odd_function_added_to_one(op):
    x, type = sample_f32(10), "tensor<?xf32>"
    text = f"""func.func @f(%x: {type}) -> {type} {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1.0 : f32
      %size = tensor.dim %x, %zero : {type}
      %ones = tensor.splat %one[%size] : {type}
      %y = math.{op} %x : {type}
      %sum = arith.addf %y, %ones : {type}
      return %sum : {type}
    }}"""
    (actual,) = run_function(text, x, target="sm_100a")
    np.testing.assert_allclose(actual, 1 + ODD_FUNCTIONS[op](np.float64(x)), rtol=0, atol=2**-22)


@pytest.mark.parametrize("dtype", TYPES)
def test_round(dtype):
    x = np.concatenate(
        [sample_bits(dtype, 1000), dtype(np.arange(-9, 9) / 2), list_edge_values(dtype)]
    )
    fraction, integer_part = np.modf(np.longdouble(x))
    expected = np.copysign(np.abs(integer_part) + (np.abs(fraction) >= 0.5), x)
    assert_within_ulps(compute("round", x), expected, 0)


def test_logarithm_of_subnormal_number():
    x = np.float32([1e-45, 1e-40])
    assert_within_ulps(compute("log", x), np.log(np.float64(x)), 2)
