"""Times the first call of a process with an empty cache, and prints a Markdown table.

Each call runs in a new process, in which PyTorch has already initialised the GPU.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

import tilecore as tc
from tilecore import _tools
from tilecore._cases.case import format_row
from timing import describe_setup

ROUND_COUNT = 3
# By name: the shape of the operands, and the call.
CASES: dict[str, tuple[tuple[int, ...], Callable[[torch.Tensor], object]]] = {
    "`tc.matmul`, 4096³": ((4096, 4096), lambda x: tc.matmul(x, x.T)),
    "`tc.matmul`, 4097³": ((4097, 4097), lambda x: tc.matmul(x, x.T)),
    "`tc.attention`": ((1, 16, 4096, 128), lambda x: tc.attention(x, x, x)),
    "`tc.attention`, causal": ((1, 16, 4096, 128), lambda x: tc.attention(x, x, x, causal=True)),
}


def time_first_call(name: str) -> tuple[float, float]:
    """Returns the seconds of the call, and those during which a compiler was running."""
    shape, call = CASES[name]
    operand = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    run_tool = _tools.run_tool
    intervals: list[tuple[float, float]] = []

    def run_timed_tool(*arguments: Any) -> tuple[bytes, str]:
        start = time.perf_counter()
        output = run_tool(*arguments)
        intervals.append((start, time.perf_counter()))
        return output

    with mock.patch.object(_tools, "run_tool", run_timed_tool):
        torch.cuda.synchronize()
        start = time.perf_counter()
        call(operand)
        seconds = time.perf_counter() - start
    torch.cuda.synchronize()
    # Variants are compiled in parallel, so the intervals can overlap.
    compiler_seconds, latest_end = 0.0, start
    for begin, end in sorted(intervals):
        compiler_seconds += max(end - max(begin, latest_end), 0)
        latest_end = max(latest_end, end)
    return seconds, compiler_seconds


def time_in_new_process(name: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {**os.environ, "TILECORE_CACHE_DIR": cache_directory}
        output = subprocess.check_output([sys.executable, __file__, name], env=environment)
    seconds, compiler_seconds = json.loads(output)
    return [seconds, compiler_seconds, seconds - compiler_seconds]


def main() -> None:
    print(f"{describe_setup()}; medians of {ROUND_COUNT} processes, in seconds.\n")
    print(format_row(["First call", "Total", "Compiler and assembler", "Python and driver"]))
    print(format_row(["---", "--:", "--:", "--:"]))
    for name in CASES:
        columns = zip(*(time_in_new_process(name) for _ in range(ROUND_COUNT)), strict=True)
        print(format_row([name, *(f"{statistics.median(times):.3f}" for times in columns)]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(time_first_call(sys.argv[1])))
    else:
        main()
