"""Runs a Python function of integers inside a kernel."""

import numpy as np

import tilecore as tc


@tc.kernel
def map_rows(inputs, *, function, argument_count, result_count):
    out = tc.empty((inputs.shape[0], result_count), tc.i32)
    for row in tc.tiles(inputs.shape[0], 1):
        results = function(*[inputs[row, column] for column in range(argument_count)])
        for column, result in enumerate(results):
            out.store((row, column), tc.full((1, 1), result))
    return out


def run_traced(function, inputs, result_count=1, target="sm_80"):
    """Returns the results of the inlined `function` for each row of `inputs`."""
    return map_rows(
        np.array(inputs, np.int32),
        function=tc.kernel(function),
        argument_count=len(inputs[0]),
        result_count=result_count,
        target=target,
    ).tolist()


def check_like_python(function, inputs, target="sm_80"):
    expected = [list(function(*row)) for row in inputs]
    assert run_traced(function, inputs, len(expected[0]), target) == expected
