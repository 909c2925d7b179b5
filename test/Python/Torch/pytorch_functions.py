# REQUIRES: full
# RUN: %pytest
"""PyTorch's functions, modules and methods give PyTorch's results on tiles."""

import math

import numpy as np
import pytest
import torch
from elementwise import assert_matches, evaluate
from torch import nn

import tilecore as tc

MODULES = [
    nn.CELU(0.7), nn.Dropout().eval(), nn.ELU(0.3), nn.GELU(), nn.GELU("tanh"), nn.Hardshrink(),
    nn.Hardsigmoid(), nn.Hardswish(), nn.Hardtanh(-2, 3), nn.Identity(), nn.LeakyReLU(0.2),
    nn.LogSigmoid(), nn.Mish(), nn.ReLU(), nn.ReLU6(), nn.SELU(), nn.Sigmoid(), nn.SiLU(),
    nn.Softplus(2, 10), nn.Softshrink(), nn.Softsign(), nn.Tanh(), nn.Tanhshrink(),
    nn.Threshold(1, -4), nn.Sequential(nn.ReLU(), nn.Tanh()),
]  # fmt: skip
UNARY = [
    torch.cos, torch.cosh, torch.deg2rad, torch.fix, torch.frac, torch.isneginf, torch.isposinf,
    torch.log10, torch.nan_to_num, torch.ones_like, torch.rad2deg, torch.reciprocal,
    torch.signbit, torch.sin, torch.sinh, torch.special.erf, torch.special.expit, torch.tan,
    torch.zeros_like,
]  # fmt: skip
BINARY = [
    torch.copysign, torch.fmax, torch.fmin, torch.logaddexp, torch.max, torch.min, torch.rsub,
    torch.xlogy,
    lambda x, y: torch.addcdiv(x, y, y * y + 1, value=2),
    lambda x, y: x.addcmul(x, y, value=0.5),
    lambda x, y: x.lerp(y, 0.75),
    lambda x, y: x.masked_fill(y > 0, -math.inf),
    lambda x, y: x.clamp_min(-1).clamp_max(y),
    lambda x, y: x.nan_to_num(1, 2, 3) + torch.full_like(y, 2),
    lambda x, y: torch.logit(x / 8, eps=0.01),
    lambda x, y: x.nan_to_num().sgn(),
    lambda x, y: x.round(decimals=1),
    lambda x, y: x.half().bfloat16().type_as(y).detach().contiguous(),
    lambda x, y: x.abs().pow(y / 4),
    lambda x, y: (x > 0).byte() | (y > 0).new_ones((), dtype=torch.uint8, device=x.device),
    lambda x, y: (x > 0).short() + (y > 0).char(),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("functions", [MODULES, UNARY, BINARY], ids=["modules", "unary", "binary"])
def test_functions(functions):
    x, y = np.random.default_rng(0).uniform(-12, 12, (2, 256)).astype(np.float32)
    x[:6] = [0, -0.0, 1, 89, -1e-20, 0.5]
    if functions is not MODULES:
        x[6:9] = [np.inf, -np.inf, np.nan]
    if functions is not BINARY:
        functions = [lambda x, y, function=function: function(x) for function in functions]
    for index, actual in enumerate(evaluate(functions, x, y)):
        expected = functions[index](torch.from_numpy(x), torch.from_numpy(y)).numpy()
        assert actual.dtype == expected.dtype, index
        assert_matches(f"function {index}", actual, expected, (x, y), ulps=8, atol=3e-6)


def test_module_as_epilogue():
    a = torch.randn(16, 64).half() / 4
    for module in (nn.GELU("tanh"), nn.LeakyReLU(0.1, inplace=True)):
        actual = tc.matmul(a, a.T, epilogue=module, out_dtype=torch.float32, target="sm_80")
        torch.testing.assert_close(actual, module(a.float() @ a.float().T))


@pytest.mark.parametrize(
    ("function", "message"),
    [(nn.Dropout(), "only with training=False"), (lambda x: torch.max(x, 1), "two operands")],
)
def test_rejects_functions_that_are_not_elementwise(function, message):
    a = torch.ones(8, 8).half()
    with pytest.raises(TypeError, match=message):
        tc.matmul(a, a, epilogue=function)
