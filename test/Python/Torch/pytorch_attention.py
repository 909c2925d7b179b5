# REQUIRES: full
# RUN: %pytest
"""Runs on the simulator, and on a GPU too where PyTorch finds one."""

import functools

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

import tilecore as tc


@pytest.fixture(params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def make_random(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return lambda *shape: torch.randn(shape).to(request.param, torch.bfloat16)


def differentiate(function, tensors, dtype=None):
    """Returns the result and the gradients of the float tensors, which become `dtype`."""
    inputs = [
        x.to(dtype).detach().requires_grad_() if x.is_floating_point() else x for x in tensors
    ]
    out = function(*inputs)
    weights = torch.arange(out.numel(), device=out.device).sin().bfloat16().view(out.shape)
    return out, *torch.autograd.grad(out, [x for x in inputs if x.requires_grad], weights.to(out))


def check_against_pytorch(function, reference, *tensors):
    """Each error must be within twice that of `reference` in bfloat16.

    On a CPU that may compute in float32, so it counts as at least two roundings.
    """
    for actual, rounded, expected in zip(
        differentiate(function, tensors),
        differentiate(reference, tensors),
        differentiate(reference, tensors, torch.float64),
        strict=True,
    ):
        assert actual.shape == expected.shape and actual.dtype == torch.bfloat16
        baseline = max((rounded - expected).norm(), 2**0.5 * 0.3 * 2**-7 * expected.norm())
        assert (actual - expected).norm() <= 2 * baseline


@pytest.mark.parametrize("compiled", [False, True])
def test_sinks_captured_tensors_and_lse(make_random, compiled):
    def attend(q, k, sinks, bias):
        def add_bias(score, batch, head, query, key):
            return score + bias[head, key]

        out, lse = tc.attention(q, k, k, sinks=sinks, score_mod=add_bias, return_lse=True)
        return (out + lse[..., None] / 8).to(q.dtype)

    def compute_expected(q, k, sinks, bias):
        scores = q @ k.mT / 8 + bias[:, None]
        lse = scores.logsumexp(3, keepdim=True).logaddexp(sinks[:, None, None])
        return (scores - lse).exp() @ k + lse / 8

    function = (
        torch.compile(attend, fullgraph=True, dynamic=True, backend="aot_eager")
        if compiled
        else attend
    )
    for length in (40, 70):
        operands = make_random(2, 4, length, 64), make_random(2, 1, length, 64)
        check_against_pytorch(
            function, compute_expected, *operands, make_random(4), make_random(4, length)
        )


@pytest.mark.parametrize(
    ("shapes", "keywords"),
    [
        ([(2, 4, 40, 64), (2, 2, 70, 64), (2, 2, 70, 64)], {"is_causal": True, "enable_gqa": True}),
        ([(70, 64), (40, 64), (40, 64)], {"is_causal": True}),
        ([(2, 1, 2, 30, 20), (3, 1, 50, 20), (2, 3, 2, 50, 72)], {"scale": 0.3}),
        ([(2, 40, 64), (2, 70, 64), (2, 70, 64), (2, 1, 70)], {}),
    ],
)
def test_sdpa(make_random, shapes, keywords):
    check_against_pytorch(
        functools.partial(tc.scaled_dot_product_attention, **keywords),
        functools.partial(scaled_dot_product_attention, **keywords),
        *(make_random(*shape) for shape in shapes),
    )


def test_sdpa_with_a_boolean_mask_under_torch_compile(make_random):
    mask = make_random(2, 1, 40, 40) > 0
    mask[0, 0, 3] = False
    check_against_pytorch(
        torch.compile(tc.scaled_dot_product_attention, fullgraph=True, backend="aot_eager"),
        scaled_dot_product_attention,
        *make_random(3, 2, 2, 40, 64),
        mask,
    )


def test_sdpa_with_a_causal_bias(make_random):
    q, k = make_random(1, 1, 40, 64), make_random(1, 1, 70, 64)
    actual = tc.scaled_dot_product_attention(q, k, k, causal_lower_right(40, 70))
    assert actual.equal(tc.attention(q, k, k, causal=True, scale=1 / 8))


def test_sdpa_dropout_follows_the_generator(make_random):
    operands = make_random(3, 1, 1, 40, 64)

    def run(seed):
        torch.manual_seed(seed)
        return differentiate(
            functools.partial(tc.scaled_dot_product_attention, dropout_p=0.5), operands
        )

    first = run(1)
    assert all(map(torch.equal, first, run(1))) and not any(map(torch.equal, first, run(2)))


def test_errors(make_random):
    x = make_random(1, 1, 40, 64).requires_grad_()
    with pytest.raises(ValueError, match="attn_mask must be None if is_causal"):
        tc.scaled_dot_product_attention(x, x, x, x > 0, is_causal=True)
    with pytest.raises(ValueError, match=r"must broadcast to \(1, 1, 40, 40\)"):
        tc.scaled_dot_product_attention(x, x, x, x > 0)
    with pytest.raises(TypeError, match="must hold float16"):
        tc.scaled_dot_product_attention(*[x.float()] * 3)
    out = tc.attention(x, x, x, causal=True, scale=1 / 8)
    (gradient,) = torch.autograd.grad(out.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        gradient.sum().backward()


def test_a_graph_from_before_dropout_still_runs(make_random):
    x = make_random(1, 1, 40, 64)
    expected = tc.attention(x.requires_grad_(), x, x, causal=True, scale=1 / 8)
    options = repr((True, 1 / 8, None, None, None, "", "", True, None))
    out, _ = torch.ops.tilecore.attention([x.detach()] * 3 + [None] * 7, options, None)
    assert out.equal(expected)
