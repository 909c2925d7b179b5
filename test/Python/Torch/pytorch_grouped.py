# REQUIRES: full
# RUN: %pytest
"""`tc.grouped_matmul` with PyTorch. Gradients are compared with autograd's in float64."""

import pytest
import torch
from support import load_example
from torch.nn import functional

import tilecore as tc

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TARGET = None if DEVICE == "cuda" else "sm_90a"
OFFSETS = torch.tensor([1, 1, 12, 13, 22], device=DEVICE)
ROW_COUNT, GROUP_COUNT, N, K = 24, 4, 16, 32


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def make_leaf(*shape, dtype=torch.bfloat16):
    return (torch.randn(shape) / 4).to(DEVICE, dtype).requires_grad_()


def multiply_groups(x, weights, offsets, *, gather=None, scatter=None, bias=None, epilogue=None):
    rows = x if gather is None else x[gather]
    positions = torch.arange(len(rows), device=DEVICE)
    groups = torch.searchsorted(offsets, positions, right=True) - 1
    is_grouped = (groups >= 0) & (groups < len(weights))
    groups = groups.clamp(0, len(weights) - 1)
    result = torch.einsum("mk,mkn->mn", rows, weights[groups])
    result = (result if bias is None else result + bias[groups]) * is_grouped[:, None]
    result = result if scatter is None else result[scatter.argsort()]
    return epilogue(result) if epilogue else result


def run_tilecore(*operands, **keywords):
    return tc.grouped_matmul(*operands, **keywords, target=TARGET)


def check_gradients(function, reference, leaves, tolerance=2**-7):
    """Returns the gradients. Each of their roundings has 8 bits."""
    widened = [leaf.detach().double().requires_grad_() for leaf in leaves]
    result, expected = function(*leaves), reference(*widened)
    upstream = torch.randn_like(result)
    actual = torch.autograd.grad(result, leaves, upstream)
    references = torch.autograd.grad(expected, widened, upstream.double())
    for x, y in zip((result, *actual), (expected, *references), strict=True):
        assert x.shape == y.shape and (x - y).norm() <= tolerance * y.norm()
    return actual


@pytest.mark.parametrize("is_transposed", [False, True])
def test_gradients(is_transposed):
    weights = make_leaf(GROUP_COUNT, N, K).mT if is_transposed else make_leaf(GROUP_COUNT, K, N)
    x_gradient, weight_gradient = check_gradients(
        lambda *leaves: run_tilecore(*leaves, OFFSETS),
        lambda *leaves: multiply_groups(*leaves, OFFSETS),
        [make_leaf(ROW_COUNT, K), weights],
    )
    assert weight_gradient.stride() == weights.stride()
    assert not weight_gradient[0].any() and not x_gradient[[0, 22, 23]].any()


@pytest.mark.parametrize(("dtype", "compiles"), [(torch.float16, False), (torch.bfloat16, True)])
def test_gradients_with_every_option(dtype, compiles):
    gather = torch.randint(7, (ROW_COUNT,), device=DEVICE)
    scatter = torch.randperm(ROW_COUNT, device=DEVICE)

    def bind(multiply):
        return lambda x, weights, bias, factors: multiply(
            x,
            weights,
            OFFSETS,
            gather=gather,
            scatter=scatter,
            bias=bias,
            epilogue=lambda accumulator: functional.silu(accumulator) * factors,
        )

    function = bind(run_tilecore)
    if compiles:
        function = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    shapes = (8, K), (GROUP_COUNT, K, N), (GROUP_COUNT, N), (ROW_COUNT, 1)
    check_gradients(function, bind(multiply_groups), [make_leaf(*x, dtype=dtype) for x in shapes])


def test_gradients_of_the_example_layer():
    example = load_example("moe_layer")
    choices = torch.randint(-1, GROUP_COUNT, (6, 2), device=DEVICE)

    def run_layer(x, routing_weights, *weights):
        experts = example["Experts"](*weights)
        return example["moe_layer"](x, experts, choices, routing_weights, TARGET)

    def run_reference(x, routing_weights, gate, up, down):
        gates, ups = (torch.einsum("tcij,tj->tci", w[choices], x) for w in (gate, up))
        factors = routing_weights * (choices >= 0)
        return torch.einsum("tcij,tcj,tc->ti", down[choices], functional.silu(gates) * ups, factors)

    shapes = (6, K), (6, 2), (GROUP_COUNT, N, K), (GROUP_COUNT, N, K), (GROUP_COUNT, K, N)
    check_gradients(run_layer, run_reference, [make_leaf(*shape) for shape in shapes], 2**-6)


def test_replay_reads_the_current_offsets():
    x, weights = make_leaf(ROW_COUNT, K).detach(), make_leaf(GROUP_COUNT, K, N).detach()
    offsets = OFFSETS.clone()
    for sizes in ([0, 24, 0, 0], [3, 0, 20, 1], [0, 0, 0, 0]):
        offsets.copy_(torch.tensor([0, *sizes]).cumsum(0))
        expected = multiply_groups(x.double(), weights.double(), offsets)
        torch.testing.assert_close(run_tilecore(x, weights, offsets), expected.bfloat16())


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_cuda_graph():
    x, weights = make_leaf(ROW_COUNT, K).detach(), make_leaf(GROUP_COUNT, K, N).detach()
    offsets, graph = OFFSETS.clone(), torch.cuda.CUDAGraph()
    run_tilecore(x, weights, offsets)
    with torch.cuda.graph(graph):
        result = run_tilecore(x, weights, offsets)
    offsets.copy_(torch.tensor([0, 20, 20, 21, 24]))
    graph.replay()
    assert torch.equal(result, run_tilecore(x, weights, offsets))


def test_rejects_calls_without_a_gradient():
    x, weights = make_leaf(ROW_COUNT, K), make_leaf(GROUP_COUNT, K, N)
    alpha = torch.ones(GROUP_COUNT, device=DEVICE)
    for call in (
        lambda: tc.grouped_matmul(x, weights, OFFSETS, alpha=alpha),
        lambda: tc.grouped_matmul(x, weights.detach().to(torch.float8_e4m3fn), OFFSETS),
        lambda: tc.grouped_matmul(x, weights, OFFSETS, out=x.new_empty(ROW_COUNT, N)),
        lambda: tc.grouped_k_matmul(x, x, OFFSETS),
    ):
        with pytest.raises(RuntimeError, match="has no gradient"):
            call()
