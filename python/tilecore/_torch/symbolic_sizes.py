"""Prepares a kernel's call on the symbolic sizes and integers of `torch.compile`.

Each comparison of one becomes a guard of the graph, so the graph serves exactly the calls that
would get the same program.
"""

import json
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from tilecore._language.types import i32, i64
from tilecore._runtime import dispatch
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Launch, Request, Scalar

Operand = Array | Scalar


def get_example(number: Any) -> Any:
    """Returns the value that `number` has in the call that is being compiled, with no guard."""
    return number.node.hint if isinstance(number, torch.SymInt) else number


def map_integers(operand: Operand, function: Callable[[Any], Any]) -> Operand:
    """Applies `function` to the sizes and strides of an array, or to the value of an integer."""
    if isinstance(operand, Array):
        shape, strides = (tuple(map(function, x)) for x in (operand.shape, operand.strides))
        return replace(operand, shape=shape, strides=strides)
    is_symbolic = isinstance(operand.value, torch.SymInt)
    return operand._replace(value=function(operand.value)) if is_symbolic else operand


def _is_symbolic(operand: Operand) -> bool:
    numbers = (*operand.shape, *operand.strides) if isinstance(operand, Array) else [operand.value]
    return any(isinstance(number, torch.SymInt) for number in numbers)


class _SymbolicIntegerCall(Call):
    def read_scalar(self, index: int) -> Scalar:
        number: Any = self.objects[index]
        if not isinstance(number, torch.SymInt):
            return super().read_scalar(index)
        value: Any = number
        return Scalar(self.names[index], i32 if i32.can_hold(value) else i64, value, index, i64)

    def get_scalar_bits(self, index: int) -> Any:
        number = self.objects[index]
        return number if isinstance(number, torch.SymInt) else super().get_scalar_bits(index)


def _divide(x: Any, y: Any, rounds_up: bool = False) -> Any:
    """Rounds towards zero or else up. As in the runtime, a divisor of 0 gives 0."""
    if y == 0:
        return 0
    if y < 0:
        x, y = -x, -y
    return (x + y - 1) // y if rounds_up or x < 0 else x // y


def _apply_mask(x: Any, y: Any) -> Any:
    """Returns `x & y`. Most masks only make the arithmetic wrap, and keep every bit."""
    is_low_bit_mask = isinstance(y, int) and y > 0 and y & (y + 1) == 0
    if not is_low_bit_mask:
        return x & y
    return x if y >= 2**31 - 1 and 0 <= x <= y else x % (y + 1)


# By the name of an expression in a manifest.
_BINARY_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "ceildiv": lambda x, y: _divide(x, y, rounds_up=True),
    "rem": lambda x, y: 0 if y == 0 else x % abs(y) if x >= 0 else -(-x % abs(y)),
    "min": torch.sym_min,
    "max": torch.sym_max,
    "and": _apply_mask,
    "or": operator.or_,
    "equal": lambda x, y: int(bool(x == y)),
    "less": lambda x, y: int(bool(x < y)),
}


class _ExpressionEvaluator:
    """Evaluates a manifest's expressions on demand, so that unused ones add no guards."""

    def __init__(self, expressions: Sequence[Sequence[Any]], arguments: Sequence[Any]) -> None:
        self.expressions, self.arguments = expressions, arguments
        self.values: dict[int, Any] = {}

    def evaluate(self, index: int) -> Any:
        if index not in self.values:
            self.values[index] = self._apply(*self.expressions[index])
        return self.values[index]

    def _apply(self, kind: str, *operands: int) -> Any:
        if kind == "constant":
            return operands[0]
        if kind == "size":
            return self.arguments[operands[0]].shape[operands[1]]
        if kind == "scalar":
            scalar = self.arguments[operands[0]]
            return scalar.value if isinstance(scalar.value, torch.SymInt) else scalar.bits
        if kind == "select":
            return self.evaluate(operands[1] if self.evaluate(operands[0]) else operands[2])
        right = self.evaluate(operands[1])
        # `//` tests the remainder and then the signs. Only the former varies between calls.
        if kind == "and" and isinstance(right, int) and right == 0:
            return 0
        return _BINARY_FUNCTIONS[kind](self.evaluate(operands[0]), right)


def _allocate_results(launch: Launch) -> list[Array]:
    manifest = json.loads(launch.program.dispatch_manifest)
    evaluator = _ExpressionEvaluator(manifest["expressions"], launch.job.arguments)
    results = zip(manifest["results"], launch.job.result_dtypes, strict=True)
    return [
        launch.call.allocate(f"result {index}", list(map(evaluator.evaluate, x["sizes"])), dtype)
        for index, (x, dtype) in enumerate(results)
    ]


def prepare_kernel(request: Request) -> Launch:
    """Returns the launch of a kernel, with its results if their sizes are symbolic.

    Floats and booleans become constants of the graph, as does everything if the call is tuned.
    """
    constant_types = {torch.SymFloat: float, torch.SymBool: bool}
    arguments = [constant_types.get(type(x), lambda x: x)(x) for x in request.arguments]
    request = request._replace(arguments=tuple(arguments))
    launch = _SymbolicIntegerCall(request).prepare()
    if (choice := dispatch.load_tuning(launch, get_example)) is not None:
        for operand in launch.job.arguments:
            map_integers(operand, int)  # `int` adds a guard on the value.
        launch = dispatch.prepare_choice(request, choice, _SymbolicIntegerCall)
    if any(map(_is_symbolic, launch.job.arguments)):
        launch.job = launch.job._replace(results=_allocate_results(launch))
    return launch
