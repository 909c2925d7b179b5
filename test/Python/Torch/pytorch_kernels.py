# REQUIRES: full
# RUN: %pytest
"""Kernels and modifiers under `torch.compile`, and the gradients of kernels."""

import pytest
import torch
from torch.nn.attention.flex_attention import and_masks, noop_mask, or_masks

import tilecore as tc

DEVICES = ["cpu", "cuda"][: 1 + torch.cuda.is_available()]


@pytest.fixture(params=DEVICES)
def make_random(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return lambda *shape: torch.randn(shape).to(request.param)


def check_compiled(function, calls, backend="aot_eager", compare=None):
    """The first of `calls` compiles a graph that must serve the others too."""
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for index, arguments in enumerate(calls):
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            actual = compiled(*arguments)
        (compare or torch.testing.assert_close)(actual, function(*arguments))
    return compiled


@tc.kernel
def summarize(x, count):
    (rows, columns), shape = x.shape, (8, 32)
    tc.require(count > 0, "count must be positive")
    copy = tc.empty((rows * 2, columns // 3 + count), x.dtype)
    sums = tc.empty((tc.maximum(rows - 9, 2), tc.cdiv(columns, 4), rows % count + 2), x.dtype)
    for i, j in tc.tiles(copy.shape, shape):
        copy.store((i, j), x.load((i, j), shape) + count)
    for batch, i, j in tc.tiles(sums.shape, (1, *shape)):
        sums.store((batch, i, j), tc.full(shape, batch))
    return copy, sums


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_dynamic_sizes(make_random, backend):
    def compute(x, count):
        copy, sums = summarize(x * 2, count)
        return copy + 1, sums.sum(0)

    sizes = [(7, 20, 5), (12, 33, 3), (30, 64, 6), (5, 71, 9)]
    calls = [(make_random(rows, columns), count) for rows, columns, count in sizes]
    compiled = check_compiled(compute, calls, backend)
    with pytest.raises(ValueError, match="count must be positive"):
        compiled(calls[0][0], -2)


def test_graph_is_guarded_on_the_contiguous_dimension_and_the_integer_width(make_random):
    @tc.kernel
    def add_square(x, n):
        out = tc.empty(x.shape, tc.f32)
        for i, j in tc.tiles(x.shape, (8, 32)):
            out.store((i, j), x.load((i, j), (8, 32)) + n * n // 2**20)
        return out

    compiled = torch.compile(add_square, backend="aot_eager", fullgraph=True, dynamic=True)
    x = make_random(9, 12)
    for array, n in [(x, 3000), (x.T, 3000), (x[:, ::2], 3000), (x, 2**20), (x, 5000)]:
        torch.testing.assert_close(compiled(array, n), array + n * n // 2**20)


@tc.kernel
def scale_sine(x, y, offset, *, factor=2):
    out = tc.empty(x.shape, x.dtype)
    for i in tc.tiles(x.shape[0], 128):
        out.store(i, factor * tc.sin(x.load(i, (1, 128))) * y.load(i, (1, 128)) + offset)
    return out


@tc.kernel
def differentiate_scale_sine(gradient, x, y, *, factor):
    x_gradient, y_gradient = tc.empty(x.shape, x.dtype), tc.empty(x.shape, x.dtype)
    for i in tc.tiles(x.shape[0], 128):
        scaled, angle = factor * gradient.load(i, (1, 128)), x.load(i, (1, 128))
        x_gradient.store(i, scaled * tc.cos(angle) * y.load(i, (1, 128)))
        y_gradient.store(i, scaled * tc.sin(angle))
    return x_gradient, y_gradient


def save_inputs(ctx, inputs, keyword_only_inputs, output):
    ctx.save_for_backward(*inputs[:2])
    ctx.constants = keyword_only_inputs


def compute_gradients(ctx, gradient):
    return *differentiate_scale_sine(
        gradient, *ctx.saved_tensors, target=ctx.target, **ctx.constants
    ), None


scale_sine.register_autograd(compute_gradients, setup_context=save_inputs)


@pytest.mark.parametrize("backend", [None, "eager", "aot_eager", "inductor"])
def test_gradient(make_random, backend):
    def compute(x, y):
        return (scale_sine(x * 2, y, 1) + scale_sine(y, x, 5, factor=3)).square().sum()

    function = compute
    if backend:
        function = torch.compile(compute, backend=backend, fullgraph=True, dynamic=True)
    for size, stance in [(50, "default"), (300, "fail_on_recompile")]:
        x, y = make_random(size).requires_grad_(), make_random(size).requires_grad_()
        with torch.compiler.set_stance(stance):
            actual = torch.autograd.grad(function(x, y), (x, y))
        expected = (2 * (x * 2).sin() * y + 3 * y.sin() * x + 6).square().sum()
        torch.testing.assert_close(actual, torch.autograd.grad(expected, (x, y)), rtol=0, atol=1e-3)


def test_rejects_invalid_gradients(make_random):
    @tc.kernel
    def copy_into(out, x):
        result = tc.empty(x.shape, x.dtype)
        with tc.launch():
            for destination in (out, result):
                destination.store(0, x.load(0, (1, 8)))
        return result

    x = make_random(8).requires_grad_()
    with pytest.raises(RuntimeError, match=r"copy_into has no gradient.*register_autograd"):
        copy_into(torch.empty_like(x), x)
    with pytest.raises(TypeError, match="must be functions"):
        copy_into.register_autograd(None)
    copy_into.register_autograd(lambda ctx, gradient: gradient)
    with pytest.raises(RuntimeError, match="for each of out, x, but returns 1 values"):
        copy_into(torch.empty_like(x), x).sum().backward()
    with pytest.raises(RuntimeError, match="writes to out, which requires a gradient"):
        copy_into(x * 2, x)


def attend(q, **keywords):
    return tc.attention(q, q, q, target="sm_80" if q.is_cpu else None, **keywords)


def test_sizes_in_modifiers_and_epilogues(make_random):
    def compute(q):
        length, a = q.shape[2], q[0, 0]
        out = attend(
            q,
            scale=q.shape[3] ** -0.5,
            score_mod=lambda score, b, h, i, j: score + (j == length - 3) - (length - j) / length,
            mask_mod=lambda b, h, i, j: (j < length - 2) & (length // 2 != j),
        )
        return out, tc.matmul(a, a.T, epilogue=lambda x: x / length)

    check_compiled(compute, [(make_random(1, 1, length, 16).half(),) for length in (20, 33)])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_masks_of_flex_attention(make_random, is_compiled):
    q, table = make_random(2, 1, 24, 16).half(), make_random(2, 24, 24) > 0

    def compute(q, table):
        is_near = or_masks(lambda b, h, i, j: i - j < 3, lambda b, h, i, j: table[b, i, j])
        return attend(q, mask_mod=and_masks(lambda b, h, i, j: j <= i, noop_mask, is_near))

    function = torch.compile(compute, backend="eager", fullgraph=True) if is_compiled else compute
    distance = torch.arange(24, device=q.device)[:, None] - torch.arange(24, device=q.device)
    for mask in (table, ~table):
        is_unmasked = (distance >= 0) & ((distance < 3) | mask[:, None])
        expected = torch.nn.functional.scaled_dot_product_attention(*[q.float()] * 3, is_unmasked)
        torch.testing.assert_close(function(q, mask).float(), expected, rtol=0, atol=5e-3)


def test_epilogue_reads_out(make_random):
    a, b = make_random(2, 16, 16).half()
    for _ in range(2):
        total, other = make_random(2, 16, 16)
        for residual in (other, total, total.T):
            expected = a.float() @ b.float() + residual
            tc.matmul(a, b, out=total, epilogue=lambda x, residual=residual: x + residual)
            torch.testing.assert_close(total, expected, rtol=0, atol=1e-4)
