# RUN: %pytest
import math
import operator

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu
from support import assert_close, make_random, on_each_family, to_float64

import tilecore as tc
from tilecore._language import ir

SHAPE = (8, 16)


@tc.kernel
def evaluate(x, y, *, function):
    """Returns the stacked results of `function` on the first tiles of `x` and `y`."""
    with tc.launch():
        count = len(function(x.load((0, 0), SHAPE), y.load((0, 0), SHAPE)))
    out = tc.empty((count, *SHAPE), tc.f32)
    with tc.launch():
        for i, tile in enumerate(function(x.load((0, 0), SHAPE), y.load((0, 0), SHAPE))):
            out.store((i, 0, 0), tc.full(SHAPE, tile))
    return out


def check_like_numpy(function, x, y, tolerance=1e-5, target="sm_80"):
    expected = [np.broadcast_to(to_float64(value), SHAPE) for value in function(x, y)]
    assert_close(evaluate(x, y, function=function, target=target), expected, tolerance)


COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ARITHMETIC = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_operators(dtype):
    def function(x, y):
        pairs = [(x, y), (x, -3), (7, y)]
        return [op(*pair) for op in ARITHMETIC + COMPARISONS for pair in pairs] + [
            -x,
            abs(x),
            x**5,
            x * 0.5,
        ]

    x = (np.arange(128) % 23 - 11).reshape(SHAPE).astype(dtype)
    check_like_numpy(function, x, np.resize([4, -2, 1, -8, 2], SHAPE).astype(dtype))


def test_comparisons_of_nan():
    x = np.resize([np.nan, 1, -np.inf], SHAPE).astype(np.float32)
    check_like_numpy(lambda x, y: [op(x, y) for op in COMPARISONS] + [x == -math.inf], x, x.copy())


def test_bits_and_masks():
    def function(x, y):
        masks = [(x > 0) & (y > 1), (x > 0) | False, ~(x > 0), (x > 0) * 3, (x > 0) * 0.5]
        return [x & y, x | y, x ^ y, ~x, x << y, x >> y, np.where(x > y, x, 0.5), *masks]

    x = np.arange(-64, 64, dtype=np.int32).reshape(SHAPE)
    check_like_numpy(function, x, x % 4)


@pytest.mark.parametrize("target", ["sm_80", "gfx1100"])
def test_functions(target):
    signed = [np.exp, np.exp2, np.expm1, np.tanh, np.floor, np.ceil, np.rint, np.trunc]
    positive = [np.log, np.log2, np.log1p, np.sqrt]

    def function(x, y):
        both = [np.maximum(x, y), np.minimum(x, y), np.clip(x, -0.5, 0.25)]
        return [f(x) for f in signed] + [f(abs(x)) for f in positive] + both

    check_like_numpy(
        function,
        make_random(*SHAPE, dtype=np.float32),
        make_random(*SHAPE, dtype=np.float32),
        1e-3,
        target,
    )


def test_activations():
    x, y = make_random(2, *SHAPE, dtype=np.float32)
    actual = evaluate(
        x,
        y,
        function=lambda x, y: [
            tc.relu(x),
            tc.sigmoid(x),
            tc.silu(x),
            tc.gelu(x),
            tc.rsqrt(x * x),
            tc.fma(x, y, 1),
        ],
    )
    sigmoid, gelu = 1 / (1 + np.exp(-x)), x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
    assert_close(actual, [np.maximum(x, 0), sigmoid, x * sigmoid, gelu, 1 / abs(x), x * y + 1])


def test_conversions():
    def function(x, y):
        converted = [x.astype(t) for t in (np.int8, np.int16, np.int32, np.float32, bool)]
        return [
            *converted,
            x.astype(bfloat16),
            y.astype(np.float16),
            y.astype(np.int32).astype(np.int8),
        ]

    check_like_numpy(
        function, make_random(*SHAPE) * 9, np.arange(128, dtype=np.int16).reshape(SHAPE) * 5
    )


@on_each_family
def test_reductions_slices_and_transposes(target):
    def function(x, y):
        reduced = [getattr(x, f)(axis) for f in ("sum", "max", "min") for axis in (0, -1)]
        return [*reduced, x.max(0) - y.min(1), x[2:3, :], y[:, -8:].T.sum(1), tc.iota(SHAPE, 1)]

    x, y = make_random(2, *SHAPE)
    reduced = [
        f(to_float64(x), axis, keepdims=True) for f in (np.sum, np.max, np.min) for axis in (0, 1)
    ]
    values = [
        reduced[2] - y.min(1, keepdims=True),
        x[2:3],
        to_float64(y)[:, 8:].sum(0)[:, None],
        np.arange(16),
    ]
    expected = [np.broadcast_to(value, SHAPE) for value in reduced + values]
    assert_close(evaluate(x, y, function=function, target=target), expected, 1e-5)


