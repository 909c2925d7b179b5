"""Builds a function of linalg ops whose sizes are PyTorch's symbolic integers."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilecore._language import ir
from tilecore._language.ir import Block, Value
from tilecore._language.tiles import PREDICATES, Tile, convert_to_type
from tilecore._language.types import INDEX, DType, TensorType, bf16, f16, f32, i1, i64

Size = Any
"""An `int` or a `torch.SymInt`."""
Shape = Sequence[Size]
Map = Sequence[int | str]
"""For each dimension of an operand, the index of its loop or the text of an affine expression."""

_DYNAMIC = -(2**63)
_SIZE_OPS = {"Add": "addi", "Mul": "muli", "Max": "maxsi", "Min": "minsi"}
_DIVISION_OPS = {"FloorDiv": "divsi", "CleanDiv": "divsi", "Mod": "remsi", "PythonMod": "remsi"}


class UnsupportedError(Exception):
    """An op cannot be lowered. The message completes the remark "OP runs in PyTorch: "."""


@dataclass(frozen=True, eq=False)
class Tensor:
    value: Value
    dtype: DType
    shape: tuple[Size, ...]
    is_zero: bool = False
    """Whether every element is known to be 0."""

    @property
    def rank(self) -> int:
        return len(self.shape)


class ResultType(NamedTuple):
    dtype: DType
    shape: tuple[Size, ...]


def to_expression(size: Size) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def get_static_size(size: Size) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_number else None


def have_equal_sizes(x: Shape, y: Shape) -> bool:
    """Returns whether the shapes are equal in every call. It adds no guard."""
    pairs = zip(x, y, strict=False)
    return len(x) == len(y) and all(statically_known_true(a == b) for a, b in pairs)


def create_tensor_type(dtype: DType, shape: Shape) -> TensorType:
    return TensorType(tuple(map(get_static_size, shape)), dtype)


def get_compute_dtype(dtype: DType) -> DType:
    """Returns the type in which PyTorch's kernels compute a result of `dtype`."""
    return f32 if dtype in (f16, bf16) else dtype


def get_broadcast_map(operand_shape: Shape, shape: Shape) -> Map:
    """Returns the map that broadcasts `operand_shape` to `shape`, aligned at their ends."""
    return [
        "0" if get_static_size(size) == 1 and get_static_size(shape[loop]) != 1 else loop
        for loop, size in enumerate(operand_shape, len(shape) - len(operand_shape))
    ]


def _format_map(loop_count: int, results: Map) -> str:
    loops = ", ".join(f"d{loop}" for loop in range(loop_count))
    texts = (result if isinstance(result, str) else f"d{result}" for result in results)
    return f"affine_map<({loops}) -> ({', '.join(texts)})>"


def _emit_index_op(name: str, x: Value, y: Value) -> Value:
    result: Value = ir.emit(f"arith.{name}", [x, y], [INDEX])[0]
    return result


def emit_loop_index(loop: int) -> Value:
    """Returns the index of `loop`, in the body of a `linalg.generic`."""
    index: Value = ir.emit("linalg.index", [], [INDEX], {"dim": f"{loop} : i64"})[0]
    return index


def convert_index(index: Value) -> Tile:
    integer: Tile = ir.emit("arith.index_cast", [index], [i64])[0]
    return integer


def emit_extract(tensor: Tensor, indices: Sequence[Value]) -> Tile:
    """Returns an element of `tensor`. Each of `indices` is an `index` or an i64."""
    operands = [
        x if x.type == INDEX else ir.emit("arith.index_cast", [x], [INDEX])[0] for x in indices
    ]
    element: Tile = ir.emit("tensor.extract", [tensor.value, *operands], [tensor.dtype])[0]
    return element


def emit_assertion(condition: Value, message: str) -> None:
    ir.emit("cf.assert", [condition], [], {"msg": ir.quote_string(message)})


