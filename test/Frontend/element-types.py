# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""Each element type is computed in its own precision, or rejected with a diagnostic."""

import subprocess

import numpy as np
import pytest
from function import TARGETS, format_map, run_function


def test_floor_division_through_f64():
    """torch-mlir writes an integer `x // 3` so."""
    body = """%c = arith.constant 3.0 : f64
      %f = arith.sitofp %element : i64 to f64
      %q = arith.divf %f, %c : f64
      %w = math.floor %q : f64
      %y = arith.fptosi %w : f64 to i64"""
    x = np.array([2**31 - 1, 100000001, 7, -7])
    assert run_function(format_map(body, "i64", 4), x)[0].tolist() == (x // 3).tolist()


@pytest.mark.parametrize(("limit", "expected"), [("0.1", [0, 1]), ("0.5", [0, 0])])
def test_comparison_in_f64(limit, expected):
    """The f32 nearest to 0.1 is above the f64 nearest to it."""
    body = f"""%c = arith.constant {limit} : f64
      %wide = arith.extf %element : f32 to f64
      %is_above = arith.cmpf ogt, %wide, %c : f64
      %y = arith.uitofp %is_above : i1 to f32"""
    assert run_function(format_map(body, "f32", 2), np.float32([0, 0.1]))[0].tolist() == expected


@pytest.mark.parametrize("target", TARGETS)
def test_matmul_in_f64(target):
    text = """func.func @f(%a: tensor<5x70xf64>, %b: tensor<70x3xf64>) -> tensor<5x3xf64> {
      %zeros = arith.constant dense<0.0> : tensor<5x3xf64>
      %y = linalg.matmul ins(%a, %b : tensor<5x70xf64>, tensor<70x3xf64>) outs(%zeros : tensor<5x3xf64>) -> tensor<5x3xf64>
      return %y : tensor<5x3xf64>
    }"""
    random = np.random.default_rng(0)
    a, b = random.random((5, 70)), random.random((70, 3))
    np.testing.assert_allclose(run_function(text, a, b, target=target)[0], a @ b, rtol=1e-14)


# Each has `$T` in another position. `$DOWN` and `$UP` convert from and to f32.
TEMPLATES = {
    "materialized": """func.func @f(%x: tensor<8xf32>) -> tensor<9xf32> {
      %h = arith.$DOWN %x : tensor<8xf32> to tensor<8x$T>
      %s = tensor.extract_slice %h[0] [1] [1] : tensor<8x$T> to tensor<1x$T>
      %c = tensor.concat dim(0) %h, %s : (tensor<8x$T>, tensor<1x$T>) -> tensor<9x$T>
      %r = arith.$UP %c : tensor<9x$T> to tensor<9xf32>
      return %r : tensor<9xf32>
    }""",
    "empty": """func.func @f() -> tensor<8xf32> {
      %e = tensor.empty() : tensor<8x$T>
      %r = arith.$UP %e : tensor<8x$T> to tensor<8xf32>
      return %r : tensor<8xf32>
    }""",
    "argument": """func.func @f(%x: tensor<8x$T>) -> tensor<8x$T> {
      return %x : tensor<8x$T>
    }""",
    "scalar": """func.func @f(%x: $T) -> tensor<8xf32> {
      %y = arith.$UP %x : $T to f32
      %r = tensor.splat %y : tensor<8xf32>
      return %r : tensor<8xf32>
    }""",
    "unused": """func.func @f(%x: $T, %y: tensor<8xf32>) -> tensor<8xf32> {
      return %y : tensor<8xf32>
    }""",
    "matmul": """func.func @f(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
      %h = arith.$DOWN %x : tensor<16x16xf32> to tensor<16x16x$T>
      %r = linalg.matmul ins(%h, %h : tensor<16x16x$T>, tensor<16x16x$T>) outs(%h : tensor<16x16x$T>) -> tensor<16x16x$T>
      %y = arith.$UP %r : tensor<16x16x$T> to tensor<16x16xf32>
      return %y : tensor<16x16xf32>
    }""",
}
UNSUPPORTED = ["f8E5M2FNUZ", "f8E3M4", "f6E2M3FN", "f4E2M1FN", "f80", "f128", "i4", "i24", "i128"]
SUPPORTED = ["f8E4M3FN", "f8E4M3FNUZ", "f8E8M0FNU", "tf32", "f64", "i1", "i16", "i64"]


@pytest.mark.parametrize("element", UNSUPPORTED + SUPPORTED)
@pytest.mark.parametrize("name", TEMPLATES)
def test_type_does_not_abort(name, element):
    casts = ("truncf", "extf")
    if element[0] == "i":
        casts = ("fptosi", "sitofp")
    elif element in ("f64", "f80", "f128"):
        casts = casts[::-1]
    text = TEMPLATES[name].replace("$T", element)
    text = text.replace("$DOWN", casts[0]).replace("$UP", casts[1])
    command = ["kernel-opt", "--tile-lower=target=sm_90a"]
    process = subprocess.run(command, input=text, capture_output=True, text=True)
    assert process.returncode in (0, 1), process.stderr
    if element in UNSUPPORTED:
        assert process.returncode == 1 and element in process.stderr.partition("\n")[0]
