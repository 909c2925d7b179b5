# REQUIRES: full
# RUN: %pytest
"""Each implementation that benchmarks/kernels.py times agrees with PyTorch on the simulator."""

import importlib
import sys

import pytest
import torch
from support import ROOT

import tilecore as tc
import tilecore.triton

SMALL_CASES = [
    ("softmax", (5, 300)),
    ("softmax", (1, 33000)),
    ("rms-norm", (3, 200)),
    ("layer-norm", (3, 200)),
    ("norm-gradient", (5, 200)),
    ("dropout", (100_000,)),
    ("rope", (3, 4, 2, 64)),
    ("cross-entropy", (2, 9000)),
    ("split-k", (128, 256, 2, 64)),
    ("routing", (19, 200, 8, 2)),
    ("linear-attention", (2, 128, 64)),
]


@pytest.fixture
def kernels(monkeypatch):
    def simulate(kernel, grid, *arguments, **constants):
        tc.triton.run(kernel, grid, *arguments, target="sm_90a", **constants)

    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.delitem(sys.modules, "matmul", raising=False)
    module = importlib.import_module("kernels")
    monkeypatch.setattr(module.triton_kernels, "launch", simulate)
    return module


@pytest.mark.parametrize(("group", "case"), SMALL_CASES)
def test_implementations_agree(kernels, group, case):
    torch.manual_seed(0)
    kernel = kernels.GROUPS[group][0](*case)
    expected = kernel.run_pytorch(*kernel.operands)
    kernel.check(kernel.run(*kernel.operands), expected)
    for constants in kernel.triton_constants:
        kernel.check(kernel.run_triton(*kernel.operands, warps=4, **constants), expected)
    with pytest.raises(ValueError, match="differs"):
        kernel.check(expected * 1.05, expected)
