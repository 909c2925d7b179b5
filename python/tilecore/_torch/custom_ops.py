"""The functions as PyTorch's custom ops, for autograd, `torch.compile` and tensor subclasses."""

import ast
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tilecore._language.ir import specialize_number
from tilecore._language.types import f32, f64, get_dtype_name, i1, i32, i64
from tilecore._ops import matmul, scaled_matmul
from tilecore._ops.attention import ATTENTION, FIRST_CAPTURED_INDEX, OUT_INDEX, Options
from tilecore._ops.attention_backward import ATTENTION_BACKWARD
from tilecore._ops.grouped_k_matmul import GROUPED_K_MATMUL
from tilecore._ops.grouped_matmul import GROUPED_MATMUL
from tilecore._ops.kernel import Kernel
from tilecore._ops.matmul import MATMUL, MatmulBase, infer_shape, to_result_dtype
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Launch, Operation, Request
from tilecore._torch import guards
from tilecore._torch.attention_gradients import call_attention_with_gradient, create_fake_results
from tilecore._torch.gradients import call_with_gradient
from tilecore._torch.grouped_matmul import call_grouped_k_matmul, call_grouped_matmul
from tilecore._torch.matmul_gradients import (
    backpropagate_epilogue,
    convert_gradient,
    create_gradient_error,
)
from tilecore._torch.modes import has_ambiguous_input, has_tangent, needs_gradient
from tilecore._torch.op_calls import (
    format_options,
    parse_options,
    replay_or_run,
    specialize_constant,
)
from tilecore._torch.symbolic_sizes import get_example, map_integers, prepare_kernel

_REQUIRED_ARGUMENTS = "a", "b", "q", "k", "v", "x", "weights", "offsets"
# Inductor cannot print a string that contains a line break.
_parse_text = functools.lru_cache(maxsize=1024)(ast.literal_eval)


@torch.library.custom_op("tilecore::matmul", mutates_args=())
def _matmul_op(
    a: Tensor, b: Tensor, captured: list[Tensor], options: str, target: str | None
) -> Tensor:
    result: Tensor = replay_or_run(MATMUL, parse_options(options), (a, b, None, *captured), target)
    return result


@_matmul_op.register_fake
def _fake_matmul(
    a: Tensor, b: Tensor, captured: list[Tensor], options: str, target: str | None
) -> Tensor:
    settings = matmul.Options(*parse_options(options))
    default_dtype = matmul.choose_result_dtype(
        get_dtype_name(a.dtype), get_dtype_name(b.dtype), settings
    )
    dtype = getattr(torch, settings.out_dtype or default_dtype.name)
    return a.new_empty(infer_shape(a.shape, b.shape), dtype=dtype)


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, captured, ctx.options, ctx.target = inputs
    ctx.save_for_backward(a, b, *captured)


def _compute_operand_gradient(operand: Tensor, x: Tensor, y: Tensor, target: str | None) -> Tensor:
    """Returns `x @ y`, reduced over the batch dimensions along which `operand` was broadcast."""
    if operand.dim() == 2 and x.dim() > 2 and x.shape[:-2] == y.shape[:-2]:
        x, y = x.movedim(-2, 0).flatten(1), y.flatten(0, -2)
    x, x_scale = convert_gradient(x, operand.dtype, -1)
    y, y_scale = convert_gradient(y, operand.dtype, -2)
    scale = y_scale if x_scale is None else x_scale
    # Float32 reaches this only if the forward call allowed tf32.
    with torch.autocast("cuda" if operand.is_cuda else "cpu", enabled=False):
        if scale is None and infer_shape(x.shape, y.shape) == operand.shape:
            return matmul.matmul(x, y, tf32=True, target=target)
        result: Tensor = matmul.matmul(x, y, out_dtype=torch.float32, tf32=True, target=target)
    return (
        (result if scale is None else result * scale).sum_to_size(operand.shape).to(operand.dtype)
    )


