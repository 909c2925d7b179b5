# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""A norm, two projections, a rotation and a cache update take one launch for a few tokens."""

import numpy as np
import pytest
from function import RunError, run_and_count_launches, run_function

WIDTH, HEADS, HALF, LENGTH = 200, 3, 12, 5

LAYER = """
!x = tensor<{batch}x200xf16>
!w = tensor<72x200xf16>
!flat = tensor<{batch}x72xf32>
!heads = tensor<{batch}x3x24xf32>
!half = tensor<{batch}x3x12xf32>
!update = tensor<1x{batch}x3x1x24xf16>
!cache = tensor<{batch}x3x5x24xf16>
#all = affine_map<(b, k) -> (b, k)>
#row = affine_map<(b, k) -> (b)>

func.func private @normalize(%x: !x) -> !x {{
  %zeros = arith.constant dense<0.0> : tensor<{batch}xf32>
  %wide = arith.extf %x : !x to tensor<{batch}x200xf32>
  %squares = arith.mulf %wide, %wide : tensor<{batch}x200xf32>
  %sums = linalg.reduce {{ arith.addf }} ins(%squares : tensor<{batch}x200xf32>)
      outs(%zeros : tensor<{batch}xf32>) dimensions = [1]
  %y = linalg.generic {{indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}}
      ins(%wide, %sums : tensor<{batch}x200xf32>, tensor<{batch}xf32>) outs(%x : !x) {{
  ^bb0(%element: f32, %sum: f32, %old: f16):
    %scale = math.rsqrt %sum : f32
    %scaled = arith.mulf %element, %scale : f32
    %rounded = arith.truncf %scaled : f32 to f16
    linalg.yield %rounded : f16
  }} -> !x
  return %y : !x
}}

func.func private @project_and_rotate(%x: !x, %w: !w) -> !heads {{
  %zeros = arith.constant dense<0.0> : !flat
  %flat = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : !x, !w) outs(%zeros : !flat) -> !flat
  %heads = tensor.expand_shape %flat [[0], [1, 2]] output_shape [{batch}, 3, 24] : !flat into !heads
  %low = tensor.extract_slice %heads[0, 0, 0] [{batch}, 3, 12] [1, 1, 1] : !heads to !half
  %high = tensor.extract_slice %heads[0, 0, 12] [{batch}, 3, 12] [1, 1, 1] : !heads to !half
  %negated = arith.negf %high : !half
  %swapped = tensor.concat dim(2) %negated, %low : (!half, !half) -> !heads
  %rotated = arith.addf %heads, %swapped : !heads
  return %rotated : !heads
}}

func.func @f(%x: !x, %wq: !w, %wk: !w, %cache: !cache, %position: tensor<1x1xi64>)
    -> (!heads, !cache {{tile.writes = 3}}) {{
  %normalized = call @normalize(%x) : (!x) -> !x
  %q = call @project_and_rotate(%normalized, %wq) : (!x, !w) -> !heads
  %k = call @project_and_rotate(%normalized, %wk) : (!x, !w) -> !heads
  %rounded = arith.truncf %k : !heads to tensor<{batch}x3x24xf16>
  %update = tensor.expand_shape %rounded [[0, 1], [2], [3, 4]] output_shape [1, {batch}, 3, 1, 24]
      : tensor<{batch}x3x24xf16> into !update
  %updated = tm_tensor.scatter {{dimension_map = array<i64: 2>}} unique_indices(true)
      ins(%update, %position : !update, tensor<1x1xi64>) outs(%cache : !cache) {{
  ^bb0(%new: f16, %old: f16):
    tm_tensor.yield %new : f16
  }} -> !cache
  return %q, %updated : !heads, !cache
}}"""


@pytest.mark.parametrize(
    ("target", "batch", "launch_count"),
    [("sm_90a", 1, 1), ("sm_100a", 4, 1), ("gfx1201", 3, 1), ("gfx1100", 1, 1), ("sm_90a", 9, 5)],
)
def test_fused_projections(target, batch, launch_count):
    random = np.random.default_rng(0)
    shapes = [(batch, WIDTH), *[(2 * HEADS * HALF, WIDTH)] * 2, (batch, HEADS, LENGTH, 2 * HALF)]
    x, wq, wk, cache = (random.normal(size=shape).astype(np.float16) for shape in shapes)
    (q, updated), actual_launch_count = run_and_count_launches(
        LAYER.format(batch=batch), x, wq, wk, cache, np.array([[3]]),
        target=target, output_count=2, flags=["--check"],
    )  # fmt: skip

    def project_and_rotate(weights):
        normalized = x / np.linalg.norm(x.astype(float), axis=1, keepdims=True)
        low, high = np.split((normalized @ weights.T).reshape(batch, HEADS, -1), 2, axis=2)
        return np.concatenate([low - high, high + low], axis=2)

    cache[:, :, 3] = project_and_rotate(wk)
    np.testing.assert_allclose(q, project_and_rotate(wq), atol=2e-3)
    np.testing.assert_allclose(updated, cache, atol=4e-3)
    assert actual_launch_count == launch_count


def test_a_cache_whose_old_value_is_read_is_not_updated_early():
    text = """!x = tensor<64xf32>
    func.func @f(%x: !x, %new: tensor<8xf32>) -> (!x, !x {tile.writes = 0}) {
      %updated = tensor.insert_slice %new into %x[4] [8] [1] : tensor<8xf32> into !x
      %change = arith.subf %updated, %x : !x
      return %change, %updated : !x, !x
    }"""
    x, new = np.ones(64, np.float32), np.full(8, 5, np.float32)
    change, updated = run_function(text, x, new, output_count=2)
    np.testing.assert_array_equal(change, np.pad(new - 1, (4, 52)))
    np.testing.assert_array_equal(updated, change + 1)


def test_an_assertion_on_elements_runs_on_the_device():
    text = """func.func @f(%x: tensor<i64>) -> tensor<i64> {
      %expected = arith.constant 5 : i64
      %element = tensor.extract %x[] : tensor<i64>
      %is_expected = arith.cmpi eq, %element, %expected : i64
      cf.assert %is_expected, "the length must be 5"
      return %x : tensor<i64>
    }"""
    assert run_function(text, np.int64(5))[0] == 5
    with pytest.raises(RunError, match="the length must be 5"):
        run_function(text, np.int64(4))
