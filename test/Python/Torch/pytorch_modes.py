# REQUIRES: full
# RUN: %pytest
"""PyTorch's tracers and modes work or raise, after a warm call too."""

import pytest
import torch
import transformers
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tilecore as tc
import tilecore.transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TARGET = {} if DEVICE == "cuda" else {"target": "sm_80"}
SINGLE_TILE = {"schedule": tc.Schedule(tile=(64, 64, 32)), **TARGET}
ONES = torch.ones(16, 16, dtype=torch.float16, device=DEVICE)


@tc.kernel
def scale_by_16(x):
    out = tc.empty(x.shape, x.dtype)
    for i, j in tc.tiles(x.shape, (16, 16)):
        out.store((i, j), x.load((i, j), (16, 16)) * 16)
    return out


def run_matmul(x):
    return tc.matmul(x, ONES, **SINGLE_TILE)


def run_attention(x):
    return 16 * tc.attention(ONES[None, None], ONES[None, None], x[None, None], **TARGET)[0, 0]


@pytest.fixture(params=[run_matmul, run_attention, lambda x: scale_by_16(x, **TARGET)])
def function(request):
    """Returns an already called function that multiplies a constant matrix by 16."""
    assert (request.param(ONES) == 16).all()
    return request.param


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx(function, pre_dispatch):
    graph = make_fx(function, pre_dispatch=pre_dispatch)(ONES.clone())
    first, second = graph(ONES * 3), graph(ONES * 2)
    assert (first == 48).all() and (second == 32).all()


def test_make_fx_with_an_input_that_is_also_captured():
    with pytest.raises(RuntimeError, match="same input of make_fx twice"):
        make_fx(lambda x: tc.matmul(x, ONES, **SINGLE_TILE))(ONES)
    square = make_fx(lambda x: tc.matmul(x, x, **SINGLE_TILE), tracing_mode="fake")(ONES)
    assert (square(ONES * 3) == 144).all()


@pytest.mark.filterwarnings("ignore")
def test_jit_trace(function):
    # PyTorch 2.16 has only the private name.
    with pytest.raises(RuntimeError, match=r"jit\.trace cannot record"):
        torch.jit._trace.trace(function, ONES.clone(), check_trace=False)


def test_fake_mode_with_real_inputs(function):
    with FakeTensorMode(allow_non_fake_inputs=True):
        result = function(ONES)
    assert isinstance(result, FakeTensor) and result.shape == (16, 16)


def test_forward_mode(function):
    with pytest.raises(RuntimeError, match="no forward-mode derivative"):
        torch.func.jvp(function, (ONES,), (ONES,))
    with forward_ad.dual_level():
        assert (function(ONES) == 16).all()
        with pytest.raises(RuntimeError, match="no forward-mode derivative"):
            function(forward_ad.make_dual(ONES.clone(), ONES))


def test_negated_view(function):
    with pytest.raises(TypeError, match="resolve_neg"):
        function(torch._neg_view(ONES))


@pytest.mark.parametrize("wrap", [lambda f: f, torch.compile(backend="aot_eager", fullgraph=True)])
def test_autocast(wrap):
    weight = torch.ones(16, 16, device=DEVICE, requires_grad=True)
    run_matmul(ONES)
    with torch.autocast(DEVICE, torch.bfloat16):
        results = (
            wrap(run_matmul)(ONES),
            wrap(run_matmul)(weight),
            wrap(run_attention)(weight.detach()),
        )
    assert all(x.dtype == torch.bfloat16 and (x == 16).all() for x in results)
    results[1].sum().backward()
    assert weight.grad.dtype == torch.float32 and (weight.grad == 16).all()


@pytest.mark.parametrize(("factor", "magnitude"), [(2**-10, 2.0**17), (2**14, 2.0**-28)])
def test_a_float32_gradient_outside_the_range_of_float16(factor, magnitude):
    a, b = ((ONES * factor).requires_grad_() for _ in range(2))
    (tc.matmul(a, b, out_dtype=torch.float32, **SINGLE_TILE) * magnitude).sum().backward()
    assert (a.grad == 16 * factor * magnitude).all() and (b.grad == a.grad).all()


def test_a_warm_call_checks_the_types_of_options():
    q = ONES[None, None]
    tc.attention(q, q, q, causal=True, window=2, **TARGET)
    with pytest.raises(TypeError, match="window"):
        tc.attention(q, q, q, causal=True, window=2.0, **TARGET)


@tc.kernel
def sum_rows(x, length, *, width=16):
    out = tc.empty((16, 1), tc.f32)
    for i in tc.tiles(16, 16):
        out.store((i, 0), x.shrink(1, length).load((i, 0), (16, width)).astype(tc.f32).sum(1))
    return out


def test_warm_call_ignores_tuning_for_other_scalars():
    def prefer_any_candidate(launch, choice):
        return 1 if choice else 2

    tc.autotune(sum_rows, ONES, 8, candidates=[{"width": 8}], timer=prefer_any_candidate, **TARGET)
    for length in (8, 16, 8, 16):
        assert (sum_rows(ONES, length, **TARGET) == length).all()


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_llama_honours_padding_and_caches(is_padded, cache):
    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, initializer_range=0.2)
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).to(DEVICE, torch.float16).eval()
    tokens = torch.randint(3, 64, (2, 9), device=DEVICE)
    mask = torch.ones_like(tokens)
    mask[0, :5] = not is_padded

    def generate_logits():
        options = {"max_new_tokens": 2, "do_sample": False, "cache_implementation": cache}
        options.update(output_logits=True, return_dict_in_generate=True, disable_compile=True)
        return torch.stack(model.generate(tokens, attention_mask=mask, **options).logits)

    expected = generate_logits()
    model.set_attn_implementation("tilecore")
    torch.testing.assert_close(generate_logits(), expected, atol=0.03, rtol=0)
