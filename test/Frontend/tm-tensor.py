# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""torch-mlir's scans, scatters and sorts agree with NumPy and with the interpreter."""

import numpy as np
import pytest
from function import format_element, format_type, run_function


def make_integers(shape, dtype, low=-9, high=9):
    return np.random.default_rng(sum(shape)).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize(
    ("target", "dtype", "shape", "dim", "dynamic", "inclusive", "combiner", "function"),
    [
        ("sm_90a", np.float32, (3, 5000), 1, (), True, "addf", np.add),
        ("gfx1201", np.int64, (70, 2, 33), 0, (0,), False, "addi", np.add),
        ("sm_100a", np.int8, (5, 600), 1, (1,), True, "maxsi", np.maximum),
    ],
)
def test_scan(target, dtype, shape, dim, dynamic, inclusive, combiner, function):
    x = make_integers(shape, dtype)
    initial = x.take(3, axis=dim)
    tensor, other, element = format_type(x, dynamic), format_type(initial), format_element(x)
    text = f"""func.func @f(%x: {tensor}, %initial: {other}) -> ({tensor}, {other}) {{
      %r:2 = tm_tensor.scan dimension({dim}) inclusive({str(inclusive).lower()})
          ins(%x : {tensor}) outs(%x, %initial : {tensor}, {other}) {{
      ^bb0(%a: {element}, %b: {element}):
        %c = arith.{combiner} %a, %b : {element}
        tm_tensor.yield %c : {element}
      }} -> {tensor}, {other}
      return %r#0, %r#1 : {tensor}, {other}
    }}"""
    scanned, last = run_function(text, x, initial, target=target, output_count=2, flags=["--check"])
    if not inclusive:
        x = np.delete(np.insert(x, 0, initial, axis=dim), -1, axis=dim)
    expected = function.accumulate(x, axis=dim)
    np.testing.assert_array_equal(scanned, expected)
    np.testing.assert_array_equal(last, expected.take(-1, axis=dim))


def run_scatter(updates, indices, output, combiner, target, flags=("--check",)):
    types = [format_type(updates, [0]), format_type(indices, [0]), format_type(output)]
    element = format_element(output)
    body = f"%c = arith.{combiner} %a, %b : {element}" if combiner else ""
    text = f"""func.func @f(%u: {types[0]}, %i: {types[1]}, %x: {types[2]}) -> {types[2]} {{
      %r = tm_tensor.scatter {{dimension_map = array<i64: 0>}} unique_indices(false)
          ins(%u, %i : {types[0]}, {types[1]}) outs(%x : {types[2]}) {{
      ^bb0(%a: {element}, %b: {element}):
        {body}
        tm_tensor.yield {"%c" if combiner else "%a"} : {element}
      }} -> {types[2]}
      return %r : {types[2]}
    }}"""
    return run_function(text, updates, indices, output, target=target, flags=flags)[0]


@pytest.mark.parametrize(
    ("target", "dtype", "combiner", "function"),
    [
        ("sm_90a", np.float16, None, lambda update, old: update),
        ("gfx1201", np.float32, "addf", np.add),
        ("sm_100a", np.int8, "addi", np.add),
        ("gfx1100", np.float32, "minimumf", np.minimum),
        ("sm_80", np.int32, "subi", np.subtract),
    ],
)
def test_scatter_with_repeated_negative_and_out_of_range_indices(target, dtype, combiner, function):
    updates, output = make_integers((50, 19), dtype), make_integers((12, 20), dtype)
    indices = make_integers((50, 1), np.int64, -14, 14)
    indices[7:9, 0] = 2**32 + 3, -(2**32) - 3
    if output.dtype.kind == "f":
        output[2, :2] = [np.nan, -np.nan]
    expected = output.copy()
    for update, (row,) in zip(updates, indices, strict=True):
        if -len(output) <= row < len(output):
            expected[row, :19] = function(update, expected[row, :19])
    np.testing.assert_array_equal(run_scatter(updates, indices, output, combiner, target), expected)


