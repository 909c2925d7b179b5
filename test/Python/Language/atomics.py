# RUN: %pytest
"""Scatters, atomics and dependences between tiles, against NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import assert_close, make_random, on_each_family, on_primary_targets

import tilecore as tc

random = np.random.default_rng(0)
UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@tc.kernel
def update_at(out, indices, values, *, kinds):
    for i in tc.tiles(indices.shape[0], 96):
        positions = indices.load(i, (96,), fill=-1)
        for row, kind in enumerate(kinds):
            getattr(out, f"atomic_{kind}_at")(row, positions, values.load(i, (96,)))


@on_primary_targets()
@pytest.mark.parametrize(
    "dtype", [np.int32, np.int64, np.uint32, np.float32, np.float64, np.float16, bfloat16]
)
def test_updates_with_repeated_indices(dtype, target):
    kinds = tuple(UFUNCS)[
        : 6 if np.dtype(dtype).kind in "iu" else 3 if np.dtype(dtype).itemsize > 2 else 1
    ]
    indices = random.integers(-2, 52, 250)
    values = random.integers(-9, 10, 250).astype(dtype)
    out = random.integers(-5, 5, (len(kinds), 50)).astype(dtype)
    expected, is_inside = out.copy(), (indices >= 0) & (indices < 50)
    for row, kind in zip(expected, kinds, strict=True):
        UFUNCS[kind].at(row, indices[is_inside], values[is_inside])
    update_at(out, indices, values, kinds=kinds, target=target)
    np.testing.assert_array_equal(out, expected)


@on_primary_targets()
def test_float_extrema_store_nan(target):
    values = np.array([np.nan, -np.nan, -np.inf, np.inf, -0.5, 2, 1, -1], np.float32)
    indices, out = np.array([0, 1, 2, 3, 4, 5, 0, 1]), np.full((2, 6), -1, np.float32)
    update_at(out, indices, values, kinds=("min", "max"), target=target)
    expected = [[np.nan, np.nan, -np.inf, -1, -1, -1], [np.nan, np.nan, -1, np.inf, -0.5, 2]]
    np.testing.assert_array_equal(out, expected)


@on_primary_targets()
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("columns", [40, 37])
def test_tile_addition(dtype, columns, target):
    @tc.kernel
    def add_planes(x, out):
        for plane, i, j in tc.tiles(x.shape, (1, 32, 64)):
            out.atomic_add((i, j), x.load((plane, i, j), (32, 64)))

    x = random.integers(-8, 8, (3, 45, columns)).astype(dtype)
    out = np.ones((45, columns), dtype)
    add_planes(x, out, target=target)
    np.testing.assert_array_equal(out, x.astype(float).sum(0) + 1)


@on_primary_targets()
@pytest.mark.parametrize("shape", [(1, 3), (8, 128)])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_previous_values(shape, dtype, target):
    @tc.kernel
    def update(x, y):
        previous = tc.empty((4, *shape), x.dtype)
        with tc.launch():
            tile = y.load((0, 0), shape)
            previous.store((0, 0, 0), x.atomic_add((0, 0), tile))
            previous.store((1, 0, 0), x.atomic_max((0, 0), tile))
            previous.store((2, 0, 0), x.atomic_cas((0, 0), tile, tile * 7))
            # Every warp needs the whole result.
            previous.store((3, 0, 0), tile * 0 + x.atomic_exchange((0, 0), tile).sum())
        return previous

    x, y = random.integers(-3, 4, (2, *shape)).astype(dtype)
    maxima = np.maximum(x + y, y)
    expected = [x.copy(), x + y, maxima, np.full(shape, np.where(maxima == y, y * 7, maxima).sum())]
    np.testing.assert_array_equal(update(x, y, target=target), expected)
    np.testing.assert_array_equal(x, y)


@on_primary_targets()
def test_scatters_and_scalar_stores(target):
    @tc.kernel
    def permute_rows(x, order, out, marks):
        for i in tc.tiles(x.shape[0], 16):
            rows = order.load(i, (16,), fill=-1)[:, None]
            out[rows, tc.arange(64)] = x.load((i, 0), (16, 64))
            marks[i // 16] = x[i, 0] > 0
            marks.store(i // 16 + 3, 2.9)

    for columns in (64, 51):
        x, order = make_random(40, columns), random.permutation(45)[:40]
        out, marks = np.zeros((42, columns), np.float32), np.zeros(5, np.int16)
        permute_rows(x, order, out, marks, target=target)
        expected = np.zeros((45, columns))
        expected[order] = x
        np.testing.assert_array_equal(out, expected[:42])
        np.testing.assert_array_equal(marks, [*(x[::16, 0] > 0), 2, 2])


def test_row_gathers_and_scatters_use_vectors():
    @tc.kernel
    def copy_rows(x, sources, destinations, out):
        for i, j in tc.tiles(out.shape, (16, 64)):
            rows, columns = i + tc.arange(16)[:, None], j + tc.arange(64)
            out[destinations[rows], columns] = x[sources[rows], columns]

    x, rows = make_random(16, 64), np.arange(16, dtype=np.int32)
    code = copy_rows.compile(x, rows, rows, x.copy(), target="sm_90a").assembly
    assert "ld.global.v4.b32" in code
    assert "st.global.v4.b32" in code


@on_primary_targets()
def test_gather_sees_the_launch_s_stores(target):
    @tc.kernel
    def reverse_rows(x):
        for i in tc.tiles(x.shape[0], 1):
            x.store((i, 0), x.load((i, 0), (256,)) * 2)
            x.store((i, 0), x[i, 255 - tc.arange(256)] + x[i, 0])

    x = make_random(3, 256, dtype=np.float32)
    expected = 2 * x[:, ::-1] + 2 * x[:, :1]
    reverse_rows(x, target=target)
    np.testing.assert_array_equal(x, expected)


@on_each_family
def test_last_block_sums_the_partial_results(target):
    @tc.kernel
    def sum_rows(x, counter, out):
        partials = tc.empty((8, 128), tc.f32)
        for i in tc.tiles(64, 8):
            partials.store((i // 8, 0), x.load((i, 0), (8, 128)).sum(0))
            if counter.atomic_add(0, 1) == 7:
                out.store(0, partials.load((0, 0), (8, 128)).sum(0))

    x, out = make_random(64, 128, dtype=np.float32), np.zeros(128, np.float32)
    sum_rows(x, np.zeros(1, np.int32), out, target=target)
    assert_close(out, x.sum(0), 1e-5)


@tc.kernel
def serial_split_k(a, b, flags, c, *, order):
    """Each split waits for the previous one, so the order of the additions is fixed."""
    for split, i in tc.tiles((3, a.shape[0]), (1, 64)):
        acc = tc.zeros((64, 64))
        for p in tc.range(split * 64, split * 64 + 64, 32):
            acc += a.load((i, p), (64, 32)) @ b.load((p, 0), (32, 64))
        flags.wait_until(i // 64, split)
        c.store((i, 0), c.load((i, 0), (64, 64)) + acc)
        flags.atomic_add(i // 64, 1, order=order)


@on_each_family
def test_tile_waits_for_an_earlier_one(target):
    a, b, c = make_random(128, 192), make_random(192, 64), np.zeros((128, 64), np.float32)
    serial_split_k(a, b, np.zeros(2, np.int32), c, order="release", target=target)
    assert_close(c, a.astype(float) @ b.astype(float))


@on_each_family
def test_consecutive_tiles_wait_for_each_other(target):
    @tc.kernel
    def normalize_rows(x, sums, counts):
        out = tc.empty(x.shape, x.dtype)
        for i, j in tc.tiles(x.shape, (1, 32)):
            tile = x.load((i, j), (32,))
            sums.atomic_add(i, tile.sum(), order="relaxed")
            counts.atomic_add(i, 1, order="release")
            counts.wait_until(i, tc.cdiv(x.shape[1], 32))
            out.store((i, j), tile - sums[i])
        return out

    x = np.arange(3 * 1024, dtype=np.int32).reshape(3, 1024)
    out = normalize_rows(x, *np.zeros((2, 3), np.int32), target=target)
    np.testing.assert_array_equal(out, x - x.sum(1, keepdims=True))


# On RDNA, a barrier that the kernel needs anyway waits for the stores.
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_relaxed_flag_is_a_race(target):
    a, b, c = make_random(128, 192), make_random(192, 64), np.zeros((128, 64), np.float32)
    with pytest.raises(tc.SimulationError, match="race"):
        serial_split_k(a, b, np.zeros(2, np.int32), c, order="relaxed", target=target)


@on_primary_targets()
def test_work_queue_selects_the_operands_of_an_mma(target):
    @tc.kernel
    def multiply_queued(a, b, counter):
        c = tc.empty((a.shape[0], 64), tc.f32)
        for _ in tc.tiles(a.shape[0], 64):
            i, acc = counter.atomic_add(0, 1) * 64, tc.zeros((64, 64))
            for p in range(0, a.shape[1], 32):
                acc += a.load((i, p), (64, 32)) @ b.load((p, 0), (32, 64))
            c.store((i, 0), acc)
        return c

    a, b = make_random(192, 160), make_random(160, 64)
    c = multiply_queued(a, b, np.zeros(1, np.int32), target=target)
    assert_close(c, a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("target", ["sm_100a", "sm_90a"])
def test_padding_of_a_cluster_has_no_effect(target):
    @tc.kernel
    def count_tiles(counts):
        with tc.launch(cluster=2):
            for i, _ in tc.tiles((3, 1), (1, 1)):
                counts.atomic_add(0, 1)
                counts.atomic_add_at(tc.arange(4) * 0 + 1, 1)
                counts[2 + i] = 1

    counts = np.zeros(6, np.int32)
    count_tiles(counts, target=target)
    np.testing.assert_array_equal(counts, [3, 12, 1, 1, 1, 0])


@pytest.mark.parametrize(
    ("dtype", "update", "error", "message"),
    [
        (np.int8, lambda x: x.atomic_add(0, 1), tc.CompileError, "'add' requires elements of"),
        (np.float32, lambda x: x.atomic_or(0, 1), tc.CompileError, "requires elements of i32"),
        (np.int32, lambda x: x.atomic_add_at(0, 0, 1), TypeError, "1 indices and values"),
        (np.int32, lambda x: x.atomic_add(0, 1, order="seq"), ValueError, "order must be one of"),
    ],
)
def test_invalid_atomics(dtype, update, error, message):
    @tc.kernel
    def run(x):
        with tc.launch():
            update(x)

    with pytest.raises(error, match=message):
        run(np.zeros(4, dtype), target="sm_80")
