# REQUIRES: full
# RUN: env PYTHONPATH=%build/triton:%build/python:%S/../Runner/Inputs TRITON_HOME=%t %host-python %s %t
"""Triton's usual ways to synchronize blocks give no report, and their relaxed forms race.

Also runs its printf, which on AMD is a protocol of atomics with the host.
"""

import json
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from runner import enter_scratch_directory, run_kernel

import tilecore as tc

TARGETS = ["sm_80", "sm_90a", "gfx1100", "gfx1201", "gfx942"]
BLOCK_COUNT, SIZE = 6, 512


@triton.jit
def add_under_lock(x, total, state, SIZE: tl.constexpr, RELEASE: tl.constexpr):
    """As in the backward pass of a layer normalization."""
    offsets = tl.arange(0, SIZE)
    row = tl.load(x + tl.program_id(0) * SIZE + offsets)
    while tl.atomic_cas(state, 0, 1) == 1:
        pass
    tl.store(total + offsets, tl.load(total + offsets) + row)
    tl.debug_barrier()
    tl.atomic_xchg(state, 0, sem=RELEASE)


@triton.jit
def add_in_last_block(x, total, state, SIZE: tl.constexpr, RELEASE: tl.constexpr):
    """As in a split-K matmul whose last block reduces the partial results."""
    offsets = tl.arange(0, SIZE)
    row = x + tl.program_id(0) * SIZE + offsets
    tl.store(row, tl.load(row) * 2)
    tl.debug_barrier()
    if tl.atomic_add(state, 1, sem=RELEASE) == tl.num_programs(0) - 1:
        accumulator = tl.zeros((SIZE,), tl.float32)
        for index in range(tl.num_programs(0)):
            accumulator += tl.load(x + index * SIZE + offsets)
        tl.store(total + offsets, accumulator / 2)


@triton.jit
def add_atomically(x, total, state, SIZE: tl.constexpr):
    offsets = tl.arange(0, SIZE)
    tl.atomic_add(total + offsets, tl.load(x + tl.program_id(0) * SIZE + offsets), sem="relaxed")


@triton.jit
def print_values(x):
    tl.device_print("value", tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64)))


def check_sum(kernel, target, dtype=np.float32, **constants):
    x = (np.arange(BLOCK_COUNT * SIZE) % 7).astype(dtype).reshape(BLOCK_COUNT, SIZE)
    expected, total, state = x.sum(axis=0), np.zeros(SIZE, dtype), np.zeros(1, np.int32)
    tc.triton.run(kernel, (BLOCK_COUNT,), x, total, state, SIZE, target=target, **constants)
    np.testing.assert_array_equal(total, expected)


def check_race(kernel, target):
    try:
        check_sum(kernel, target, RELEASE="relaxed")
    except tc.SimulationError as error:
        assert str(error).startswith("race: ") and "global buffer" in str(error), error
    else:
        raise AssertionError(f"{kernel.__name__} has no report on {target}")


def check_printf(target):
    x = np.arange(128, dtype=np.float32) + 0.5
    with tc.simulator(launch_directory=target):
        run = tc.triton.run(print_values, (2,), x, target=target, num_warps=1)
    outputs = [run.output]
    if target.startswith("gfx"):
        path = Path(target, "0-print_values/launch.json")
        path.with_name("kernel.ll").write_text(run.kernel.asm["llir"])
        path.write_text(json.dumps(json.loads(path.read_text()) | {"code": "kernel.ll"}))
        outputs.append(run_kernel(path, "--device", "sim"))
    for output in outputs:
        lines = [line for line in output.splitlines() if line.startswith("pid")]
        assert sorted(float(line.split(":")[-1]) for line in lines) == list(x), output


enter_scratch_directory()
for target in TARGETS:
    print(target, flush=True)
    for kernel in (add_under_lock, add_in_last_block):
        check_sum(kernel, target, RELEASE="acq_rel")
        # On RDNA, Triton's barrier waits for the stores, which write through to L2.
        if not target.startswith("gfx1"):
            check_race(kernel, target)
    for dtype in (np.float32, np.float16):
        check_sum(add_atomically, target, dtype)
    check_printf(target)
