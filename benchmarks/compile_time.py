"""Times cold compilations to PTX, or to AMD's assembly, against Triton's. It needs no GPU.

Triton runs in this process, which has loaded it already, and is stopped before it assembles. Our
compiler starts afresh each time. Both compile for aligned arrays.
"""

import contextlib
import functools
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import triton
import triton.language as tl

import tilecore as tc
import triton_attention
from report import Measurement, Row
from tilecore._runtime.measurement import time_interleaved
from triton_compile import compile_kernel, list_maps

TARGET_SPEEDUP = 2.0
ROUND_COUNT = 5


@triton.jit
def plain_matmul(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    k: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
) -> None:
    """Triton compiles this faster than the persistent kernel that is timed for speed."""
    row, column = tl.program_id(0) * TM, tl.program_id(1) * TN
    acc = tl.zeros((TM, TN), tl.float32)
    for step in range(0, k, TK):
        acc = tl.dot(a.load([row, step]), b.load([column, step]).T, acc)
    c.store([row, column], acc.to(c.dtype))


class _AssemblyReadyError(Exception):
    pass


def _stop_before_assembling(
    backend: object = None, stages: dict[str, Any] | None = None, *settings: object
) -> tuple[str, str]:
    """Triton 3.9 also calls this without arguments, for a cache key and its hash."""

    def stop(*arguments: object) -> None:
        raise _AssemblyReadyError

    if stages is not None:
        stages[list(stages)[-1]] = stop
    return "", ""


def _time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _compile_triton(kernel: Any, types: list[str], constants: dict[str, Any], target: str) -> None:
    with triton.knobs.runtime.scope(), contextlib.suppress(_AssemblyReadyError):
        triton.knobs.runtime.add_stages_inspection_hook = _stop_before_assembling
        compile_kernel(kernel, types, constants, target, warps=8, stages=3)
        raise RuntimeError("Triton took the kernel from its cache")


def _compile_tilecore(program: tc.Program) -> str:
    """Compiles `program` with a unique comment appended, which forces a cache miss."""
    mlir = f"{program.mlir}// {uuid.uuid4()}\n"
    return tc.Program(mlir, program.options, program.target).assembly


def _compare_compile_times(
    name: str, program: tc.Program, compile_triton: Callable[[str], None], round_count: int
) -> Row:
    compilations = (
        functools.partial(compile_triton, program.target),
        functools.partial(_compile_tilecore, program),
    )
    timers = [functools.partial(_time_call, function) for function in compilations]
    baseline, measurement = map(
        Measurement, time_interleaved(timers, min(round_count, ROUND_COUNT))
    )
    return Row(
        "compile",
        f"compiling {name}",
        TARGET_SPEEDUP,
        {"Triton": baseline},
        {"Python": measurement},
    )


def measure_matmul(target: str, round_count: int) -> Row:
    x, (m, n, k) = np.zeros((128, 128), np.float16), (128, 128, 64)
    program = tc.compile(tc.matmul, x, x.T, target=target, schedule=tc.Schedule((m, n, k)))
    types = [*list_maps((m, k), (n, k), (m, n)), "i32"]
    compile_triton = functools.partial(
        _compile_triton, plain_matmul, types, {"TM": m, "TN": n, "TK": k}
    )
    return _compare_compile_times(f"matmul, tile {m}x{n}x{k}", program, compile_triton, round_count)


def measure_attention(target: str, round_count: int) -> Row:
    queries, keys, head_dim = 128, 64, 128
    x, schedule = np.zeros((1, 1, queries, head_dim), np.float16), tc.Schedule((queries, keys))
    program = tc.compile(tc.attention, x, x, x, causal=True, target=target, schedule=schedule)
    maps = list_maps(*((rows, head_dim) for rows in (queries, keys, keys, queries)))
    constants = {"CAUSAL": True, "TM": queries, "TN": keys, "HEAD_DIM": head_dim}
    compile_triton = functools.partial(
        _compile_triton, triton_attention.kernel, [*maps, "i32", "i32", "fp32"], constants
    )
    return _compare_compile_times(
        f"causal attention, tile {queries}x{keys}", program, compile_triton, round_count
    )
