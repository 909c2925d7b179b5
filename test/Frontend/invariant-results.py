# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""A result can lack a parallel loop if every iteration of that loop writes the same value."""

import numpy as np
import pytest
from function import RunError, run_function


def format_function(loop):
    """The second result is the index of `loop`."""
    return f"""func.func @f(%x: tensor<?x5xf32>, %n: tensor<5xi32>) -> (tensor<?x5xf32>, tensor<5xi32>) {{
      %r:2 = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>]}}
          outs(%x, %n : tensor<?x5xf32>, tensor<5xi32>) {{
      ^bb0(%element: f32, %old: i32):
        %index = linalg.index {loop} : index
        %count = arith.index_cast %index : index to i32
        %negated = arith.negf %element : f32
        linalg.yield %negated, %count : f32, i32
      }} -> (tensor<?x5xf32>, tensor<5xi32>)
      return %r#0, %r#1 : tensor<?x5xf32>, tensor<5xi32>
    }}"""


@pytest.mark.parametrize(("target", "row_count"), [("sm_100a", 3), ("gfx1201", 0)])
def test_invariant_result(target, row_count):
    x, initial = np.ones((row_count, 5), np.float32), np.full(5, -7, np.int32)
    negated, counts = run_function(format_function(1), x, initial, target=target, output_count=2)
    np.testing.assert_array_equal(negated, -x)
    np.testing.assert_array_equal(counts, np.arange(5) if row_count else initial)


def test_result_that_depends_on_the_missing_loop():
    with pytest.raises(RunError, match="must write each element of result #1 once"):
        run_function(format_function(0), np.ones((3, 5), np.float32), np.zeros(5, np.int32))
