# RUN: %pytest
"""Traced loops and branches match Python's results, or raise at the user's source line."""

import itertools
import random
import runpy
import traceback
import types

import numpy as np
import pytest
from integer_functions import check_like_python, run_traced
from random_programs import ALIASING, RESTRICTED, RESULTS, generate_module
from support import find_line

import tilecore as tc

INT_MIN, INT_MAX = -(2**31), 2**31 - 1


def assign_attribute(n):
    state = types.SimpleNamespace(scale=1)
    if n > 0:
        state.scale = 5
    return [state.scale]


def assign_new_key_in_both_branches(n):
    table, terms = {}, [1]
    if n > 1:
        table["x"] = n
        terms.append(2)
    else:
        table["x"] = 7
        terms.append(n)
    return [table["x"], sum(terms)]


def swap_buffers(n):
    buffers, total = [1, 10], 0
    for _ in range(n):
        total += buffers[0]
        buffers.reverse()
    return [total]


def swap_lists(n):
    front, back = [1], [10]
    for _ in range(n):
        front[0] += 1
        front, back = back, front
    return [front[0], back[0]]


def advance_nonlocal(n):
    offset = total = 0

    def advance_offset():
        nonlocal offset
        offset += 1

    for _ in range(n):
        advance_offset()
        total += offset
    return [total]


def modify_class_attribute(n):
    class Counter:
        count = 0

        def increment(self):
            type(self).count += 2

    counter = Counter()
    for _ in range(n):
        counter.increment()
    return [Counter.count]


def read_loop_variable_afterwards(n):
    index = -5
    for index in range(n):  # noqa: B007
        pass
    return [index]


def select_list_without_modifying_it(n):
    first, second = [1, 2], [3, 4]
    selected = first
    if n > 1:
        selected = second
    return [selected[0], first[1]]


def reuse_scratch_list(n):
    fragments, total = [None, None, 5], 0
    for row in range(n):
        for column in range(n):
            fragments[0], fragments[1] = row, column
            total += sum(fragments)
    return [total, fragments[2]]


def assign_in_comprehension(n):
    total = 0
    for index in range(n):
        partial_sums = [total := total + index + term for term in (1, 2)]
        assert len(partial_sums) == 2
    return [total]


@pytest.mark.parametrize(
    "function",
    [
        assign_attribute,
        assign_new_key_in_both_branches,
        swap_buffers,
        swap_lists,
        advance_nonlocal,
        modify_class_attribute,
        read_loop_variable_afterwards,
        select_list_without_modifying_it,
        reuse_scratch_list,
        assign_in_comprehension,
    ],
)
def test_side_effect(function):
    check_like_python(function, [[0], [1], [2], [3]])


def test_inlined_kernel_modifies_its_argument():
    @tc.kernel
    def accumulate_into(sums, count):
        for _ in range(count):
            sums[0] = sums[0] + 1

    def call_with_list(n):
        sums = [0]
        accumulate_into(sums, n)
        return sums

    assert run_traced(call_with_list, [[0], [3]]) == [[0], [3]]


CALL_COUNT = 0
ERRORS = []


def expect_error(error, message):
    return lambda function: ERRORS.append(
        pytest.param(function, error, message, id=function.__name__)
    )


@expect_error(TypeError, r"'terms' has the keys \[0, 1\] after one branch and \[0\]")
def append_in_branch(n):
    terms = [1]
    if n > 0:  # here
        terms.append(1)


@expect_error(TypeError, "cannot add, remove or reorder the items of 'terms'")
def append_in_loop(n):
    terms = []
    for index in range(n):  # here
        terms.append(index)


@expect_error(TypeError, "'previous' enters the loop as None")
def skip_first_iteration(n):
    previous, total = None, 0
    for index in range(n):
        if previous is not None:  # here
            total += 1
        previous = index


@expect_error(TypeError, r"'previous\[0\]' enters the loop as None")
def pass_list_with_item_of_changing_type(n):
    previous = [None]
    for index in range(n):
        previous.count(None)  # here
        previous[0] = index


@expect_error(TypeError, "'state.previous' enters the loop as None")
def change_type_of_attribute(n):
    state = types.SimpleNamespace(previous=None)
    for index in range(n):  # here
        state.previous = index


