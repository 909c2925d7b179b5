"""`tilecore.attention_backward`: the gradients of attention, as one `tile.attention_backward`."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from tilecore._language import builders, ir
from tilecore._language.schedule import format_options
from tilecore._language.types import TensorType, f32, make_tensor_type
from tilecore._ops import attention as forward
from tilecore._ops.tensors import MAX_CACHED_FUNCTIONS, Parameter, TensorFunction
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job, Operation, add_alignment_assumption
from tilecore._runtime.dispatch import describe_call, dispatch

# These follow the arguments of the forward call.
SAVED_OPERANDS = ("out", "lse", "out_gradient", "lse_gradient")


def attention_backward(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    out_gradient: Any,
    *,
    lse_gradient: Any = None,
    captured: Sequence[Any] = (),
    **keywords: Any,
) -> tuple[Any, ...]:
    """Returns the gradients for `out, lse = attention(q, k, v, return_lse=True, **keywords)`.

    They are those of `q`, `k` and `v`, and then in float32 those of `sinks`, if it is given, and of
    each of `captured`. They have the same bits on every run. PyTorch's autograd calls this itself.

    Args:
        out_gradient, lse_gradient: The gradients of `out` and of `lse`. The default is 0.
        captured: Float arrays that the `score_mod` reads.
    """
    request = describe_call(forward.attention, (q, k, v), keywords)
    candidates = list_score_mod_arguments(request.options, len(request.arguments))
    indices = []
    for position, array in enumerate(captured):
        indices += [index for index in candidates if request.arguments[index] is array]
        if len(indices) == position:
            raise ValueError(f"captured[{position}] must be an array that the score_mod reads")
    arguments = *request.arguments, out, lse, out_gradient, lse_gradient
    gradients: tuple[Any, ...] = dispatch(
        ATTENTION_BACKWARD, (tuple(indices), *request.options), arguments, request.target
    )
    return gradients


def list_score_mod_arguments(options: Sequence[Any], argument_count: int) -> list[int]:
    """Returns the indices of the forward call's arguments that its `score_mod` reads."""
    text = forward.Options(*options).score_mod
    return [
        index
        for index in range(forward.FIRST_CAPTURED_INDEX, argument_count)
        if re.search(rf"%captured{index - forward.FIRST_CAPTURED_INDEX}\b", text)
    ]


def _read_saved_operands(call: Call, q: Array, v: Array) -> dict[str, Array]:
    arrays = {}
    for index, name in enumerate(SAVED_OPERANDS, len(call.names) - len(SAVED_OPERANDS)):
        if name == "lse_gradient" and call.objects[index] is None:
            continue
        array, is_lse = call.get_array(index), name.startswith("lse")
        dtype, shape = (f32, q.shape[:3]) if is_lse else (q.dtype, (*q.shape[:3], v.shape[3]))
        if array.dtype_name != dtype.name:
            raise TypeError(f"{name} must hold {dtype.name}, not {array.dtype_name}")
        if array.shape != shape:
            raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
        arrays[name] = call.ensure_addressable(array, -1)
    return arrays


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(
    description: forward.Description, saved: tuple[Parameter, ...], captured: tuple[str, ...]
) -> str:
    with TensorFunction("attention_backward", (*description.parameters, *saved)) as function:
        values = function.values
        operands = forward.emit_operands(function, description)
        with ir.Block() as body:
            ir.emit("tile.yield", forward.emit_attention(operands, description, returns_lse=False))
        types = [values[name].type for name in "qkv"]
        for name in ["sinks"] * ("sinks" in values) + list(captured):
            tensor_type = values[name].type
            assert isinstance(tensor_type, TensorType)
            types.append(make_tensor_type(f32, len(tensor_type.shape)))
        results = builders.attention_backward(
            **{parameter.name: values[parameter.name] for parameter in saved},
            captured=[values[name] for name in captured],
            results=types,
            regions=[body],
        )
        return function.finish(results)


class AttentionBackward(Operation):
    """Its options are the indices of the differentiated captured arguments, then the forward's."""

    name = "attention_backward"

    def get_argument_names(self, options: Sequence[Any], count: int) -> list[str]:
        names = forward.ATTENTION.get_argument_names(options[1:], count - len(SAVED_OPERANDS))
        return [*names, *SAVED_OPERANDS]

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        settings = forward.Options(*options[1:])
        arrays = forward.read_operands(call, len(call.names) - len(SAVED_OPERANDS))
        saved = _read_saved_operands(call, arrays["q"], arrays["v"])
        captured = tuple(f"captured{index - forward.FIRST_CAPTURED_INDEX}" for index in options[0])
        for array in (arrays[name] for name in captured):
            if not array.dtype.is_float:
                raise TypeError(f"{array.name} holds {array.dtype_name}, so it has no gradient")
        saved_parameters = tuple(
            Parameter(name, TensorType((None, None, None, *array.shape[3:]), array.dtype))
            for name, array in saved.items()
        )
        mlir = _create_function(forward.describe(arrays, settings), saved_parameters, captured)
        results = [
            call.allocate(
                f"the gradient of {arrays[name].name}",
                arrays[name].shape,
                arrays[name].dtype if name in ("q", "k", "v") else f32,
            )
            for name in ["q", "k", "v", *["sinks"] * ("sinks" in arrays), *captured]
        ]
        operands = arrays | saved
        aligned_operands = {
            index: array
            for index, (name, array) in enumerate(operands.items())
            if name in ("q", "k", "v", "out", "out_gradient")
        }
        # The results are dense, and have the shapes of q, k and v.
        aligned_operands |= enumerate([arrays[name] for name in "qkv"], len(operands))
        compiler_options = add_alignment_assumption(
            format_options(settings.schedule, "attention-tile"), aligned_operands
        )
        return Job(mlir, list(operands.values()), results, True, compiler_options)


ATTENTION_BACKWARD = AttentionBackward()
