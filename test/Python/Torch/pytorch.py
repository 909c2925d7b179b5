# REQUIRES: full
# RUN: %pytest
"""Runs on the simulator, and on a GPU too where PyTorch finds one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from attention_reference import compute_attention
from devices import to_numpy
from low_precision import QUANTIZATIONS
from support import ROOT, DLPackArray, load_example

import tilecore as tc
from tilecore._runtime import dispatch

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
softmax = load_example("softmax")["softmax"]


@pytest.fixture(params=["cpu", "cuda"][: 1 + HAS_GPU])
def make_random(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return lambda *shape, dtype=torch.bfloat16: torch.randn(shape).to(request.param, dtype)


def assert_close(actual, expected, tolerance=2**-7):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=tolerance, atol=tolerance)


def compute_matmul(a, b):
    return a.double() @ b.double()


@tc.kernel
def add_into(total, x, factor, shift, *, block=128):
    tc.require(shift >= 0, "shift cannot be negative")
    for j in tc.tiles(total.shape[0], block):
        total.store(j, total.load(j, (1, block)) + x.load(j + shift, (1, block)) * factor)


@pytest.fixture
def cold_calls(monkeypatch):
    calls, run = [], dispatch.run_call
    dispatch.recordings.clear()
    monkeypatch.setattr(dispatch, "run_call", lambda *args: calls.append(args) or run(*args))
    return calls


def test_warm_calls_take_new_data(make_random, cold_calls):
    square = make_random(40, 40)
    assert_close(tc.matmul(square, square), compute_matmul(square, square))
    for _ in range(2):
        a, b = make_random(41, 41)[1:, 1:].contiguous(), make_random(1601)[1:].view(40, 40)
        assert_close(tc.matmul(a, b), compute_matmul(a, b))
    # The first call with an unaligned array is the second cold call.
    assert len(cold_calls) == 2
    for _ in range(2):
        assert_close(tc.matmul(a, b.T), compute_matmul(a, b.T))
        assert tc.matmul(a.half(), b.half()).dtype == torch.float16
        assert tc.matmul(a, b, out=square) is square
        assert_close(square, compute_matmul(a, b))
    assert len(cold_calls) == 5
    with pytest.raises(ValueError, match="out of 'matmul' is written, but overlaps a"):
        tc.matmul(a, b, out=a)


def test_warm_calls_with_workspace(make_random, cold_calls):
    for _ in range(3):
        a, b = make_random(8, 256), make_random(256, 24)
        assert_close(
            tc.matmul(a, b, schedule=tc.Schedule((64, 32, 64), split=4)), compute_matmul(a, b)
        )
    assert len(cold_calls) == 1


def test_warm_calls_with_new_addresses(make_random):
    tc.matmul(*[make_random(40, 40)] * 2, out=make_random(40, 80)[:, :40])
    for offset in (0, 8, 1):
        a, b = make_random(3208)[offset:][:3200].view(2, 40, 40)
        assert_close(tc.matmul(a, b, out=make_random(40, 80)[:, :40]), compute_matmul(a, b))
    # Columns of one matrix interleave without overlapping.
    base = make_random(40, 120)
    tc.matmul(base.clone()[:, :40], b, out=base.clone()[:, 80:])
    assert_close(tc.matmul(base[:, :40], b, out=base[:, 80:]), compute_matmul(base[:, :40], b))


def test_warm_calls_take_new_scalars(make_random, cold_calls):
    x = make_random(300, dtype=torch.float32)
    total = torch.zeros_like(x[:200])
    add_into(total, x, 2.0, 0)
    add_into(total, x, -0.5, 7)
    assert_close(total, 2 * x[:200] - x[7:207] / 2, 1e-6)
    assert len(cold_calls) == 1
    with pytest.raises(ValueError, match="shift cannot be negative"):
        add_into(total, x, 1.0, -1)
    with pytest.raises(ValueError, match=f"shift is {2**64}"):
        add_into(total, x, 1.0, 2**64)


def test_repacked_operands(make_random):
    a, b, base = make_random(20, 64)[:, ::2], make_random(1, 24).expand(32, 24), make_random(20, 48)
    for _ in range(2):
        base.zero_()
        tc.matmul(a.neg_(), b, out=base[:, ::2])
        assert_close(base[:, ::2], compute_matmul(a, b))
        assert not base[:, 1::2].any()


def test_epilogue_with_functions_of_pytorch(make_random):
    a, b, scale = make_random(20, 32), make_random(32, 24), make_random(dtype=torch.float32)
    for _ in range(2):
        bias = make_random(24)

        def epilogue(x, bias=bias):
            return torch.nn.functional.silu(bias + x) + torch.clamp(scale * x, min=0.0)

        assert_close(tc.matmul(a, b, epilogue=epilogue), epilogue(compute_matmul(a, b)))


def test_bfloat16_through_dlpack():
    a = torch.randn(8, 8).bfloat16()
    c = tc.matmul(DLPackArray(a), DLPackArray(a.T), out_dtype=tc.f32)
    np.testing.assert_allclose(c, compute_matmul(a, a.T), atol=1e-4)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((20, 32), (32, 24)),
        ((2, 3, 8, 16), (16, 8)),
        ((2, 1, 8, 16), (3, 16, 8)),
        ((16,), (2, 16, 8)),
        ((8, 16), (16,)),
    ],
)
def test_gradient(make_random, a, b):
    a, b = make_random(*a).requires_grad_(), make_random(*b).requires_grad_()
    # A call recorded under no_grad must not be replayed when a gradient is required.
    with torch.no_grad():
        upstream = make_random(*tc.matmul(a, b).shape)
    actual = torch.autograd.grad(tc.matmul(a, b), (a, b), upstream)
    expected = torch.autograd.grad(compute_matmul(a, b), (a, b), upstream.double())
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


def test_rejects_gradients_of_non_differentiable_calls(make_random):
    x = make_random(1, 1, 16, 16).requires_grad_()
    for call in (
        lambda: softmax(x[0, 0]),
        lambda: tc.matmul(x.to(torch.float8_e4m3fn), x.detach().to(torch.float8_e4m3fn)),
        lambda: tc.matmul(x, x, out=torch.empty_like(x)),
    ):
        with pytest.raises(RuntimeError, match="has no gradient"):
            call()


def test_autograd_detects_an_overwritten_tensor(make_random):
    a, weight = make_random(8, 8), make_random(8, 8).requires_grad_()
    for _ in range(2):
        saved = make_random(8, 8)
        loss = (saved * weight).sum()
        tc.matmul(a, a, out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_matmul_opcheck(make_random):
    from tilecore._torch import custom_ops  # noqa: F401

    a, b = make_random(2, 8, 16).requires_grad_(), make_random(16, 8).requires_grad_()
    torch.library.opcheck(
        torch.ops.tilecore.matmul, (a, b, [], "('', None, False, False, None)", None)
    )


def test_compile_with_gradient_and_dynamic_sizes(make_random):
    def layer(x, w):
        return tc.matmul(x * 2, w.T, out_dtype=torch.float32).tanh()

    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    w = (make_random(24, 32) / 8).requires_grad_()
    for rows, stance in ((20, "default"), (37, "fail_on_recompile")):
        x = make_random(rows, 32)
        with torch.compiler.set_stance(stance):
            actual, expected = compiled(x, w), layer(x, w)
        assert_close(actual, expected)
        assert_close(*(torch.autograd.grad(y.sum(), w)[0] for y in (actual, expected)), 0.03)


def test_compile_kernels(make_random):
    def step(total, x, shift):
        add_into(total, softmax(x.T * 2, rows=4).flatten(), 3.0, shift, block=64)
        return total + 1

    x = make_random(16, 8, dtype=torch.float32)
    compiled = torch.compile(step, fullgraph=True)
    for shift in (1, 2):
        total = torch.ones_like(x.flatten()[:100])
        result = compiled(total, x, shift)
        assert_close(total, 1 + 3 * (x.T * 2).softmax(1).flatten()[shift:][:100], 1e-5)
        assert_close(result, total + 1)


def test_compile_epilogue(make_random):
    def layer(x, w, bias):
        return tc.matmul(x, w, epilogue=lambda y: tc.gelu(y * 0.5 + bias))

    x, w = make_random(20, 32), make_random(32, 24)
    compiled = torch.compile(layer, fullgraph=True)
    for bias in make_random(2, 24):
        assert_close(
            compiled(x, w, bias), torch.nn.functional.gelu(compute_matmul(x, w) / 2 + bias)
        )


@pytest.mark.parametrize("compiled", [False, True])
def test_attention(make_random, compiled):
    q, k, v = make_random(2, 70, 4, 64).transpose(1, 2), *make_random(2, 2, 2, 150, 64)
    slopes, lengths = make_random(4).abs() / 8, torch.tensor([150, 90], device=q.device)

    def run(function, q, k, v, slopes, lengths, **keywords):
        def alibi(score, batch, head, query, key):
            return score - slopes[head] * abs(query - key)

        return function(q, k, v, causal=True, kv_lengths=lengths, score_mod=alibi, **keywords)

    function_under_test = torch.compile(run, fullgraph=True) if compiled else run
    actual = function_under_test(tc.attention, q, k, v, slopes, lengths, return_lse=True)
    expected = run(
        compute_attention,
        *(x.double().cpu().numpy() for x in (q, k, v, slopes)),
        lengths.cpu().numpy(),
    )
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_close(actual_array.cpu(), torch.from_numpy(expected_array))


@pytest.mark.parametrize("compiled", [False, True])
def test_merged_attention_with_out(make_random, compiled):
    q, cache, out = make_random(1, 2, 3, 40), make_random(1, 1, 50, 40), make_random(1, 2, 3, 32)

    def run(q, cache, out):
        prefix, suffix = cache[:, :, :20], cache[:, :, 20:]
        first = tc.attention(q, prefix, prefix, value_head_dim=32, return_lse=True, out=out)
        second = tc.attention(q, suffix, suffix, value_head_dim=32, return_lse=True)
        return tc.merge_attention(*first, *second)[0]

    merged = (torch.compile(run, fullgraph=True) if compiled else run)(q, cache, out)
    for actual, keys in [(merged, cache.double()), (out, cache[:, :, :20].double())]:
        assert_close(actual, (q.double() @ keys.mT / 40**0.5).softmax(-1) @ keys[..., :32])


@pytest.mark.parametrize("quantization", QUANTIZATIONS)
def test_quantize_matches_numpy_bitwise(make_random, quantization):
    format, keywords, _ = QUANTIZATIONS[quantization]
    x = make_random(2, 130, 201) * 2 ** (10 * make_random(2, 130, 1))
    x[1, 1], x[1, 2, 0] = 0, 2**-130
    actual = tc.quantize(x.requires_grad_(), format, **keywords)
    expected = tc.quantize(to_numpy(x.detach()), format, **keywords)
    assert actual.data.device == x.device and actual.data.dtype != torch.uint8
    for actual_array, expected_array in zip(actual[:2], expected[:2], strict=True):
        assert to_numpy(actual_array).tobytes() == expected_array.tobytes()
    if format != "fp8":
        actual = actual._replace(scale=tc.pack_scales(actual.scale))
        assert to_numpy(actual.scale).tobytes() == tc.pack_scales(expected.scale).tobytes()
    np.testing.assert_array_equal(tc.dequantize(*actual).cpu(), tc.dequantize(*expected))


def test_scaled_matmul_accepts_pytorch_dtypes(make_random, cold_calls):
    x = make_random(20, 96)
    for alpha in (2.0, -3):
        w = tc.quantize(make_random(24, 96), "mxfp4")
        assert (w.data.dtype, w.scale.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
        expected = compute_matmul(x, tc.dequantize(*w).T)
        assert_close(tc.scaled_matmul(x, w.data, b_scale=w.scale, alpha=alpha), alpha * expected)
    assert len(cold_calls) == 1
    strided = w.data.view(torch.uint8).repeat_interleave(2, 1).view(w.data.dtype)[:, ::2]
    assert_close(tc.scaled_matmul(x, strided, b_scale=w.scale), expected)
    with pytest.raises(RuntimeError, match="scaled_matmul has no gradient"):
        tc.scaled_matmul(x.requires_grad_(), w.data, b_scale=w.scale)


def test_warm_calls_check_64_byte_alignment(make_random, cold_calls):
    """With an fp8 `a`, Blackwell reads an fp4 `b` in place only if it is 64-byte aligned."""
    a, b = tc.quantize(make_random(128, 128), "mxfp8"), tc.quantize(make_random(128, 128), "mxfp4")
    pairs = b.data.view(torch.uint8)
    scales = {"a_scale": tc.pack_scales(a.scale), "b_scale": tc.pack_scales(b.scale)}
    for offset in (0, 16, 64):
        relocated = pairs.new_empty(offset + pairs.numel())[offset:].view_as(pairs).copy_(pairs)
        actual = tc.scaled_matmul(a.data, relocated, **scales, b_format="mxfp4")
        assert_close(actual, compute_matmul(tc.dequantize(*a), tc.dequantize(*b).T))
    assert len(cold_calls) == 1


def test_low_precision_types_through_dlpack():
    a, b = (tc.quantize(torch.randn(8, 64), format) for format in ("mxfp8", "mxfp4"))
    scales = {"a_scale": DLPackArray(a.scale), "b_scale": DLPackArray(b.scale), "b_format": "mxfp4"}
    c = tc.scaled_matmul(DLPackArray(a.data), DLPackArray(b.data), **scales, out_dtype=tc.f32)
    np.testing.assert_allclose(c, compute_matmul(tc.dequantize(*a), tc.dequantize(*b).T), atol=1e-4)


def test_compile_scaled_matmul(make_random):
    w, bias = tc.quantize(make_random(24, 64), "nvfp4"), make_random(24)

    def layer(x):
        q = tc.quantize(x, "fp8", block="row")
        y = tc.scaled_matmul(q.data, q.data, a_scale=q.scale, b_scale=q.scale, alpha=0.5)
        return y, tc.scaled_matmul(
            x, w.data, b_scale=w.scale, alpha=w.tensor_scale, epilogue=lambda y: y + bias
        )

    x = make_random(20, 64)
    squares, actual = torch.compile(layer, fullgraph=True)(x)
    assert (squares - compute_matmul(x, x.T) / 2).norm() < 0.05 * squares.norm()
    assert_close(actual, compute_matmul(x, tc.dequantize(*w).T) + bias)


def test_scaled_matmul_opcheck(make_random):
    from tilecore._torch import custom_ops  # noqa: F401

    w = tc.quantize(make_random(8, 32), "mxfp4")
    tensors = [make_random(4, 32), w.data.view(torch.uint8), None, w.scale.view(torch.uint8), None]
    options = "('', None, None, 'mxfp4', None, False, None)"
    torch.library.opcheck(torch.ops.tilecore.scaled_matmul, (tensors, 2.0, [], options, None))


def test_gradient_of_tf32(make_random):
    if torch.version.hip:
        pytest.skip("RDNA has no tf32")
    a, b = (make_random(*shape).float().requires_grad_() for shape in ((20, 32), (32, 24)))
    actual = torch.autograd.grad(tc.matmul(a, b, tf32=True).sum(), (a, b))
    for pair in zip(actual, torch.autograd.grad(compute_matmul(a, b).sum(), (a, b)), strict=True):
        assert_close(*pair, 1e-5)


def test_rejects_invalid_arguments(make_random):
    a = make_random(8, 8)
    assert tc.matmul(a.to("meta"), a.to("meta")).is_meta
    with pytest.raises(TypeError, match="b must be a plain strided tensor"):
        tc.matmul(a, a.to_sparse())
    with pytest.raises(TypeError, match="a holds float32, which tensor cores round"):
        tc.matmul(a.float().requires_grad_(), a)
    with pytest.raises(TypeError, match="b must be a tensor"):
        tc.matmul(a.requires_grad_(), np.ones((8, 8), np.float16))
    freed = make_random(8, 8)
    tc.matmul(freed, freed)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="a of 'matmul' has a null address"):
        tc.matmul(freed, freed)


def test_llama(capsys):
    load_example("llama")["main"]()
    assert "RMS error of the logits" in capsys.readouterr().out


def test_tensor_parallel_on_two_ranks(tmp_path):
    script = f"""
