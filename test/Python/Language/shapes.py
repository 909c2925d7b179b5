# RUN: %pytest
"""Tiles of every rank: shapes, reductions, scans and sorting, against NumPy."""

import numpy as np
import pytest
from support import assert_close, make_random, on_each_family, on_primary_targets

import tilecore as tc

random = np.random.default_rng(0)


def evaluate(functions, x, target, warps=None):
    """Returns each function's result for a tile that holds `x`."""

    @tc.kernel
    def apply(x, out, *, shape):
        with tc.launch(warps=warps):
            tile = x.load([0] * len(shape), shape)
            for row, function in enumerate(functions):
                result = function(tile)
                shapes.append(result.shape)
                out.store((row, 0), result.reshape(-1) if result.shape else result)

    shapes, out = [], np.zeros((len(functions), 4 * x.size), np.float64)
    apply(x, out, shape=x.shape, target=target)
    return [row[: np.prod(s, dtype=int)].reshape(s) for row, s in zip(out, shapes, strict=False)]


def check_pairs(pairs, x, target, warps=None):
    """Each pair has a function of a tile and one of an array. None repeats the first."""
    results = evaluate([traced for traced, _ in pairs], x, target, warps)
    for index, ((traced, reference), actual) in enumerate(zip(pairs, results, strict=True)):
        expected = np.asarray((reference or traced)(x), np.float64)
        np.testing.assert_array_equal(actual, expected, f"function {index}", strict=True)


@on_primary_targets()
@pytest.mark.parametrize("shape", [(4, 8, 32), (3, 6, 10)])
def test_rearrangements(shape, target):
    functions = [
        lambda x: x.reshape(-1, shape[1]),
        lambda x: x.reshape(shape[2], -1).T,
        lambda x: x[1],
        lambda x: x[:, -1],
        lambda x: x[1:3, 2:5, 3:],
        lambda x: x[..., 1::2] - x[..., ::2],
        lambda x: x[0, 1::3],
        lambda x: x[2, 3, 4],
        lambda x: x[0, 0][:, None] * x[1, 1],
        lambda x: x[:1] + x[:, :1] + x[:, :, :1] + x[0, 0],
        lambda x: x[:1, :, :1] * x,
        *(lambda x, axis=axis: x.repeat(2, axis) for axis in range(3)),
    ]
    pairs = [(function, None) for function in functions]
    pairs.append((lambda x: x.T, lambda x: x.mT))
    pairs += [
        (lambda x, a=a: x + tc.iota(shape, a), lambda x, a=a: x + np.indices(shape)[a])
        for a in range(3)
    ]
    for axis, key in enumerate([np.s_[:1], np.s_[:, :2], np.s_[:, :, 1:4]]):
        pairs.append(
            (
                lambda x, a=axis, k=key: tc.concat([x, x[k], x], axis=a),
                lambda x, a=axis, k=key: np.concatenate([x, x[k], x], a),
            )
        )
    check_pairs(pairs, random.integers(-99, 99, shape).astype(np.int32), target)


@on_primary_targets()
@pytest.mark.parametrize(
    ("shape", "warps"), [((1024,), None), ((5, 24), None), ((96, 8), 3), ((4, 8, 32), None)]
)
def test_reductions_and_scans(shape, warps, target):
    pairs = [(lambda x, n=n: getattr(x, n)(), None) for n in ("sum", "min", "argmax")]
    for axis in range(len(shape)):
        pairs += [
            (lambda x, n=n, a=axis: getattr(x, n)(a, keepdims=a == 0), None)
            for n in ("sum", "max", "argmin")
        ]
        pairs += [
            (lambda x, a=axis: x.cumsum(a), None),
            (
                lambda x, a=axis: (x | 1).prod(a),
                lambda x, a=axis: wrap((x | 1).prod(a, keepdims=True)),
            ),
            (lambda x, a=axis: (x > 18).any(a, keepdims=False), None),
            (
                lambda x, a=axis: x.cumsum(a, reverse=True),
                lambda x, a=axis: np.flip(np.flip(x, a).cumsum(a), a),
            ),
        ]
    check_pairs(pairs, random.integers(-20, 20, shape).astype(np.int32), target, warps)


def wrap(x):
    return x.astype(np.int32)


def compose(a1, b1, a2, b2):
    """The affine map that applies the first and then the second. It is not commutative."""
    return a1 * a2, b1 * a2 + b2


def run_recurrence(x, axis, reverse):
    steps = np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0)
    states = [np.zeros_like(steps[:1])]
    for step in steps[:, None]:
        states.append(states[-1] * (step | 1) + step)
    result = np.moveaxis(np.concatenate(states[1:]), 0, axis)
    return np.flip(result, axis) if reverse else result


@on_each_family
@pytest.mark.parametrize("shape", [(2, 1024), (64, 12), (2, 16, 8)])
def test_combiner_sees_elements_in_order(shape, target):
    pairs = []
    for a in range(len(shape)):
        pairs.append(
            (
                lambda x, a=a: tc.reduce((x | 1, x), a, compose)[1],
                lambda x, a=a: np.take(run_recurrence(x, a, False), [-1], a),
            )
        )
        pairs += [
            (
                lambda x, a=a, r=r: tc.associative_scan((x | 1, x), a, compose, reverse=r)[1],
                lambda x, a=a, r=r: run_recurrence(x, a, r),
            )
            for r in (False, True)
        ]
    check_pairs(pairs, random.integers(-99, 99, shape).astype(np.int32), target)


