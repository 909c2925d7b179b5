# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""An f32 matmul is as accurate as a loop of f32 additions."""

import numpy as np
import pytest
from function import format_type, run_function


def multiply(a, b, target, dynamic=()):
    c = np.zeros((len(a), b.shape[1]), np.float32)
    lhs, rhs, result = format_type(a, dynamic), format_type(b), format_type(c, dynamic)
    text = f"""func.func @f(%a: {lhs}, %b: {rhs}, %c: {result}) -> {result} {{
      %r = linalg.matmul ins(%a, %b : {lhs}, {rhs}) outs(%c : {result}) -> {result}
      return %r : {result}
    }}"""
    # With dynamic sizes, every tile would be compiled.
    flags = ["--options=tile=64,64,32"] if dynamic else []
    return run_function(text, a, b, c, target=target, flags=flags)[0]


@pytest.mark.parametrize(
    ("target", "rows", "dynamic"),
    [("sm_90a", 70, ()), ("sm_100a", 33, ()), ("gfx1201", 50, (0,)), ("gfx1100", 5, ())],
)
def test_accuracy_without_cancellation(target, rows, dynamic):
    random = np.random.default_rng(0)
    a, b = (random.uniform(0, 1, shape).astype(np.float32) for shape in [(rows, 1000), (1000, 40)])
    exact = a.astype(float) @ b.astype(float)
    sequential = np.add.accumulate(a[:, :, None] * b, axis=1, dtype=np.float32)[:, -1]
    assert abs(multiply(a, b, target, dynamic) - exact).max() <= abs(sequential - exact).max()


def test_extreme_values():
    a, b = np.zeros((128, 128), np.float32), np.eye(128, dtype=np.float32)
    a[0, 0], a[1, 1], a[2, 2], a[3, 3] = np.finfo(np.float32).max, np.inf, np.nan, 1 + 2**-23
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1)
    np.testing.assert_array_equal(multiply(a, b, "sm_90a"), expected)


@pytest.mark.parametrize(("target", "small_operand"), [("sm_100a", 0), ("gfx1201", 1)])
def test_operands_near_underflow(target, small_operand):
    random = np.random.default_rng(0)
    operands = [random.uniform(1, 2, (128, 128)) * 2.0**120 for _ in range(2)]
    operands[small_operand] *= 2.0**-246
    a, b = (x.astype(np.float32) for x in operands)
    np.testing.assert_allclose(multiply(a, b, target), a.astype(float) @ b, rtol=1e-6)
