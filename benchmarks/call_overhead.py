"""Times the host overhead of warm calls against PyTorch and Triton, and prints a Markdown table.

The problems are tiny and each batch starts on an idle GPU, so the host never waits for a launch.
"""

import functools
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

import tilecore as tc
import triton_matmul
from matmul import load_example
from tilecore._cases.case import format_row
from tilecore._runtime.measurement import time_interleaved
from timing import describe_setup

CALL_COUNT = 200
ROUND_COUNT = 31
# The first row count or KV length of the calls with new shapes. Each call adds 1.
FIRST_NEW_SIZE = 256


def time_calls(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALL_COUNT):
        call()
    return (time.perf_counter() - start) / CALL_COUNT


def time_import() -> float:
    script = "from time import perf_counter as now; t = now(); import tilecore; print(now() - t)"
    return statistics.median(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7)
    )


def make_new_shape_calls() -> dict[str, Callable[[], object]]:
    """Returns PyTorch's and TileCore's calls, each of which takes the next size."""
    sizes = range(FIRST_NEW_SIZE, FIRST_NEW_SIZE + 1 + CALL_COUNT * ROUND_COUNT)
    a = torch.randn(sizes.stop, 128, dtype=torch.bfloat16, device="cuda")
    b, bias, q, cache = a[:128], a[0], a[:8].view(1, 8, 1, 128), a.expand(1, 8, -1, -1).clone()
    a8, scale = a.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    b8, b8_transposed, kernel = a8[:128], a8[:128].T, load_example("matmul")
    matrices, matrices8 = [a[:size] for size in sizes], [a8[:size] for size in sizes]
    caches = [cache[:, :, :size] for size in sizes]
    sdpa = torch.nn.functional.scaled_dot_product_attention
    functions: dict[str, tuple[list[Tensor], Callable[[Tensor], object]]] = {
        "`torch.mm`": (matrices, lambda x: torch.mm(x, b)),
        "`tc.matmul`": (matrices, lambda x: tc.matmul(x, b)),
        "`@tc.kernel` matmul": (matrices, lambda x: kernel(x, b)),
        "`torch.addmm` and `gelu`": (
            matrices,
            lambda x: torch.nn.functional.gelu(torch.addmm(bias, x, b)),
        ),
        "`tc.matmul` with bias and GELU": (
            matrices,
            lambda x: tc.matmul(x, b, epilogue=lambda y: tc.gelu(y + bias)),
        ),
        "`torch._scaled_mm`": (
            matrices8,
            lambda x: torch._scaled_mm(x, b8_transposed, scale, scale, out_dtype=torch.bfloat16),
        ),
        "`tc.scaled_matmul`": (
            matrices8,
            lambda x: tc.scaled_matmul(x, b8, a_scale=scale, b_scale=scale),
        ),
        "`scaled_dot_product_attention`, decoding": (caches, lambda kv: sdpa(q, kv, kv)),
        "`tc.attention`, decoding": (caches, lambda kv: tc.attention(q, kv, kv)),
    }

    def call_next(function: Callable[[Tensor], object], operands: Iterator[Tensor]) -> object:
        return function(next(operands))

    calls: dict[str, Callable[[], object]] = {}
    for name, (operands, function) in functions.items():
        # Loads every kernel that the sizes select, on one in 50 of them.
        for operand in itertools.islice(operands, 0, None, 50):
            function(operand)
        calls[f"New shape: {name}"] = functools.partial(call_next, function, iter(operands))
    return calls


def main() -> None:
    # cuDNN builds a plan for each new shape, which takes far longer than FlashAttention's call.
    torch.backends.cuda.enable_cudnn_sdp(False)
    a, b, c = torch.randn(3, 128, 128, dtype=torch.bfloat16, device="cuda")
    q, bias = a.view(1, 1, 128, 128), b[0]
    kernel = load_example("matmul")
    pointers, tensor_maps = triton_matmul.POINTER_CONFIGS[0], triton_matmul.TMA_CONFIGS[0]
    calls: dict[str, Callable[[], object]] = {
        "`torch.mm(a, b)`": lambda: torch.mm(a, b),
        "`tc.matmul(a, b)`": lambda: tc.matmul(a, b),
        "`torch.mm(a, b, out=c)`": lambda: torch.mm(a, b, out=c),
        "`tc.matmul(a, b, out=c)`": lambda: tc.matmul(a, b, out=c),
        "`tc.matmul` with bias and GELU": lambda: tc.matmul(
            a, b, epilogue=lambda x: tc.gelu(x + bias)
        ),
        "`@tc.kernel` matmul": lambda: kernel(a, b),
        "Triton matmul into `c`, with pointers": lambda: triton_matmul.run_pointers(
            pointers, a, b, c
        ),
        "Triton matmul into `c`, with tensor maps": lambda: triton_matmul.run_tma(
            tensor_maps, a, b, c
        ),
        "`scaled_dot_product_attention`": lambda: torch.nn.functional.scaled_dot_product_attention(
            q, q, q
        ),
        "`tc.attention`": lambda: tc.attention(q, q, q),
    }
    calls |= make_new_shape_calls()
    for call in calls.values():
        call()
    times = time_interleaved(
        [functools.partial(time_calls, call) for call in calls.values()], ROUND_COUNT
    )
    print(f"{describe_setup()}; medians of {ROUND_COUNT} rounds of {CALL_COUNT} calls.\n")
    print(format_row(["Call", "Host µs", "Relative to `torch.mm`"]))
    print(format_row(["---", "--:", "--:"]))
    for name, seconds in zip(calls, times, strict=True):
        print(format_row([name, f"{seconds * 1e6:.2f}", f"{seconds / times[0]:.2f}"]))
    print(f"\n`import tilecore` takes {time_import():.3f} s.")


if __name__ == "__main__":
    main()