@on_primary_targets()
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((256,), np.float32), ((6, 20), np.float16), ((16, 8), np.uint32), ((2, 4, 3), np.float64)],
)
def test_sorting_and_extrema(shape, dtype, target):
    x = random.integers(-9, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[random.permutation(x.size)[:6]] = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0]
    pairs = []
    for a in {0, len(shape) // 2, len(shape) - 1}:

        def sort_descending(x, a=a):
            return x.shape[a] - 1 - np.flip(np.flip(x, a).argsort(a, kind="stable"), a)

        pairs += [
            (lambda x, a=a: x.sort(a), lambda x, a=a: np.sort(x, a)),
            (lambda x, a=a: x.argsort(a), lambda x, a=a: x.argsort(a, kind="stable")),
            (
                lambda x, a=a: x.topk(2, a)[1],
                lambda x, a=a, f=sort_descending: f(x).take([0, 1], a),
            ),
            (lambda x, a=a: x.argmax(a, keepdims=True), None),
            (lambda x, a=a: x.max(a, keepdims=True), None),
        ]
    check_pairs(pairs, x, target)


@on_primary_targets()
def test_views_of_rank_3_and_batched_matmul(target):
    @tc.kernel
    def multiply(a, b):
        c = tc.empty((a.shape[0], 16, 16), tc.f32)
        for i in tc.tiles(a.shape[0], 2):
            c.store((i, 0, 0), a.load((i, 0, 0), (2, 16, 32), fill=1) @ b.load((0, 0), (32, 16)))
        return c

    a, b = make_random(3, 16, 24), make_random(32, 16)
    padded = np.concatenate([a, np.ones((3, 16, 8))], -1)
    assert_close(multiply(a, b, target=target), padded @ b.astype(float))


@on_each_family
@pytest.mark.parametrize("tile", [(1, 1, 1), (16, 40, 24), (72, 7, 64), (16, 272, 16)])
def test_mma_of_any_shape(tile, target):
    @tc.kernel
    def multiply(a, b, *, bm, bn, bk):
        c = tc.empty((a.shape[0], b.shape[1]), tc.f32)
        for i, j in tc.tiles(c.shape, (bm, bn)):
            acc = tc.full((bm, bn), 1.0)
            for p in range(0, a.shape[1], bk):
                acc += a.load((i, p), (bm, bk)) @ b.load((p, j), (bk, bn))
            c.store((i, j), acc)
        return c

    bm, bn, bk = tile
    a, b = make_random(bm + 1, 2 * bk + 1), make_random(2 * bk + 1, bn + 1)
    # These reach the padding of the first tile.
    a[-1, -1] = b[-1, -1] = np.inf
    with np.errstate(invalid="ignore"):
        expected = a.astype(float) @ b.astype(float) + 1
    assert_close(multiply(a, b, bm=bm, bn=bn, bk=bk, target=target), expected)


def test_warps_grow_with_the_tile():
    @tc.kernel
    def normalize(x):
        for i in tc.tiles(x.shape[0], 1):
            row = x.load((i, 0), (65536,))
            x.store((i, 0), row - row.max(0))

    x = make_random(1, 65536, dtype=np.float32)
    expected = x - x.max()
    normalize(x, target="sm_90a")
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("columns", "warp_count"), [(4096, 4), (5120, 4), (8192, 8), (9216, 8)])
def test_warps_keep_whole_vectors(columns, warp_count):
    @tc.kernel
    def double(x):
        for i in tc.tiles(x.shape[0], 1):
            x.store((i, 0), x.load((i, 0), (columns,)).astype(tc.f32) * 2)

    program = tc.compile(double, make_random(2, columns), target="sm_90a")
    assert {kernel.threads for kernel in program.resources} == {32 * warp_count}


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.reshape(5, -1), ValueError, "cannot reshape"),
        (lambda x: x.reshape(2, 2, 2, 4), TypeError, "1 to 3 sizes"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[4], IndexError, "out of range"),
        (lambda x: x[:, ::-1], ValueError, "positive step"),
        (lambda x: x.cumsum(2), ValueError, "axis must be 0 or 1"),
        (lambda x: x.topk(9), ValueError, "k must be from 1 to 8"),
        (lambda x: x + x[:, 0], ValueError, "cannot broadcast"),
        (lambda x: tc.concat(x, x.T), ValueError, "cannot concatenate"),
        (lambda x: tc.reduce((x, x), 0, lambda a, b, c, d: a), TypeError, "must return 2 values"),
        (lambda x: tc.reduce(x, 0, lambda a, b: a / b), TypeError, "for a tile of tilecore.i32"),
    ],
)
def test_invalid_shapes(function, error, message):
    with pytest.raises(error, match=message):
        evaluate([function], np.zeros((4, 8), np.int32), "sm_80")
