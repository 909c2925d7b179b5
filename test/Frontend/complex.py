# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""Functions on complex tensors agree with NumPy."""

import numpy as np
import pytest
from function import RunError, run_and_count_launches, run_function


def make_complex(shape, dtype=np.complex64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary).astype(dtype)


def view_as_real(array):
    return array[..., None].view(array.real.dtype)


@pytest.mark.parametrize(
    ("target", "op", "function"),
    [
        ("sm_100a", "mul %a, %b", np.multiply),
        ("gfx1201", "div %a, %b", np.divide),
        ("sm_90a", "sub %a, %b", np.subtract),
        ("gfx1100", "exp %a", lambda a, b: np.exp(a)),
        ("sm_80", "conj %a", lambda a, b: np.conj(a)),
        ("gfx942", "add %a, %b", np.add),
        ("gfx1201", "neg %a", lambda a, b: -a),
    ],
)
def test_elementwise(target, op, function):
    x, y = make_complex((5, 70)), make_complex((70,), seed=1)
    text = f"""!c = complex<f32>
    func.func @f(%x: tensor<?x70x!c>, %y: tensor<70x!c>) -> tensor<?x70x!c> {{
      %r = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]}}
          ins(%y : tensor<70x!c>) outs(%x : tensor<?x70x!c>) {{
      ^bb0(%b: !c, %a: !c):
        %c = complex.{op} : !c
        linalg.yield %c : !c
      }} -> tensor<?x70x!c>
      return %r : tensor<?x70x!c>
    }}"""
    (result,), launch_count = run_and_count_launches(
        text, np.asfortranarray(x), y.astype(">c8"), target=target, flags=["--check"]
    )
    np.testing.assert_allclose(result.view(x.dtype)[..., 0], function(x, y), rtol=2e-6)
    assert launch_count == 1


@pytest.mark.parametrize(("target", "dtype"), [("gfx1201", "c8"), ("sm_100a", "c16")])
def test_magnitude_does_not_overflow(target, dtype):
    x = make_complex((40,), dtype)
    limits = np.finfo(dtype)
    x[:5] = [0, limits.max / 2 * (1 + 1j), limits.tiny * (3 + 4j), np.inf, complex(np.inf, np.inf)]
    real = f"f{limits.bits}"
    text = f"""!c = complex<{real}>
    func.func @f(%x: tensor<40x!c>) -> tensor<40x{real}> {{
      %empty = tensor.empty() : tensor<40x{real}>
      %r = linalg.map ins(%x : tensor<40x!c>) outs(%empty : tensor<40x{real}>)
        (%a: !c, %unused: {real}) {{
          %b = complex.abs %a : !c
          linalg.yield %b : {real}
        }}
      return %r : tensor<40x{real}>
    }}"""
    (result,) = run_function(text, x, target=target)
    np.testing.assert_allclose(result, np.abs(x), rtol=4 * limits.eps)


def test_views_constants_gathers_and_matmul():
    x = make_complex((6, 8))
    text = """!c = complex<f32>
    func.func @f(%x: tensor<6x8x!c>) -> (tensor<3x2x!c>, tensor<5x!c>) {
      %zero = complex.constant [0.0 : f32, 0.0 : f32] : !c
      %first = arith.constant dense<[[(1.0, 2.0)], [(3.0, -4.0)]]> : tensor<2x1x!c>
      %second = arith.constant dense<(0.5, -1.0)> : tensor<2x1x!c>
      %b = tensor.concat dim(1) %first, %second : (tensor<2x1x!c>, tensor<2x1x!c>) -> tensor<2x2x!c>
      %a = tensor.extract_slice %x[1, 3] [3, 2] [2, 1] : tensor<6x8x!c> to tensor<3x2x!c>
      %empty = tensor.empty() : tensor<3x2x!c>
      %zeros = linalg.fill ins(%zero : !c) outs(%empty : tensor<3x2x!c>) -> tensor<3x2x!c>
      %product = linalg.matmul ins(%a, %b : tensor<3x2x!c>, tensor<2x2x!c>)
          outs(%zeros : tensor<3x2x!c>) -> tensor<3x2x!c>
      %diagonal = tensor.generate {
      ^bb0(%i: index):
        %two = arith.constant 2 : index
        %element = tensor.extract %x[%i, %i] : tensor<6x8x!c>
        %isZeroed = arith.cmpi eq, %i, %two : index
        %selected = arith.select %isZeroed, %zero, %element : !c
        tensor.yield %selected : !c
      } : tensor<5x!c>
      return %product, %diagonal : tensor<3x2x!c>, tensor<5x!c>
    }"""
    product, diagonal = run_function(text, view_as_real(x), output_count=2, flags=["--check"])
    expected = x[1::2, 3:5] @ np.array([[1 + 2j, 0.5 - 1j], [3 - 4j, 0.5 - 1j]])
    np.testing.assert_allclose(product.view(x.dtype)[..., 0], expected, rtol=1e-6)
    np.testing.assert_array_equal(
        diagonal, view_as_real(x.diagonal()[:5] * np.float32([1, 1, 0, 1, 1]))
    )


@pytest.mark.parametrize(("op", "function"), [("eq", np.equal), ("neq", np.not_equal)])
def test_comparison_with_a_resource(op, function):
    constant = make_complex((4,))
    x = constant + np.complex64([0, 1, 1j, 0])
    text = f"""!x = tensor<4xcomplex<f32>>
    func.func @f(%x: !x) -> tensor<4xi1> {{
      %y = arith.constant dense_resource<data> : !x
      %empty = tensor.empty() : tensor<4xi1>
      %r = linalg.map ins(%x, %y : !x, !x) outs(%empty : tensor<4xi1>)
        (%a: complex<f32>, %b: complex<f32>, %unused: i1) {{
          %c = complex.{op} %a, %b : complex<f32>
          linalg.yield %c : i1
        }}
      return %r : tensor<4xi1>
    }}
    {{-# dialect_resources: {{builtin: {{data: "0x04000000{constant.tobytes().hex()}"}}}} #-}}"""
    (result,) = run_function(text, x, target="sm_100a")
    np.testing.assert_array_equal(result != 0, function(x, constant))


def test_unsupported_op_is_located():
    text = """!x = tensor<8xcomplex<f32>>
    func.func @f(%x: !x) -> !x {
      %r = tm_tensor.sort dimension(0) outs(%x : !x) -> !x
      return %r : !x
    }"""
    with pytest.raises(
        RunError, match=r"f.mlir:3:.*'tm_tensor.sort' op is not supported on complex"
    ):
        run_function(text, make_complex((8,)))


def test_inaccurate_function_is_rejected():
    text = """func.func @f(%x: tensor<complex<f32>>) -> f32 {
      %z = tensor.extract %x[] : tensor<complex<f32>>
      %sine = complex.sin %z : complex<f32>
      %real = complex.re %sine : complex<f32>
      return %real : f32
    }"""
    with pytest.raises(RunError, match=r"f.mlir:3:.*'complex.sin' op is not supported"):
        run_function(text, make_complex((1,)))
