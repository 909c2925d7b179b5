# RUN: %pytest
"""Each invalid kernel raises an error that points at the line marked `# here`."""

import traceback

import numpy as np
import pytest
from support import find_line, make_random

import tilecore as tc
from tilecore import scheduled as ts

ERRORS = []


def expect_error(error, message):
    return lambda function: ERRORS.append(
        pytest.param(function, error, message, id=function.__name__)
    )


@expect_error(tc.CompileError, "'tile.mma' op")
def multiply_f32_operands(x):
    with tc.launch():
        x.store((0, 0), tc.zeros((16, 16)) @ tc.zeros((16, 16)))  # here


@expect_error(tc.CompileError, "cannot run on the host")
def load_outside_a_launch(x):
    x.load((0, 0), (8, 8))  # here


@expect_error(tc.CompileError, "warps must be from 1 to 32")
def launch_with_invalid_attribute(x):
    with tc.launch(warps=99):  # here
        tc.zeros((8, 8))


@expect_error(ValueError, r"cannot broadcast a tile of \(8, 4\) to \(8, 8\)")
def add_mismatched_shapes(x):
    with tc.launch():
        tc.zeros((8, 8)) + tc.zeros((8, 4))  # here


@expect_error(TypeError, "must be a constant integer")
def create_tile_of_dynamic_size(x):
    with tc.launch():
        tc.zeros(x.shape)  # here


@expect_error(ValueError, "requires 2 coordinates, not 1")
def load_with_too_few_coordinates(x):
    with tc.launch():
        x.load(0, (8, 8))  # here


@expect_error(TypeError, "'total' enters the loop as <run-time f32> but ends an iteration as")
def change_type_in_loop(x):
    with tc.launch():
        total = 0.0
        for i in range(x.shape[0]):  # here
            total += x.load((i, 0), (1, 8))


@expect_error(ValueError, "was defined in a loop, branch, role or launch that has ended")
def use_value_after_its_loop(x):
    with tc.launch():
        for i in range(x.shape[0]):
            row = x.load((i, 0), (1, 8))
        x.store((0, 0), row)  # here


@expect_error(TypeError, "'count' cannot be carried between iterations of tilecore.tiles")
def carry_state_between_tiles(x):
    count = 0
    for _ in tc.tiles(x.shape, (8, 8)):
        count = count + 2  # here


@expect_error(TypeError, "'row' is <run-time tensor<1x8xf16>> after one branch")
def use_value_from_one_branch(x):
    with tc.launch():
        if x.shape[0] > 1:
            row = x.load((1, 0), (1, 8))
        x.store((0, 0), row)  # here


@expect_error(TypeError, "`if` takes a scalar")
def branch_on_a_tile(x):
    with tc.launch():
        if x.load((0, 0), (8, 8)) > 0:  # here
            pass


@expect_error(SyntaxError, "cannot `break` out of tilecore.tiles")
def break_out_of_tiles(x):
    for i in tc.tiles(x.shape[0], 8):  # here
        if i > 0:
            break


@expect_error(TypeError, "must be inside a launch")
def loop_on_the_host(x):
    while x.shape[0] > 0:  # here
        pass


@expect_error(TypeError, "must directly follow")
def wrap_tile_iterator(x):
    for _ in enumerate(tc.tiles(x.shape, (8, 8))):  # here
        pass


@expect_error(TypeError, "a kernel takes its arrays as arguments")
def capture_array(x):
    with tc.launch():
        tc.zeros((8, 8)) + np.ones(8)  # here


@expect_error(ValueError, "does not fit i64")
def add_out_of_range_constant(x):
    x.shape[0] + 2**70  # here


@expect_error(ValueError, "after must be one of threads, copies, mma")
def pass_unknown_enum_case(x):
    with tc.launch():
        ts.publish(ts.acquire(ts.ring(ts.shared((8, 8), tc.f16)))[0], "soon")  # here


@expect_error(ValueError, "layout must be a Layout")
def parse_layout_with_trailing_text(x):
    ts.shared((8, 8), tc.f16, layout=tc.Layout("#tile.layout<(8:1@offset), ()>> } //"))  # here


@pytest.mark.parametrize(("function", "error", "message"), ERRORS)
def test_error(function, error, message):
    with pytest.raises(error, match=message) as caught:
        tc.kernel(function)(make_random(8, 8))
    if error in (tc.CompileError, SyntaxError):
        location = caught.value.filename, caught.value.lineno
    else:
        frames = traceback.extract_tb(caught.tb)
        location = [(f.filename, f.lineno) for f in frames if f.name == function.__name__][-1]
    assert location == (__file__, find_line(function, "# here"))


TEXT = 'say "hi"\n\\ } naïve {0} %s'


@tc.kernel
def größe(x, n, *, flags=()):
    tc.require(n > 0, TEXT)
    for i, j in tc.tiles(x.shape, (8, 8)):
        x.store((i, j), tc.full((8, 8), n))


def test_strings_are_escaped():
    x = make_random(8, 8)
    größe(x, 1)
    assert (x == 1).all()
    with pytest.raises(ValueError, match="cannot call") as caught:
        größe(x, 0)
    assert str(caught.value).endswith(f"{__file__}:{find_line(größe, 'require')}: {TEXT}")


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"x": np.zeros((8, 8), "c8")}, TypeError, "x must hold one of .* not complex64"),
        ({"x": make_random()}, ValueError, "x must have 1 to 5 dimensions, not 0"),
        (
            {"x": np.broadcast_to(make_random(8, 8), (8, 8))},
            ValueError,
            "x is written, but it is read-only",
        ),
        ({"x": 3}, TypeError, "x must be an array"),
        ({"n": "3"}, TypeError, "n must be an array or a number, not str"),
        ({"n": 2**63}, ValueError, f"n is {2**63}, which does not fit int64"),
        ({"flags": []}, TypeError, "the constant flags must be hashable"),
        ({"flag": 1}, TypeError, "unexpected keyword argument 'flag'"),
    ],
)
def test_rejects_invalid_arguments(keywords, error, message):
    with pytest.raises(error, match=message):
        größe(**{"x": make_random(8, 8), "n": 1, **keywords})


def test_tiles_exist_only_in_kernels():
    with pytest.raises(RuntimeError, match="only in a @tilecore"):
        tc.zeros((8, 8))
