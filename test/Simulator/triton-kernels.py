# REQUIRES: full
# RUN: env PYTHONPATH=%build/triton:%build/python:%S/Inputs:%S/../Runner/Inputs TRITON_HOME=%t %host-python %s %t
"""The 8-bit and tf32 MMAs before Blackwell's, as Triton compiles them, give exact results."""

import json
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from exact_data import make_operand
from runner import enter_scratch_directory, run_kernel

import tilecore as tc

SIZE = 64


@triton.jit
def multiply(a, b, c, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    left, right = tl.load(a + offsets), tl.load(b + offsets)
    precision: tl.constexpr = "tf32" if left.dtype == tl.float32 else "ieee"
    tl.store(c + offsets, tl.dot(left, right.T, input_precision=precision))


def get_case(target, instruction, a, b, **options):
    return f"{target}-{instruction}", (target, instruction, a, b, options)


E4M3, E5M2, E4M3_FNUZ, E5M2_FNUZ = "fp8e4nv", "fp8e5", "fp8e4b8", "fp8e5b16"
SMALL, LARGE = {"matrix_instr_nonkdim": 16}, {"matrix_instr_nonkdim": 32}
# Triton swaps the operands on AMD.
CASES = [
    get_case("sm_80", "m16n8k32.row.col.satfinite.s32.s8.s8", "i8", "i8"),
    get_case("sm_80", "m16n8k8.row.col.f32.tf32.tf32", "fp32", "fp32"),
    get_case("sm_89", "m16n8k32.row.col.f32.e5m2.e4m3", E5M2, E4M3),
    get_case("sm_90a", "m64n64k32.s32.s8.s8", "i8", "i8"),
    get_case("sm_90a", "m64n64k8.f32.tf32.tf32", "fp32", "fp32"),
    get_case("sm_90a", "m64n64k32.f32.e4m3.e5m2", E4M3, E5M2),
    get_case("gfx1100", "wmma.i32.16x16x16.iu8", "i8", "i8"),
    get_case("gfx1201", "wmma.i32.16x16x16.iu8", "i8", "i8"),
    get_case("gfx1201", "wmma.f32.16x16x16.bf8.fp8", E4M3, E5M2),
    get_case("gfx1201", "wmma.f32.16x16x16.fp8.bf8", E5M2, E4M3),
    get_case("gfx1201", "wmma.f32.16x16x16.bf8.bf8", E5M2, E5M2),
    get_case("gfx942", "mfma.f32.16x16x32.bf8.fp8", E4M3_FNUZ, E5M2_FNUZ, **SMALL),
    get_case("gfx942", "mfma.f32.32x32x16.fp8.bf8", E5M2_FNUZ, E4M3_FNUZ, **LARGE),
    get_case("gfx942", "mfma.i32.16x16x32.i8", "i8", "i8", **SMALL),
    get_case("gfx942", "mfma.i32.32x32x16.i8", "i8", "i8", **LARGE),
    get_case("gfx942", "mfma.f32.16x16x8.xf32", "fp32", "fp32", **SMALL),
    get_case("gfx942", "mfma.f32.32x32x4.xf32", "fp32", "fp32", **LARGE),
]

enter_scratch_directory()
for name, (target, instruction, a, b, options) in CASES:
    (a_data, left), (b_data, right) = make_operand(a, SIZE, SIZE), make_operand(b, SIZE, SIZE)
    c = np.full((SIZE, SIZE), -(2**30), np.int32 if a == "i8" else np.float32)
    with tc.simulator(launch_directory=name):
        run = tc.triton.run(multiply, (1,), a_data, b_data, c, SIZE, target=target, **options)
    np.testing.assert_array_equal(c, left @ right.T, name)
    code = run.kernel.asm["ptx" if target.startswith("sm_") else "llir"]
    assert instruction in code, name
    if target.startswith("gfx"):
        # The LLVM IR must give the results of the code object.
        path = Path(name, "0-multiply/launch.json")
        path.with_name("kernel.ll").write_text(code)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"code": "kernel.ll"}))
        run_kernel(path, "--device", "sim", expected_message="check passed")
