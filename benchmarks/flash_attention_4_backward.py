"""Models the backward pass of TileCore and of FlashAttention-4 on a B200. It measures nothing.

FlashAttention-4's time is that of its main kernel, without the launches that precede and follow it.
The kernel's parameters are filled as the host code of `flash-attn-4` 4.0.0b43 does.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import cute_launch_case as cute
import flash_attention_4 as forward
import tilecore as tc
from cute_launch_case import Parameter, make_scalar, make_struct
from tilecore._cases.case import format_row

TARGET = "sm_100a"
HEAD_DIM = 128
# The buffer of each tensor map, and the rows of its box.
TENSOR_MAPS = [
    ("q", 64), ("q", 128), ("k", 128), ("k", 256), ("v", 128), ("do", 128), ("do", 64),
    ("dv", 128), ("dk", 128),
]  # fmt: skip
# The kernel exits without waiting for a TMA store and for its last multicast commits, which the
# simulator rejects. This waits for one more commit of the MMA warp, on a barrier in unused memory.
SAFE_EXIT = """{
.reg .pred is_first, is_issuer, is_done;
.reg .b32 thread, rank, address;
.reg .b16 blocks;
cp.async.bulk.wait_group.read 0;
mov.u32 thread, %tid.x;
mov.u32 rank, %cluster_ctarank;
mov.u32 address, __dynamic_shmem__0;
add.u32 address, address, 232000;
mov.b16 blocks, 3;
setp.eq.u32 is_first, thread, 0;
@is_first mbarrier.init.shared::cta.b64 [address], 1;
fence.mbarrier_init.release.cluster;
barrier.cluster.arrive;
barrier.cluster.wait;
mad.lo.u32 thread, rank, 512, thread;
setp.eq.u32 is_issuer, thread, 384;
@is_issuer tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64
    [address], blocks;
poll: mbarrier.try_wait.parity.shared::cta.b64 is_done, [address], 0;
@!is_done bra poll;
}
ret;"""


def _make_rows(buffer: str, length: int, heads: int) -> Parameter:
    """Returns a tensor of `length` floats for each head."""
    pointer = {"kind": "buffer", "buffer": buffer}
    strides = [make_scalar(stride, "i64") for stride in (length, length * heads)]
    return make_struct(40, [pointer, *strides], [0, 24, 32])


def describe_launch(problem: forward.Problem, ptx: str) -> dict[str, Any]:
    length, heads = problem.length, problem.heads
    extents = make_struct(16, [make_scalar(length)], [0])
    scale = HEAD_DIM**-0.5
    row_lengths = {"lse": length, "delta": length, "dq": length * HEAD_DIM}
    lse, delta, dq = (_make_rows(name, size, heads) for name, size in row_lengths.items())
    buffers = [("bf16", name, problem.shape) for name in dict(TENSOR_MAPS)]
    buffers += [
        ("f32", name, (problem.batch, heads, size, 1)) for name, size in row_lengths.items()
    ]
    return cute.describe_kernel(ptx, TARGET) | {
        "grid": [length // 128, heads, problem.batch],
        "cluster": [2, 1, 1],
        "buffers": [
            {"name": name, "role": "output", "dtype": dtype, "shape": shape}
            for dtype, name, shape in buffers
        ],
        "params": [
            *[extents] * 5,
            *(lse, delta, extents, extents, dq, extents, extents),
            *(forward.make_tensor_map(name, problem, (64, rows)) for name, rows in TENSOR_MAPS),
            *[make_struct(64, [], [])] * 5,
            *(make_scalar(x, "f32") for x in (scale, scale * math.log2(math.e))),
        ],
    }


def model_baseline(problem: forward.Problem, ptx: str, kernel_run: str) -> float:
    """Returns microseconds."""
    ptx = ptx.replace("ret;", SAFE_EXIT)
    with tempfile.TemporaryDirectory() as directory:
        case = cute.write_case(Path(directory), ptx, describe_launch(problem, ptx))
        trace = Path(directory) / "trace.json"
        subprocess.run([kernel_run, case, "--timeline", trace], check=True, stdout=subprocess.PIPE)
        return float(json.loads(trace.read_text())["metadata"]["time_us"])


def model_tilecore(problem: forward.Problem) -> tuple[float, float]:
    """Returns the microseconds of the call, and of its two launches that compute gradients."""
    q, k, v, out, gradient = (np.empty(problem.shape, bfloat16).swapaxes(1, 2) for _ in range(5))
    lse = np.empty(q.shape[:3], np.float32)
    timeline = tc.predict_timeline(
        tc.attention_backward, q, k, v, out, lse, gradient, target=TARGET
    )
    launches = json.loads(timeline.chrome_trace)["metadata"]["launches"]
    return timeline.time_us, sum(launch["time_us"] for launch in launches[-2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel-run", default="build/bin/kernel-run")
    parser.add_argument("--lengths", type=int, nargs="+", default=[2048, 8192])
    arguments = parser.parse_args()
    ptx, _ = forward.compile_kernel(
        forward.Problem(1, 16, 8192, HEAD_DIM, causal=False), TARGET, is_backward=True
    )
    columns = ["FlashAttention-4, µs", "Gradient launches, µs", "Ratio", "All, µs", "Ratio"]
    print(format_row(["Modelled, no mask", *columns]))
    print("|---|--:|--:|--:|--:|--:|")
    for length in arguments.lengths:
        problem = forward.Problem(1, 37, length, HEAD_DIM, causal=False)
        baseline = model_baseline(problem, ptx, arguments.kernel_run)
        cells = [f"37 heads x {length}", f"{baseline:.0f}"]
        for time_us in reversed(model_tilecore(problem)):
            cells += [f"{time_us:.0f}", f"{baseline / time_us:.2f}"]
        print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
