"""`grouped_matmul` and `grouped_k_matmul` as custom ops, and the gradient of the first."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilecore._language.types import get_dtype_name
from tilecore._ops.grouped_k_matmul import GROUPED_K_MATMUL, grouped_k_matmul, sum_row_ranges
from tilecore._ops.grouped_matmul import GROUPED_MATMUL, NAMES, check_ranks, grouped_matmul
from tilecore._ops.scaled_matmul import Options, choose_result_dtype
from tilecore._torch.matmul_gradients import (
    backpropagate_epilogue,
    convert_gradient,
    create_gradient_error,
)
from tilecore._torch.modes import needs_gradient
from tilecore._torch.op_calls import format_options, parse_options, replay_or_run

# The tensors that the op takes before those of the epilogue.
_OPERAND_NAMES = [name for name in NAMES if name != "out"]


@torch.library.custom_op("tilecore::grouped_matmul", mutates_args=())
def _grouped_matmul_op(
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    gather: Tensor | None,
    scatter: Tensor | None,
    bias: Tensor | None,
    alpha: Tensor | None,
    x_scale: Tensor | None,
    weight_scale: Tensor | None,
    weight_zero_point: Tensor | None,
    captured: list[Tensor],
    options: str,
    target: str | None,
) -> Tensor:
    scales = alpha, x_scale, weight_scale, weight_zero_point
    arguments = x, weights, None, offsets, gather, scatter, bias, *scales, *captured
    result: Tensor = replay_or_run(GROUPED_MATMUL, parse_options(options), arguments, target)
    return result


@_grouped_matmul_op.register_fake
def _fake_grouped_matmul(
    x: Tensor, weights: Tensor, offsets: Tensor, gather: Tensor | None, *others: Any
) -> Tensor:
    check_ranks(x=x.shape, weights=weights.shape, gather=(0,) if gather is None else gather.shape)
    rows = x if gather is None else gather
    default_dtype = choose_result_dtype(
        get_dtype_name(x.dtype), get_dtype_name(weights.dtype), NAMES
    )
    dtype = getattr(torch, Options(*parse_options(others[-2])).out_dtype or default_dtype.name)
    return x.new_empty((rows.shape[0], weights.shape[2]), dtype=dtype)


@torch.library.custom_op("tilecore::grouped_k_matmul", mutates_args=())
def _grouped_k_matmul_op(
    a: Tensor,
    b: Tensor,
    offsets: Tensor,
    a_gather: Tensor | None,
    b_gather: Tensor | None,
    options: str,
    target: str | None,
) -> Tensor:
    arguments = a, b, None, offsets, a_gather, b_gather
    result: Tensor = replay_or_run(GROUPED_K_MATMUL, parse_options(options), arguments, target)
    return result


@_grouped_k_matmul_op.register_fake
def _fake_grouped_k_matmul(a: Tensor, b: Tensor, offsets: Tensor, *others: Any) -> Tensor:
    check_ranks(a=a.shape, b=b.shape, offsets=offsets.shape)
    out_dtype = parse_options(others[-2])[1]
    shape = offsets.shape[0] - 1, a.shape[1], b.shape[1]
    return a.new_empty(shape, dtype=getattr(torch, out_dtype) if out_dtype else a.dtype)


def _find_undifferentiable(operands: dict[str, Any], is_required: dict[str, bool]) -> str | None:
    """Describes the part of a call that has no gradient, if one is required of it."""
    factors = [name for name in _OPERAND_NAMES[-4:] if operands[name] is not None]
    if any(is_required[name] for name in factors):
        return "grouped_matmul's alpha or scale"
    is_16_bit = operands["x"].element_size() == operands["weights"].element_size() == 2
    if (is_required["x"] or is_required["weights"]) and (factors or not is_16_bit):
        return "grouped_matmul with alpha, with scales or of fp8"
    return None


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *operands, captured, ctx.options, ctx.target = inputs
    ctx.save_for_backward(*operands, *captured)


def _sum_gathered_rows(
    rows: Tensor, gather: Tensor, offsets: Tensor, count: int, target: str | None
) -> Tensor:
    """Adds each grouped row r to row `gather[r]` of `count` rows, in a fixed order."""
    positions = torch.arange(gather.shape[0], device=gather.device)
    is_grouped = (positions >= offsets[0]) & (positions < offsets[-1])
    destinations, order = torch.where(is_grouped, gather, count).sort(stable=True)
    starts = torch.arange(count + 1, dtype=gather.dtype, device=gather.device)
    ranges = torch.searchsorted(destinations, starts, out_int32=True)
    result: Tensor = sum_row_ranges(rows, order.int(), ranges, target=target)
    return result


def _compute_operand_gradients(
    operands: dict[str, Any], is_required: dict[str, bool], gradient: Tensor, target: str | None
) -> dict[str, Tensor]:
    """Returns the gradients of x, the weights and the bias, from that of the accumulator."""
    x, weights, offsets, gather, scatter = (operands[name] for name in _OPERAND_NAMES[:5])
    dtype = torch.float16 if x.dtype == torch.float16 else torch.bfloat16
    gradient, scale = convert_gradient(gradient, dtype, (0, 1))
    keywords: dict[str, Any] = {"target": target}
    keywords["out_dtype"] = None if scale is None else torch.float32
    results = {}
    if is_required["x"]:
        rows = grouped_matmul(gradient, weights.mT, offsets, gather=scatter, **keywords)
        results["x"] = (
            rows
            if gather is None
            else _sum_gathered_rows(rows, gather, offsets, x.shape[0], target)
        )
    if is_required["weights"]:
        # The gradient gets the layout of the weights, so that autograd need not copy it.
        is_transposed = weights.stride(1) < weights.stride(2)
        (a, a_gather), (b, b_gather) = [(x, gather), (gradient, scatter)][:: 1 - 2 * is_transposed]
        product = grouped_k_matmul(a, b, offsets, a_gather=a_gather, b_gather=b_gather, **keywords)
        results["weights"] = product.mT if is_transposed else product
    if is_required["bias"]:
        # Eight columns make aligned rows.
        ones, keywords["out_dtype"] = gradient.new_ones(gradient.shape[0], 8), torch.float32
        results["bias"] = grouped_k_matmul(ones, gradient, offsets, b_gather=scatter, **keywords)[
            :, 0
        ]
    return {
        name: (result if scale is None else result * scale).to(operands[name].dtype)
        for name, result in results.items()
    }


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    saved, count = ctx.saved_tensors, len(_OPERAND_NAMES)
    operands, captured = dict(zip(_OPERAND_NAMES, saved, strict=False)), saved[count:]
    is_required = dict(zip(_OPERAND_NAMES, ctx.needs_input_grad, strict=False))
    if subject := _find_undifferentiable(operands, is_required):
        raise create_gradient_error(subject)
    settings = Options(*parse_options(ctx.options))

    def run_matmul(epilogue: str, arrays: list[Tensor], out_dtype: str) -> Tensor:
        options = format_options(*settings._replace(epilogue=epilogue, out_dtype=out_dtype))
        result: Tensor = _grouped_matmul_op(*saved[:count], arrays, options, ctx.target)
        return result

    needs_operands = any(is_required.values())
    required = [needs_operands, *(ctx.needs_input_grad[count] if captured else ())]
    gradient, captured_gradients = backpropagate_epilogue(
        run_matmul, settings.epilogue, captured, gradient, required, operands["x"].dtype
    )
    results = {}
    if needs_operands:
        with torch.autocast("cuda" if gradient.is_cuda else "cpu", enabled=False):
            results = _compute_operand_gradients(operands, is_required, gradient, ctx.target)
    return *map(results.get, _OPERAND_NAMES), captured_gradients, None, None


_grouped_matmul_op.register_autograd(_differentiate, setup_context=_save_operands)


def call_grouped_matmul(arguments: Sequence[Any], options: str, target: str | None) -> Tensor:
    """`arguments` are those of `GROUPED_MATMUL`, without `out`."""
    operands = dict(zip(_OPERAND_NAMES, arguments, strict=False))
    is_required = {name: needs_gradient([operand]) for name, operand in operands.items()}
    if subject := _find_undifferentiable(operands, is_required):
        raise create_gradient_error(subject)
    captured = list(arguments[len(operands) :])
    result: Tensor = _grouped_matmul_op(*operands.values(), captured, options, target)
    return result


def call_grouped_k_matmul(arguments: Sequence[Any], options: str, target: str | None) -> Tensor:
    """`arguments` are those of `GROUPED_K_MATMUL`, without `out`."""
    result: Tensor = _grouped_k_matmul_op(*arguments, options, target)
    return result
