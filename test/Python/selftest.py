# REQUIRES: cuda-mock
# RUN: env LD_LIBRARY_PATH=%build/test/mock-drivers %pytest
"""`python -m tilecore.selftest`, on the mock drivers."""

import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

import tilecore as tc
from tilecore._cases.matmul import Matmul
from tilecore._runtime import dispatch
from tilecore.selftest import _tester
from tilecore.selftest._suite import CASES
from tilecore.selftest._worker import TaskError, TaskTimeoutError, Worker

# The mock CUDA driver runs PTX, so the driver assembles.
os.environ.update(TILECORE_MOCK_GPUS="sm_80", TILECORE_PTXAS="")
SETTINGS = _tester.Settings(0, "cuda", None, uses_torch=False)
FIRST_CASE = "matmul 4096x4096x4096 nn"


def run_selftest(directory, *arguments, **environment):
    """Returns the process and the report."""
    command = [sys.executable, "-m", "tilecore.selftest", "--no-torch", *arguments]
    process = subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )
    report = directory / "tilecore-selftest/report.md"
    return process, report.read_text("utf-8") if report.exists() else None


@pytest.mark.parametrize(("chip", "target"), [("sm_100", "sm_100a"), ("gfx1201", "gfx1201")])
def test_each_function_passes(chip, target, tmp_path):
    names = [FIRST_CASE, "mxfp4 weights", "ALiBi"]
    process, report = run_selftest(tmp_path, *names, TILECORE_MOCK_GPUS=chip)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "4 passed, 0 failed\n" in report and f"Target: {target}" in report
    assert "only the small sizes were run" in report
    # Each launch takes a millisecond on the mock's clock.
    assert re.search(r"\| matmul 128x128x256 nn float16 \| passed \| \S+ \| 1000.0 µs \|", report)


@pytest.mark.full
@pytest.mark.parametrize("chip", ["sm_100", "gfx1100"])
def test_all_cases_pass(chip, tmp_path):
    process, report = run_selftest(tmp_path, TILECORE_MOCK_GPUS=chip)
    assert process.returncode == 0, process.stdout + process.stderr
    # RDNA has no tf32.
    assert f"{len(CASES) - chip.startswith('gfx')} passed, 0 failed\n" in report


@pytest.mark.skipif(not shutil.which("ptxas"), reason="requires ptxas")
@pytest.mark.parametrize(
    ("pattern", "replacement", "expected_message"),
    [
        (r"cvt\.rn\.f16x2\.f32", "cvt.rn.bf16x2.f32", "elements are wrong"),
        (r"\bret;", "trap;", "failed with"),
    ],
)
def test_failure_names_the_kernel_and_saves_a_launch_case(
    pattern, replacement, expected_message, tmp_path
):
    """The mock runs other code than that of the cubin, as if `ptxas` had miscompiled it."""
    a = np.zeros((128, 256), np.float16)
    launch = dispatch.prepare_tuned(
        dispatch.describe_call(tc.matmul, (a, a.T.copy()), {"target": "sm_80"})
    )
    launch.bind()
    (variant,) = launch.program.build_variants(launch.call.device, launch.select_variants())
    mutant, count = re.subn(pattern, replacement, variant.contents.decode())
    assert count > 0
    (tmp_path / "mutant.ptx").write_text(mutant)
    environment = {"TILECORE_MOCK_TEXT": str(tmp_path / "mutant.ptx"), "TILECORE_PTXAS": "ptxas"}
    process, report = run_selftest(tmp_path, "--small", FIRST_CASE, **environment)
    assert process.returncode == 1 and "0 passed, 1 failed" in report
    assert expected_message in report
    ((kernel, path),) = re.findall(r"Kernel `(\w+)`: launch case `(.*)`", report)
    assert f".entry {kernel}(" in mutant and kernel in process.stdout

    command = ["kernel-run", path, "--device=sim", "--strict", "--output=result.npy"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    # A launch that faults has no results to check.
    assert ("check passed" in output) == (expected_message == "elements are wrong")
    assert np.isfinite(np.load(tmp_path / "result.npy")).all()


@pytest.mark.parametrize(
    ("arguments", "gpus", "expected_message"),
    [
        ([], "", "found no usable GPU"),
        (["--gpu=1"], "sm_80", "found no usable GPU"),
        (["--target=sm_90a"], "sm_80", "cannot run code for sm_90a"),
        (["convolution"], "sm_80", "no case matches 'convolution'"),
        (["--time-limit=nan"], "sm_80", "must be above 0"),
    ],
)
def test_errors(arguments, gpus, expected_message, tmp_path):
    process, report = run_selftest(tmp_path, *arguments, TILECORE_MOCK_GPUS=gpus)
    assert process.returncode != 0 and expected_message in process.stderr and report is None


def test_worker_recovers_from_a_hang_and_a_crash():
    worker = Worker(SETTINGS)
    worker.timeout_seconds, worker.deadline = 600, time.monotonic() + 600
    try:
        assert worker.run_task(_tester.Tester.describe_setup)["Target"] == "sm_80"
        worker.timeout_seconds = 0.01
        with pytest.raises(TaskTimeoutError):
            worker.run_task(_tester.Tester.run_case, Matmul(2048, 2048, 2048), False)
        worker.timeout_seconds = 600
        with pytest.raises(TaskError, match="crashed with exit code 1"):
            worker.run_task(sys.exit)
        assert (
            worker.run_task(_tester.Tester.run_case, Matmul(8, 8, 8), False).relative_error < 0.01
        )
    finally:
        worker.stop()


def test_full_sizes_follow_the_small_ones_until_the_time_limit(tmp_path, monkeypatch):
    from tilecore.selftest import __main__ as command

    run_task = Worker.run_task

    def run_and_age(worker, method, *args):
        """The first case at its full size uses up the time."""
        if args[1:] == (True,):
            monkeypatch.setattr(command, "_LAST_START_FRACTION", 0)
        return method is _tester.Tester.is_fast or run_task(worker, method, *args)

    monkeypatch.setattr(Worker, "run_task", run_and_age)
    monkeypatch.setattr(command, "CASES", [Matmul(144, 8, 8), Matmul(160, 16, 8)])
    monkeypatch.setattr(sys, "argv", ["", "--no-torch", f"--output={tmp_path}"])
    assert command.main() == 0
    rows = re.findall(
        r"\| matmul (\S+) nt \| ([\w ]+) \| \S* \| (\S*)",
        (tmp_path / "report.md").read_text("utf-8"),
    )
    assert rows == [
        ("128x8x136", "passed", ""),
        ("128x16x136", "passed", ""),
        ("144x8x8", "passed", "1000.0"),
        ("160x16x8", "not run", ""),
    ]


@pytest.mark.full
def test_pytorch_computes_each_case(monkeypatch):
    """PyTorch cannot use a mock GPU, so its tensors are on the CPU, and ours are simulated."""
    monkeypatch.setattr(_tester, "time_interleaved", lambda timers, _: [1.0] * len(timers))
    tester = _tester.Tester(_tester.Settings(0, "cuda", None, uses_torch=True))
    assert tester.torch_device is None and "cannot use this GPU" in tester.torch_note
    tester.torch_device = "cpu"
    outcomes = [tester.run_case(case.shrink(), is_timed=True) for case in CASES]
    untimed = {x.case.describe(): x.torch_note for x in outcomes if x.torch_seconds is None}
    assert untimed.pop("attention 1x1x128x128, causal, soft cap") == "no equivalent"
    # PyTorch's CPU back end lacks some of the fp8 scalings.
    assert all(name.startswith("fp8") for name in untimed), untimed