import runpy, sys, torch.distributed as dist
dist.init_process_group("gloo", init_method="file://{tmp_path}/store", rank=int(sys.argv[1]), world_size=2)
runpy.run_path("{ROOT}/examples/tensor_parallel.py")["run_rank"]("cpu")
"""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        ranks = [
            subprocess.Popen([sys.executable, "-c", script, rank], stdout=subprocess.PIPE)
            for rank in "01"
        ]
    for rank in ranks:
        assert b"of 2 on cpu matches" in rank.communicate(timeout=300)[0]


@pytest.mark.parametrize("first", ["triton", "tilecore"])
def test_import_with_triton(first):
    pytest.importorskip("triton")
    script = f"""
import {first}, triton._C.libtriton, torch, tilecore
ones = torch.ones(8, 8).half()
assert (tilecore.matmul(ones, ones, target="gfx1100") == 8).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def make_random_on_gpu(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


@needs_gpu
def test_devices_must_match():
    a = make_random_on_gpu(8, 8)
    with pytest.raises(ValueError, match="b is on the host, but a is on"):
        tc.matmul(a, a.cpu())
    other = "gfx1100" if torch.version.cuda else "sm_80"
    with pytest.raises(ValueError, match=f"target is {other}"):
        tc.matmul(a, a, target=other)


@needs_gpu
@pytest.mark.parametrize("use_sm_80", [False, True])
def test_examples_on_the_gpu(use_sm_80):
    target = "sm_80" if use_sm_80 and torch.version.cuda else None
    x, weights = make_random_on_gpu(700, 264) / 4, make_random_on_gpu(4, 264, 392) / 4
    expected = compute_matmul(x, weights)
    assert_close(load_example("matmul")["matmul"](x, weights[0], target=target), expected[0])
    swiglu = load_example("swiglu")["swiglu"](x, weights[0].T, weights[1].T, target=target)
    assert_close(swiglu, torch.nn.functional.silu(expected[0]) * expected[1])
    offsets = torch.tensor([0, 0, 333, 334, 700], dtype=torch.int32, device="cuda")
    grouped = load_example("grouped_matmul")["grouped_matmul"](x, weights, offsets, target=target)
    assert_close(grouped, torch.cat([expected[1, :333], expected[2, 333:334], expected[3, 334:]]))
    if torch.cuda.get_device_capability() == (9, 0):
        assert_close(load_example("matmul_wgmma")["matmul"](x, weights[0]), expected[0])


@needs_gpu
def test_the_driver_compiles_without_ptxas(monkeypatch):
    monkeypatch.setenv("TILECORE_PTXAS", "")
    a = make_random_on_gpu(72, 72)
    assert_close(tc.matmul(a, a, epilogue=lambda x: x + 1), compute_matmul(a, a) + 1)


@needs_gpu
def test_the_current_stream_is_used():
    a, b = make_random_on_gpu(72, 64), make_random_on_gpu(64, 56)
    tc.matmul(b.T, b)
    for _ in range(2):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            c = tc.matmul(a.neg_(), b)
        torch.cuda.synchronize()
        assert_close(c, compute_matmul(a, b))


@needs_gpu
@pytest.mark.parametrize("k_extent", [64, 61, 8192])
def test_cuda_graphs(k_extent):
    a, b = make_random_on_gpu(200, k_extent), make_random_on_gpu(k_extent, 136)
    softmax(tc.matmul(a, b))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        c = tc.matmul(a, b)
        probabilities = softmax(c)
    for _ in range(2):
        a.normal_()
        graph.replay()
        assert_close(c, compute_matmul(a, b))
        assert_close(probabilities, c.double().softmax(1))


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_on_the_gpu(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(library)
    a = make_random_on_gpu(72, 64).half()
    foreign_array = library.from_dlpack(a)
    c = tc.matmul(foreign_array.T[::2, ::2], foreign_array[::2])
    assert type(c) is type(foreign_array)
    assert_close(torch.from_dlpack(c), compute_matmul(a.T[::2, ::2], a[::2]))
    w = tc.quantize(foreign_array, "mxfp4")
    expected = tc.dequantize(*tc.quantize(a, "mxfp4"))
    assert torch.equal(torch.from_dlpack(tc.dequantize(*w)), expected)
    c = tc.scaled_matmul(foreign_array, w.data, b_scale=w.scale, b_format="mxfp4")
    assert_close(torch.from_dlpack(c), compute_matmul(a, expected.T))


@needs_gpu
def test_autotune_on_the_gpu():
    a, b = make_random_on_gpu(512, 1024), make_random_on_gpu(1024, 768)
    tuning = tc.autotune(tc.matmul, a, b)
    print(tuning)
    assert 0 < tuning.best.seconds < 1e-3
    assert not any("differ from the untuned" in trial.error_message for trial in tuning.trials)
    assert_close(tc.matmul(a, b), compute_matmul(a, b))
