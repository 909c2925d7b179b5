# RUN: %python %s %t %examples/matmul.mlir
import os
import sys
from pathlib import Path

from runner import enter_scratch_directory, expect_failure, run_kernel

enter_scratch_directory()
source = sys.argv[2]
shapes = "--shape", "33x50", "--shape", "50x17"


def prepare_matmul(target, gpus):
    os.environ["TILECORE_MOCK_GPUS"] = gpus
    return source, "--target", target, *shapes


# With no --device, the runner finds the GPU that matches the target.
for target in ["gfx942", "gfx1201", "gfx1100"]:
    matmul = prepare_matmul(target, f"gfx90a,{target}")
    assert f"device: GPU HIP mock GPU ({target})" in run_kernel(
        *matmul, "--check", expected_message="check passed"
    )

aligned = source, "--target", "gfx1100", "--shape", "8x8", "--shape", "8x8"
run_kernel(*aligned, "--bench", expected_message="time: 1000.00 us per call")

run_kernel(*matmul, "--dump-launch", "case")
run_kernel("case/launch.json", "--device", "gpu", expected_message="check passed")

# An error names the call.
os.environ["TILECORE_MOCK_TEXT"] = "kernel.ll"
Path("kernel.ll").write_text("not LLVM IR")
expect_failure(*matmul, expected_message="hipModuleLoadData failed with InvalidValue (1)")

os.environ["TILECORE_MOCK_GPUS"] = "gfx90a"
run_kernel(*matmul, expected_message="device: simulator")
expect_failure(
    *matmul,
    "--device",
    "gpu",
    expected_message="the HIP mock GPU (gfx90a) cannot run code for gfx1100",
)
