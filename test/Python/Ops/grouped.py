# RUN: %pytest
"""`tc.grouped_matmul` and `tc.grouped_k_matmul`, compared with NumPy in float64."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest
from low_precision import QUANTIZATIONS
from support import assert_close, make_random, on_primary_targets, to_float64

import tilecore as tc

# Rows 0 to 2 and 143 to 149 are in no group.
OFFSETS = np.array([3, 3, 73, 74, 74, 143, 143], np.int32)
ROW_COUNT, GROUP_COUNT = 150, len(OFFSETS) - 1
random = np.random.default_rng(0)


def list_ranges(offsets):
    return [slice(*pair) for pair in itertools.pairwise(offsets)]


def multiply_groups(x, weights, offsets, alpha=None, bias=None):
    result = np.zeros((len(x), weights.shape[2]))
    for group, rows in enumerate(list_ranges(offsets)):
        result[rows] = to_float64(x[rows]) @ to_float64(weights[group])
        result[rows] *= 1 if alpha is None else alpha[group]
        result[rows] += 0 if bias is None else to_float64(bias[group])
    return result


def poison_ungrouped(array, value=np.nan):
    array[: OFFSETS[0]] = array[OFFSETS[-1] :] = value
    return array


def make_indices(source_count, dtype=np.int32):
    return poison_ungrouped(random.integers(0, source_count, ROW_COUNT).astype(dtype), -7)


@on_primary_targets()
def test_skewed_and_empty_groups(target):
    x, weights = poison_ungrouped(make_random(ROW_COUNT, 72)), make_random(GROUP_COUNT, 72, 40)
    weights[[0, 3, 5]] = np.nan
    out = np.full((ROW_COUNT, 40), np.nan, np.float16)
    assert tc.grouped_matmul(x, weights, OFFSETS, out=out, target=target) is out
    assert_close(out, multiply_groups(x, weights, OFFSETS))


@on_primary_targets()
def test_gather_scatter_and_epilogue(target):
    x, weights = make_random(37, 64), make_random(GROUP_COUNT, 72, 64).swapaxes(1, 2)
    gather, scatter = make_indices(37, np.int64), random.permutation(ROW_COUNT).astype(np.int32)
    alpha, bias = make_random(GROUP_COUNT, dtype=np.float32), make_random(GROUP_COUNT, 72)
    factors, residual = make_random(ROW_COUNT, 1), make_random(ROW_COUNT, 72)
    result = tc.grouped_matmul(
        x,
        weights,
        OFFSETS.astype(np.int64),
        gather=gather,
        scatter=scatter,
        alpha=alpha,
        bias=bias,
        epilogue=lambda accumulator: tc.relu(accumulator) * factors + residual,
        out_dtype=tc.f32,
        target=target,
    )
    expected = np.empty(result.shape)
    expected[scatter] = multiply_groups(x[gather], weights, OFFSETS, alpha, bias)
    assert_close(result, expected.clip(0) * factors + residual, 1e-4)


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_90a", "gfx1100"])
@pytest.mark.parametrize(
    ("sizes", "n", "k"),
    [([], 8, 8), ([0, 0], 8, 8), ([2, 1], 0, 8), ([2, 1], 8, 0), ([1], 1, 1), ([5, 0, 9], 19, 21)],
)
def test_empty_and_unaligned_shapes(sizes, n, k, target):
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    x, weights = make_random(sum(sizes), k), make_random(len(sizes), k, n)
    result = tc.grouped_matmul(x, weights, offsets, target=target)
    assert_close(result, multiply_groups(x, weights, offsets))
    assert_close(
        tc.grouped_k_matmul(x, result, offsets, target=target),
        reduce_groups(x, result, offsets),
    )


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_device_selects_the_tile(target):
    """Calls with equal shapes launch the same candidates, of which one has all the tiles."""
    n, k, sizes = 2816, 2048, {"even": [512] * 32, "skewed": [8200] + [264] * 31}
    x, weights = np.empty((16384, k), np.float16), np.empty((32, k, n), np.float16)
    selected = set()
    for group_sizes in sizes.values():
        offsets = np.cumsum([0, *group_sizes], dtype=np.int32)
        timeline = tc.predict_timeline(tc.grouped_matmul, x, weights, offsets, target=target)
        launches = json.loads(timeline.chrome_trace)["metadata"]["launches"]
        utilizations = [launch["tensor_core_utilization"] for launch in launches]
        assert np.count_nonzero(utilizations) == 1
        selected.add(np.argmax(utilizations))
    assert len(selected) == 2


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "group_count", "size", "scatters"),
    [("sm_90a", 33, 126, False), ("sm_90a", 33, 126, True), ("sm_100a", 18, 140, False)],
)
def test_large_tiles(target, group_count, size, scatters):
    """A wave of tiles whose N extent runs along groups of about `size` rows."""
    sizes = [size + 30, 0, *random.integers(size - 8, size + 8, group_count - 2)]
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    m = group_count * size
    x, weights, residual = (
        make_random(m, 192),
        make_random(group_count, 192, 1000),
        make_random(m, 1000),
    )
    scatter = random.permutation(m) if scatters else None
    result = tc.grouped_matmul(
        x, weights, offsets, scatter=scatter, epilogue=lambda y: y + residual, target=target
    )
    expected = multiply_groups(x, weights, offsets)
    assert_close(result, (expected[scatter.argsort()] if scatters else expected) + residual)


@pytest.mark.full
def test_more_groups_than_a_block_lists_at_once():
    offsets = np.cumsum([0, *random.choice([0, 0, 0, 1, 3], 300)], dtype=np.int32)
    x, weights = make_random(offsets[-1], 16), make_random(300, 16, 8)
    result = tc.grouped_matmul(x, weights, offsets, target="gfx1201")
    assert_close(result, multiply_groups(x, weights, offsets))


@pytest.mark.full
def test_strided_operands():
    x, weights = make_random(24, ROW_COUNT).T, make_random(24, GROUP_COUNT, 32).swapaxes(0, 1)
    out, offsets = np.zeros((16, ROW_COUNT), np.float32).T, np.repeat(OFFSETS, 2)[::2]
    tc.grouped_matmul(x, weights[..., ::2], offsets, out=out, target="sm_90a")
    assert_close(out, multiply_groups(x, weights[..., ::2], OFFSETS))


def check_formats(x_name, weight_name, target, gathers=False, packs=False):
    """The names are keys of `QUANTIZATIONS`, or "bf16" for x."""
    x, keywords = make_random(ROW_COUNT, 160, dtype=ml_dtypes.bfloat16), {"target": target}
    pack = tc.pack_scales if packs else np.asarray
    exact_x = x
    if x_name != "bf16":
        format, options, _ = QUANTIZATIONS[x_name]
        x, scale, *_ = tc.quantize(x, format, **options)
        exact_x = tc.dequantize(x, scale, format)
        keywords |= {"x_scale": pack(scale), "x_format": format}
    format, options, _ = QUANTIZATIONS[weight_name]
    weights, scale, *_ = tc.quantize(make_random(GROUP_COUNT, 136, 160), format, **options)
    keywords |= {"weight_scale": pack(scale), "weight_format": format}
    gather = make_indices(ROW_COUNT) if gathers else None
    result = tc.grouped_matmul(
        x, weights.swapaxes(1, 2), OFFSETS, gather=gather, out_dtype=tc.f32, **keywords
    )
    exact_weights = tc.dequantize(weights, scale, format).swapaxes(1, 2)
    expected = multiply_groups(exact_x[gather] if gathers else exact_x, exact_weights, OFFSETS)
    # Hopper accumulates fp8 products with about 14 bits.
    assert np.abs(result - expected).max() <= 2**-10 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("x", "weights", "target"),
    [("fp8 1x128", "fp8 128x128", "sm_90a"), ("mxfp8", "mxfp8", "sm_100a")],
)
def test_scales_of_gathered_rows(x, weights, target):
    check_formats(x, weights, target, gathers=True)


@pytest.mark.full
@pytest.mark.parametrize("target", ["sm_100a", "sm_90a", "gfx1201"])
@pytest.mark.parametrize(
    ("x", "weights", "packs"),
    [
        ("bf16", "mxfp4", False),
        ("fp8 row", "fp8 e5m2", False),
        ("fp8 128x128", "fp8 row", False),
        ("nvfp4", "nvfp4", True),
        ("mxfp8", "mxfp4", False),
    ],
)
def test_formats(x, weights, packs, target):
    check_formats(x, weights, target, packs=packs)


@pytest.mark.full
@pytest.mark.parametrize(
    ("format", "packs", "target"),
    [("uint4", False, "sm_90a"), ("uint4", True, "sm_100a"), ("int8", False, "gfx1201")],
)
def test_integer_weights(format, packs, target):
    x = make_random(ROW_COUNT, 128)
    weights = tc.quantize(make_random(GROUP_COUNT, 40, 128), format, block=(1, 32))
    exact = tc.dequantize(*weights).swapaxes(1, 2)
    weights = tc.pack_weights(weights) if packs else weights
    result = tc.grouped_matmul(x, weights, OFFSETS, out_dtype=tc.f32, target=target)
    expected = multiply_groups(x, exact, OFFSETS)
    # Each scaled weight is rounded to float16.
    assert np.abs(result - expected).max() <= 2**-10 * np.abs(expected).max()


def test_tensor_scales_of_quantized_operands():
    x, weights = (
        tc.quantize(make_random(*shape), "nvfp4")
        for shape in [(ROW_COUNT, 64), (GROUP_COUNT, 8, 64)]
    )
    alpha = make_random(GROUP_COUNT, dtype=np.float32)
    result = tc.grouped_matmul(x, weights, OFFSETS, alpha=alpha, out_dtype=tc.f32)
    exact = tc.dequantize(*x), tc.dequantize(*weights).swapaxes(1, 2)
    assert_close(result, multiply_groups(*exact, OFFSETS, alpha), 1e-4)


def reduce_groups(a, b, offsets):
    products = [to_float64(a[rows]).T @ to_float64(b[rows]) for rows in list_ranges(offsets)]
    return np.reshape(products, (len(products), a.shape[1], b.shape[1]))


@on_primary_targets()
def test_ragged_k(target):
    a, b = (poison_ungrouped(make_random(ROW_COUNT, size)) for size in (72, 40))
    # A NaN must stay within its group, which ends in the middle of a K step.
    a[73] = b[73] = np.nan
    result = tc.grouped_k_matmul(a, b, OFFSETS, out_dtype=tc.f32, target=target)
    assert_close(result, reduce_groups(a, b, OFFSETS), 1e-4)
    assert np.isnan(result).any(axis=(1, 2)).tolist() == [False, False, True, False, False, False]


@pytest.mark.full
@on_primary_targets()
def test_ragged_k_with_gather(target):
    a, b, gather = make_random(37, 72), make_random(ROW_COUNT, 40), make_indices(37)
    result = tc.grouped_k_matmul(a, b, OFFSETS, a_gather=gather, out_dtype=tc.f32, target=target)
    assert_close(result, reduce_groups(a[gather], b, OFFSETS), 1e-4)


@pytest.mark.parametrize("row_count", [1, 2, 3, 63, 100, 129])
def test_ragged_k_with_few_rows(row_count):
    a, b = make_random(row_count, 8), make_random(row_count, 8)
    offsets = (np.array([0, 4, 5, 9, 10]) * row_count // 10).astype(np.int32)
    result = tc.grouped_k_matmul(a, b, offsets, out_dtype=tc.f32, target="sm_90a")
    assert_close(result, reduce_groups(a, b, offsets), 1e-4)


def call_small(offsets=(0, 1, 4), **keywords):
    arrays = {name: np.array(values, np.int64) for name, values in keywords.items()}
    operands = make_random(4, 8), make_random(2, 8, 8), np.array(offsets, np.int64)
    return tc.grouped_matmul(*operands, **arrays, target="sm_90a")


@pytest.mark.parametrize("offsets", [(-1, 1, 4), (0, 3, 2), (0, 1, 5), (0, 1, 2**32 + 4)])
def test_bad_offsets(offsets):
    with pytest.raises(tc.SimulationError, match="offsets must ascend"):
        call_small(offsets)


@pytest.mark.parametrize(
    ("gather", "scatter", "message"),
    [
        ((0, 4, 1, 1), (0, 1, 2, 3), "gather has an index that is negative or not less"),
        ((0, -1, 1, 1), (0, 1, 2, 3), "gather has an index that is negative or not less"),
        ((0, 1, 1, 1), (0, 1, 2, 4), "scatter has an index that is negative or not less"),
        ((0, 1, 1, 1), (0, 1, 3, 1), "scatter must be a permutation"),
    ],
)
def test_bad_indices(gather, scatter, message):
    with pytest.raises(tc.SimulationError, match=message):
        call_small(gather=gather, scatter=scatter)


def test_bad_operands_of_ragged_k():
    a, offsets = make_random(4, 8), np.array([0, 1, 4], np.int32)
    with pytest.raises(tc.SimulationError, match="offsets must ascend"):
        tc.grouped_k_matmul(a, a, offsets + 1, target="sm_90a")
    with pytest.raises(tc.SimulationError, match="b_gather has an index"):
        tc.grouped_k_matmul(a, a, offsets, b_gather=np.arange(1, 5), target="sm_90a")
    with pytest.raises(ValueError, match="a has 4 rows, but b has 3"):
        tc.grouped_k_matmul(a, a[:3], offsets)
    with pytest.raises(TypeError, match="must both hold float16 or both bfloat16"):
        tc.grouped_k_matmul(a, a.astype(np.float32), offsets)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": make_random(1, 4, 8)}, ValueError, "x must have 2 dimensions"),
        ({"weights": make_random(8, 8)}, ValueError, "weights must have 3 dimensions"),
        ({"weights": make_random(2, 16, 8)}, ValueError, "x has rows of 8 values"),
        ({"x": make_random(4, 8, dtype=np.float32)}, TypeError, "x must hold float16"),
        ({"offsets": np.array([1, 4])}, ValueError, r"offsets must have the shape \(3,\)"),
        ({"offsets": np.zeros(3)}, TypeError, "offsets must hold int32 or int64"),
        ({"offsets": [0, 1, 4]}, TypeError, "offsets must be an array"),
        ({"scatter": np.arange(3)}, ValueError, r"scatter must have the shape \(4,\)"),
        ({"bias": make_random(8)}, ValueError, r"bias must have the shape \(2, 8\)"),
        ({"alpha": make_random(2)}, TypeError, "alpha must hold float32"),
        ({"out": make_random(4, 9)}, ValueError, "out must have the shape"),
    ],
)
def test_bad_arguments(change, error, message):
    operands = {"x": make_random(4, 8), "weights": make_random(2, 8, 8)}
    with pytest.raises(error, match=message):
        tc.grouped_matmul(**operands | {"offsets": np.array([0, 1, 4])} | change)
