# REQUIRES: cuda-mock
# RUN: env LD_LIBRARY_PATH=%build/test/mock-drivers %pytest
"""Calls on GPU arrays, with the mock CUDA driver."""

import ctypes
import os
import re
import subprocess
import sys

import mock_cupy as cp
import numpy as np
import pytest
from support import assert_close, make_random, to_float64

import tilecore as tc
from tilecore import _tools

# The default target of each chip.
TARGETS = {
    "sm_80": "sm_80",
    "sm_86": "sm_86",
    "sm_87": "sm_80",
    "sm_89": "sm_89",
    "sm_90": "sm_90a",
    "sm_100": "sm_100a",
    "sm_120": "sm_89",
}
# The mock runs PTX, so the driver compiles.
os.environ.update(TILECORE_MOCK_GPUS=",".join(TARGETS), TILECORE_PTXAS="")


def upload(chip, *arrays):
    return [cp.asarray(array, list(TARGETS).index(chip)) for array in arrays]


def compute_attention(q, k, v):
    scores = to_float64(q) @ to_float64(k).swapaxes(2, 3) / np.sqrt(q.shape[3])
    probabilities = np.exp(scores - scores.max(3, keepdims=True))
    return probabilities @ to_float64(v) / probabilities.sum(3, keepdims=True)


@pytest.mark.parametrize("chip", TARGETS)
def test_target_matches_the_chip(chip):
    q, k, v = make_random(1, 1, 9, 128), make_random(1, 1, 40, 128), make_random(1, 1, 40, 128)
    arrays = upload(chip, q, k, v)
    assert tc.compile(tc.attention, *arrays).target == TARGETS[chip]
    assert_close(tc.attention(*arrays).get(), compute_attention(q, k, v), 3e-3)


@pytest.mark.parametrize("head_dim", [96, 192, 256])
@pytest.mark.parametrize("query_count", [1, 9])
def test_attention_on_99_kib_of_shared_memory(head_dim, query_count):
    q, k, v = (make_random(1, 1, length, head_dim) for length in (query_count, 70, 70))
    assert_close(tc.attention(*upload("sm_86", q, k, v)).get(), compute_attention(q, k, v), 3e-3)


def test_target_with_too_much_shared_memory():
    arrays = upload("sm_86", *make_random(3, 1, 1, 9, 128))
    with pytest.raises(tc.DeviceError, match=r"limit of the .* \(sm_86\) is 101376"):
        tc.attention(*arrays, target="sm_80")


def test_results_copies_and_workspace_are_on_the_device_of_the_arguments():
    a, b, bias = make_random(8, 128), make_random(128, 16), make_random(16, dtype=np.float32)
    x, y, z = upload("sm_89", a, b, bias)
    cp.allocations.clear()
    result = tc.matmul(
        x, y, epilogue=lambda accumulator: accumulator + z, schedule=tc.Schedule(split=2)
    )
    assert_close(result.get(), to_float64(a) @ to_float64(b) + bias, 1e-2)
    assert {device for device, _, _ in cp.allocations} == {x.device.id}
    assert [dtype for _, _, dtype in cp.allocations] == [np.float16, np.uint8]

    q, k, v, sinks = *make_random(3, 1, 1, 8, 32), np.full(1, -100, np.float16)
    *heads, converted = upload("sm_89", q, k, v, sinks)
    assert_close(tc.attention(*heads, sinks=converted).get(), compute_attention(q, k, v), 3e-3)


def test_variant_is_loaded_during_graph_capture():
    a, b = make_random(16, 64, dtype=np.float16), make_random(64, 16, dtype=np.float16)
    x, y, out = upload("sm_90", a, b, np.zeros((16, 16), np.float16))
    stream, graph = ctypes.c_void_p(8), ctypes.c_void_p()
    with x.device:
        cp.call_driver("cuStreamBeginCapture_v2", stream, 0)
        try:
            tc.matmul(x, y, out=out)
        finally:
            cp.call_driver("cuStreamEndCapture", stream, ctypes.byref(graph))
        cp.call_driver("cuGraphDestroy", graph)
    assert_close(out.get(), to_float64(a) @ to_float64(b), 1e-2)


def test_modelled_tuning_is_not_used_on_a_gpu():
    @tc.kernel
    def copy(x, *, step=8):
        out = tc.empty(x.shape, x.dtype)
        with tc.launch():
            for start in range(0, x.shape[0], step):
                out.store((start, 0), x.load((start, 0), (step, 8)))
        return out

    x = make_random(2048, 8)
    tuning = tc.autotune(copy, x, candidates=[{"step": 128}], target="sm_90a", progress=False)
    assert tuning.best.choice == {"step": 128} and tuning.best.is_modelled
    assert "128x8xf16" in copy.compile(x, target="sm_90a").mlir
    assert "128x8xf16" not in copy.compile(*upload("sm_90", x)).mlir


def test_dot_product():
    a, b = make_random(64), make_random(64)
    assert_close(tc.matmul(*upload("sm_86", a, b)).get(), to_float64(a) @ to_float64(b), 1e-2)


def test_result_on_another_device(monkeypatch):
    a, b = upload("sm_86", make_random(8, 8), make_random(8, 8))
    monkeypatch.setattr(
        cp, "empty_like", lambda like, dtype, shape: cp.asarray(make_random(*shape))
    )
    with pytest.raises(ValueError, match=r"a is on cuda:1, but its library allocated .* on cuda:0"):
        tc.matmul(a, b)


DECODE_AND_MATMUL = """
import mock_cupy as cp, numpy as np, tilecore as tc
q, k = cp.asarray(np.ones((1, 1, 1, 32), np.float16)), cp.asarray(np.ones((1, 1, 2048, 32), np.float16))
assert (tc.attention(q, k, k).get() == 1).all()
a, b = cp.asarray(np.ones((64, 4096), np.float16)), cp.asarray(np.ones((4096, 64), np.float16))
assert (tc.matmul(a, b).get() == 4096).all()
"""


@pytest.mark.parametrize("count", [3, 7])
def test_launches_are_sized_by_the_multiprocessor_count(count):
    settings = {"TILECORE_MOCK_MULTIPROCESSORS": str(count), "TILECORE_MOCK_TRACE": "1"}
    command = [sys.executable, "-c", DECODE_AND_MATMUL]
    trace = subprocess.run(
        command, env=os.environ | settings, capture_output=True, check=True
    ).stderr
    split_kv_blocks, _, split_k_blocks, _ = map(int, re.findall(rb"launch blocks=(\d+)", trace))
    assert (split_kv_blocks, split_k_blocks) == (count, count)


@pytest.mark.parametrize(
    ("versions", "driver_version", "expected"),
    [
        (["12.8", "13.0"], 13000, "13.0"),
        (["12.8"], 12090, None),
        (["13.5", "12.9"], 13000, "13.5"),
        (["13.0", "12.9"], 12040, "12.9"),
        (["13.0"], 12090, None),
        (["13.0"], None, "13.0"),
    ],
)
def test_ptxas_must_support_the_ptx_and_driver_versions(
    versions, driver_version, expected, tmp_path, monkeypatch
):
    paths = {version: tmp_path / version for version in versions}
    for version, path in paths.items():
        path.write_text(
            f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V{version}.1'\n"
        )
        path.chmod(0o755)
    monkeypatch.setattr(_tools, "_list_ptxas_candidates", lambda: map(str, paths.values()))
    assert _tools.find_ptxas(driver_version) == (expected and str(paths[expected]))
