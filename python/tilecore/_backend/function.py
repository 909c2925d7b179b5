"""Emits nodes of an ATen graph as one MLIR function."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from tilecore._backend import rules  # noqa: F401 (it registers the rules)
from tilecore._backend.builder import (
    Builder,
    Tensor,
    UnsupportedError,
    get_static_size,
    invert_permutation,
)
from tilecore._backend.lowering import convert_dtype, lower_op
from tilecore._backend.nodes import (
    find_source_line,
    get_dim_order,
    get_example,
    has_contiguous_dim,
    is_empty,
    is_host_scalar,
    is_write,
)
from tilecore._language import ir
from tilecore._language.types import DType, f64, i64

_VECTOR_BYTES = 16


class Layout(NamedTuple):
    """How an array is passed to or from a function."""

    dtype: DType
    dim_order: tuple[int, ...]
    """The function's dimensions are these dimensions of the tensor."""
    has_aligned_rows: bool
    """Whether it is not empty, and its rows have a multiple of 16 bytes, in every call."""


class Function(NamedTuple):
    mlir: str
    parameters: list[Layout | DType]
    """One for each input, and then one for each of `symbols`."""
    symbols: list[Any]
    """The symbolic sizes that the function cannot read from its arrays."""
    results: list[Layout]


def _get_layout(tensor: torch.Tensor) -> Layout:
    order = get_dim_order(tensor) if has_contiguous_dim(tensor) else tuple(range(tensor.dim()))
    row_length = get_static_size(tensor.shape[order[-1]]) if order else None
    is_aligned = bool(row_length and row_length * tensor.element_size() % _VECTOR_BYTES == 0)
    is_aligned = is_aligned and all(statically_known_true(size > 0) for size in tensor.shape)
    return Layout(convert_dtype(tensor.dtype), order, is_aligned)


def find_scalar_dtype(node: Node, device: torch.device) -> DType | None:
    """Returns the type of the parameter for `node`, if it is passed by value."""
    example = get_example(node)
    if not isinstance(example, torch.Tensor):
        return f64
    if not is_host_scalar(example, device) or node.meta.get("tilecore_is_written"):
        return None
    return f64 if example.is_floating_point() else i64


def is_parameter(node: Node) -> bool:
    """Integers are expressions of symbols, and empty tensors have no elements to read."""
    example = get_example(node)
    if isinstance(example, torch.Tensor):
        return not is_empty(example)
    return isinstance(example, torch.SymFloat)


class _Emitter:
    def __init__(self, device: torch.device) -> None:
        self.builder = Builder(device)
        self.values: dict[Node, Any] = {}
        self.parameters: list[Layout | DType] = []

    def add_inputs(self, inputs: Sequence[Node]) -> None:
        builder = self.builder
        arguments: list[Any] = []
        for node in inputs:
            if dtype := find_scalar_dtype(node, builder.device):
                self.parameters.append(dtype)
                arguments.append(builder.add_scalar_parameter(dtype))
            else:
                self.parameters.append(layout := _get_layout(get_example(node)))
                shape = [get_example(node).shape[dim] for dim in layout.dim_order]
                arguments.append(builder.add_tensor_parameter(layout.dtype, shape))
        builder.bind_sizes([x for x in arguments if isinstance(x, Tensor)])
        for node, parameter, value in zip(inputs, self.parameters, arguments, strict=True):
            if isinstance(parameter, Layout):
                value = builder.emit_permute(value, invert_permutation(parameter.dim_order))
            elif isinstance(example := get_example(node), torch.Tensor):
                value = builder.emit_fill(convert_dtype(example.dtype), (), value)
            self.values[node] = value

    def _get_value(self, node: Node) -> Any:
        if node in self.values:
            return self.values[node]
        example = get_example(node)
        if isinstance(example, torch.Tensor):
            return self.builder.emit_empty(convert_dtype(example.dtype), example.shape)
        if not isinstance(example, torch.SymInt | int | float):
            raise UnsupportedError(f"it has an operand of the type {type(example).__name__}")
        return example

    def add_step(self, node: Node) -> None:
        builder = self.builder
        if line := find_source_line(node):
            builder.location = f"loc({ir.quote_string(line[0])}:{line[1]}:1)"
        args, keywords = map_arg((node.args, node.kwargs), self._get_value)
        if node.target is operator.getitem:
            self.values[node] = args[0][args[1]]
        elif is_write(node):
            self.values[node] = builder.emit_cast(args[1], args[0].dtype, args[0].shape)
        else:
            self.values[node] = lower_op(builder, node.target, args, keywords, get_example(node))

    def finish(
        self, inputs: Sequence[Node], outputs: Sequence[Node], writes: Sequence[Node]
    ) -> Function:
        builder = self.builder
        results = [_get_layout(get_example(node)) for node in outputs]
        written_indices = [inputs.index(node.args[0]) for node in writes]
        layouts: list[Any] = results + [self.parameters[index] for index in written_indices]
        values = [
            builder.emit_permute(self.values[node], layout.dim_order).value
            for node, layout in zip([*outputs, *writes], layouts, strict=True)
        ]
        ir.emit("func.return", values)
        builder.body.arguments += builder.missing_symbols.values()
        attributes = [""] * len(outputs) + [f"{{tile.writes = {x} : i64}}" for x in written_indices]
        return Function(
            ir.format_function("graph", builder.body, attributes),
            self.parameters + [i64] * len(builder.missing_symbols),
            list(builder.missing_symbols),
            results,
        )


def emit_function(
    device: torch.device, inputs: Sequence[Node], steps: Sequence[Node], outputs: Sequence[Node]
) -> Function:
    """Returns the function that evaluates `steps`, whose operands are `inputs` or earlier steps."""
    emitter = _Emitter(device)

    def emit() -> Function:
        with emitter.builder.body, torch.no_grad():
            emitter.add_inputs(inputs)
            for node in steps:
                emitter.add_step(node)
            return emitter.finish(inputs, outputs, list(filter(is_write, steps)))

    return emitter.builder.run(emit)