@expect_error(TypeError, "'mode' is 'fast' after one branch and None")
def compare_identity_after_branch(n):
    mode = None
    if n > 0:
        mode = "fast"
    return [mode is None]  # here


@expect_error(TypeError, "depends on a run-time loop or branch")
def compare_identity_of_carried_value(n):
    is_first = True
    for _ in range(n):
        if is_first is True:  # here
            is_first = False


@expect_error(TypeError, "it and its aliases cannot be modified")
def modify_selected_list(n):
    first, second = [1], [2]
    selected = first
    if n > 0:
        selected = second
    selected[0] = 3
    return first  # here


@expect_error(TypeError, "cannot modify 'items'")
def advance_iterator(n):
    items = itertools.cycle([1, 2])
    for _ in range(n):  # here
        next(items)


@expect_error(TypeError, "cannot modify 'items', a generator")
def advance_generator(n):
    items = (2 * item for item in range(9))
    next(items)
    if n > 0:  # here
        next(items)


@expect_error(TypeError, "cannot modify 'counts', a ndarray")
def modify_array(n):
    counts = np.zeros(2)
    for _ in range(n):  # here
        counts[0] += 1


@expect_error(TypeError, "a Random")
def sample_random_number(n):
    for _ in range(n):  # here
        random.random()


@expect_error(TypeError, "cannot modify 'CALL_COUNT', which is defined outside the kernel")
def modify_global(n):
    global CALL_COUNT
    for _ in range(n):  # here
        CALL_COUNT += 1


@expect_error(SyntaxError, "cannot catch an exception")
def catch_exception_from_branch(n):
    try:
        if n > 0:  # here
            raise KeyError
    except KeyError:
        pass
    return [n]


@expect_error(SyntaxError, "cannot jump out")
def return_from_while(n):
    while n > 0:
        return [n]  # here


@expect_error(SyntaxError, "that is in no `try` statement")
def break_in_try(n):
    for _ in range(n):
        try:
            break  # here
        finally:
            pass


@expect_error(TypeError, "cannot stop an iterator that has side effects or another reference")
def break_with_shared_iterator(n):
    items = iter([1, 2, 3])
    for item in items:  # here
        if item == n:
            break
    return [next(items)]


@expect_error(TypeError, "'expression.value' is 'a' after one branch and 'b'")
def choose_string(n):
    return ["a" if n else "b"]  # here


@expect_error(TypeError, "takes a scalar")
def combine_tiles_with_and(n):
    return [tc.zeros((8, 8)) and n]  # here


@expect_error(TypeError, "has no truth value")
def assign_in_right_operand(n):
    return [n and (m := n + 1), m]  # here


@expect_error(TypeError, "must be integers, not 0.5")
def iterate_with_float_step(n):
    for _ in range(0, n, 0.5):  # here
        pass


@expect_error(ValueError, "must not be zero")
def iterate_with_zero_step(n):
    for _ in range(0, n, 0):  # here
        pass


@pytest.mark.parametrize(("function", "error", "message"), ERRORS)
def test_error(function, error, message):
    with pytest.raises(error, match=message) as caught:
        run_traced(function, [[2]])
    frames = [f for f in traceback.extract_tb(caught.tb) if f.name == function.__name__]
    line = caught.value.lineno if error is SyntaxError else frames[-1].lineno
    assert line == find_line(function, "# here")
    assert CALL_COUNT == 0


def summarize_range(start, stop, step):
    count = checksum = 0
    for item in range(start, stop, step):
        count, checksum = count + 1, checksum ^ item
    return [count, checksum]


EDGES = [INT_MIN, INT_MIN + 1, -7, -1, 0, 5, INT_MAX - 4, INT_MAX]
STEPS = [INT_MIN, -(2**30), -3, -2, -1, 1, 2, 3, 2**30 + 1, INT_MAX]


def list_short_ranges(steps):
    return [x for x in itertools.product(EDGES, EDGES, steps) if len(range(*x)) < 20]


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "gfx1100", "gfx1201"])
def test_run_time_step(target):
    check_like_python(summarize_range, list_short_ranges(STEPS), target)


