"""Attention as a pair of custom ops that autograd connects.

Autograd ignores a list that contains None, so these ops take the arguments that are present, and a
string with a 1 for each of those and a 0 for each None.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilecore._language.types import get_dtype_name
from tilecore._ops.attention import ATTENTION, OPTIONAL_OPERANDS, Options, choose_result_dtype
from tilecore._ops.attention_backward import ATTENTION_BACKWARD, list_score_mod_arguments
from tilecore._torch.op_calls import format_options, parse_options, replay_or_run

_SINKS_INDEX = 3 + list(OPTIONAL_OPERANDS).index("sinks")


def _list_indices(presence: str) -> list[int]:
    return [index for index, digit in enumerate(presence) if digit == "1"]


def restore_arguments(tensors: Sequence[Any], presence: str) -> tuple[Any, ...]:
    remaining = iter(tensors)
    return tuple(next(remaining) if digit == "1" else None for digit in presence)


def create_fake_results(tensors: Sequence[Tensor], settings: Options) -> tuple[Tensor, Tensor]:
    """Returns uninitialized `out` and `lse`. `tensors` starts with q, k and v."""
    q, _, v = operands = tensors[:3]
    dtype = choose_result_dtype([get_dtype_name(x.dtype) for x in operands])
    shape = (*q.shape[:3], settings.value_head_dim or v.shape[-1])
    out = q.new_empty(shape, dtype=getattr(torch, dtype.name))
    return out, q.new_empty(q.shape[:3], dtype=torch.float32)


@torch.library.custom_op("tilecore::attention_with_gradient", mutates_args=())
def _forward_op(
    tensors: list[Tensor], presence: str, options: str, target: str | None
) -> tuple[Tensor, Tensor]:
    arguments = restore_arguments(tensors, presence)
    results: tuple[Tensor, Tensor] = replay_or_run(
        ATTENTION, parse_options(options), arguments, target
    )
    return results


@_forward_op.register_fake
def _fake_forward(
    tensors: list[Tensor], presence: str, options: str, target: str | None
) -> tuple[Tensor, Tensor]:
    return create_fake_results(tensors, Options(*parse_options(options)))


def _list_differentiated(presence: str, captured: Sequence[int]) -> list[int]:
    """Returns the index of the argument that each result of `_backward_op` is the gradient of."""
    return [0, 1, 2, *[_SINKS_INDEX] * (presence[_SINKS_INDEX] == "1"), *captured]


@torch.library.custom_op("tilecore::attention_backward", mutates_args=())
def _backward_op(
    tensors: list[Tensor], presence: str, captured: list[int], options: str, target: str | None
) -> list[Tensor]:
    arguments = restore_arguments(tensors, presence)
    settings = tuple(captured), *parse_options(options)
    return list(replay_or_run(ATTENTION_BACKWARD, settings, arguments, target))


@_backward_op.register_fake
def _fake_backward(
    tensors: list[Tensor], presence: str, captured: list[int], options: str, target: str | None
) -> list[Tensor]:
    arguments: Any = restore_arguments(tensors, presence)
    return [
        arguments[index].new_empty(
            arguments[index].shape or (1,), dtype=torch.float32 if index > 2 else None
        )
        for index in _list_differentiated(presence, captured)
    ]


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    tensors, ctx.presence, ctx.options, ctx.target = inputs
    ctx.save_for_backward(*tensors, *output)


def _differentiate(ctx: Any, out_gradient: Tensor, lse_gradient: Tensor) -> tuple[Any, ...]:
    saved, indices = ctx.saved_tensors, _list_indices(ctx.presence)
    is_required = dict(zip(indices, ctx.needs_input_grad[0], strict=True))
    settings = Options(*parse_options(ctx.options))
    captured = [i for i in list_score_mod_arguments(settings, len(ctx.presence)) if is_required[i]]
    # The schedule describes the forward kernel.
    options = format_options(*settings._replace(schedule=None))
    results = _backward_op(
        [*saved, out_gradient, lse_gradient], ctx.presence + "1111", captured, options, ctx.target
    )
    by_index = dict(zip(_list_differentiated(ctx.presence, captured), results, strict=True))
    gradients = [
        by_index[index].reshape(tensor.shape).to(tensor.dtype) if index in by_index else None
        for index, tensor in zip(indices, saved, strict=False)
    ]
    return gradients, None, None, None


_forward_op.register_autograd(_differentiate, setup_context=_save_operands)


def call_attention_with_gradient(
    options: Sequence[Any], arguments: Sequence[Any], target: str | None
) -> Any:
    settings = Options(*options)
    out, lse = _forward_op(
        [argument for argument in arguments if argument is not None],
        "".join(["0" if argument is None else "1" for argument in arguments]),
        format_options(*settings._replace(return_lse=True)),
        target,
    )
    return (out, lse) if settings.return_lse else out
