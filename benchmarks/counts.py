"""Compares our machine code with Triton's for the same tile. It needs no GPU, and times nothing."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import triton
import triton.language as tl

import interfaces
import machine_code
import tilecore as tc
import triton_matmul
from machine_code import CodeStatistics
from tilecore._cases.case import format_row
from triton_attention import locate_rows, read_rows
from triton_compile import compile_kernel, list_maps

TARGETS = ["sm_100a", "gfx1100", "gfx1201", "gfx942"]


@triton.jit
def specialised_matmul(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    k: tl.tensor,
    B_TRANSPOSED: tl.constexpr,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0) * TM, tl.program_id(1) * TN
    acc = tl.zeros((TM, TN), tl.float32)
    for step in tl.range(0, k, TK, warp_specialize=True):
        y = b.load([column, step]).T if B_TRANSPOSED else b.load([step, column])
        acc = tl.dot(a.load([row, step]), y, acc)
    c.store([row, column], acc.to(c.dtype))


@triton.jit
def plain_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    HEAD_DIM: tl.constexpr,
) -> None:
    """Unlike ours, it takes only whole tiles, and so has no masks or bounds."""
    first_row = tl.program_id(0) * TM
    queries = read_rows(q, first_row, TM, HEAD_DIM)
    row_max = tl.full((TM,), float("-inf"), tl.float32)
    row_sum = tl.zeros((TM,), tl.float32)
    acc = tl.zeros((TM, HEAD_DIM), tl.float32)
    for key in tl.range(0, length, TN, warp_specialize=isinstance(q, tl.tensor_descriptor)):
        scores = tl.dot(queries, read_rows(k, key, TN, HEAD_DIM).T)
        new_row_max = tl.maximum(row_max, tl.max(scores, 1) * scale)
        probabilities = tl.exp2(scores * scale - new_row_max[:, None])
        correction = tl.exp2(row_max - new_row_max)
        row_sum = row_sum * correction + tl.sum(probabilities, 1)
        values = read_rows(v, key, TN, HEAD_DIM)
        acc = tl.dot(probabilities.to(tl.float16), values, acc * correction[:, None])
        row_max = new_row_max
    offsets = locate_rows(first_row, TM, HEAD_DIM)
    tl.store(out + offsets, (acc / row_sum[:, None]).to(tl.float16))


def read_tilecore_code(program: tc.Program) -> tuple[CodeStatistics, int]:
    """Returns the statistics of the first kernel of `program`, and its warp count."""
    kernel = program.resources[0]
    if program.target.startswith("sm_"):
        warps = kernel.threads // 32
        return machine_code.read_nvidia(program.binary, warps, kernel.shared_bytes), warps
    warps = kernel.threads // (64 if program.target.startswith("gfx9") else 32)
    code = machine_code.read_amd(program.assembly, program.target, warps, kernel.shared_bytes)
    return code, warps


def read_triton_code(kernel: Any, target: str) -> CodeStatistics:
    warps, shared_bytes = kernel.metadata.num_warps, kernel.metadata.shared
    if target.startswith("sm_"):
        return machine_code.read_nvidia(kernel.asm["cubin"], warps, shared_bytes)
    return machine_code.read_amd(kernel.asm["amdgcn"], target, warps, shared_bytes)


def count_conflicts(program: tc.Program, shapes: list[tuple[int, ...]]) -> int:
    """Returns the number of bank conflicts that the simulator reports for `program`."""
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "program.mlir")
        source.write_text(program.mlir)
        command = [str(interfaces.RUNNER), str(source), "--stats", f"--target={program.target}"]
        command += [f"--options={program.options}"]
        command += [f"--shape={'x'.join(map(str, shape))}" for shape in shapes]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    match = re.search(r"bank conflicts:? +(\d+)", result.stdout + result.stderr)
    assert match, result.stdout + result.stderr
    return int(match[1])


def format_comparison(
    name: str, tilecore_code: CodeStatistics, triton_code: CodeStatistics, conflicts: int
) -> str:
    pairs = (
        f"{tilecore_count}, {triton_count}"
        for tilecore_count, triton_count in zip(tilecore_code, triton_code, strict=True)
    )
    return format_row([name, *pairs, str(conflicts)])


def compare_matmul(target: str, b_transposed: bool) -> str:
    m, n, k = tile = (128, 256, 64) if target.startswith("sm_") else (128, 128, 32)
    x = np.zeros((128, 128), np.float16)
    b = x.T if b_transposed else x
    program = tc.compile(tc.matmul, x, b, target=target, schedule=tc.Schedule(tile))
    tilecore_code, warps = read_tilecore_code(program)
    constants: dict[str, Any] = {"TM": m, "TN": n, "TK": k}
    if target.startswith("sm_"):
        types = [*list_maps((m, k), (n, k) if b_transposed else (k, n), (m, n)), "i32"]
        constants["B_TRANSPOSED"] = b_transposed
        kernel = compile_kernel(specialised_matmul, types, constants, target, 4, 4)
    else:
        constants |= {"a_stride_k": 1, "b_stride_k" if b_transposed else "b_stride_n": 1}
        types = ["*fp16:16"] * 3 + ["i32:16"] * 5
        kernel = compile_kernel(triton_matmul.pointer_kernel, types, constants, target, warps, 2)
    # The difference between two K extents isolates the main loop's bank conflicts.
    short, long = (
        count_conflicts(program, [(m, extent), (n, extent) if b_transposed else (extent, n)])
        for extent in (4 * k, 8 * k)
    )
    name = f"`{target}` | matmul {'nt' if b_transposed else 'nn'}, {m} x {n} x {k}"
    return format_comparison(name, tilecore_code, read_triton_code(kernel, target), long - short)


def compare_attention(target: str, head_dim: int) -> str:
    queries, keys = tile = (128, 128) if target.startswith("sm_") else (128, 32)
    x = np.zeros((1, 1, queries, head_dim), np.float16)
    program = tc.compile(tc.attention, x, x, x, target=target, schedule=tc.Schedule(tile))
    tilecore_code, warps = read_tilecore_code(program)
    types = ["*fp16:16"] * 3
    if target.startswith("sm_"):
        types, warps = list_maps(*((rows, head_dim) for rows in (queries, keys, keys))), 4
    constants = {"TM": queries, "TN": keys, "HEAD_DIM": head_dim}
    types += ["*fp16:16", "i32:16", "fp32"]
    kernel = compile_kernel(plain_attention, types, constants, target, warps, 2)
    short, long = (
        count_conflicts(program, [x.shape, *[(1, 1, length, head_dim)] * 2])
        for length in (4 * keys, 8 * keys)
    )
    name = f"`{target}` | attention, head dimension {head_dim}, {queries} x {keys}"
    return format_comparison(name, tilecore_code, read_triton_code(kernel, target), long - short)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help="AMD's, or Blackwell's")
    headers = ["MMAs", "Other instructions", "Registers", "Spilled bytes", "Resident warps"]
    targets = parser.parse_args().targets
    print(f"Each pair is TileCore's, then that of Triton {triton.__version__}.\n")
    print(format_row(["Target", "Kernel", *headers, "Our bank conflicts"]))
    print("|---|---|" + "--:|" * (len(headers) + 1))
    for target in targets:
        for b_transposed in (True, False):
            print(compare_matmul(target, b_transposed), flush=True)
        for head_dim in (64, 128):
            print(compare_attention(target, head_dim), flush=True)


if __name__ == "__main__":
    main()
