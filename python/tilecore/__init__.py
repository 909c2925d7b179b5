"""Write, run and tune tensor-core kernels from NumPy and PyTorch."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING

from tilecore import _hooks, scheduled
from tilecore._errors import (
    CompileError,
    CompileWarning,
    DeviceError,
    Error,
    Report,
    SimulationError,
)
from tilecore._language.array_functions import register_functions as _register_array_functions
from tilecore._language.combiners import associative_scan, reduce
from tilecore._language.debugging import device_assert, device_print
from tilecore._language.elementwise import (
    cdiv,
    ceil,
    clip,
    cos,
    erf,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    gelu,
    log,
    log1p,
    log2,
    maximum,
    minimum,
    pow,
    relu,
    rint,
    rsqrt,
    sigmoid,
    silu,
    sin,
    sqrt,
    tanh,
    trunc,
)
from tilecore._language.launch import Range, Tiles, block_id, launch
from tilecore._language.layout import Layout
from tilecore._language.nibbles import pack_int4, unpack_int4
from tilecore._language.philox import rand, randn, random_bits
from tilecore._language.schedule import OpSchedule, Role, Schedule
from tilecore._language.softmax import (
    softmax_finish,
    softmax_merge,
    softmax_rescale,
    softmax_start,
    softmax_step,
)
from tilecore._language.tiles import Tile, arange, concat, full, iota, mma, where, zeros
from tilecore._language.types import (
    DType,
    bf16,
    e4m3,
    e4m3fnuz,
    e5m2,
    e8m0,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
    next_power_of_2,
    tf32,
    u8,
    u16,
    u32,
    u64,
)
from tilecore._language.views import View, empty, require
from tilecore._ops.attention import attention
from tilecore._ops.attention_backward import attention_backward
from tilecore._ops.checkpoints import from_awq, from_gptq
from tilecore._ops.formats import Quantized, QuantizedIntegers
from tilecore._ops.function import Function, load
from tilecore._ops.grouped_k_matmul import grouped_k_matmul
from tilecore._ops.grouped_matmul import grouped_matmul
from tilecore._ops.kernel import Kernel, get_target, kernel
from tilecore._ops.matmul import matmul
from tilecore._ops.merge_attention import merge_attention
from tilecore._ops.quantize import dequantize, pack_scales, pack_weights, quantize, unpack_scales
from tilecore._ops.scaled_matmul import scaled_matmul
from tilecore._ops.sdpa import scaled_dot_product_attention
from tilecore._runtime.autotune import Trial, Tuning, autotune, combinations
from tilecore._runtime.cache import get_cache_directory
from tilecore._runtime.devices import TARGETS as _TARGETS
from tilecore._runtime.devices import simulator
from tilecore._runtime.dispatch import compile
from tilecore._runtime.program import Program, Resources
from tilecore._runtime.timeline import CHIPS as _CHIPS
from tilecore._runtime.timeline import Timeline, predict_timeline


def _import_torch_support() -> _hooks.TorchSupport:
    from tilecore import _torch

    return _torch


if _TYPE_CHECKING:
    from tilecore import triton as triton
else:

    def __getattr__(name: str) -> object:
        """Imports `tilecore.triton` on first use, as Triton is optional and slow to import."""
        if name != "triton":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module("tilecore.triton")


_hooks.register_torch_importer(_import_torch_support)
_register_array_functions()

range = Range
tiles = Tiles
targets = tuple(_TARGETS)
chips = _CHIPS

__all__ = [
    "CompileError",
    "CompileWarning",
    "DType",
    "DeviceError",
    "Error",
    "Function",
    "Kernel",
    "Layout",
    "OpSchedule",
    "Program",
    "Quantized",
    "QuantizedIntegers",
    "Report",
    "Resources",
    "Role",
    "Schedule",
    "SimulationError",
    "Tile",
    "Timeline",
    "Trial",
    "Tuning",
    "View",
    "arange",
    "associative_scan",
    "attention",
    "attention_backward",
    "autotune",
    "bf16",
    "block_id",
    "cdiv",
    "ceil",
    "chips",
    "clip",
    "combinations",
    "compile",
    "concat",
    "cos",
    "dequantize",
    "device_assert",
    "device_print",
    "e4m3",
    "e4m3fnuz",
    "e5m2",
    "e8m0",
    "empty",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "f16",
    "f32",
    "f64",
    "floor",
    "fma",
    "from_awq",
    "from_gptq",
    "full",
    "gelu",
    "get_cache_directory",
    "get_target",
    "grouped_k_matmul",
    "grouped_matmul",
    "i1",
    "i8",
    "i16",
    "i32",
    "i64",
    "iota",
    "kernel",
    "launch",
    "load",
    "log",
    "log1p",
    "log2",
    "matmul",
    "maximum",
    "merge_attention",
    "minimum",
    "mma",
    "next_power_of_2",
    "pack_int4",
    "pack_scales",
    "pack_weights",
    "pow",
    "predict_timeline",
    "quantize",
    "rand",
    "randn",
    "random_bits",
    "range",
    "reduce",
    "relu",
    "require",
    "rint",
    "rsqrt",
    "scaled_dot_product_attention",
    "scaled_matmul",
    "scheduled",
    "sigmoid",
    "silu",
    "simulator",
    "sin",
    "softmax_finish",
    "softmax_merge",
    "softmax_rescale",
    "softmax_start",
    "softmax_step",
    "sqrt",
    "tanh",
    "targets",
    "tf32",
    "tiles",
    "trunc",
    "u8",
    "u16",
    "u32",
    "u64",
    "unpack_int4",
    "unpack_scales",
    "where",
    "zeros",
]  # fmt: skip
