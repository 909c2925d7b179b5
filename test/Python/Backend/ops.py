# REQUIRES: full
# RUN: %pytest -p no:logging
"""Compiles groups of ATen ops with no fallback, and compares them with eager PyTorch."""

import math

import pytest
import torch
import torch.nn.functional as F
from backend_support import check_against_eager, compile_for

from tilecore._backend.rules import contractions

SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 1e-3, 20.25, math.inf, -math.inf, math.nan]


def create_pairs(values, dtype):
    """Returns two tensors that broadcast to every pair of `values`."""
    x = torch.tensor(values, dtype=dtype)
    return x[:, None].clone(), x


@pytest.mark.parametrize(
    ("dtype", "target"), [(torch.float32, "sm_90a"), (torch.bfloat16, "gfx1201")]
)
def test_float_functions(device, dtype, target):
    unary = [
        *(torch.abs, torch.ceil, torch.cos, torch.cosh, torch.erf, torch.exp, torch.exp2, torch.expm1),
        *(torch.floor, torch.frac, torch.log, torch.log10, torch.log1p, torch.log2, torch.neg),
        *(torch.reciprocal, torch.relu, torch.round, torch.rsqrt, torch.sigmoid, torch.sign, torch.sin),
        *(torch.sinh, torch.sqrt, torch.tan, torch.tanh, torch.trunc, torch.nan_to_num, torch.isinf),
        *(torch.isnan, F.silu, F.elu, F.softplus, F.leaky_relu, F.hardtanh, F.hardsigmoid),
        *(lambda x: x**3, lambda x: x**-0.5, lambda x: x**1.5, lambda x: 2**x, lambda x: 1 - x),
        *(lambda x: x.clamp(-1, 2), lambda x: x * 0.1, lambda x: x > 1e-3, lambda x: x.masked_fill(x < 0, -math.inf)),
    ]  # fmt: skip
    binary = [
        *(torch.maximum, torch.minimum, torch.fmax, torch.remainder, torch.fmod, torch.div, torch.pow),
        *(torch.copysign, torch.le, torch.ne, torch.logical_xor, torch.floor_divide, torch.clamp_min),
        *(lambda x, y: torch.sub(x, y, alpha=2), lambda x, y: torch.where(x > y, x, 0.25)),
    ]  # fmt: skip

    def apply_all(x, y):
        return [f(y) for f in unary], [f(x, y) for f in binary]

    check_against_eager(device, apply_all, *create_pairs(SPECIAL_FLOATS, dtype), target=target)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8, torch.uint8])
def test_integer_arithmetic(device, dtype):
    limits = torch.iinfo(dtype)
    values = [1, 2, 7, 100, limits.max] + [-1, -2, -7, limits.min + 1] * dtype.is_signed

    def apply_all(x, y):
        divisions = x // y, x % y, torch.fmod(x, y), torch.div(x, y, rounding_mode="trunc"), x / y
        return divisions, x * y - y, (x << 3) ^ ~(y >> 1), x < y, x**2, torch.maximum(x, y), x + 200

    check_against_eager(device, apply_all, *create_pairs(values, dtype), target="gfx1100")


def test_type_promotion(device):
    def promote(half, integers, bytes_, flags, scalar):
        return (
            *(half + integers, half * scalar, integers * 2.5, integers + bytes_, flags + flags),
            *(flags * 3, bytes_ > integers, integers == half, integers.sqrt(), half.half() + half),
            *(half.long(), half.bool(), bytes_.double(), torch.where(flags, integers, half)),
            *(torch.cat([flags, half]), integers < 257.5, flags.sum(), bytes_.sum(), half == 0.1),
        )  # fmt: skip

    half = torch.tensor([0.1, -3.75, 256, 0]).bfloat16()
    integers, bytes_ = (
        torch.tensor([5, -3, 257, 0], dtype=torch.int32),
        torch.tensor([0, 255, 128, 7], dtype=torch.uint8),
    )
    check_against_eager(
        device, promote, half, integers, bytes_, half > 0, torch.tensor(0.5, dtype=torch.float64)
    )


def test_reductions(device):
    def reduce_all(x, with_nan):
        return (
            *(x.sum(), x.mean((0, 2), keepdim=True), x.var(1), x.std(-1, correction=0), x.amin(0)),
            *(x.softmax(1), x.log_softmax(-1), x.logsumexp(2), x.norm(dim=1), (x > 1).any(1), (x > -9).all()),
            *(with_nan.amax(1), with_nan.min(), with_nan.sum(0), with_nan.softmax(-1), x.long().amax(2)),
            *(F.layer_norm(x, (20,), x[0, 0], x[0, 1]), F.rms_norm(x, (20,)), F.group_norm(x, 2), F.batch_norm(x, x[0, :, 0], x[0, :, 1] ** 2)),
        )  # fmt: skip

    with_nan = torch.tensor([[1, math.nan, 3], [-math.inf, 2, 2], [-math.inf] * 3])
    check_against_eager(device, reduce_all, torch.randn(3, 6, 20) + 1, with_nan, target="sm_100a")


