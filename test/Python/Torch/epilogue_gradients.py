# REQUIRES: full
# RUN: %pytest
"""The gradients of `tc.matmul` with an epilogue, compared with PyTorch's in float64."""

import pytest
import torch
from torch.nn import functional

import tilecore as tc
from tilecore._torch import custom_ops

M, N, K = 20, 24, 32


def make_leaf(*shape, dtype=torch.bfloat16, requires_grad=True):
    return (torch.randn(shape) / 2).to(dtype).requires_grad_(requires_grad)


def check_gradients(epilogue, operands, wrap=lambda function: function, **keywords):
    """`epilogue` takes the accumulator and the operands after the first two."""

    def run(a, b, *arrays):
        return tc.matmul(a, b, epilogue=lambda x: epilogue(x, *arrays), **keywords)

    result = wrap(run)(*operands)
    upstream = torch.randn(result.shape).to(result.dtype)
    a, b, *arrays = widened = [
        x.detach().double().requires_grad_(x.requires_grad) for x in operands
    ]
    actual = torch.autograd.grad(result, [x for x in operands if x.requires_grad], upstream)
    expected = torch.autograd.grad(
        epilogue(a @ b, *arrays), [x for x in widened if x.requires_grad], upstream.double()
    )
    for gradient, reference, leaf in zip(
        actual, expected, (x for x in operands if x.requires_grad), strict=True
    ):
        assert (gradient.dtype, gradient.shape) == (leaf.dtype, leaf.shape)
        # Both the accumulator's gradient and the result are rounded to 8 bits.
        assert (gradient.double() - reference).abs().max() <= 2**-7 * reference.abs().max()


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def epilogue_calls(monkeypatch):
    """The options of each matmul with a derivative in its epilogue."""
    calls, replay_or_run = [], custom_ops.replay_or_run

    def record(operation, options, arguments, target):
        calls.extend([options] * ("tile.derivative" in options[0]))
        return replay_or_run(operation, options, arguments, target)

    monkeypatch.setattr(custom_ops, "replay_or_run", record)
    return calls


def add_bias_and_gelu(x, bias):
    return functional.gelu(x + bias)


@pytest.mark.parametrize("target", ["sm_90a", "gfx1201"])
def test_bias_and_activation_share_one_recomputation(target, epilogue_calls):
    operands = make_leaf(M, K), make_leaf(K, N), make_leaf(N)
    check_gradients(add_bias_and_gelu, operands, target=target)
    assert len(epilogue_calls) == 1


def test_sums_need_no_recomputation(epilogue_calls):
    operands = make_leaf(2, M, K), make_leaf(K, N), make_leaf(N), make_leaf(2, M, N)
    check_gradients(lambda x, bias, residual: x + bias + residual, operands)
    assert epilogue_calls == []


def test_gate_row_scale_and_scalar():
    operands = [
        make_leaf(*shape, dtype=torch.float16) for shape in [(M, K), (K, N), (M, N), (M, 1)]
    ]
    check_gradients(
        lambda x, gate, rows, scalar: functional.silu(x) * gate * rows - x * scalar,
        [*operands, make_leaf(dtype=torch.float32)],
    )


def test_accumulator_that_is_used_twice():
    operands = make_leaf(M, K), make_leaf(K, N), make_leaf(N)
    check_gradients(lambda x, bias: (x + bias) + torch.relu(x), operands)


def test_frozen_fp8_operands():
    a, b = (
        make_leaf(*shape, dtype=torch.float8_e4m3fn, requires_grad=False)
        for shape in [(M, K), (K, N)]
    )
    check_gradients(add_bias_and_gelu, [a, b, make_leaf(N)])


def test_torch_compile():
    operands = make_leaf(M, K), make_leaf(K, N), make_leaf(N)
    check_gradients(
        add_bias_and_gelu,
        operands,
        lambda function: torch.compile(function, backend="aot_eager", fullgraph=True),
    )


def test_second_derivative():
    a, b = (make_leaf(*shape, requires_grad=False) for shape in [(M, K), (K, N)])
    bias = make_leaf(N, dtype=torch.float32)
    result = tc.matmul(a, b, epilogue=lambda x: tc.sin(x + bias), out_dtype=torch.float32)
    (first,) = torch.autograd.grad(result.sum(), bias, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), bias)
    torch.testing.assert_close(second, -result.detach().sum(0), atol=1e-4, rtol=1e-4)
