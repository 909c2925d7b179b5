"""The custom ops of `tilecore.attention` become `tile.attention` and its backward op."""

import re
from collections.abc import Sequence
from typing import Any

from tilecore._backend.builder import (
    Builder,
    ResultType,
    Tensor,
    UnsupportedError,
    create_tensor_type,
    get_static_size,
)
from tilecore._backend.lowering import register
from tilecore._language import builders, ir
from tilecore._language.ir import Value
from tilecore._language.types import f32, make_tensor_type
from tilecore._ops import attention
from tilecore._ops.attention import FIRST_CAPTURED_INDEX, OPTIONAL_OPERANDS, Description, Options
from tilecore._ops.attention_backward import SAVED_OPERANDS
from tilecore._torch.attention_gradients import restore_arguments
from tilecore._torch.op_calls import parse_options


class _AttentionCall:
    """The operands and the attributes of a `tile.attention`."""

    def __init__(
        self, builder: Builder, arguments: Sequence[Any], options: str, out: ResultType
    ) -> None:
        settings = Options(*parse_options(options))
        if settings.schedule is not None:
            raise UnsupportedError("it has a schedule of its own")
        self.q, self.k, v = arguments[:3]
        if any(x.rank != 4 or get_static_size(x.shape[3]) is None for x in (self.q, self.k, v)):
            raise UnsupportedError("its head dimension is dynamic")
        self.operands = {"q": self.q.value, "k": self.k.value, "v": v.value}
        for (name, (dtype, rank)), x in zip(OPTIONAL_OPERANDS.items(), arguments[3:], strict=False):
            if x is None:
                continue
            if x.rank != rank or (x.dtype != dtype and not (x.dtype.is_float and dtype.is_float)):
                raise UnsupportedError(f"{name} is not a tensor of {dtype.name} with rank {rank}")
            self.operands[name] = builder.emit_cast(x, dtype).value
        self.captured = [_emit_captured(builder, x) for x in arguments[FIRST_CAPTURED_INDEX:]]
        self.description = Description(
            parameters=(),
            attributes=tuple(attention.get_attributes(settings).items()),
            modifiers=(self._rename(settings.score_mod), self._rename(settings.mask_mod)),
            out_type=create_tensor_type(*out),
            shares_kv=settings.shares_kv,
        )

    def _rename(self, text: str) -> str:
        return re.sub(r"%captured(\d+)", lambda x: self.captured[int(x[1])].name, text)


def _emit_captured(builder: Builder, x: Tensor) -> Value:
    """Returns `x` with the type in which a traced modifier reads it."""
    x = builder.emit_reshape(builder.emit_cast(x, x.dtype.storage_dtype), x.shape or (1,))
    result: Value = ir.emit("tensor.cast", [x.value], [make_tensor_type(x.dtype, x.rank)])[0]
    return result


def _cast_result(builder: Builder, value: Value, out: ResultType) -> Tensor:
    return builder.emit_op("tensor.cast", [value], *out)


@register("tilecore::attention")
def _lower_attention(
    builder: Builder, out: Sequence[ResultType], arguments: Sequence[Any], options: str, target: Any
) -> list[Tensor]:
    call = _AttentionCall(builder, arguments, options, out[0])
    results = attention.emit_attention(call.operands, call.description, returns_lse=len(out) == 2)
    queries, keys = get_static_size(call.q.shape[2]), get_static_size(call.k.shape[2])
    if queries is not None:
        has_lengths = keys is None or "kv_lengths" in call.operands
        attention.annotate_decoding(attention.predict_decoding(queries, keys or 0, has_lengths))
    return [_cast_result(builder, *pair) for pair in zip(results, out, strict=True)]


@register("tilecore::attention_with_gradient")
def _lower_attention_with_gradient(
    builder: Builder,
    out: Sequence[ResultType],
    tensors: Sequence[Tensor],
    presence: str,
    *args: Any,
) -> list[Tensor]:
    return _lower_attention(builder, out, restore_arguments(tensors, presence), *args)


@register("tilecore::attention_backward")
def _lower_attention_backward(
    builder: Builder,
    out: Sequence[ResultType],
    tensors: Sequence[Tensor],
    presence: str,
    captured: Sequence[int],
    options: str,
    target: Any,
) -> list[Tensor]:
    arguments, saved_count = restore_arguments(tensors, presence), len(SAVED_OPERANDS)
    saved = dict(zip(SAVED_OPERANDS, arguments[-saved_count:], strict=True))
    if saved["lse_gradient"] is None or saved["lse_gradient"].is_zero:
        del saved["lse_gradient"]
    forward_out = ResultType(saved["out"].dtype, saved["out"].shape)
    call = _AttentionCall(builder, arguments[:-saved_count], options, forward_out)
    with ir.Block() as body:
        forward = attention.emit_attention(call.operands, call.description, returns_lse=False)
        ir.emit("tile.yield", forward)
    types = [create_tensor_type(*x) for x in out[:3]]
    results = builders.attention_backward(
        **{name: x.value for name, x in saved.items()},
        captured=[call.captured[index - FIRST_CAPTURED_INDEX] for index in captured],
        results=types + [make_tensor_type(f32, len(x.shape)) for x in out[3:]],
        regions=[body],
    )
    return [_cast_result(builder, *pair) for pair in zip(results, out, strict=True)]
