# RUN: %pytest
"""`while`, `break`, `continue` and the boolean operators on traced values match Python."""

import itertools

import numpy as np
import pytest
from integer_functions import check_like_python
from support import assert_close, make_random, on_each_family, on_primary_targets

import tilecore as tc


def count_collatz_steps(n, m):
    count = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        count += 1
    return [count]


def read_variable_of_endless_loop(n, m):
    while True:
        half = n // 2
        if half <= m or half <= 0:
            break
        n = half
    return [half, n]


def assign_in_condition(n, m):
    total = 0
    while (n := n - 2) > m:
        total += n
    return [total, n]


def search_with_else(n, m):
    divisor = is_prime = -1
    for divisor in range(2, n):
        if n % divisor == 0:
            is_prime = 0
            break
    else:
        is_prime = 1
    while m < 4:
        m += 1
        if m == n:
            break
    else:
        m = 100
    return [divisor, is_prime, m]


def break_out_of_long_range(n, m):
    total = 0
    for index in tc.range(2**31 - 1) if isinstance(n, tc.Tile) else itertools.count():
        if index > n:
            break
        total += index
    return [total]


def break_out_of_unrolled_loop(n, m):
    total = 0
    for index, (weight, name) in enumerate([(3, "a"), (5, "bb"), (7, "ccc")]):
        if index == m:
            continue
        total += weight * len(name)
        if total > n:
            break
    return [index, weight, total]


def define_variables_after_continue(n, m):
    total = 0
    for index in range(n, m, -1):
        if index % 3:
            term = index * 2
        else:
            continue
        square = term * term
        if square > 200:
            continue
        total += square + term
    return [total]


def continue_outer_loop_from_else(n, m):
    total = 0
    for row in range(n % 7):
        for column in range(row):
            if row * column == m + 6:
                break
        else:
            continue
        total += row
    return [total]


def jump_from_match(n, m):
    total = 0
    for index in range(n):
        match "skip":
            case "skip":
                if index % 2:
                    continue
        total += index
    return [total]


def break_in_try_on_constants(n, m):
    items, total = iter([1, 2]), n
    while True:
        try:
            total += next(items)
        except StopIteration:
            break
    return [total]


def use_boolean_operators(n, m):
    values = [n and m, n or m, not n, n > 2 and m, n > 2 or m, 0 <= m < n < 9, n if m else -n]
    return [value + 0 for value in values]


def short_circuit(n, m):
    calls = [0, 0, 0]

    def record(index, value):
        calls[index] += 1
        return value

    if n > 2 and record(0, m > 0):
        m = record(1, 5) if n > 6 else m
    is_ordered = m < record(2, n) < record(2, 8)
    return [*calls, m, is_ordered + 0]


def keep_constant_operands(n, m):
    names = ["", None, "name"]
    name = names[0] or names[1] or names[2]
    return [len(name and [1, 2]), 1 < 2 < 3 and n, (not [], 7)[1]]


@pytest.mark.parametrize(
    "function",
    [
        count_collatz_steps,
        read_variable_of_endless_loop,
        assign_in_condition,
        search_with_else,
        break_out_of_long_range,
        break_out_of_unrolled_loop,
        define_variables_after_continue,
        continue_outer_loop_from_else,
        jump_from_match,
        break_in_try_on_constants,
        use_boolean_operators,
        short_circuit,
        keep_constant_operands,
    ],
)
def test_like_python(function):
    check_like_python(function, list(itertools.product([0, 1, 3, 7, 9, 27], [-2, 0, 1, 4])))