@tc.kernel
def axpy(alpha, x, y, shift=0, *, block=64):
    for j in tc.tiles(y.shape[0], block):
        scaled = x.load(j + shift, (1, block), fill=100) * alpha if x is not None else alpha
        y.store(j, scaled + y.load(j, (1, block)))


def test_scalars_defaults_and_writing_in_place():
    x, base = make_random(150, dtype=np.float32), np.ones(300, np.float32)
    assert axpy(2.5, x, base[::2]) is None
    assert_close(base[::2], 2.5 * to_float64(x) + 1)
    assert (base[1::2] == 1).all()
    y = np.zeros(150, np.float32)
    axpy(np.int64(3), y=y, x=x, shift=-2, block=32)
    assert_close(y, 3 * np.concatenate([[100, 100], x[:-2]]))
    axpy(math.inf, None, y)
    assert (y == math.inf).all()


@tc.kernel
def count_collatz_steps(start, limit):
    """Is inlined into other kernels."""
    n, steps = start, 0
    for _ in range(limit):
        if n == 1:
            pass
        elif n % 2:
            n, steps = 3 * n + 1, steps + 1
        else:
            n //= 2
            steps += 1
    return steps


@tc.kernel
def run_control_flow(starts, limit):
    out, sums = tc.empty(starts.shape, tc.i32), tc.empty((2, 8), tc.f32)
    for i in tc.tiles(starts.shape[0], 1):
        out.store(i, tc.full((1, 1), count_collatz_steps(starts[i], limit)))
    if limit > 0:
        with tc.launch():
            values = [tc.zeros((1, 8)), {"odd": tc.zeros((1, 8))}]
            for i in tc.range(1, 6):
                if i % 2 == 0:
                    values[0] += i
                else:
                    values[1]["odd"] += i * tc.iota((1, 8), 1)
            for row in range(5):
                if row == 2:
                    break
                sums.store((row, 0), values[1]["odd"] if row else values[0])
    return out, sums


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_control_flow(target):
    steps, sums = run_control_flow(np.array([1, 6, 7, 27], np.int32), 20, target=target)
    assert steps.tolist() == [0, 8, 16, 20]
    assert sums.tolist() == [[6] * 8, [9 * j for j in range(8)]]


def test_a_variable_can_be_reused_with_another_type():
    @tc.kernel
    def reuse(x):
        with tc.launch():
            for i in range(2):
                value = tc.zeros((2, 2)) + i
            for _ in range(x.shape[0]):
                for i in range(x.shape[0]):
                    value = x.load(i, (1, 1))
                    x.store(i, value + 1)

    x = np.zeros(3, np.float32)
    reuse(x)
    assert x.tolist() == [3, 3, 3]


def test_gather_of_tiles():
    @tc.kernel
    def gather_row(table, indices):
        out = tc.empty(indices.shape, table.dtype)
        with tc.launch():
            out.store(0, table[1, indices.load(0, (1, 8))])
        return out

    table = np.arange(10, dtype=np.int16).reshape(2, 5)
    assert gather_row(table, np.array([4, 0, 5, -1, 2], np.int32)).tolist() == [9, 5, 0, 0, 7]


SIZE = 2


def test_kernel_is_specialized_on_constants(monkeypatch):
    @tc.kernel
    def divide(x, *, by):
        with tc.launch():
            x.store(0, tc.full((1, SIZE), 2**24 + 1) * by - 2**24)

    x = np.full(4, -1, np.int32)
    divide(x, by=1)
    assert x.tolist() == [1, 1, -1, -1]
    divide(x, by=1.0)
    assert x.tolist() == [0, 0, -1, -1]
    monkeypatch.setitem(globals(), "SIZE", 3)
    divide(x, by=1)
    assert x.tolist() == [1, 1, 1, -1]


def test_softmax_states_merge():
    @tc.kernel
    def log_sum_exp(x):
        out = tc.empty((16, 1), tc.f32)
        with tc.launch():
            halves = [x.load((0, j), (16, 32)) for j in (0, 32)]
            left = tc.softmax_step(halves[0], tc.softmax_start(16, sink=2.0))[1]
            right = tc.softmax_step(halves[1], tc.softmax_start(16))[1]
            out.store((0, 0), tc.softmax_finish(halves[0], tc.softmax_merge(left, right)[0])[1])
        return out

    x = make_random(16, 64, dtype=np.float32)
    assert_close(log_sum_exp(x), np.log(np.exp(to_float64(x)).sum(1, keepdims=True) + math.exp(2)))


def test_storage_types_are_promoted():
    def function(x, y):
        return [x.astype(np.float32) * y, -x.astype(np.float16), y.astype(np.int32), y > 127]

    x, y = (
        make_random(*SHAPE, dtype=float8_e4m3fn),
        np.arange(64, 192, dtype=np.uint8).reshape(SHAPE),
    )
    check_like_numpy(function, x, y)
    actual = evaluate(x, y, function=lambda x, y: [-x * x, y + y, y >> 4, ~y, y.astype(tc.i8)])
    assert_close(
        actual, np.stack([-(to_float64(x) ** 2), 2 * to_float64(y), y >> 4, ~y, y.view(np.int8)])
    )


