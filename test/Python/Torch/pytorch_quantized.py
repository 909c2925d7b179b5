# REQUIRES: full
# RUN: %pytest
"""Integer and packed weights in PyTorch, on the simulator and on a GPU if there is one."""

import numpy as np
import pytest
import torch
from devices import to_numpy

import tilecore as tc
from tilecore._runtime import dispatch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TARGET = None if DEVICE == "cuda" else "sm_80"
KEYWORDS = {"target": TARGET, "schedule": tc.Schedule(tile=(64, 16, 64))}


def make_random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(DEVICE, torch.bfloat16)


def assert_close(actual, x, w):
    expected = x.float() @ tc.dequantize(*w).mT
    assert actual.shape == expected.shape
    assert (actual - expected).norm() < 2**-7 * expected.norm()


@pytest.mark.parametrize("format", ["int4", "uint4", "mxfp4", "nvfp4"])
def test_packed_weights_match_numpy_bitwise(format):
    x = make_random(2, 24, 256)
    actual = tc.pack_weights(tc.quantize(x, format))
    expected = tc.pack_weights(tc.quantize(to_numpy(x), format))
    for result, reference in zip(actual, expected, strict=True):
        if torch.is_tensor(result):
            assert to_numpy(result).tobytes() == reference.tobytes()
    assert actual.scale.stride(-2) == 1


def test_compile_gptq_with_act_order_and_dynamic_batches():
    qweight, qzeros = (
        torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device=DEVICE)
        for shape in ((16, 24), (4, 3))
    )
    g_idx = torch.randperm(128, device=DEVICE) // 32
    w = tc.pack_weights(
        tc.from_gptq(qweight, qzeros, make_random(4, 24), g_idx, bits=4, group_size=32)
    )
    layer = torch.compile(
        lambda x: tc.scaled_matmul(x, w, **KEYWORDS), fullgraph=True, backend="aot_eager"
    )
    for shape in [(2, 3), (3, 5)]:
        x = make_random(*shape, 128)
        assert_close(layer(x), x, w)


def test_compile_fused_quantization_of_activations():
    w = tc.pack_weights(tc.quantize(make_random(3, 24, 128), "int4", block=(1, 64)))

    def layer(x):
        q = tc.quantize(x, "fp8", block="row", target=TARGET)
        return q, tc.scaled_matmul(q, w, **KEYWORDS)

    q, actual = torch.compile(layer, fullgraph=True, backend="aot_eager")(make_random(3, 5, 128))
    assert_close(actual, tc.dequantize(*q), w)


def test_new_sizes_replay_the_recorded_call(monkeypatch):
    calls, run_call = [], dispatch.run_call
    monkeypatch.setattr(dispatch, "run_call", lambda *args: calls.append(args) or run_call(*args))
    w = tc.pack_weights(tc.quantize(make_random(32, 256), "uint4"))
    for shape in [(2, 3), (4, 2), (3, 7)]:
        x = make_random(*shape, 256)
        assert_close(tc.scaled_matmul(x, w, **KEYWORDS), x, w)
    assert len(calls) == 1


def test_fnuz_tensors():
    a, b = (
        tc.quantize(make_random(rows, 64), "fp8", dtype=torch.float8_e4m3fnuz, block="row")
        for rows in (5, 24)
    )
    assert a.data.dtype == torch.float8_e4m3fnuz
    np.testing.assert_array_equal((a.data.float() * a.scale).cpu(), tc.dequantize(*a).cpu())
    assert_close(tc.scaled_matmul(a, b, **KEYWORDS), tc.dequantize(*a), b)