@pytest.mark.parametrize(
    ("target", "dtype", "shape", "dim", "dynamic", "comparison"),
    [
        ("sm_90a", np.float16, (5, 50), 1, (), "cmpf ole"),
        ("gfx1201", np.float32, (2, 2500), 1, (), "cmpf oge"),
        ("sm_100a", np.uint8, (37, 3), 0, (0,), "cmpi ule"),
    ],
)
def test_sort_is_stable(target, dtype, shape, dim, dynamic, comparison):
    x = make_integers(shape, dtype)
    if x.dtype.kind == "f":
        x[0, [3, 7, -1]] = [np.nan, np.inf, -np.inf]
    positions = np.indices(shape)[dim]
    keys, indices, element = (
        format_type(x, dynamic),
        format_type(positions, dynamic),
        format_element(x),
    )
    text = f"""func.func @f(%x: {keys}, %i: {indices}) -> ({keys}, {indices}) {{
      %r:2 = tm_tensor.sort dimension({dim}) outs(%x, %i : {keys}, {indices}) {{
      ^bb0(%a: {element}, %b: {element}, %c: i64, %d: i64):
        %ordered = arith.{comparison}, %a, %b : {element}
        tm_tensor.yield %ordered : i1
      }} -> {keys}, {indices}
      return %r#0, %r#1 : {keys}, {indices}
    }}"""
    values, order = run_function(
        text, x, positions, target=target, output_count=2, flags=["--check"]
    )
    ranks = np.nan_to_num(x.astype(float), nan=999, posinf=998, neginf=-998)
    expected = np.argsort(-ranks if "ge" in comparison else ranks, axis=dim, kind="stable")
    np.testing.assert_array_equal(order, expected)
    np.testing.assert_array_equal(values.view(dtype), np.take_along_axis(x, expected, dim))


@pytest.mark.parametrize(
    ("target", "dtype", "shape", "dim", "count", "comparison", "has_indices"),
    [
        ("sm_100a", np.float32, (3, 50), 1, 7, "cmpf ogt", False),
        ("gfx1201", np.int32, (1100, 2), 0, 40, "cmpi slt", True),
        ("sm_90a", np.int8, (2, 5), 1, 8, "cmpi sgt", False),
    ],
)
def test_top_k_orders_equal_values_by_index(
    target, dtype, shape, dim, count, comparison, has_indices
):
    x, sign = make_integers(shape, dtype), -1 if comparison.endswith("gt") else 1
    positions = np.indices(shape, np.int32)[dim] * (-3 if has_indices else 1)
    kept_shape = (*shape[:dim], count, *shape[dim + 1 :])
    kept, kept_positions = np.full(kept_shape, 8 * sign, dtype), np.full(kept_shape, 20, np.int32)
    types = [format_type(array, [0]) for array in (x, positions, kept, kept_positions)]
    inputs = f"%x, %i : {types[0]}, {types[1]}" if has_indices else f"%x : {types[0]}"
    results, element = ", ".join(types[2:]), format_element(x)
    text = f"""func.func @f(%x: {types[0]}, %i: {types[1]}, %y: {types[2]}, %j: {types[3]})
        -> ({results}) {{
      %r:2 = tm_tensor.topk dimension({dim}) ins({inputs}) outs(%y, %j : {results}) {{
      ^bb0(%a: {element}, %b: {element}):
        %ordered = arith.{comparison}, %a, %b : {element}
        tm_tensor.yield %ordered : i1
      }} -> {results}
      return %r#0, %r#1 : {results}
    }}"""
    values, indices = run_function(
        text, x, positions, kept, kept_positions, target=target, output_count=2, flags=["--check"]
    )
    x, positions = np.concatenate([x, kept], dim), np.concatenate([positions, kept_positions], dim)
    order = np.lexsort([positions, sign * x], dim).take(range(count), dim)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, dim))
    np.testing.assert_array_equal(indices, np.take_along_axis(positions, order, dim))


def test_scatter_with_a_constant_negative_index():
    text = """func.func @f(%u: tensor<1x8xf32>, %x: tensor<?x8xf32>) -> tensor<?x8xf32> {
      %i = arith.constant dense<-2> : tensor<1x1xi64>
      %r = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true)
          ins(%u, %i : tensor<1x8xf32>, tensor<1x1xi64>) outs(%x : tensor<?x8xf32>) {
      ^bb0(%a: f32, %b: f32):
        tm_tensor.yield %a : f32
      } -> tensor<?x8xf32>
      return %r : tensor<?x8xf32>
    }"""
    update, x = make_integers((1, 8), np.float32), make_integers((5, 8), np.float32)
    (result,) = run_function(text, update, x, target="gfx1201", flags=["--check"])
    x[-2] = update
    np.testing.assert_array_equal(result, x)