def test_scans_and_sorts(device):
    def reduce_all(x, with_nan):
        return (
            *(x.cumsum(1), (x > 1).cumsum(0), x.cumprod(0), x.prod(0), x.argmax(), x.round().min(1)),
            *(with_nan.argmax(1), with_nan.min(0), with_nan.sort(stable=True)),
            x.round().sort(dim=1, descending=True, stable=True),
        )  # fmt: skip

    with_nan = torch.tensor([[1, math.nan, 3, math.nan], [-math.inf, 2, 2, 0], [-math.inf] * 4])
    check_against_eager(device, reduce_all, torch.rand(3, 21) * 3, with_nan)


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_and_copies(device, dynamic):
    def rearrange(x):
        first, second = x.split([2, x.shape[2] - 2], dim=2)
        views = (
            *(x.permute(2, 0, 1), x[1:, ::2, -3:], x[-1], x[:, -100:100], x.reshape(-1, x.shape[2]), second),
            *(x.transpose(0, 1).flatten(), x[:, None].expand(-1, 2, -1, -1), x[0, 0, 0], x.unbind(0)[1]),
        )  # fmt: skip
        copies = (
            *(torch.cat([second, first], 2), torch.stack([x, -x], 1), F.pad(x, (1, -2, 0, 3), value=7)),
            *(x.flip(0, 2), x.tril(1), x.repeat(2, 1, 1), x.roll(2, 1), x.slice_scatter(first, 2, 1, 3)),
            *(x + torch.arange(x.shape[2], device=x.device), torch.full_like(x, x.shape[1]), x / x.numel()),
        )  # fmt: skip
        return [view + 1 for view in views], copies

    check_against_eager(device, rearrange, torch.randn(3, 5, 7), dynamic=dynamic, target="gfx1201")


def test_gathers(device):
    def gather_all(x, index, table):
        return (
            *(x[index], x[:, -index], x[index, :, index[0]], x[:, index, index], x[None, :, index[:1, :1].int()]),
            *(F.embedding(index, table), x.index_select(2, index[0]), x[0].gather(1, index)),
            F.cross_entropy(table, index.flatten(), ignore_index=1),
        )  # fmt: skip

    index = torch.tensor([[2, 0, 1], [1, 1, 2]])
    check_against_eager(device, gather_all, torch.randn(3, 5, 7), index, torch.randn(6, 8))


def test_scatters(device):
    def scatter_all(x, unique, repeated):
        rows = x[0, :2, :3]
        return (
            *(x.index_copy(1, unique, -x[:, :3]), x.index_add(2, repeated[0], x[:, :, :3], alpha=2)),
            *(x.index_put((-unique - 1, unique), x[0, 0]), x.index_put((repeated,), x[1, 1], accumulate=True)),
            *(x[0].scatter_add(1, repeated, rows), x[0].scatter(0, unique[None], 3.0), x.index_put((x[:, :, 0] > 0,), x[0, 0, 0])),
        )  # fmt: skip

    repeated = torch.tensor([[2, 2, 1], [1, 0, 1]])
    check_against_eager(
        device,
        scatter_all,
        torch.randn(3, 5, 7),
        torch.tensor([2, 0, 1]),
        repeated,
        target="gfx1201",
    )


@pytest.mark.parametrize(
    ("dtype", "target"), [(torch.float16, "sm_100a"), (torch.float32, "gfx1100")]
)
def test_contractions(device, dtype, target):
    def multiply_all(x, w, image):
        kernel = w[:8, :18].reshape(8, 2, 3, 3)
        return (
            *(F.linear(x, w, w[:, 0]), x @ x.mT, x[0] @ w[0], x[0, 0] @ w[0], torch.outer(w[0], w[1])),
            torch.baddbmm(x[:, :, :1] * math.nan, x, x.mT, beta=0, alpha=0.5),
            F.conv2d(image, kernel, w[0, :8], stride=(2, 1), padding=1, dilation=(1, 2), groups=2),
            F.conv1d(image[:, :2, 0], kernel[:, :, 0], stride=3),
        )  # fmt: skip

    # Small integers make every sum exact.
    inputs = [
        torch.randint(-3, 4, shape).to(dtype) for shape in [(2, 9, 24), (17, 24), (2, 4, 7, 9)]
    ]
    check_against_eager(device, multiply_all, *inputs, target=target)


def test_tf32_rounds_the_operands(device, monkeypatch):
    monkeypatch.setattr(contractions, "_allows_tf32", lambda device: True)
    x = torch.full((8, 16), 1 + 2**-13, device=device)
    assert (compile_for(device, lambda x: x @ x.T)(x) == 16).all()
