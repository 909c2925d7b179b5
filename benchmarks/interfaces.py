"""TileCore's interfaces. The C API and `kernel-run` get the program that Python would run."""

import ctypes
import functools
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import tilecore as tc
from tilecore._cases.case import Call
from tilecore._runtime import dispatch
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Launch, Scalar

BUILD = Path(tc.__file__).parents[2]
RUNTIME, RUNNER = BUILD / "lib/libtilecore_runtime.so", BUILD / "bin/kernel-run"
# In the order of `TilecoreType`.
C_TYPES = ["f32", "f16", "bf16", "e4m3", "e5m2", "e8m0", "e2m1x2", "i8", "i16", "i32", "i64"]


def prepare_launch(call: Call) -> Launch:
    request = dispatch.describe_call(call.function, tuple(call.args), dict(call.keywords))
    return dispatch.prepare_tuned(request)


def bind_python(call: Call) -> Callable[[], Tensor]:
    return functools.partial(call.function, *call.args, **call.keywords)


class Operand(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("data", ctypes.c_uint64),
        ("sizes", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


@functools.cache
def _load_runtime() -> ctypes.CDLL:
    api, pointer, size = ctypes.CDLL(str(RUNTIME)), ctypes.c_void_p, ctypes.c_size_t
    api.tilecoreGetError.restype = ctypes.c_char_p
    api.tilecoreOpenGpu.restype = api.tilecoreLoadFunction.restype = pointer
    api.tilecoreLoadFunction.argtypes = pointer, ctypes.c_char_p, ctypes.c_char_p, size
    api.tilecoreCall.argtypes = pointer, pointer, size, pointer
    return api


def _check_success(succeeded: object) -> None:
    if not succeeded:
        raise tc.DeviceError(_load_runtime().tilecoreGetError().decode())


@functools.cache
def _open_gpu(target: str) -> int:
    _check_success(gpu := _load_runtime().tilecoreOpenGpu(target.encode(), -1))
    return int(gpu)


@functools.cache
def _load_function(target: str, manifest: str, code: bytes) -> int:
    api = _load_runtime()
    _check_success(
        loaded := api.tilecoreLoadFunction(_open_gpu(target), manifest.encode(), code, len(code))
    )
    return int(loaded)


def _to_operand(argument: Array | Scalar) -> Operand:
    type = C_TYPES.index(argument.dtype.manifest_name)
    if isinstance(argument, Scalar):
        return Operand(type, 0, argument.bits)
    return Operand(type, len(argument.shape), argument.address, argument.shape, argument.strides)


def bind_c_api(call: Call) -> Callable[[], Tensor]:
    launch = prepare_launch(call)
    launch.bind()
    manifest, _, code = launch.program.build_for(launch.call.device)
    function = _load_function(launch.program.target, manifest, code)
    operands = (Operand * len(launch.operands))(*map(_to_operand, launch.operands))

    def run() -> Tensor:
        stream = torch.cuda.current_stream().cuda_stream
        _check_success(_load_runtime().tilecoreCall(function, operands, len(operands), stream) == 0)
        return launch.finish()

    return run


def _view_as_tensor(array: Array) -> Tensor:
    """Returns `array` as a tensor. Floats that .npy files lack become unsigned integers."""
    dtype = array.dtype
    name = f"uint{dtype.bits}" if dtype.is_float and dtype not in (tc.f32, tc.f16) else dtype.name
    typed = array.owner.view(torch.int8 if dtype == tc.u8 else getattr(torch, name))
    return typed.as_strided(array.shape, array.strides)


def time_with_runner(call: Call) -> tuple[float, Tensor]:
    """Returns the seconds that `kernel-run --bench` reports for `call`, and the result."""
    launch = prepare_launch(call)
    launch.bind()
    program, is_simulated = launch.program, launch.call.device.is_simulator
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "in.mlir").write_text(program.mlir)
        command = [str(RUNNER), "in.mlir", "--target", program.target, "--options", program.options]
        command += ["--device", "sim" if is_simulated else "gpu", "--bench", "--output", "out.npy"]
        for index, argument in enumerate(launch.job.arguments):
            if isinstance(argument, Scalar):
                data = np.array([argument.value], argument.dtype.name)
            else:
                data = _view_as_tensor(argument).cpu().numpy()
            np.save(Path(directory, f"{index}.npy"), data)
            command += ["--input", f"{index}.npy"]
        process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if not (match := re.search(r"time: (\S+) (us|s) ", process.stdout)) or process.returncode:
            raise tc.Error(f"kernel-run failed: {process.stderr.strip()}")
        result = _view_as_tensor(launch.results[0])
        saved = np.load(Path(directory, "out.npy")).view(np.uint8)
        result.copy_(torch.from_numpy(saved).view(result.dtype))
    return float(match[1]) * (1e-6 if match[2] == "us" else 1), launch.finish()