@pytest.mark.parametrize("step", STEPS)
def test_constant_step(step):
    inlined, inputs = tc.kernel(summarize_range), list_short_ranges([step])
    actual = run_traced(lambda start, stop, _: inlined(start, stop, step), inputs, 2)
    assert actual == [summarize_range(*row) for row in inputs]


def test_run_time_step_of_zero():
    @tc.kernel
    def fill(x, step):
        with tc.launch():
            for index in range(0, x.shape[0], step):
                x.store(index, tc.full((1, 1), 1))

    with pytest.raises(ValueError, match="step of a range must not be zero"):
        fill(np.zeros(4, np.int32), 0)
    with pytest.raises(tc.SimulationError, match="step of a range must not be zero"):
        run_traced(summarize_range, [[0, 5, 0]], 2)


def test_range_of_scalar_arguments():
    @tc.kernel
    def store_summary(out, start, stop, step):
        with tc.launch():
            count, last = 0, start
            for item in range(start, stop, step):
                count, last = count + 1, item
            out.store(0, tc.full((1, 1), count))
            out.store(1, tc.full((1, 1), last - start))

    for dtype, bounds in [
        (np.int32, (INT_MAX - 4, INT_MAX, 3)),
        (np.int32, (INT_MAX, -5, -(2**30))),
        (np.int64, (2**40, -(2**40), -(2**38))),
        (np.int64, (2**63 - 9, 2**63 - 1, 5)),
    ]:
        store_summary(out := np.zeros(2, dtype), *bounds, target="sm_80")
        assert out.tolist() == [len(range(*bounds)), range(*bounds)[-1] - bounds[0]]


def test_python_numbers_keep_64_bits_where_needed():
    @tc.kernel
    def store_numbers(floats, integers, n):
        with tc.launch():
            total, offset = 0.1, 1
            for _ in tc.range(2**31 - 1, 2**31 + 2):
                total += 0.1
            if n > 0:
                offset = 2**40
            floats.store(0, tc.full((1, 1), total))
            integers.store(0, tc.full((1, 1), offset))

    store_numbers(floats := np.zeros(1), integers := np.zeros(1, np.int64), 1, target="sm_80")
    assert (floats[0], integers[0]) == (0.1 + 0.1 + 0.1 + 0.1, 2**40)


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a", "sm_80", "gfx1201"])
def test_matmul_with_descending_loop(target):
    @tc.kernel
    def multiply(a, b):
        c = tc.empty((128, 128), tc.f32)
        with tc.launch():
            accumulator = tc.zeros((128, 128))
            for p in range(tc.cdiv(a.shape[1], 32) * 32 - 32, -1, -32):
                accumulator += a.load((0, p), (128, 32)) @ b.load((p, 0), (32, 128))
            c.store((0, 0), accumulator)
        return c

    a, b = np.random.default_rng(0).integers(-3, 4, (2, 128, 104)).astype(np.float16)
    assert (multiply(a, b.T, target=target) == a.astype(float) @ b.T.astype(float)).all()


def run_random_program(seed, extra_statements, directory):
    """Returns True if the program was traced, and False if it raised at one of its source lines."""
    path = directory / f"program_{seed}.py"
    path.write_text(source := generate_module(seed, extra_statements))
    traced = runpy.run_path(str(path))
    traced["program"].__globals__["repeat_add"] = tc.kernel(traced["repeat_add"])
    reference = runpy.run_path(str(path))["program"]
    reference.__globals__["tc"] = types.SimpleNamespace(range=range)
    inputs = [[0, 0, 1], [1, 0, 2], [3, -1, 1], [2, 5, -2], [4, 1, -1], [-2, 1, -1]]
    try:
        actual = run_traced(traced["program"], inputs, len(RESULTS))
    except TypeError as error:
        assert extra_statements, source
        assert str(path) in [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        return False
    assert actual == [reference(*row) for row in inputs], source
    return True


@pytest.mark.parametrize("seed", range(30))
def test_random_program(seed, tmp_path):
    assert run_random_program(seed, [], tmp_path)


@pytest.mark.parametrize("statements", [ALIASING, RESTRICTED], ids=["aliasing", "restricted"])
def test_random_programs_that_may_raise(statements, tmp_path):
    outcomes = [run_random_program(seed, statements, tmp_path) for seed in range(1000, 1036)]
    assert outcomes.count(True) >= 6 and outcomes.count(False) >= 6
