# REQUIRES: full
# RUN: env PYTHONPATH=%build/triton:%build/python:%S/../Inputs TRITON_HOME=%t %pytest
"""`tilecore.triton`: Triton's kernels on the simulator."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from support import assert_close, find_line, make_random, to_float64
from triton.tools.tensor_descriptor import TensorDescriptor

import tilecore as tc


@triton.jit
def scale(x, out, size, factor, BLOCK: tl.constexpr, bias=None):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, offsets < size) * factor
    if bias is not None:
        values += tl.load(bias)
    tl.store(out + offsets, values, offsets < size)


def get_grid(arguments):
    return (triton.cdiv(arguments["size"], arguments["BLOCK"]),)


@triton.jit
def multiply(a, b, c, k, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    row, column = tl.program_id(0) * TM, tl.program_id(1) * TN
    accumulator = tl.zeros((TM, TN), tl.float32)
    for step in range(0, k, TK):
        accumulator = tl.dot(a.load([row, step]), b.load([column, step]).T, accumulator)
    c.store([row, column], accumulator.to(c.dtype))


def describe(array, *box):
    is_numpy = isinstance(array, np.ndarray)
    return TensorDescriptor.from_tensor(tc.triton.wrap_array(array) if is_numpy else array, box)


@pytest.mark.parametrize("target", ["sm_80", "gfx1100"])
@pytest.mark.parametrize("offset", [0, 1])
def test_pointers_scalars_and_constants(target, offset):
    x, out = make_random(2, 1040, dtype=ml_dtypes.bfloat16)
    expected, view = to_float64(out), np.s_[offset : offset + 1024]
    expected[view] = 0.5 * to_float64(x[view]) + 3
    bias = np.full(1, 3, np.int8)
    run = tc.triton.run(
        scale, get_grid, x[view], out[view], np.int32(1024), 0.5, 512, bias=bias, target=target
    )
    assert_close(out, expected, 1e-2)
    assert ("tt.divisibility" in run.kernel.asm["ttir"].partition("%size")[0]) == (offset == 0)


@pytest.mark.parametrize("target", ["sm_100a", "sm_90a", "sm_80", "gfx1201", "gfx942"])
def test_tensor_descriptors(target):
    a, b, c = make_random(72, 48)[:, :40], make_random(56, 40), np.zeros((72, 56), np.float16)
    descriptors = describe(a, 64, 32), describe(b, 64, 32), describe(c, 64, 64)
    tc.triton.run(multiply, (2, 1), *descriptors, 40, TM=64, TN=64, TK=32, target=target)
    assert_close(c, to_float64(a) @ to_float64(b).T, 1e-2)


def test_pytorch_tensors():
    a, b, c = torch.randn(3, 64, 64).bfloat16()
    version = c._version
    tc.triton.run(multiply, (1,), *(describe(x, 64, 64) for x in (a, b, c)), 64, 64, 64, 64)
    torch.testing.assert_close(c, a @ b.T, atol=0.1, rtol=0.01)
    assert c._version > version


@triton.jit
def copy_by_descriptor(pair, rows, SIZE: tl.constexpr):
    source = tl.make_tensor_descriptor(pair[0], [rows, SIZE], [SIZE, 1], [SIZE, SIZE])
    offsets = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)
    tl.store(pair[1] + offsets, source.load([0, 0]) + tl.target_info.cuda_capability_geq(10))


@pytest.mark.parametrize(("target", "addend"), [("sm_90a", 0), ("sm_100a", 1)])
def test_tuples_scratch_memory_and_target_queries(target, addend):
    x, out = make_random(2, 16, 16, dtype=np.float32)
    tc.triton.run(copy_by_descriptor, (1,), (x, out), 9, 16, target=target)
    assert_close(out, np.concatenate([x[:9], np.zeros((7, 16))]) + addend)
    assert triton.runtime.driver._active is None


def test_overlapping_arguments_share_memory():
    x = np.arange(96, dtype=np.float32)
    tc.triton.run(scale, (1,), x[:64], x[32:], 32, 2.0, 32, target="sm_80")
    np.testing.assert_array_equal(x, [*range(32), *range(0, 64, 2), *range(64, 96)])


def test_autotuner_and_heuristics():
    def set_boxes(arguments):
        for name, keys in [("a", ["TM", "TK"]), ("b", ["TN", "TK"]), ("c", ["TM", "TN"])]:
            arguments[name].block_shape = [arguments[key] for key in keys]

    # The first does not fit shared memory.
    configs = [
        triton.Config({"TM": 64, "TN": 64, "TK": k}, num_stages=stages, pre_hook=set_boxes)
        for k, stages in [(256, 8), (32, 2), (16, 2)]
    ]
    kernel = triton.autotune(configs, key=[])(
        triton.heuristics({"k": lambda arguments: arguments["a"].shape[1]})(multiply)
    )
    a, b, c = make_random(3, 64, 64)
    run = tc.triton.run(kernel, (1,), *(describe(x, 1, 1) for x in (a, b, c)), target="sm_90a")
    assert_close(c, to_float64(a) @ to_float64(b).T, 1e-2)
    assert "tensordesc<64x32xf16" in run.kernel.asm["ttir"].replace("tensor<", "")
    assert not kernel.cache


@triton.jit
def write_twice(out):
    tl.device_print("block", tl.program_id(0))
    tl.store(out, tl.program_id(0))
    tl.store(out + 1, tl.program_id(0) + 1)


def test_output_and_reports(capsys):
    out = np.zeros(2, np.int32)
    run = tc.triton.run(write_twice, (1,), out, num_warps=1, target="sm_80")
    assert run.output.count("block: 0\n") == 32 and capsys.readouterr().out == run.output

    with pytest.raises(tc.SimulationError, match=r"^race") as first:
        tc.triton.run(write_twice, (2,), out, num_warps=1, target="sm_80")
    with tc.simulator(all_reports=True), pytest.raises(tc.SimulationError) as each:
        tc.triton.run(write_twice, (2,), out, num_warps=1, target="sm_80")
    assert [report.kind for report in first.value.reports] == ["race"]
    assert [report.kind for report in each.value.reports] == ["race", "race"]
    assert "block: 1\n" in each.value.output
    assert first.value.location == (__file__, find_line(write_twice.fn, "tl.store(out, "))


@pytest.mark.parametrize("target", ["sm_80", "gfx1201"])
def test_launch_directory(target, tmp_path):
    x, out = make_random(2, 64, dtype=np.float32)
    with tc.simulator(launch_directory=tmp_path):
        for _ in range(2):
            out[:] = 0
            tc.triton.run(scale, (1,), x, out, 64, 2.0, 64, target=target)
    for name in ("0-scale", "1-scale"):
        command = ["kernel-run", tmp_path / name / "launch.json", "--device=sim"]
        assert "check passed" in subprocess.check_output(command, text=True)


def test_errors():
    x = np.zeros(64, np.float32)

    def run_scale(grid, *arguments, kernel=scale, target="sm_80"):
        tc.triton.run(kernel, grid, *arguments, 64, 2.0, 64, target=target)

    run_scale((0,), x, x)
    with pytest.raises(tc.SimulationError, match="out-of-bounds"):
        run_scale((1,), x[:60], x.copy())
    with pytest.raises(tc.SimulationError, match="writes out, which is read-only"):
        run_scale((1,), x + 1, np.broadcast_to(x, 64))
    with pytest.raises(ValueError, match="x has no data"):
        run_scale((1,), torch.empty(64, device="meta"), x)
    with pytest.raises(TypeError, match="out holds complex64"):
        run_scale((1,), x, x.astype(np.complex64))
    with pytest.raises(TypeError, match="scale: missing a required argument"):
        run_scale((1,), x)
    with pytest.raises(TypeError, match="grid must be a tuple"):
        run_scale(1, x, x)
    with pytest.raises(ValueError, match="grid must have 1 to 3 sizes"):
        run_scale((-1,), x, x)
    with pytest.raises(TypeError, match=r"kernel must be a @triton\.jit"):
        run_scale((1,), x, x, kernel=print)
    with pytest.raises(ValueError, match="target must be one of"):
        run_scale((1,), x, x, target="sm_70")


def test_timeline_of_a_full_size_problem():
    a, b, c = torch.empty(3, 4096, 4096, dtype=torch.float16, device="meta")
    descriptors = describe(a, 128, 64), describe(b, 128, 64), describe(c, 128, 128)
    short, long = (
        tc.triton.predict_timeline(multiply, (32, 32), *descriptors, k, 128, 128, 64, chip="H100")
        for k in (1024, 4096)
    )
    assert 2 * short.time_us < long.time_us < 4.5 * short.time_us
    assert 0.2 < long.tensor_core_utilization <= 1 and long.is_modelled