def test_conversions_to_low_precision():
    @tc.kernel
    def convert(x):
        results = [tc.empty(SHAPE, dtype) for dtype in (tc.e4m3, tc.e5m2, tc.u8, tc.e8m0)]
        with tc.launch():
            tile = x.load((0, 0), SHAPE, fill=1e6)
            for result in results[:2]:
                result.store((0, 0), tile)
            results[2].store((0, 0), tc.clip(tile, 0, 255))
            results[3].store((0, 0), tile.astype(tc.e4m3).view(tc.e8m0))
        return results

    x = make_random(8, 15, dtype=np.float32) * 200
    e4m3, e5m2, unsigned, viewed = convert(x, target="sm_90a")
    x = np.pad(x, ((0, 0), (0, 1)), constant_values=1e6)
    assert (e4m3 == x.clip(-448, 448).astype(float8_e4m3fn)).all()
    assert (e5m2 == x.clip(max=57344).astype(float8_e5m2)).all()
    np.testing.assert_array_equal(unsigned, x.clip(0, 255).astype(np.uint8), strict=True)
    assert viewed.dtype == float8_e8m0fnu and viewed.tobytes() == e4m3.tobytes()


def test_concat_and_repeat():
    def function(x, y):
        return [tc.concat(y[:, 8:], x[:, :8]), x[:2, :4].repeat(4, 0).repeat(4, -1)]

    x, y = make_random(*SHAPE), make_random(*SHAPE)
    expected = [np.hstack([y[:, 8:], x[:, :8]]), x[:2, :4].repeat(4, 0).repeat(4, -1)]
    assert_close(evaluate(x, y, function=function), np.stack(expected))


def test_dequantize():
    @tc.kernel
    def dequantize_tile(pairs, scales):
        out = tc.empty((64, 64), tc.bf16)
        with tc.launch():
            out.store((0, 0), pairs.load((0, 0), (64, 32)).dequantize(scales.load((0, 0), (64, 2))))
        return out

    q = tc.quantize(make_random(64, 64), "mxfp4")
    assert (dequantize_tile(q.data, q.scale, target="sm_90a") == tc.dequantize(*q)).all()


def test_integer_and_tf32_matmuls():
    @tc.kernel
    def square(x, *, dtype):
        out = tc.empty((32, 32), tc.f32)
        with tc.launch():
            out.store((0, 0), operator.matmul(*[x.load((0, 0), (32, 32)).astype(dtype)] * 2))
        return out

    x = np.rint(make_random(32, 32, dtype=np.float32) * 20)
    for dtype in (tc.i8, tc.tf32):
        assert (square(x, dtype=dtype, target="sm_80") == x @ x).all()
    with pytest.raises(TypeError, match=r"a holds bytes, .* so it requires a_scale"):
        square(x, dtype=tc.u8)


def test_rejects_excessive_unrolling(monkeypatch):
    @tc.kernel
    def count(x):
        with tc.launch():
            for i in range(10**9):
                x.store((0, 0), tc.full(SHAPE, i))

    monkeypatch.setattr(ir, "MAX_OPERATIONS", 1000)
    with pytest.raises(ValueError, match="more than 1000 ops; a range of constants is unrolled"):
        count(make_random(*SHAPE))


def test_get_target():
    def function(x, y):
        return [x * 0 + len(tc.get_target())]

    x = make_random(*SHAPE)
    for target in ("sm_80", "gfx1100"):
        assert (evaluate(x, x, function=function, target=target) == len(target)).all()
    with pytest.raises(RuntimeError, match="get_target can be called only in"):
        tc.matmul(x, x.T, epilogue=lambda y: y + len(tc.get_target()))


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
def test_sigmoid_and_silu_over_a_wide_range(target):
    x = np.linspace(-100, 100, 128, dtype=np.float32).reshape(SHAPE)
    actual = evaluate(x, x, function=lambda x, y: [tc.sigmoid(x), tc.silu(x)], target=target)
    gate = 1 / (1 + np.exp(-to_float64(x)))
    np.testing.assert_allclose(actual, [gate, x * gate], rtol=2e-5, atol=1e-35)


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
def test_approximate_exp(target):
    x = np.linspace(-100, 88, 128, dtype=np.float32).reshape(SHAPE)
    (actual,) = evaluate(x, x, function=lambda x, y: [tc.exp(x, approximate=True)], target=target)
    np.testing.assert_allclose(actual, np.exp(to_float64(x)), rtol=2**-16, atol=2**-126)
    assert not actual[x < -88].any()
