"""What the gradients of `matmul` and `grouped_matmul` share.

The gradient of one input of an epilogue is another epilogue, which also reads the result's
gradient. The backward pass runs the matmul with it, so the forward pass saves no accumulator. The
compiler omits the matmul if the derivative does not depend on it.
"""

import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tilecore._language.types import STORAGE_DTYPES, get_dtype_name

_ACCUMULATOR = "%epilogue_1"
_SSA_NAME = re.compile(r"%\w+")


def create_gradient_error(
    subject: str, alternative: str = "in a custom torch.autograd.Function"
) -> RuntimeError:
    return RuntimeError(
        f"{subject} has no gradient, but an argument requires one; "
        f"call it under torch.no_grad(), or {alternative}"
    )


def convert_gradient(
    x: Tensor, dtype: torch.dtype, dims: int | tuple[int, ...]
) -> tuple[Tensor, Tensor | None]:
    """Returns `x` as `dtype`, and the powers of two that scaled it into the range of float16.

    The scales are constant along `dims`.
    """
    if x.dtype == dtype or dtype != torch.float16 or x.numel() == 0:
        return x.to(dtype), None
    widened = x.float()
    amax = widened.detach().abs().nan_to_num(0.0, 0.0).amax(dims, keepdim=True)
    scale = torch.exp2((amax.log2().ceil() - 14).clamp(min=-126))
    return (widened / scale).to(dtype), scale


def _get_mlir_type(tensor: Tensor) -> str:
    return str(STORAGE_DTYPES[get_dtype_name(tensor.dtype)])


def _format_derivative(epilogue: str, name: str, type: str, captured: Sequence[Tensor]) -> str:
    """Returns the epilogue that computes the gradient of the input `name`, which has `type`.

    The last of `captured` is the gradient of the result.
    """
    inputs = [_ACCUMULATOR, *(f"%captured{index}" for index in range(len(captured)))]

    def rename(match: re.Match[str]) -> str:
        return match[0] if match[0] in inputs and match[0] != name else f"%inner_{match[0][1:]}"

    body = _SSA_NAME.sub(rename, epilogue).replace('"linalg.yield"', '"tile.yield"')
    seed, extension = inputs[-1], ""
    if (seed_type := _get_mlir_type(captured[-1])) != "f32":
        seed, extension = "%seed", f'%seed = "arith.extf"({seed}) : ({seed_type}) -> f32\n'
    return (
        f'{extension}%derivative = "tile.derivative"({name}, {seed}) ({{\n'
        f"^bb0(%inner_{name[1:]}: {type}):\n{body}}}) : ({type}, f32) -> f32\n"
        '"linalg.yield"(%derivative) : (f32) -> ()\n'
    )


def _find_enclosing_sum(epilogue: str, name: str) -> str | None:
    """Follows `name` while its only use adds or extends it, which leaves its gradient unchanged.

    Returns the value that this ends at, or None if that is the epilogue's result.
    """
    users = [
        line
        for line in epilogue.splitlines()
        for operand in _SSA_NAME.findall(line.partition('"')[2])
        if operand == name
    ]
    if len(users) != 1:
        return name
    if users[0].startswith('"linalg.yield"'):
        return None
    user = re.match(r'(%\w+) = "arith\.(addf|extf)"', users[0])
    return _find_enclosing_sum(epilogue, user[1]) if user else name


def backpropagate_epilogue(
    run_matmul: Callable[[str, list[Tensor], str], Tensor],
    epilogue: str,
    captured: Sequence[Tensor],
    gradient: Tensor,
    is_required: Sequence[bool],
    operand_dtype: torch.dtype,
) -> tuple[Tensor, list[Tensor | None]]:
    """Returns the gradients of the accumulator and of `captured`.

    `is_required` says which of them are used, in that order.
    `run_matmul` repeats the forward call with an epilogue, its arrays and a result type.
    """
    if not epilogue:
        return gradient, []
    inputs = [(_ACCUMULATOR, "f32", is_required[0])] + [
        (f"%captured{index}", _get_mlir_type(tensor) if required else "", required)
        for index, (tensor, required) in enumerate(zip(captured, is_required[1:], strict=True))
    ]
    # The accumulator comes last: it alone can be rounded to the operands' type.
    by_sum: dict[str | None, Tensor] = {None: gradient}
    results: list[Tensor | None] = []
    for name, type, required in reversed(inputs):
        enclosing_sum = _find_enclosing_sum(epilogue, name)
        if required and enclosing_sum not in by_sum:
            is_rounded = name == _ACCUMULATOR and operand_dtype == torch.bfloat16
            arrays = [*captured, gradient]
            derivative = _format_derivative(epilogue, name, type, arrays)
            by_sum[enclosing_sum] = run_matmul(
                derivative, arrays, "bfloat16" if is_rounded else "float32"
            )
        results.insert(0, by_sum[enclosing_sum] if required else None)
    return gradient if results[0] is None else results[0], [
        None if result is None else _reduce_to(result, tensor)
        for result, tensor in zip(results[1:], captured, strict=True)
    ]


def _reduce_to(gradient: Tensor, tensor: Tensor) -> Tensor:
    """Sums `gradient` over the dimensions along which `tensor` was broadcast."""
    if gradient.shape != tensor.shape and gradient.dtype != tensor.dtype:
        gradient = gradient.float()
    return gradient.sum_to_size(tensor.shape).to(tensor.dtype)