def _differentiate_matmul(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    a, b, *captured = ctx.saved_tensors
    settings = matmul.Options(*parse_options(ctx.options))
    needs_operands = any(ctx.needs_input_grad[:2])
    if needs_operands and a.element_size() == 1:
        raise create_gradient_error("matmul of fp8")

    def run_matmul(epilogue: str, arrays: list[Tensor], out_dtype: str) -> Tensor:
        options = format_options(*settings._replace(epilogue=epilogue, out_dtype=out_dtype))
        result: Tensor = _matmul_op(a, b, arrays, options, ctx.target)
        return result

    is_required = [needs_operands, *(ctx.needs_input_grad[2] if captured else ())]
    gradient, captured_gradients = backpropagate_epilogue(
        run_matmul, settings.epilogue, captured, gradient, is_required, a.dtype
    )
    if needs_operands and a.dtype != torch.float16:  # Its range is that of float32.
        gradient = gradient.to(a.dtype)
    left, right = a, b
    if b.dim() == 1:
        right, gradient = b.unsqueeze(1), gradient.unsqueeze(-1)
    if a.dim() == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    a_gradient = b_gradient = None
    if ctx.needs_input_grad[0]:
        a_gradient = _compute_operand_gradient(left, gradient, right.mT, ctx.target).view_as(a)
    if ctx.needs_input_grad[1]:
        b_gradient = _compute_operand_gradient(right, left.mT, gradient, ctx.target).view_as(b)
    return a_gradient, b_gradient, captured_gradients, None, None


_matmul_op.register_autograd(_differentiate_matmul, setup_context=_save_operands)


@torch.library.custom_op("tilecore::scaled_matmul", mutates_args=())
def _scaled_matmul_op(
    tensors: list[Tensor | None],
    factor: float | None,
    captured: list[Tensor],
    options: str,
    target: str | None,
) -> Tensor:
    """`tensors` has a, b, their scales, alpha and, except in the first version, b's zero points."""
    a, b, a_scale, b_scale, alpha, zero_point = [*tensors, None][:6]
    arguments = a, b, None, a_scale, b_scale, alpha, factor, zero_point, *captured
    result: Tensor = replay_or_run(
        scaled_matmul.SCALED_MATMUL, parse_options(options), arguments, target
    )
    return result


@_scaled_matmul_op.register_fake
def _fake_scaled_matmul(
    tensors: list[Tensor], factor: float, captured: list[Tensor], options: str, target: str | None
) -> Tensor:
    a, b = tensors[:2]
    shape = scaled_matmul.infer_result_shape(a.shape, b.shape)
    default_dtype = scaled_matmul.choose_result_dtype(
        get_dtype_name(a.dtype), get_dtype_name(b.dtype)
    )
    dtype = getattr(
        torch, scaled_matmul.Options(*parse_options(options)).out_dtype or default_dtype.name
    )
    return a.new_empty(shape, dtype=dtype)


# The counts of options and of uncaptured operands in the first version of `tilecore::attention`.
_FIRST_OPTION_COUNT, _FIRST_OPERAND_COUNT = 9, 10


def _read_attention_call(tensors: Sequence[Any], text: str) -> tuple[Options, tuple[Any, ...]]:
    *fields, schedule = options = parse_options(text)
    arguments = list(tensors)
    if len(options) == _FIRST_OPTION_COUNT:
        absent = [None] * (FIRST_CAPTURED_INDEX - _FIRST_OPERAND_COUNT)
        arguments[_FIRST_OPERAND_COUNT:_FIRST_OPERAND_COUNT] = absent
    return Options(*fields)._replace(schedule=schedule), tuple(arguments)


@torch.library.custom_op("tilecore::attention", mutates_args=())
def _attention_op(tensors: list[Tensor | None], options: str, target: str | None) -> list[Tensor]:
    settings, arguments = _read_attention_call(tensors, options)
    results = replay_or_run(ATTENTION, tuple(settings), arguments, target)
    return list(results) if isinstance(results, tuple) else [results]


@_attention_op.register_fake
def _fake_attention(tensors: list[Tensor], options: str, target: str | None) -> list[Tensor]:
    settings = _read_attention_call(tensors, options)[0]
    return list(create_fake_results(tensors, settings)[: 1 + settings.return_lse])


# By the letter that encodes each in the `order` of `_launch_op`.
_SCALAR_DTYPES = {"b": i1, "i": i32, "l": i64, "f": f32, "d": f64}
_SCALAR_LETTERS = {dtype: letter for letter, dtype in _SCALAR_DTYPES.items()}


class _TracedKernel(Operation):
    """A kernel that has been traced. Its options are its MLIR and the `order` of `_launch_op`."""

    name = "kernel"

    def get_argument_names(self, options: tuple[str, str], count: int) -> list[str]:
        return [f"operand {index}" for index in range(count)]

    def prepare(self, call: Call, options: tuple[str, str]) -> Job:
        mlir, order = options
        arguments = [
            call.arrays.get(i) or call.get_scalar(i)._replace(dtype=_SCALAR_DTYPES[letter])
            for i, letter in enumerate(order)
        ]
        return Job(mlir, arguments, [call.get_array(i) for i in range(len(order), len(call.names))])

    def apply_choice(self, options: tuple[str, str], choice: Mapping[str, Any]) -> tuple[str, str]:
        return options


_TRACED_KERNEL = _TracedKernel()


@torch.library.custom_op("tilecore::launch", mutates_args=["written"])
def _launch_op(
    read: list[Tensor],
    written: list[Tensor],
    integers: list[int],
    floats: list[float],
    order: str,
    mlir: str,
    target: str,
) -> None:
    """`order` encodes the list of each argument. The results are the rest of `written`."""
    lists: dict[str, Any] = {
        "r": iter(read),
        "w": iter(written),
        **dict.fromkeys("bil", iter(integers)),
        **dict.fromkeys("fd", iter(floats)),
    }
    arguments = [next(lists[letter]) for letter in order]
    replay_or_run(_TRACED_KERNEL, (_parse_text(mlir), order), (*arguments, *lists["w"]), target)


def _guard_graph(kernel: Kernel, constants: dict[str, Any], launch: Launch) -> None:
    """Makes `torch.compile` discard its graph once the trace in `launch` is stale."""
    if guards.reads_deferred_write(kernel.create_guard(constants)):
        raise RuntimeError(
            f"{kernel.name} reads state that the compiled function modifies before the call; "
            "pass the value as an argument, or modify it outside torch.compile"
        )
    examples = [map_integers(operand, get_example) for operand in launch.job.arguments]
    is_stale = kernel.create_staleness_check(
        replace(launch, job=launch.job._replace(arguments=examples))
    )
    if is_stale():
        raise RuntimeError(
            f"{kernel.name} gives a different trace at each call, "
            "which torch.compile cannot capture"
        )
    guards.install_compile_guard(is_stale, f"the trace of {kernel.name} is unchanged")


@torch.compiler.allow_in_graph
def _call_kernel(
    kernel_id: int, constants: dict[str, Any], target: str | None, *arguments: Any
) -> Any:
    """Runs on PyTorch's fake tensors too, whose sizes may be symbolic."""
    kernel = Kernel.by_id[kernel_id]
    if needs_gradient(arguments):
        return call_with_gradient(kernel, constants, target, arguments)
    launch = prepare_kernel(Request(kernel, kernel.make_options(constants), arguments, target))
    if guards.is_building_graph():
        _guard_graph(kernel, constants, launch)
    launch.bind()
    lists: dict[str, list[Any]] = {letter: [] for letter in "rwif"}
    order = ""
    for operand in launch.operands:
        if isinstance(operand, Array):
            order += "w" if operand in launch.written else "r"
            lists[order[-1]].append(operand.owner)
        else:
            order += _SCALAR_LETTERS[operand.dtype]
            value = int(operand.value) if operand.dtype == i1 else operand.value
            lists["f" if operand.dtype.is_float else "i"].append(value)
    _launch_op(
        *lists.values(),
        order[: len(launch.job.arguments)],
        ascii(launch.job.mlir),
        launch.call.device.target,
    )
    return launch.finish()


def _copy_to_out(result: Tensor, out: Tensor | None) -> Tensor:
    if out is not None and (out.shape != result.shape or out.dtype != result.dtype):
        raise ValueError(f"out must hold {result.dtype} and have the shape {tuple(result.shape)}")
    return result if out is None else out.copy_(result)


def _call_matmul(
    operation: MatmulBase, options: Sequence[Any], arguments: Sequence[Any], target: str | None
) -> Tensor:
    epilogue, out_dtype, *others = options
    a, b, out, *rest = arguments
    if needs_gradient(arguments):
        if operation not in (MATMUL, GROUPED_MATMUL):
            raise create_gradient_error(operation.name)
        if out is not None or (a.element_size() == 1 and needs_gradient((a, b))):
            raise create_gradient_error(f"{operation.name} with out or of fp8")
    if out_dtype is None and out is not None:
        out_dtype = out.dtype
    text = format_options(
        epilogue, None if out_dtype is None else to_result_dtype(out_dtype).name, *others
    )
    if operation is MATMUL:
        result: Tensor = _matmul_op(a, b, rest, text, target)
    elif operation is GROUPED_MATMUL:
        result = call_grouped_matmul([a, b, *rest], text, target)
    elif operation is GROUPED_K_MATMUL:
        result = call_grouped_k_matmul([a, b, *rest], text, target)
    else:
        a_scale, b_scale, alpha, factor, zero_point, *captured = rest
        tensors = [a, b, a_scale, b_scale, alpha, zero_point]
        result = _scaled_matmul_op(tensors, factor, captured, text, target)
    return _copy_to_out(result, out)


def _call_attention(options: Sequence[Any], arguments: Sequence[Any], target: str | None) -> Any:
    out = arguments[OUT_INDEX]
    if needs_gradient(arguments):
        if out is not None:
            raise create_gradient_error("attention with out")
        return call_attention_with_gradient(options, arguments, target)
    tensors = [*arguments[:OUT_INDEX], None, *arguments[OUT_INDEX + 1 :]]
    result, *lse = _attention_op(tensors, format_options(*options), target)
    result = _copy_to_out(result, out)
    return (result, *lse) if lse else result


def call_custom_op(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    if torch.jit.is_tracing():  # Its graphs drop an op that only writes to its arguments.
        raise RuntimeError(f"torch.jit.trace cannot record {operation.name}; use torch.export")
    if has_ambiguous_input(arguments):
        raise RuntimeError(
            f"{operation.name} gets the same input of make_fx twice, so the graph cannot tell it "
            'from a captured tensor; trace with tracing_mode="fake", or with a clone of it'
        )
    if has_tangent(arguments):
        raise RuntimeError(
            f"{operation.name} has no forward-mode derivative, but an argument has a tangent"
        )
    if not isinstance(operation, Kernel):
        for name, argument in zip(
            operation.get_argument_names(options, len(arguments)), arguments, strict=True
        ):
            is_absent = argument is None and name not in _REQUIRED_ARGUMENTS
            if not isinstance(argument, Tensor) and not is_absent and name != "multiplier":
                raise TypeError(
                    f"{name} must be a tensor, as the others are, not {type(argument).__name__}"
                )
    if isinstance(operation, MatmulBase):
        return _call_matmul(operation, options, arguments, target)
    if isinstance(operation, Kernel):
        if needs_gradient(arguments) and operation.gradient is None:
            raise create_gradient_error(operation.name, "give it one with register_autograd")
        constants = {name: specialize_constant(value) for name, value in options[0]}
        return _call_kernel(specialize_number(operation.id), constants, target, *arguments)
    if operation is ATTENTION_BACKWARD:
        raise RuntimeError(
            "attention_backward takes only plain tensors that require no gradient; "
            "detach them, or let autograd differentiate attention"
        )
    return _call_attention(options, arguments, target)
