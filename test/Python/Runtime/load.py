# RUN: %pytest
import subprocess

import ml_dtypes
import numpy as np
import pytest
from support import ROOT, assert_close, make_random, on_primary_targets, to_float64

import tilecore as tc

SOURCE = """
func.func @scale(%x: tensor<?x?xf32>, %factor: f32, %count: i32, %bias: tensor<f32>)
    -> (tensor<?x?xf32>, tensor<?x?xi1>) {
  %offset = tensor.extract %bias[] : tensor<f32>
  %real = arith.sitofp %count : i32 to f32
  %y = linalg.map ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) (%in: f32, %out: f32) {
    %product = arith.mulf %in, %factor : f32
    %shifted = arith.addf %product, %offset : f32
    %sum = arith.addf %shifted, %real : f32
    linalg.yield %sum : f32
  }
  %is_greater = arith.cmpf ogt, %y, %x : tensor<?x?xf32>
  return %y, %is_greater : tensor<?x?xf32>, tensor<?x?xi1>
}
func.func @assign(%source: memref<8xi32>, %destination: memref<8xi32>) {
  memref.copy %source, %destination : memref<8xi32> to memref<8xi32>
  return
}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "two functions.mlir").write_text(SOURCE)
    return tmp_path / "two functions.mlir"


@on_primary_targets()
def test_example(target):
    matmul = tc.load(ROOT / "examples/matmul.mlir")
    a, b = (make_random(*shape, dtype=ml_dtypes.bfloat16) for shape in [(24, 40), (16, 40)])
    assert_close(matmul(a, b.T, target=target), to_float64(a) @ to_float64(b).T, 2**-7)
    assert matmul.compile(a, b.T, target=target).target == target


def test_scalars_and_several_results(path):
    scale, x = tc.load(path, "scale"), make_random(3, 5, dtype=np.float32)
    path.unlink()
    for factor in (0.5, 2):
        y, is_greater = scale(x, factor, -1, np.array(0.25, np.float32), target="gfx1201")
        assert_close(y, x * factor - 0.75, 1e-6)
        assert (is_greater == (y > x)).all()


def test_bytecode_that_writes_an_argument(path):
    bytecode = path.with_suffix(".mlirbc")
    subprocess.run(["kernel-opt", path, "--emit-bytecode", "-o", bytecode], check=True)
    array = np.arange(16, dtype=np.int32)
    assert tc.load(bytecode, entry="assign")(np.full(8, -1, np.int32), array[::2]) is None
    assert array[:4].tolist() == [-1, 1, -1, 3]


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ([1.0], TypeError, "scale takes 4 arguments, but the call has 2"),
        ([1.0, 0.5, np.zeros(1, np.float32)], TypeError, "argument 2 must be an integer, not 0.5"),
        ([1.0, 2**31, np.zeros(1, np.float32)], ValueError, "argument 2 .* does not fit int32"),
        ([np.zeros(1), 1, np.zeros(1, np.float32)], TypeError, "argument 1 must be a number"),
        ([1.0, 1, 0.0], TypeError, "argument 3 must be an array, not float"),
        ([1.0, 1, np.zeros(1, np.float16)], ValueError, "argument 3 .*f32.*f16"),
    ],
)
def test_invalid_arguments(path, arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        tc.load(path, "scale")(np.zeros((2, 2), np.float32), *arguments)


def test_invalid_files(path):
    x = np.zeros(8, np.int32)
    with pytest.raises(FileNotFoundError):
        tc.load(path.with_name("missing.mlir"))
    with pytest.raises(tc.CompileError, match=r"scale.*assign"):
        tc.load(path)(x, x)
    path = path.with_name("invalid.mlir")
    path.write_text(SOURCE.replace("%in, %factor", "%in, %undefined"))
    with pytest.raises(tc.CompileError, match=r"arith\.mulf %in, %undefined") as error:
        tc.load(path, "scale")(x, x)
    assert (error.value.filename, error.value.lineno) == (str(path), 7)
