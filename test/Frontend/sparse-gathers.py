# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""A gather of few elements computes only those, and a costly table is computed once."""

import numpy as np
import pytest
from function import TARGETS, format_type, run_and_count_launches

PARALLEL = 'iterator_types = ["parallel"]'


def format_gather(prologue, x, source, indices, element="f32", dynamic=()):
    """A function that gathers from `%y`, of the type `source`, at the rows of `indices`."""
    result, names = f"tensor<{len(indices)}x{element}>", [f"%i{d}" for d in range(indices.shape[1])]
    maps = "".join(f"affine_map<(i) -> (i, {d})>, " for d in range(len(names)))
    casts = "\n".join(f"{name}x = arith.index_cast {name} : i64 to index" for name in names)
    table = format_type(indices)
    return f"""func.func @f(%x: {format_type(x, dynamic)}, %indices: {table}) -> {result} {{
      {prologue}
      %empty = tensor.empty() : {result}
      %r = linalg.generic {{indexing_maps = [{maps}affine_map<(i) -> (i)>], {PARALLEL}}}
          ins({", ".join(["%indices"] * len(names))} : {", ".join([table] * len(names))})
          outs(%empty : {result}) {{
      ^bb0({"".join(f"{name}: i64, " for name in names)}%old: {element}):
        {casts}
        %v = tensor.extract %y[{", ".join(f"{name}x" for name in names)}] : {source}
        linalg.yield %v : {element}
      }} -> {result}
      return %r : {result}
    }}"""


def gather_or_zero(y, indices):
    is_valid = ((indices >= 0) & (indices < y.shape)).all(1)
    return np.where(is_valid, y[tuple(np.where(is_valid, indices.T, 0))], 0)


def sample_indices(shape, count):
    """The first three are out of bounds."""
    indices = np.random.default_rng(1).integers(0, shape, (count, len(shape)))
    indices[0, 0], indices[1, -1], indices[2, -1] = -1, shape[-1], 2**32
    return indices


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("count", "launch_count"), [(50, 1), (900, 2)])
def test_through_a_reshape(target, count, launch_count):
    x = np.random.default_rng(0).normal(size=(6, 10, 70)).astype(np.float32)
    source = "tensor<60x70xf32>"
    prologue = f"""%e = math.exp %x : {format_type(x)}
      %c = tensor.collapse_shape %e [[0, 1], [2]] : {format_type(x)} into {source}
      %y = arith.mulf %c, %c : {source}"""
    indices = sample_indices((60, 70), count)
    text = format_gather(prologue, x, source, indices)
    (actual,), actual_launch_count = run_and_count_launches(text, x, indices, target=target)
    np.testing.assert_allclose(actual, gather_or_zero(np.exp(2 * x).reshape(60, 70), indices), 1e-6)
    assert actual_launch_count == launch_count


@pytest.mark.parametrize("dynamic", [(), (0, 1)])
def test_of_a_softmax(dynamic):
    """Only the maximum and the sum of each row are materialized."""
    x = np.random.default_rng(0).normal(size=(40, 300)).astype(np.float32)
    source = format_type(x, dynamic)
    prologue = (
        f"%y = linalg.softmax dimension(1) ins(%x : {source}) outs(%x : {source}) -> {source}"
    )
    indices = sample_indices(x.shape, 40)
    text = format_gather(prologue, x, source, indices, dynamic=dynamic)
    (actual,), launch_count = run_and_count_launches(text, x, indices, target="gfx1201")
    y = np.exp(x.astype(float))
    np.testing.assert_allclose(actual, gather_or_zero(y / y.sum(1, keepdims=True), indices), 2e-6)
    assert launch_count == 3


def test_of_booleans():
    x = np.random.default_rng(0).integers(0, 2, 500).astype(np.int32)
    prologue = "%y = arith.trunci %x : tensor<500xi32> to tensor<500xi1>"
    indices = sample_indices(x.shape, 20)
    text = format_gather(prologue, x, "tensor<500xi1>", indices, "i1")
    (actual,), launch_count = run_and_count_launches(text, x, indices, target="sm_100a")
    np.testing.assert_array_equal(actual != 0, gather_or_zero(x, indices) != 0)
    assert launch_count == 1


@pytest.mark.parametrize(("dynamic", "launch_count"), [((), 1), ((0, 1), 2)])
def test_broadcast_table(dynamic, launch_count):
    """The sines are materialized if their consumer may be large."""
    random = np.random.default_rng(0)
    x, angles = (random.normal(size=s).astype(np.float32) for s in [(5, 9, 64), (9, 64)])
    tensor, table = format_type(x, dynamic), format_type(angles, dynamic[:1])
    text = f"""#all = affine_map<(h, t, d) -> (h, t, d)>
    func.func @f(%x: {tensor}, %angles: {table}) -> {tensor} {{
      %sines = math.sin %angles : {table}
      %r = linalg.generic {{indexing_maps = [affine_map<(h, t, d) -> (t, d)>, #all],
                            iterator_types = ["parallel", "parallel", "parallel"]}}
          ins(%sines : {table}) outs(%x : {tensor}) {{
      ^bb0(%sine: f32, %element: f32):
        %y = arith.mulf %sine, %element : f32
        linalg.yield %y : f32
      }} -> {tensor}
      return %r : {tensor}
    }}"""
    (actual,), actual_launch_count = run_and_count_launches(text, x, angles, target="sm_90a")
    np.testing.assert_allclose(actual, x * np.sin(angles), rtol=1e-6)
    assert actual_launch_count == launch_count