def emit_tm_tensor_op(
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    element_dtypes: Sequence[DType],
    compute: Callable[..., Tile],
    **attributes: str,
) -> list[Tensor]:
    """Emits an op of torch-mlir's dialect for scans, sorts and scatters."""
    with ir.Block(element_dtypes) as body:
        ir.emit("tm_tensor.yield", [compute(*body.arguments)])
    attributes["operandSegmentSizes"] = f"array<i32: {len(inputs)}, {len(outputs)}>"
    types = [create_tensor_type(x.dtype, x.shape) for x in outputs]
    operands = [x.value for x in (*inputs, *outputs)]
    results = ir.emit(f"tm_tensor.{name}", operands, types, attributes, [body])
    return [Tensor(value, x.dtype, x.shape) for value, x in zip(results, outputs, strict=True)]


class Builder(ir.Trace):
    """The state of one function. Its methods must be called within `run` and `with body`."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(None)
        self.device = device
        self.body: Block = self.run(Block)
        self.missing_symbols: dict[Any, Value] = {}
        """The parameter of each symbol that is not the size of a tensor parameter."""
        self.decomposed_ops: list[Any] = []
        """The ops whose decompositions are being lowered, outermost first."""
        self._sizes: dict[Any, Value] = {}

    @contextlib.contextmanager
    def _insert_in_body(self) -> Iterator[None]:
        """Makes new ops precede the op whose region is being built."""
        open_blocks, self.blocks = self.blocks, [self.body]
        try:
            yield
        finally:
            self.blocks = open_blocks

    def add_scalar_parameter(self, dtype: DType) -> Tile:
        parameter: Tile = self.body.create_value(dtype)
        self.body.arguments.append(parameter)
        return parameter

    def add_tensor_parameter(self, dtype: DType, shape: Shape) -> Tensor:
        parameter = self.body.create_value(create_tensor_type(dtype, shape))
        self.body.arguments.append(parameter)
        return Tensor(parameter, dtype, tuple(shape))

    def bind_sizes(self, parameters: Sequence[Tensor]) -> None:
        """Defines symbols by the sizes of `parameters`, and asserts that the other sizes agree."""
        dims = [
            (to_expression(size), parameter, dim)
            for parameter in parameters
            for dim, size in enumerate(parameter.shape)
            if get_static_size(size) is None
        ]
        for expression, parameter, dim in sorted(dims, key=lambda x: not x[0].is_Symbol):
            (size,) = ir.emit("tensor.dim", [parameter.value, self.emit_size(dim)], [INDEX])
            if expression.is_Symbol and expression not in self._sizes:
                self._sizes[expression] = size
                continue
            operands = [size, self._emit_expression(expression)]
            predicate = {"predicate": f"{PREDICATES['eq'][0]} : i64"}
            (is_equal,) = ir.emit("arith.cmpi", operands, [i1], predicate)
            emit_assertion(is_equal, "the arguments' dynamic sizes must agree with the graph")

    def emit_size(self, size: Size) -> Value:
        """Returns `size` as an `index`."""
        with self._insert_in_body():
            return self._emit_expression(to_expression(size))

    def emit_integer(self, integer: Size) -> Tile:
        """Returns `integer` as an i64."""
        if (constant := get_static_size(integer)) is not None:
            return convert_to_type(constant, i64)
        return convert_index(self.emit_size(integer))

    def _emit_expression(self, expression: Any) -> Value:
        if expression not in self._sizes:
            self._sizes[expression] = self._emit_new_expression(expression)
        return self._sizes[expression]

    def _emit_new_expression(self, expression: Any) -> Any:
        if expression.is_Integer:
            return ir.emit("arith.constant", [], [INDEX], {"value": f"{expression} : index"})[0]
        if expression.is_Symbol:
            parameter = self.missing_symbols[expression] = self.body.create_value(i64)
            if expression.is_nonnegative:
                emit_assertion(parameter >= 0, "a dynamic size must not be negative")
            return ir.emit("arith.index_cast", [parameter], [INDEX])[0]
        kind, terms = type(expression).__name__, expression.args
        if kind == "Pow" and terms[1].is_Integer and terms[1] > 0:
            kind, terms = "Mul", [terms[0]] * int(terms[1])
        is_division = kind in _DIVISION_OPS and terms[1].is_nonnegative
        if kind not in _SIZE_OPS and not is_division:
            raise UnsupportedError(f"the host cannot compute the size {expression}")
        values = list(map(self._emit_expression, terms))
        if is_division and not terms[0].is_nonnegative:
            # The host divides with truncation, so the result starts from Python's remainder.
            dividend, divisor = values
            shifted = _emit_index_op("addi", _emit_index_op("remsi", dividend, divisor), divisor)
            remainder = _emit_index_op("remsi", shifted, divisor)
            if _DIVISION_OPS[kind] == "remsi":
                return remainder
            values[0] = _emit_index_op("subi", dividend, remainder)
        name = (_SIZE_OPS | _DIVISION_OPS)[kind]
        return functools.reduce(functools.partial(_emit_index_op, name), values)

    def _emit_dynamic_sizes(self, sizes: Shape) -> list[Value]:
        return [self.emit_size(size) for size in sizes if get_static_size(size) is None]

    def emit_op(
        self, name: str, operands: Sequence[Value], dtype: DType, shape: Shape, **attributes: str
    ) -> Tensor:
        (result,) = ir.emit(name, operands, [create_tensor_type(dtype, shape)], attributes)
        return Tensor(result, dtype, tuple(shape))

    def emit_empty(self, dtype: DType, shape: Shape) -> Tensor:
        return self.emit_op("tensor.empty", self._emit_dynamic_sizes(shape), dtype, shape)

    def emit_fill(self, dtype: DType, shape: Shape, element: Tile | float) -> Tensor:
        operands = [convert_to_type(element, dtype), *self._emit_dynamic_sizes(shape)]
        is_zero = not isinstance(element, Tile) and element == 0
        result = self.emit_op("tensor.splat", operands, dtype, shape)
        return Tensor(result.value, dtype, result.shape, is_zero)

    def emit_generic(
        self,
        inputs: Sequence[tuple[Tensor, Map]],
        outputs: Sequence[tuple[Tensor, Map]],
        loop_count: int,
        compute: Callable[..., Sequence[Tile | float]],
    ) -> list[Tensor]:
        """Emits a `linalg.generic`, which reduces the loops that do not index the outputs.

        `compute` takes an element of each input and output, and returns one for each output.
        """
        operands = [*inputs, *outputs]
        with Block([tensor.dtype for tensor, _ in operands]) as body:
            pairs = zip(compute(*body.arguments), outputs, strict=True)
            ir.emit("linalg.yield", [convert_to_type(x, out.dtype) for x, (out, _) in pairs])
        kinds = ("parallel" if x in outputs[0][1] else "reduction" for x in range(loop_count))
        attributes = {
            "indexing_maps": f"[{', '.join(_format_map(loop_count, x) for _, x in operands)}]",
            "iterator_types": f"[{', '.join(f'#linalg.iterator_type<{x}>' for x in kinds)}]",
            "operandSegmentSizes": f"array<i32: {len(inputs)}, {len(outputs)}>",
        }
        types = [tensor.value.type for tensor, _ in outputs]
        values = [tensor.value for tensor, _ in operands]
        results = ir.emit("linalg.generic", values, types, attributes, [body])
        return [
            Tensor(x, out.dtype, out.shape) for x, (out, _) in zip(results, outputs, strict=True)
        ]

    def emit_mapped(
        self, out: ResultType, compute: Callable[..., Any], inputs: Sequence[tuple[Tensor, Map]]
    ) -> Tensor:
        """Returns the tensor of `compute(*elements)`. Each input has its own map."""
        rank = len(out.shape)
        outputs = [(self.emit_empty(*out), range(rank))]
        return self.emit_generic(inputs, outputs, rank, lambda *x: [compute(*x[:-1])])[0]

    def emit_map(self, out: ResultType, compute: Callable[..., Any], *inputs: Tensor) -> Tensor:
        """Returns the tensor of `compute(*elements)`, with `inputs` broadcast."""
        return self.emit_mapped(
            out, compute, [(x, get_broadcast_map(x.shape, out.shape)) for x in inputs]
        )

    def emit_iota(self, shape: Shape, dim: int) -> Tensor:
        """Returns the i64 tensor of each element's index along `dim`."""
        out = ResultType(i64, tuple(shape))
        return self.emit_map(out, lambda: convert_index(emit_loop_index(dim)))

    def emit_cast(self, tensor: Tensor, dtype: DType, shape: Shape | None = None) -> Tensor:
        """Converts `tensor` to `dtype`, and broadcasts it to `shape`."""
        shape = tensor.shape if shape is None else shape
        if tensor.dtype == dtype and have_equal_sizes(tensor.shape, shape):
            return tensor
        return self.emit_map(ResultType(dtype, tuple(shape)), lambda x: x, tensor)

    def emit_permute(self, tensor: Tensor, order: Sequence[int]) -> Tensor:
        """Dimension `i` of the result is dimension `order[i]` of `tensor`."""
        if list(order) == sorted(order):
            return tensor
        out = ResultType(tensor.dtype, tuple(tensor.shape[dim] for dim in order))
        return self.emit_mapped(out, lambda x: x, [(tensor, invert_permutation(order))])

    def emit_reshape(self, tensor: Tensor, shape: Shape) -> Tensor:
        if have_equal_sizes(tensor.shape, shape):
            return tensor
        if not tensor.shape or not shape:
            out = ResultType(tensor.dtype, tuple(shape))
            return self.emit_mapped(out, lambda x: x, [(tensor, ["0"] * tensor.rank)])
        list_type = TensorType((len(shape),), DType("index", "index", 64))
        (sizes,) = ir.emit("tensor.from_elements", list(map(self.emit_size, shape)), [list_type])
        return self.emit_op("tensor.reshape", [tensor.value, sizes], tensor.dtype, shape)

    def _emit_slice_op(
        self, name: str, tensors: Sequence[Tensor], window: Sequence[Shape], shape: Shape
    ) -> Tensor:
        """`window` has the offsets, the sizes and the strides."""
        groups = [[x.value] for x in tensors] + list(map(self._emit_dynamic_sizes, window))
        attributes = {"operandSegmentSizes": f"array<i32: {str(list(map(len, groups)))[1:-1]}>"}
        for key, sizes in zip(("offsets", "sizes", "strides"), window, strict=True):
            integers = [_DYNAMIC if x is None else x for x in map(get_static_size, sizes)]
            attributes[f"static_{key}"] = ir.format_array_attribute(key, integers)
        operands = list(itertools.chain(*groups))
        return self.emit_op(name, operands, tensors[0].dtype, shape, **attributes)

    def emit_slice(
        self, tensor: Tensor, dim: int, offset: Size, size: Size, step: Size = 1
    ) -> Tensor:
        shape = replace_item(tensor.shape, dim, size)
        if have_equal_sizes(tensor.shape, shape):
            return tensor
        offsets = replace_item([0] * tensor.rank, dim, offset)
        steps = replace_item([1] * tensor.rank, dim, step)
        return self._emit_slice_op("tensor.extract_slice", [tensor], (offsets, shape, steps), shape)

    def emit_insert(
        self, source: Tensor, destination: Tensor, offsets: Shape, steps: Shape | None = None
    ) -> Tensor:
        if have_equal_sizes(source.shape, destination.shape):
            return source
        window = offsets, source.shape, steps or [1] * source.rank
        tensors = [source, destination]
        return self._emit_slice_op("tensor.insert_slice", tensors, window, destination.shape)


def replace_item(items: Sequence[Any], index: int, item: Any) -> tuple[Any, ...]:
    return *items[:index], item, *items[index + 1 :]


def invert_permutation(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def multiply_sizes(sizes: Shape) -> Size:
    return functools.reduce(operator.mul, sizes, 1)