def test_integers_stay_exact():
    @tc.kernel
    def store_power(out, limit):
        with tc.launch():
            power = 1
            while power // 4096 < limit:
                power *= 3
            out.store(0, tc.full((1, 1), power // 4096))

    for limit, expected in [(5, 3**10), (2**30, 3**27)]:
        store_power(out := np.zeros(1, np.int32), limit, target="sm_80")
        assert out[0] == expected // 4096


@tc.kernel
def multiply_with_while(a, b, limits):
    c = tc.empty((a.shape[0], b.shape[1]), tc.f32)
    for i, j in tc.tiles(c.shape, (128, 64)):
        accumulator, p = tc.zeros((128, 64)), 0
        while p < a.shape[1] and p < limits[i // 128]:
            accumulator += a.load((i, p), (128, 32)) @ b.load((p, j), (32, 64))
            p += 32
        c.store((i, j), accumulator)
    return c


@on_each_family
def test_matmul(target):
    a, b, limits = make_random(300, 200), make_random(200, 72), np.int32([64, 0, 999])
    mask = np.arange(200) < np.repeat(limits, 128)[:300, None]
    assert_close(multiply_with_while(a, b, limits, target=target), (a * mask) @ b.astype(float))


def test_counter_of_while_keeps_its_width_and_alignment():
    a = make_random(128, 128)
    program = multiply_with_while.compile(a, a, np.int32([1]), target="sm_90a")
    assert "(i64" not in program.mlir and "cf.assert" not in program.mlir
    assert "tile.tma_load" in program.stages["tile-assign-roles"]


@on_primary_targets()
def test_attention_over_a_linked_list(target):
    @tc.kernel
    def attend(q, k, v, successors):
        out = tc.empty(q.shape, tc.f32)
        for i in tc.tiles(q.shape[0], 64):
            queries, block = q.load((i, 0), (64, 32)), successors[i // 64]
            accumulator, state = tc.zeros((64, 32)), tc.softmax_start(64)
            for _ in range(successors.shape[0]):
                if block < 0:
                    break
                scores = queries @ k.load((block * 32, 0), (32, 32)).T
                probabilities, state, correction = tc.softmax_step(scores, state)
                accumulator = tc.softmax_rescale(accumulator, correction)
                accumulator += probabilities.astype(tc.f16) @ v.load((block * 32, 0), (32, 32))
                block = successors[block]
            out.store((i, 0), tc.softmax_finish(accumulator, state)[0])
        return out

    q, (k, v) = make_random(128, 32) / 4, make_random(2, 160, 32)
    actual = attend(q, k, v, np.int32([4, 3, -1, 2, 1]), target=target)
    for rows, keys in [(np.s_[:64], np.r_[32:160]), (np.s_[64:], np.r_[64:128])]:
        weights = np.exp(q[rows].astype(float) @ k[keys].T)
        assert_close(actual[rows], weights @ v[keys] / weights.sum(1, keepdims=True), 2e-3)


@on_primary_targets()
def test_iterations_read_earlier_stores(target):
    @tc.kernel
    def transpose_repeatedly(x, count):
        with tc.launch():
            while count > 0:
                x.store((0, 0), x.load((0, 0), (32, 32)).T + 1)
                count -= 1

    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    transpose_repeatedly(actual := x.copy(), 3, target=target)
    assert (actual == x.T + 3).all()


def test_continue_in_tiles():
    @tc.kernel
    def fill_odd_rows(x):
        for row in tc.tiles(x.shape[0], 1):
            if not row % 2:
                continue
            x.store((row, 0), tc.full((1, 8), row))

    fill_odd_rows(x := np.zeros((5, 8), np.int32), target="gfx1201")
    assert x[:, 7].tolist() == [0, 1, 0, 3, 0]


def test_while_ends_in_the_block_that_pads_a_cluster():
    @tc.kernel
    def find_nonzero(x, out):
        with tc.launch(cluster=2):
            for row, column in tc.tiles((x.shape[0], 1), (1, 1)):
                index = column.astype(tc.i32)
                while x[row, index] == 0:
                    index += 1
                out.store(row, tc.full((1, 1), index))

    find_nonzero(np.eye(3, dtype=np.int32), out := np.zeros(3, np.int32), target="sm_90a")
    assert out.tolist() == [0, 1, 2]


def test_untaken_break_keeps_the_counted_loop():
    @tc.kernel
    def fill(x, *, stops_early=False):
        with tc.launch():
            for index in range(x.shape[0]):
                if stops_early and index > 2:
                    break
                x.store(index, tc.full((1, 1), 1.0))

    x = np.zeros(8, np.float32)
    assert "scf.while" not in fill.compile(x, target="sm_80").mlir
    fill(x, stops_early=True, target="sm_80")
    assert x.sum() == 3


def test_boolean_operators_and_floats_on_the_host():
    @tc.kernel
    def scale_rows(x, factor):
        tc.require(0 < x.shape[0] <= 8 and not x.shape[1] % 2, "x has an unsupported shape")
        out, scale = tc.empty(x.shape, tc.f32), factor / tc.sqrt(x.shape[1])
        scale = scale if x.shape[0] > 1 else -scale
        for _ in range(2):
            with tc.launch():
                out.store((0, 0), x.load((0, 0), (8, 32)) * scale)
        return out

    for row_count, expected in [(1, -0.75), (8, 0.75)]:
        assert (scale_rows(np.ones((row_count, 16), "f4"), 3.0, target="sm_80") == expected).all()
    with pytest.raises(ValueError, match="x has an unsupported shape"):
        scale_rows(np.ones((9, 16), "f4"), 3.0, target="sm_80")


@on_each_family
def test_spin_lock(target):
    @tc.kernel
    def sum_rows(x, total, lock):
        for i in tc.tiles(x.shape[0], 1):
            while lock.atomic_cas(0, 0, 1) != 0:
                pass
            total.store((0, 0), total.load((0, 0), (1, 64)) + x.load((i, 0), (1, 64)))
            lock.atomic_exchange(0, 0)

    x, total = np.arange(5 * 64, dtype=np.int32).reshape(5, 64), np.zeros((1, 64), np.int32)
    sum_rows(x, total, np.zeros(1, np.int32), target=target)
    np.testing.assert_array_equal(total[0], x.sum(0))
