# RUN: env PYTHONPATH=%S/Inputs %python -m pytest -q -p no:cacheprovider %s
"""Integer matmuls whose operands are not both signed i8 are exact on the tensor cores."""

import numpy as np
import pytest
from function import TARGETS, run_function

A, B, C = "tensor<?x?xi8>", "tensor<?x?xi8>", "tensor<?x?xi32>"


def run_matmul(statements, target):
    """Returns the unsigned operands, and the result of `statements` without its initial value."""
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 256, shape, np.uint8) for shape in [(19, 70), (70, 35)])
    c = random.integers(-99, 99, (19, 35), np.int32)
    text = f"func.func @f(%a: {A}, %b: {B}, %c: {C}) -> {C} {{ {statements} \n return %r : {C} }}"
    (result,) = run_function(text, a, b, c, target=target, flags=["--options=tile=64,64,64"])
    return a.astype(int), b.astype(int), result - c


@pytest.mark.parametrize("target", TARGETS)
def test_unsigned_operands(target):
    a, b, actual = run_matmul(
        f"""%r = linalg.matmul {{cast = #linalg.type_fn<cast_unsigned>}}
            ins(%a, %b : {A}, {B}) outs(%c : {C}) -> {C}""",
        target,
    )
    assert (actual == a @ b).all()


def test_unsigned_times_signed():
    a, b, actual = run_matmul(
        f"""%wide = arith.extui %a : {A} to {C}
            %r = linalg.matmul ins(%wide, %b : {C}, {B}) outs(%c : {C}) -> {C}""",
        "sm_90a",
    )
    assert (actual == a @ b.astype(np.int8)).all()


def test_zero_points():
    a, b, actual = run_matmul(
        f"""%p = arith.constant 100 : i32
            %r = linalg.quantized_matmul ins(%a, %b, %p, %p : {A}, {B}, i32, i32) outs(%c : {C}) -> {C}""",
        "gfx1201",
    )
    a, b = (x.astype(np.int8).astype(int) - 100 for x in (a, b))
    assert (actual == a @ b).all()
