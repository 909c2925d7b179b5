# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""Reductions of long rows, with every kind of body, agree with NumPy."""

import numpy as np
import pytest
from function import format_element, format_type, run_and_count_launches, run_function


@pytest.mark.parametrize(
    ("target", "dtype", "shape", "dim", "dynamic", "combiner", "function", "launch_count"),
    [
        ("sm_90a", np.int64, (2, 70001), 1, (), "addi", np.add, 2),
        ("gfx1201", np.float32, (3000, 70), 0, (0,), "addf", np.add, 2),
        ("sm_100a", np.float32, (200, 70), 1, (0, 1), "maximumf", np.maximum, 1),
        ("gfx1100", np.int32, (3, 30000), 1, (1,), "xori", np.bitwise_xor, 2),
        ("sm_80", np.uint8, (5, 70), 1, (), "minui", np.minimum, 1),
        ("sm_90a", np.int64, (5, 9), 1, (), "muli", np.multiply, 1),
    ],
)
def test_combiners(target, dtype, shape, dim, dynamic, combiner, function, launch_count):
    x = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    initial = x.take(1, axis=dim)
    source, result = format_type(x, dynamic), format_type(initial, [0] * (1 - dim in dynamic))
    text = f"""func.func @f(%x: {source}, %initial: {result}) -> {result} {{
      %r = linalg.reduce {{ arith.{combiner} }} ins(%x : {source}) outs(%initial : {result})
          dimensions = [{dim}]
      return %r : {result}
    }}"""
    (actual,), actual_launch_count = run_and_count_launches(text, x, initial, target=target)
    np.testing.assert_array_equal(actual.view(dtype), function(function.reduce(x, dim), initial))
    assert actual_launch_count == launch_count


def test_softmax_of_one_long_row():
    x = np.random.default_rng(0).normal(size=(1, 50001)).astype(np.float32)
    tensor = format_type(x)
    text = f"""func.func @f(%x: {tensor}) -> {tensor} {{
      %r = linalg.softmax dimension(1) ins(%x : {tensor}) outs(%x : {tensor}) -> {tensor}
      return %r : {tensor}
    }}"""
    expected = np.exp(x.astype(float))
    for flags, launch_count in [([], 3), (["--options=split=1"], 1)]:
        (actual,), actual_launch_count = run_and_count_launches(text, x, flags=flags)
        np.testing.assert_allclose(actual, expected / expected.sum(), rtol=2e-6)
        assert actual_launch_count == launch_count


def run_argmax(x, predicate, target):
    element, source = format_element(x), format_type(x)
    values, indices = format_type(x[:, 0]), f"tensor<{len(x)}xi64>"
    text = f"""#row = affine_map<(i, j) -> (i)>
    func.func @f(%x: {source}) -> {indices} {{
      %lowest = arith.constant dense<0xFF800000> : {values}
      %zero = arith.constant dense<0> : {indices}
      %r:2 = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
                              iterator_types = ["parallel", "reduction"]}}
          ins(%x : {source}) outs(%lowest, %zero : {values}, {indices}) {{
      ^bb0(%value: {element}, %maximum: {element}, %index: i64):
        %j = linalg.index 1 : index
        %position = arith.index_cast %j : index to i64
        %next = arith.maximumf %value, %maximum : {element}
        %is_better = arith.cmpf {predicate}, %value, %maximum : {element}
        %next_index = arith.select %is_better, %position, %index : i64
        linalg.yield %next, %next_index : {element}, i64
      }} -> ({values}, {indices})
      return %r#1 : {indices}
    }}"""
    return run_function(text, x, target=target)[0]


@pytest.mark.parametrize(("length", "target"), [(77, "gfx1201"), (40000, "sm_100a")])
def test_argmax_gives_the_first_maximum_or_nan(length, target):
    x = np.random.default_rng(0).integers(0, 20, (4, length)).astype(np.float32)
    x[1], x[2, [41, 60]] = -np.inf, np.nan
    np.testing.assert_array_equal(run_argmax(x, "ogt", target), x.argmax(1))


def test_other_bodies_run_in_order():
    x = np.random.default_rng(0).integers(0, 20, (150, 77)).astype(np.float32)
    np.testing.assert_array_equal(run_argmax(x, "oge", "sm_90a"), 76 - x[:, ::-1].argmax(1))
